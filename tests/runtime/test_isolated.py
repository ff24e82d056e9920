import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from crossview.runtime.isolated import Isolated
from crossview.runtime.progress import reporting_to


def test_tasks_are_reported_and_the_listener_can_stop_them_tidily(tmp_path):
    program = """
from tempfile import TemporaryDirectory
from crossview.runtime.progress import task
with TemporaryDirectory(dir=folder), task("Counting", 5) as advance:
    for _ in range(5):
        advance()
"""
    remote, heard = Isolated(__import__, "builtins"), []
    with reporting_to(lambda *step: heard.append(step) or 1 / (step[1] - 2)), pytest.raises(ZeroDivisionError):
        remote.exec(program, {"folder": tmp_path})
    assert heard == [("Counting", done, 5) for done in range(3)]
    assert (list(tmp_path.iterdir()), remote.abs(-1)) == ([], 1)


def test_state_results_and_errors_cross_and_threads_get_their_own_replies():
    remote = Isolated(dict, [(number, number**2) for number in range(200)])
    assert remote.pop(3) == 9
    with pytest.raises(KeyError):
        remote.pop(3)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(remote.get, range(4, 200))) == [number**2 for number in range(4, 200)]


def test_what_the_child_prints_does_no_harm_and_its_death_is_an_error():
    remote = Isolated(__import__, "os")
    assert (remote.write(1, b"noise"), remote.getpid() != os.getpid(), bool(remote)) == (5, True, True)
    with pytest.raises(ChildProcessError, match="Try again"):
        remote._exit(1)
    assert not remote


def test_the_child_ends_with_its_object_and_with_a_killed_parent():
    remote = Isolated(__import__, "os")
    child = psutil.Process(remote.getpid())
    del remote
    assert not child.is_running()
    program = "import os; from crossview.runtime.isolated import Isolated; kept = Isolated(list); os._exit(0)"
    # The child holds the same stderr, so this returns only once it has ended too.
    assert subprocess.run([sys.executable, "-c", program], stderr=subprocess.PIPE, timeout=120).stderr == b""
