import os
import random
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from helpers import noise

from crossview import Gallery

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks and kills processes")


class Writer(subprocess.Popen):
    def __init__(self, folder):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        script = Path(__file__).with_name("writer.py")
        super().__init__([sys.executable, script, folder], stdin=-1, stdout=-1, text=True, bufsize=1, env=environment)
        self.last_step = {}

    def begin(self, first, steps, file_limit=-1):
        print(first, steps, file_limit, file=self.stdin)
        return int(self.stdout.readline().split()[1])

    def follow(self):
        """Wait for the next line, and return its two words."""
        step, number = self.stdout.readline().split()
        if step != "exit":
            self.last_step[f"<{number}>"] = step
        return step, number

    def end(self):
        while (words := self.follow())[0] != "exit":
            pass
        return int(words[1])


@pytest.fixture
def start_writer(gallery):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Writer(gallery.folder))


def check(folder, last_step):
    gallery = Gallery(folder)
    names, content = gallery.info()["names"], b"".join(file.read_bytes() for file in folder.iterdir())
    allowed = {"adding": (0, 3), "added": (3,), "removing": (0, 3), "removed": (0,)}
    for name, step in last_step.items():
        assert names.get(name, 0) in allowed[step], (name, step)
        # In the record a name follows its image's path.
        assert step != "removed" or b"image 0" + name.encode() not in content
    with gallery._read() as record:
        assert record.run("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert {
            record.run(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("images", "vectors", "crops")
        } == {len(gallery)}


def test_fifty_kills(gallery, start_writer):
    writer, rng = start_writer(), random.Random(0)
    for attempt in range(50):
        child = writer.begin(1000 * attempt + attempt % 2, 999)
        for _ in range(rng.randint(1, 5)):  # counted, not timed, so that a busy machine gets as far as an idle one
            writer.follow()
        time.sleep(rng.uniform(0, 0.04))
        os.kill(child, signal.SIGKILL)
        assert writer.end() == -signal.SIGKILL
        check(gallery.folder, writer.last_step)
    assert {"adding", "added", "removing", "removed"} == set(writer.last_step.values())


def test_a_full_disk(gallery, start_writer):
    writer = start_writer()
    writer.begin(0, 999, (gallery.folder / "gallery.sqlite").stat().st_size + 60_000)
    assert writer.end() == 3
    check(gallery.folder, writer.last_step)
    assert gallery.add(noise(10**6)).added == 1


def test_two_writers_and_a_reader(gallery, start_writer):
    writers = [start_writer(), start_writer()]
    for number, writer in enumerate(writers):
        writer.begin(1000 * number, 21)
    deadline = time.monotonic() + 120
    while not {"<20>", "<1020>"} <= set(names := gallery.info()["names"]) and time.monotonic() < deadline:
        assert set(names.values()) == {3}
        assert len(gallery.search(noise(0))[0].results) == 10
    for writer in writers:
        assert writer.end() == 0
        check(gallery.folder, writer.last_step)
    assert len(gallery) == 60 + 2 * 11 * 3
