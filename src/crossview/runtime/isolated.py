"""An object that lives in a child process, for a library or a job that cannot share a process with another."""

import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any, NamedTuple

from crossview.runtime.progress import report, reporting_to

# Unlike `multiprocessing`, this never imports the caller's main script, which may itself import the other library.
_PROGRAM = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from crossview.runtime.isolated import serve; serve()"
)


class _Progress(NamedTuple):
    """The child sends it at each step of a task, and waits to hear whether to go on."""

    stage: str
    done: int
    total: int | None


class _StoppedError(Exception):
    """Raised in the child when the parent's listener has raised, so that the work tidies up after itself."""


class Isolated:
    """Stands for `build(*arguments)`. Methods take positional arguments; they, results and errors are pickled.

    It may be called from several threads, which take turns. The child ends when this object or this process does.
    The child's tasks are reported to the calling thread's listener, and an exception from that stops the call.
    """

    def __init__(self, build: Callable[..., object], *arguments: object) -> None:
        # With a session of its own, the child is spared a Ctrl+C that this process survives.
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._stop, self._turn = weakref.finalize(self, _stop, self._child), threading.Lock()
        self._exchange(sys.path, (build, arguments))

    def __bool__(self) -> bool:
        """Whether the child is still running."""
        return self._child.poll() is None

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: object) -> Any:
        return self._exchange((method, arguments))

    def _exchange(self, *messages: object) -> Any:
        requests, replies = self._child.stdin, self._child.stdout
        assert requests and replies
        objection = None
        with self._turn:
            try:
                _send(requests, *messages)
                while isinstance(reply := pickle.load(replies), _Progress):
                    try:
                        report(*reply)
                    except Exception as raised:
                        objection = raised
                    _send(requests, objection is None)
            except BaseException as interruption:
                self._stop()  # or the next call would be given this one's reply
                if isinstance(interruption, EOFError | OSError | ValueError | pickle.UnpicklingError):
                    raise ChildProcessError(
                        "A worker process was stopped, perhaps for lack of memory. Try again."
                    ) from interruption
                raise
        error, result = reply
        if (error := objection or error) is not None:
            raise error
        return result


def _send(pipe: IO[bytes], *messages: object) -> None:
    for message in messages:
        pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _stop(child: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), child:  # closes the pipes, and waits
        child.kill()


def serve() -> None:
    """The child's side: build the object, then answer calls until the parent goes."""
    replies, target = os.fdopen(os.dup(1), "wb"), None
    os.dup2(2, 1)  # whatever a library prints must not get among the replies

    def relay(stage: str, done: int, total: int | None) -> None:
        _send(replies, _Progress(stage, done, total))
        if not pickle.load(sys.stdin.buffer):
            raise _StoppedError

    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), replies, reporting_to(relay):
        while True:
            (called, arguments), error, result = pickle.load(sys.stdin.buffer), None, None
            try:
                if target is None:
                    target = called(*arguments)
                else:
                    result = getattr(target, called)(*arguments)
            except Exception as failure:
                error = failure
            _send(replies, (error, result))
