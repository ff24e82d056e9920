"""Storing images with their labels, and completing the labels of images that are stored already."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from crossview.data.boxes import split_box
from crossview.data.dataset import Dataset
from crossview.data.images import ImageLike
from crossview.data.names import clean_name, identity_name
from crossview.data.survey import Survey
from crossview.data.times import moment, standard_time, standard_times
from crossview.gallery.folder import Folder
from crossview.gallery.names import names_in_use, spellings
from crossview.gallery.record import Entry, NameColumn, Record
from crossview.model.batch import EmbeddedBatch, embed_batch
from crossview.model.model import Model
from crossview.runtime.errors import InputError
from crossview.runtime.progress import counted, log, task
from crossview.runtime.resources import batches
from crossview.runtime.text import printable

_URI = "file://"
_NAME_COLUMNS: tuple[NameColumn, ...] = ("identity", "camera")
#: Looking up this many names one by one is quicker than listing all the names of a large gallery.
_FEW_NAMES = 100
_KNOWN_AT_A_TIME = 20_000


@dataclass(frozen=True)
class Added:
    """What an add did. `added` and `already_there` count every readable image that was given."""

    added: int
    already_there: int
    #: How many of those already there gained a label or a new path.
    updated: int = 0
    #: Sentences on labels that conflict with the stored ones, and on files whose picture has changed.
    notes: tuple[str, ...] = ()


def stored_path(path: str) -> str:
    """A path as the record holds it. SQLite takes only UTF-8, so any other path becomes a percent-encoded file URI."""
    try:
        path.encode()
    except UnicodeEncodeError:
        return _URI + quote(path, errors="surrogateescape")
    return path


def _file(stored: str) -> Path:
    """The file that a stored path names. It is relative only for an image that was given in memory."""
    path = unquote(stored.removeprefix(_URI), errors="surrogateescape") if stored.startswith(_URI) else stored
    return Path(split_box(path)[0])


def _exists(stored: str) -> bool:
    with suppress(OSError):
        return _file(stored).is_absolute() and _file(stored).exists()
    return False


class Addition:
    """One add of the rows of `dataset`, a batch at a time. Bad names and times are refused before any is stored."""

    def __init__(self, folder: Folder, dataset: Dataset, model: Model) -> None:
        self._folder, self._model = folder, model
        times = list(set(dataset.times.tolist()) - {""})
        #: For each column, the cleaned form of each text that the dataset has in it.
        self._cleaned = {
            "identity": {text: identity_name(text) for text in set(dataset.identities.tolist())},
            "camera": {text: clean_name(text) for text in set(dataset.cameras.tolist())},
            "track": {text: clean_name(text) for text in set(dataset.tracks.tolist())},
            "time": dict(zip(times, map(standard_time, standard_times(times)), strict=True)),
        }
        self._spellings: dict[str, dict[str, str]] = {}
        self._checked_revision: int | None = None
        #: The hash of the picture that this add found at each path.
        self._found_at: dict[str, str] = {}
        self._conflicts: dict[str, list[str]] = defaultdict(list)
        self._added = self._already_there = self._updated = self._unlabelled = 0
        with folder.read() as record:
            self._check(record)
            self._last_id_before = record.last_id()

    def _check(self, record: Record) -> None:
        """Check the model and the names, which another writer may have changed since the last batch."""
        self._folder.check_fingerprint(record, self._model.fingerprint)
        if record.revision == self._checked_revision:
            return
        for column in _NAME_COLUMNS:
            names = sorted(set(self._cleaned[column].values()) - {""})
            all_in_use = len(names) <= _FEW_NAMES and all(record.has_name(column, name) for name in names)
            self._spellings[column] = {} if all_in_use else spellings(names, names_in_use(record, column), column)
        self._checked_revision = record.revision

    def _rows(self, labels: Dataset, photo_times: Sequence[str]) -> Iterator[dict[str, Any]]:
        """The fields to store for each row. A photo's own time stands in where the row has none."""
        columns = {
            "identity": labels.identities,
            "camera": labels.cameras,
            "track": labels.tracks,
            "time": labels.times,
        }
        texts = {name: values.tolist() for name, values in columns.items()}
        for row, path in enumerate(labels.paths.tolist()):
            fields: dict[str, Any] = {
                name: self._cleaned[name].get(texts[name][row], texts[name][row]) for name in texts
            }
            for column in _NAME_COLUMNS:
                fields[column] = self._spellings[column].get(fields[column], fields[column])
            time = fields["time"] or (photo_times[row] if photo_times else "")
            yield fields | {"path": stored_path(path), "time": time, "moment": moment(time) if time else None}

    def store_files(self, found: Survey) -> None:
        """Store surveyed files. Only those that are not stored yet are embedded."""
        with self._folder.read() as record:
            is_known = np.isin(found.hashes, record.known_hashes(found.hashes.tolist()))
        new, known = found.subset(~is_known), found.subset(is_known)
        self._found_at.update(zip(map(stored_path, found.dataset.paths.tolist()), found.hashes.tolist(), strict=True))
        no_vectors = np.empty((0, self._model.dimensions), np.float32)
        for part in batches(len(known.hashes), _KNOWN_AT_A_TIME):
            facts = {row: (image_hash, "") for row, image_hash in enumerate(known.hashes[part].tolist())}
            self._store(known.dataset.subset(part), EmbeddedBatch([], [], no_vectors, [], [], known=facts))
        self.store_images(new.dataset, new.images, skip_unreadable=False)

    def store_images(self, labels: Dataset, images: Sequence[ImageLike], skip_unreadable: bool) -> None:
        """Embed and store one image for each row of `labels`."""
        work = ((labels.subset(part), embed_batch(self._model, images[part])) for part in batches(len(labels)))
        self.store_batches(work, len(labels), skip_unreadable)

    def store_batches(self, work: Iterable[tuple[Dataset, EmbeddedBatch]], total: int, skip_unreadable: bool) -> None:
        """Store embedded batches, each with the labels of all the images that it was made from."""
        with task("Adding", total) as advance:
            for labels, batch in work:
                batch.report_unreadable(skip_unreadable)
                self._store(labels, batch)
                advance(len(labels))

    def _store(self, labels: Dataset, batch: EmbeddedBatch) -> None:
        known = labels.subset(list(batch.known))
        known_hashes = [image_hash for image_hash, _ in batch.known.values()]
        self._found_at.update(zip(map(stored_path, known.paths.tolist()), known_hashes, strict=True))
        with self._folder.write() as record:
            self._check(record)
            before = self._added + self._updated
            rows = self._rows(labels.subset(batch.rows), batch.times)
            for fields, image_hash, vector, thumbnail in zip(
                rows, batch.hashes, batch.vectors, batch.thumbnails, strict=True
            ):
                if stored := record.entry_with_hash(image_hash):
                    self._complete(record, stored, image_hash, fields)
                else:
                    record.insert(image_hash, fields, vector, thumbnail)
                    self._added += 1
                    self._unlabelled += not fields["identity"]
            rows = self._rows(known, [time for _, time in batch.known.values()])
            for fields, image_hash in zip(rows, known_hashes, strict=True):
                if not (stored := record.entry_with_hash(image_hash)):
                    raise InputError(f"{fields['path']} was removed from the gallery during this add. Run it again.")
                self._complete(record, stored, image_hash, fields)
            if self._added + self._updated > before:
                record.mark_changed()
            self._checked_revision = record.revision

    def _complete(self, record: Record, stored: Entry, image_hash: str, given: dict[str, Any]) -> None:
        """Fill in what a stored image lacks. Where its labels disagree with those given, they stay."""
        changes = {}
        for column in ("identity", "camera", "track", "time"):
            old, new = getattr(stored, column), given[column]
            if not new or new == old:
                continue
            if not (meaning := _meaning(column, old)):
                changes[column] = new
            elif meaning != _meaning(column, new):
                self._conflicts[column].append(f"{given['path']} (image {stored.id} has {old!r}, not {new!r})")
        if "time" in changes:
            changes["moment"] = given["moment"]
        if given["path"] != stored.path and _exists(given["path"]):
            is_still_there = _exists(stored.path) and self._found_at.get(stored.path, image_hash) == image_hash
            if not is_still_there:
                changes["path"] = given["path"]
        if changes:
            record.update(stored.id, changes)
        self._already_there += 1
        self._updated += bool(changes)

    def report(self) -> Added:
        """Log what the user should know, and return the counts."""
        notes = [
            f"The {column} stored first stays for {counted(len(examples), 'image')} given again with another, such as "
            f"{examples[0]}. To change it, remove the image and add it again."
            for column, examples in self._conflicts.items()
        ]
        if self._added:
            with self._folder.read() as record:
                reused = [path for path in record.reused_paths(self._last_id_before) if _file(path).is_absolute()]
            if reused:
                notes.append(
                    f"The picture has changed in {counted(len(reused), 'file')} added earlier, such as {reused[0]}. "
                    "Both the earlier and the new picture are kept, under the same path."
                )
        notes = list(map(printable, notes))
        for note in notes:
            log.warning("%s", note)
        if self._unlabelled:
            log.info(
                "No identity is known for %s. Adding again with --identity NAME gives one.",
                counted(self._unlabelled, "image"),
            )
        return Added(self._added, self._already_there, self._updated, tuple(notes))


def _meaning(column: str, text: str) -> str:
    """Equal for two spellings of one label. It is "" for a label that says nothing, or that cannot be read."""
    try:
        if column == "time":
            return text and repr(moment(text))
        return identity_name(text) if column == "identity" else clean_name(text)
    except InputError:
        return "" if column == "time" else text
