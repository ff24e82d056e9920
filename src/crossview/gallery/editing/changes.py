"""One undoable change to a gallery: new labels and answers, stored together or not at all."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, get_args

from crossview.data.names import clean_name, decider, identity_name
from crossview.data.sides import side_name
from crossview.data.times import moment, standard_time
from crossview.gallery.store import history
from crossview.gallery.store.folder import Folder
from crossview.gallery.store.history import PairAnswer, Reply
from crossview.gallery.store.images import Entry, NameColumn, Record
from crossview.gallery.store.names import images_of, names_in_use, spellings
from crossview.runtime.errors import InputError
from crossview.runtime.messages import Hint

Decider = Literal["person", "model"]

_MOST_IDS_NAMED = 10


def check_decider(decided_by: str | None) -> None:
    if decided_by not in (None, *get_args(Decider)):
        raise InputError(f"decided_by must be 'person' or 'model', not {decided_by!r}.")


def existing(record: Record, ids: Iterable[int], with_undone: bool = False) -> list[Entry]:
    """The images with these ids, all of which must exist."""
    wanted = list(dict.fromkeys(map(operator.index, ids)))
    found = record.entries_by_id(wanted, with_undone)
    if missing := [str(image_id) for image_id in wanted if image_id not in found]:
        raise InputError(
            f"The gallery has no image with the id {', '.join(missing[:_MOST_IDS_NAMED])}, so nothing was changed.",
            Hint("To see the ids", "gallery list", ("GALLERY",)),
        )
    return [found[image_id] for image_id in wanted]


class Change:
    """What `Gallery.changing` yields. One `undo` takes back everything done through it."""

    def __init__(self, record: Record, kind: str, description: str, continued: int | None = None) -> None:
        #: The gallery as it is, this change included. No other writer can alter it meanwhile.
        self.record = record
        #: What the history will say. It may be set until the change ends.
        self.description = description
        #: The ids of the images that have changed.
        self.changed: set[int] = set()
        #: Its number in the history, or None while it has changed nothing.
        self.id = continued if continued and history.is_in_force(record, continued) else None
        self._is_touched = False
        self._owners, self._moves = set[str](), defaultdict[str, set[str]](set)
        self._kind = kind
        self._in_use: dict[str, dict[str, str]] = {}
        self._spellings: dict[tuple[str, str], str] = {}

    @property
    def changed_images(self) -> str:
        """How many images have changed, and whose they were, such as "3 images of 'Ada'"."""
        return images_of(len(self.changed), self._owners)

    def _started(self) -> int:
        self._is_touched = True
        if self.id is None:
            self.id = history.begin(self.record, self._kind, self.description)
        return self.id

    def spelling(self, column: NameColumn, text: str) -> str:
        """`text` as it would be stored. A twin by letter case of a name in use is refused."""
        if (column, text) not in self._spellings:
            name = identity_name(text) if column == "identity" else clean_name(text)
            if name and not self.record.has_name(column, name):
                if column not in self._in_use:
                    self._in_use[column] = names_in_use(self.record, column)
                name = spellings([name], self._in_use[column], column)[name]
                self._in_use[column].setdefault(name, name)
            self._spellings[column, text] = name
        return self._spellings[column, text]

    def relabel(
        self,
        ids: Iterable[int],
        identity: str | None = None,
        *,
        decided_by: Decider = "person",
        camera: str | None = None,
        track: str | None = None,
        time: str | None = None,
        side: str | None = None,
        side_guessed: bool = False,
        waiting: bool | None = None,
        unusable: bool | None = None,
    ) -> int:
        """Set the labels that are not None, and return how many images changed. "" clears a label.

        An image that is given an identity, or marked unusable, no longer waits for review.
        """
        check_decider(decided_by)
        labels: dict[str, Any] = {"waiting": False} if identity is not None or unusable else {}
        if identity is not None:
            name = self.spelling("identity", identity)
            labels |= {"identity": name, "decided_by": decider(name, decided_by)}
        if camera is not None:
            labels["camera"] = self.spelling("camera", camera)
        if track is not None:
            labels["track"] = clean_name(track)
        if time is not None:
            labels["time"] = time.strip() and standard_time(time)
        if side is not None:
            labels |= {"side": side_name(side), "side_guessed": side_guessed}
        labels |= {
            name: bool(flag) for name, flag in (("waiting", waiting), ("unusable", unusable)) if flag is not None
        }
        return sum(self.set_labels(entry, labels) for entry in existing(self.record, ids))

    def set_labels(self, entry: Entry, labels: Mapping[str, Any]) -> bool:
        """Store labels that are already checked, and say whether any differed."""
        new = {name: value for name, value in labels.items() if name != "moment" and value != getattr(entry, name)}
        if not new:
            return False
        if "time" in new:
            new["moment"] = moment(new["time"]) if new["time"] else None
        history.replace_labels(self.record, self._started(), entry.id, new)
        self.changed.add(entry.id)
        self._owners.add(entry.identity)
        if "identity" in new:
            self._moves[entry.identity].add(new["identity"])
        return True

    def note_added(self, first: int, last: int) -> None:
        """Make the images that were just inserted, with the ids from `first` to `last`, part of this change."""
        history.note_added(self.record, self._started(), first, last)
        self.record.mark_changed(vectors=True)

    def answer(self, first: int, second: int, answer: Reply) -> None:
        """Store that two images show the "same" individual or "different" ones, or that the question was "skipped".

        It changes no label.
        """
        if answer not in get_args(Reply):
            raise InputError(f"An answer is 'same', 'different' or 'skipped', not {answer!r}.")
        ids = sorted(entry.id for entry in existing(self.record, [first, second]))
        if len(ids) == 1 and answer == "different":
            raise InputError(f"Image {first} cannot differ from itself. Give two ids.")
        history.add_answer(self.record, PairAnswer(ids[0], ids[-1], answer), self._started())

    def overrule_answers(self) -> None:
        """Reverse each earlier answer that the identities set by this change contradict."""
        given = history.answers(self.record, sorted(self.changed))
        latest = {(first, second): answer for first, second, answer in given if answer != "skipped"}
        entries = self.record.entries_by_id([image_id for pair in latest for image_id in pair])
        for (first, second), answer in latest.items():
            one, other = entries[first].identity, entries[second].identity
            if answer == "same" and one != other:
                if one and other:
                    self.answer(first, second, "different")
            elif answer == "different" and one == other != "":
                self.answer(first, second, "same")

    def _finish(self) -> None:
        if self._is_touched:
            history.rename_undone(self.record, self._started(), self._kind, self._moves)
            history.describe(self.record, self._started(), self.description)
            history.trim_undone(self.record)
            self.record.mark_changed()


@contextmanager
def changing(folder: Folder, kind: str, description: str = "", continued: int | None = None) -> Iterator[Change]:
    """A `Change` that is stored when the block ends without an error.

    It becomes part of the earlier change with the id `continued`, unless that has been undone or cleared meanwhile.
    """
    with folder.write() as record:
        change = Change(record, kind, description or kind.capitalize(), continued)
        yield change
        change._finish()
