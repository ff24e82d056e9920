"""Taking back the newest change, and making it again."""

from typing import get_args

from crossview.gallery.editing.upgrading import Progress, embed_undone, switch
from crossview.gallery.store import history
from crossview.gallery.store.folder import Folder, StaleError
from crossview.gallery.store.history import Event
from crossview.gallery.store.images import NameColumn, Record
from crossview.gallery.store.lending import recall_crops
from crossview.gallery.store.names import lookalikes, names_in_use
from crossview.runtime.errors import InputError


def _next(record: Record, is_undone: bool, expected: int | None) -> Event:
    """The change that is next to undo, or to redo."""
    verb, done = ("redo", "redone") if is_undone else ("undo", "undone")
    if not (found := history.events(record, 1, is_undone=is_undone)):
        raise (InputError if expected is None else StaleError)(f"There is nothing to {verb}.")
    (event,) = found
    if event.kind == history.ERASURE:
        raise InputError(
            f"There is nothing to undo. The last change was an erasure ({event.description}), which is final."
        )
    if expected not in (None, event.id):
        raise StaleError(f"Nothing was {done}, because the newest change is now another: {event.description}.")
    return event


def undo(folder: Folder, expected: int | None, progress: Progress | None) -> Event:
    """`Gallery.undo`. Others may write while an earlier model embeds the images that were added since."""
    with folder.write() as record:
        if (event := _next(record, False, expected)).kind != history.UPGRADE:
            recall_crops(folder.loans(), history.undo(record, event))
            return event

    def note(record: Record, later_model: str) -> None:
        history.undo(record, _next(record, False, event.id), later_model)

    switch(folder, folder.kept_model(event.earlier_model), progress, note)
    return event


def _refuse_twins(folder: Folder, event: Event) -> None:
    """A name may have come into use meanwhile that differs only in letter case from one that would come back."""
    with folder.read() as record:
        entries = record.entries_by_id(history.added_by(record, event.id), with_undone=True).values()
        for column in get_args(NameColumn):
            in_use = names_in_use(record, column)
            for name in sorted({getattr(entry, column) for entry in entries} - in_use.keys() - {""}):
                if twins := lookalikes(name, in_use):
                    raise InputError(
                        f"Nothing was redone: the {column} {name!r} would come back, and {twins[0]!r} is in use now. "
                        f"First change that to {name!r} if they are the same, or else to another name."
                    )


def redo(folder: Folder, expected: int | None, progress: Progress | None) -> Event:
    """`Gallery.redo`."""
    with folder.lock:
        with folder.read() as record:
            event = _next(record, True, expected)
        if event.kind != history.UPGRADE:
            _refuse_twins(folder, event)
            embed_undone(folder, event.id)
            with folder.write() as record:
                history.redo(record, event)
            return event

    def note(record: Record, _: str) -> None:
        history.redo(record, _next(record, True, event.id))

    switch(folder, folder.kept_model(event.later_model), progress, note)
    return event
