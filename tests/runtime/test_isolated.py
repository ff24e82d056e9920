import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from crossview.runtime.isolated import Isolated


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
