"""Progress bars and notes. The library is silent until a caller enters `show_progress`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from crossview.runtime.text import printable_lines

if TYPE_CHECKING:
    from rich.progress import Progress

log = logging.getLogger("crossview")
_display: ContextVar["Progress | None"] = ContextVar("display", default=None)
_is_logged = ContextVar("is_logged", default=True)
log.addFilter(lambda _: _is_logged.get())
#: Called with what is being done, the steps of it that are done, and their total or None.
Listener = Callable[[str, int, int | None], object]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class Advance(Protocol):
    def __call__(self, steps: int = 1, status: str | None = None) -> None: ...


@contextmanager
def unlogged() -> Iterator[None]:
    """Drop this thread's notes, for work whose details do not concern the user."""
    token = _is_logged.set(False)
    try:
        yield
    finally:
        _is_logged.reset(token)


def is_shown() -> bool:
    """Whether progress bars are visible. If not, a caller can skip computing their status text."""
    return (display := _display.get()) is not None and display.console.is_terminal


@contextmanager
def reporting_to(listener: Listener | None) -> Iterator[None]:
    """Tell `listener` of the tasks that this thread begins in the block. An exception from it stops the work.

    With None, any listener of the enclosing block stays.
    """
    token = _listener.set(listener or _listener.get())
    try:
        yield
    finally:
        _listener.reset(token)


def report(stage: str, done: int, total: int | None) -> None:
    """Tell this thread's listener of a task that runs elsewhere."""
    if listener := _listener.get():
        listener(stage, done, total)


@contextmanager
def task(description: str, total: int | None) -> Iterator[Advance]:
    """One bar. Yields a function that advances it and can set the text beside it."""
    listener, done = _listener.get(), 0
    with _bar(description, total) as move_bar:

        def advance(steps: int = 1, status: str | None = None) -> None:
            nonlocal done
            done += steps
            move_bar(steps, status)
            if listener:
                listener(description, done, total)

        advance(0)
        yield advance


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[Advance]:
    display = _display.get()
    if display is None:
        yield lambda steps=1, status=None: None
        return
    bar = display.add_task(description, total=total)

    def advance(steps: int = 1, status: str | None = None) -> None:
        display.update(bar, advance=steps, description=status and f"{description}: {status}")

    # The live display runs only while there are bars, so that it does not overwrite results printed between tasks.
    if display.console.is_terminal:
        display.start()
    try:
        yield advance
    finally:
        display.remove_task(bar)
        if not display.tasks and display.live.is_started:
            display.stop()


@contextmanager
def show_progress() -> Iterator[None]:
    """Show progress bars and log messages on stderr inside a `with` block.

    >>> with crossview.show_progress():
    ...     vectors = model.embed(["unseen/person_0100/cam_1/0.png"])
    """
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.print(printable_lines(record.getMessage()))

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    display = Progress(*columns, TimeRemainingColumn(), console=console, transient=True, redirect_stdout=False)
    handler, level, token = Notes(), log.level, _display.set(display)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        _display.reset(token)
        log.removeHandler(handler)
        log.setLevel(level)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 image" or "1,200 images"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
