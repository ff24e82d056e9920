"""A process that keeps adding and removing, and prints each step before it starts and once it is done."""

import itertools
import os
import resource
import signal
import sys

from helpers import noise

import crossview


def images(number):
    return [noise([number, shot]) for shot in range(3)]


def work(folder, first, steps):
    gallery = crossview.Gallery(folder)
    for number in itertools.islice(itertools.count(first), steps):
        os.write(1, f"adding {number}\n".encode())
        gallery.add(images(number), identity=f"<{number}>")
        os.write(1, f"added {number}\n".encode())
        if number % 2:
            os.write(1, f"removing {number}\n".encode())
            gallery.remove(f"<{number}>")
            os.write(1, f"removed {number}\n".encode())


if __name__ == "__main__":
    crossview.configure(jobs=1)
    crossview.Gallery(sys.argv[1]).search(noise(0))
    # Each order is carried out by a fork of this warmed-up process, so that a kill lands in real work.
    for order in sys.stdin:
        first, steps, file_limit = map(int, order.split())
        if child := os.fork():
            os.write(1, f"exit {os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}\n".encode())
            continue
        os.write(1, f"pid {os.getpid()}\n".encode())
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
        try:
            work(sys.argv[1], first, steps)
        except OSError:
            os._exit(3)
        os._exit(0)
