"""Saying who each picture of a batch is, and with `enrol` filing the batch in the gallery."""

import hashlib
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from crossview.data.dataset import Dataset, text_column
from crossview.data.labels import codes, has_several
from crossview.data.names import decider, is_made_up, made_up_name
from crossview.data.pictures.table import Pictures
from crossview.gallery.editing.tidying import tidy
from crossview.gallery.filing import identifying
from crossview.gallery.filing.adding import Addition, hash_checker, removed_meanwhile
from crossview.gallery.filing.identifying import Identified
from crossview.gallery.filing.track_ends import fill_boxes
from crossview.gallery.index.nearest import Index
from crossview.gallery.search.finding import Finder
from crossview.gallery.store.folder import Folder
from crossview.gallery.store.names import new_names
from crossview.matching.together import when_seen
from crossview.matching.tracks import Tracks

_NOBODY_YET = Identified("", "", "new", reason="The gallery has no individuals yet.")


class Filing:
    """One run of `identify` on the rows of `dataset`. With `enrol`, bad cameras and times are refused at once."""

    def __init__(
        self, folder: Folder, index: Index, finder: Finder, dataset: Dataset, enrol: bool, false_alarm: float
    ) -> None:
        self._folder, self._index, self._finder = folder, index, finder
        self._enrol, self._false_alarm = enrol, false_alarm
        unnamed = replace(dataset, identities=np.full(len(dataset), ""), sources=())
        #: All the batches are one change.
        self._addition = Addition(folder, unnamed, "model") if enrol else None
        #: Whether the picture with a hash is filed already, so that it need not be embedded.
        self.is_filed = hash_checker(folder, "filed", len(dataset))
        #: Without `enrol`, the batches so far.
        self.unfiled: list[identifying.Unfiled] = []

    def run(self, pictures: Pictures) -> list[Identified]:
        """A row for each picture. One that is filed already, or comes twice, is not judged again.

        To enrol, the pictures need their thumbnails and crops.
        """
        hashes, dataset = pictures.hashes.tolist(), pictures.dataset
        with self._folder.lock if self._enrol else nullcontext():  # so that no name changes before it is used
            with self._folder.read() as record:
                filed = record.hashes_that_are("filed", hashes)
                found = {own: row for own in filed if (row := identifying.as_stored(record.entry_with_hash(own)))}
            firsts = np.sort(np.unique(pictures.hashes, return_index=True)[1]).tolist()
            rows = [row for row in firsts if hashes[row] not in found]
            if len(batch := pictures if len(rows) == len(pictures) else pictures.subset(rows)):
                if not batch.is_embedded.all():
                    raise removed_meanwhile(batch.dataset.paths[~batch.is_embedded][0])
                verdicts = self._decide(batch)
                verdicts = self._store(self._addition, batch, verdicts) if self._addition else verdicts
                found |= zip(batch.hashes.tolist(), verdicts, strict=True)
        if self._enrol:
            tidy(self._folder, self._index)
        columns = dataset.paths.tolist(), dataset.times.tolist(), dataset.cameras.tolist()
        return [
            replace(
                one, path=path, time=time, camera=camera, decided_by=decider(one.identity, one.decided_by or "model")
            )
            for one, path, time, camera in zip([found[own] for own in hashes], *columns, strict=True)
        ]

    def _decide(self, batch: Pictures) -> list[Identified]:
        """A verdict for each picture, which is that of its track. The new individuals are grouped and named."""
        track_rows = codes(batch.dataset.track_codes().astype(str))  # ordered as text, as `group_vectors` does
        seen = when_seen(batch.dataset, batch.exif_timed)
        tracks = Tracks.of(
            batch.vectors,
            groups=track_rows,
            cameras=batch.dataset.cameras,
            facts=batch.facts,
            marks=batch.marks,
            **seen,
        )
        with self._folder.read() as record:
            self._folder.check_fingerprint(record, batch.fingerprint)
            is_empty = not record.has_named()
            verdicts = (
                [_NOBODY_YET] * len(tracks) if is_empty else identifying.judged(self._finder, tracks, self._false_alarm)
            )
        fill_boxes(tracks, batch, track_rows, seen["clocks"])
        groups = identifying.grouped(tracks, verdicts, learnt := self._finder.learnt())
        order = np.lexsort((batch.hashes, owners := groups[track_rows]))
        members = np.split(batch.hashes[order], np.searchsorted(owners[order], np.arange(groups.max() + 1)))[1:]
        with self._folder.read() as record:
            names = [*new_names(record, ["".join(hashes).encode() for hashes in members]), ""]
        named = [replace(one, group=names[group]) for one, group in zip(verdicts, groups.tolist(), strict=True)]
        if not self._enrol:
            self.unfiled.append(identifying.Unfiled(tracks, named, learnt))
        return [named[row] for row in track_rows.tolist()]

    def _store(self, addition: Addition, batch: Pictures, verdicts: list[Identified]) -> list[Identified]:
        hashes = batch.hashes.tolist()
        with self._folder.read() as record:
            tracks = _track_names(batch, record.tracks(besides=hashes))
        names = text_column([one.identity or one.group for one in verdicts])
        labels = replace(batch.dataset, identities=names, tracks=tracks, sources=())
        pairs = zip(hashes, verdicts, strict=True)
        candidates = {own: one.candidate_id for own, one in pairs if one.verdict == "unsure" and one.candidate_id}
        order = np.lexsort((batch.dataset.track_codes(), codes(names)))  # an individual's pictures get neighbouring ids
        addition.go_on_with(labels)
        addition.store(replace(batch, dataset=labels).subset(order), candidates)
        addition.finish()
        with self._folder.read() as record:
            stored = zip(verdicts, map(record.entry_with_hash, hashes), strict=True)
            return [replace(one, identity=entry.identity, id=entry.id) if entry else one for one, entry in stored]


def _track_names(batch: Pictures, in_use: set[tuple[str, str]]) -> NDArray[np.str_]:
    """(n,) a name such as "1" gets a suffix where its camera has another track so called, here or `in_use`."""
    cameras, names, identities = batch.dataset.cameras, batch.dataset.tracks, batch.dataset.identities
    is_shared = has_several(owners := codes(cameras, names), batch.dataset.track_codes())[owners]
    content = hashlib.sha256("".join(sorted(batch.hashes.tolist())).encode()).digest()
    return text_column(
        [
            made_up_name(name, content + identity.encode() * shared)
            if name and (shared or ((camera, name) in in_use and not is_made_up(name)))
            else name
            for camera, name, identity, shared in zip(cameras, names, identities, is_shared.tolist(), strict=True)
        ]
    )
