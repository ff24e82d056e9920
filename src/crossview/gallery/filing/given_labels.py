"""The labels that come with images being added, and what they add to those of an image that is stored already."""

from collections.abc import Iterator
from typing import Any

from crossview.data.dataset import Dataset
from crossview.data.names import clean_name, decider, identity_name
from crossview.data.sides import side_name
from crossview.data.times import moment, standard_time, standard_times
from crossview.gallery.editing.changes import Decider
from crossview.gallery.exchange.tables import Restored
from crossview.gallery.store.images import Entry, NameColumn, Record
from crossview.gallery.store.names import names_in_use, spellings
from crossview.gallery.store.paths import stored_path
from crossview.runtime.errors import InputError

_LABELS = ("identity", "camera", "track", "time", "side")
_NAME_COLUMNS: tuple[NameColumn, ...] = ("identity", "camera")
#: Looking up this many names one by one is quicker than listing all the names of a large gallery.
_FEW_NAMES = 100


class GivenLabels:
    """The labels of a dataset as they will be stored. Bad names and times are refused at once."""

    def __init__(self, dataset: Dataset, decided_by: Decider | None) -> None:
        self._decided_by = decided_by
        self.restored = Restored.of(dataset)
        times = list(set(dataset.times.tolist()) - {""})
        #: For each column, the cleaned form of each text that the dataset has in it.
        self._cleaned = {
            "identity": {text: identity_name(text) for text in set(dataset.identities.tolist())},
            "camera": {text: clean_name(text) for text in set(dataset.cameras.tolist())},
            "track": {text: clean_name(text) for text in set(dataset.tracks.tolist())},
            "side": {text: side_name(text) for text in set(dataset.sides.tolist())},
            "time": dict(zip(times, map(standard_time, standard_times(times)), strict=True)),
        }
        self._spellings: dict[str, dict[str, str]] = {}
        self.checked_revision: int | None = None

    def check(self, record: Record) -> None:
        """Check the names, which another writer may have changed since the last batch."""
        if record.revision == self.checked_revision:
            return
        for column in _NAME_COLUMNS:
            names = sorted(set(self._cleaned[column].values()) - {""})
            all_in_use = len(names) <= _FEW_NAMES and all(record.has_name(column, name) for name in names)
            self._spellings[column] = {} if all_in_use else spellings(names, names_in_use(record, column), column)
        self.checked_revision = record.revision

    def rows(self, labels: Dataset) -> Iterator[dict[str, Any]]:
        """The fields to store for each row of a part of the dataset."""
        columns = labels.identities, labels.cameras, labels.tracks, labels.times, labels.sides, labels.paths
        others = labels.spans, labels.decided_by, labels.photos
        cells = zip(*(column.tolist() for column in (*columns, *others)), strict=True)
        for *texts, path, span, decided_by, photo in cells:
            fields: dict[str, Any] = {
                name: self._cleaned[name].get(text, text) for name, text in zip(_LABELS, texts, strict=True)
            }
            for column in _NAME_COLUMNS:
                fields[column] = self._spellings[column].get(fields[column], fields[column])
            time = fields["time"]
            fields |= {
                "path": stored_path(path),
                "moment": moment(time) if time else None,
                "span": span,
                "photo": stored_path(photo),
                "decided_by": decider(fields["identity"], self._decided_by or decided_by),
                "waiting": self._decided_by == "model" and not fields["identity"],
                "unusable": False,
            }
            yield fields | self.restored.fields.get(path, {})


def missing_labels(stored: Entry, given: dict[str, Any], is_guess: bool) -> tuple[dict[str, Any], list[str]]:
    """The `given` fields that a stored image lacks, and the columns in which the two disagree.

    A guess of the model's neither settles what was left for a person, nor disputes an identity.
    """
    changes, conflicts = dict[str, Any](), list[str]()
    is_guess |= given["decided_by"] == "model"
    is_open = not (stored.identity or stored.waiting or stored.unusable)
    for column in _LABELS:
        old, new = getattr(stored, column), given[column]
        if not new or new == old or (column == "identity" and is_guess and not is_open):
            continue
        if not (meaning := _meaning(column, old)):
            changes[column] = new
        elif meaning != _meaning(column, new):
            conflicts.append(column)
    if stored.side_guessed and given["side"] and not given.get("side_guessed"):  # a person's side replaces a guess
        changes["side"], conflicts = given["side"], [column for column in conflicts if column != "side"]
    if "side" in changes:
        changes["side_guessed"] = given.get("side_guessed", False)
    if "time" in changes:
        changes["moment"] = given["moment"]
    if "track" in changes and given["span"]:
        changes["span"] = given["span"]
    if "identity" in changes:
        changes |= {"decided_by": given["decided_by"], "waiting": False}
    elif given["waiting"] and is_open:
        changes["waiting"] = True
    return changes, conflicts


def _meaning(column: str, text: str) -> str:
    """Equal for two spellings of one label. It is "" for a label that says nothing, or that cannot be read."""
    try:
        if column == "time":
            return text and repr(moment(text))
        return identity_name(text) if column == "identity" else clean_name(text)
    except InputError:
        return "" if column == "time" else text
