"""What a search knows about the images that its filter lets through."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from crossview.features.base import Vectors
from crossview.gallery.index.marks import matched_among, stored_pool
from crossview.gallery.store import history
from crossview.gallery.store.filters import Filter
from crossview.gallery.store.images import Entry, Ids, Record
from crossview.marks.pool import Pool
from crossview.matching.judge import Judge
from crossview.matching.tracks import Tracks
from crossview.model.model import Model

#: Up to this many images are judged in memory. Of more, the judge holds a sample, and the index finds the nearest.
_MAX_WHOLE = 3000
_SAMPLED_INDIVIDUALS = 250
PICTURES_EACH = 8


@dataclass(frozen=True)
class Scope:
    """A filter's images at one revision of the record. Working it out scans the record, so it is kept."""

    #: The ids, or None for all; and their number.
    among: Ids | None
    available: int
    judge: Judge
    undated: int
    #: Those with marks, if the model has any.
    pool: Pool | None

    @classmethod
    def of(cls, record: Record, chosen: Filter, model: Model) -> Self:
        selection = chosen.select(record)
        firsts, sizes, named = selection.individuals(record)
        if (available := int(sizes.sum())) <= _MAX_WHOLE:
            ids = selection.ids(record)
        else:
            unnamed, some_named = (
                own[:: len(own) // _SAMPLED_INDIVIDUALS + 1] for own in (firsts[~named], firsts[named])
            )
            ids = np.sort(np.concatenate([unnamed, *selection.sample(record, some_named, PICTURES_EACH)]))
        entries, hashes = record.entries_by_id(ids.tolist()), record.hashes(ids.tolist())
        vectors = np.concatenate(
            [np.empty((0, record.dimensions), np.float32), *(x for _, x in record.vectors(among=ids))]
        )
        latest = {answer[:2]: answer.answer for answer in history.answers(record) if answer.answer != "skipped"}
        different = [pair for pair, answer in latest.items() if answer == "different" and entries.keys() >= {*pair}]
        table = as_table(record, [entries[number] for number in ids.tolist()], vectors)
        judge = Judge(
            model.calibration,
            matched_among(record, table, ids) if model.encoder.has_marks else table,
            [hashes[number] not in model.training_hashes for number in ids.tolist()],
            different=np.searchsorted(ids, different),
            population=(len(sizes), int(named.sum())),
        )
        pool = stored_pool(record, selection.ids(record), model) if model.encoder.has_marks else None
        return cls(selection.ids(record) if chosen else None, available, judge, selection.undated, pool)

    @property
    def is_whole(self) -> bool:
        """Whether the judge holds all the images."""
        return len(self.judge.gallery) == self.available


def as_table(record: Record, entries: Sequence[Entry], vectors: Vectors) -> Tracks:
    """A row for each stored image."""
    ids = np.array([entry.id for entry in entries], np.int64)
    return Tracks.of(
        vectors,
        facts=record.facts(ids),
        cameras=[entry.camera for entry in entries],
        names=[entry.track for entry in entries],
        identities=[entry.identity for entry in entries],
        decided_by=[entry.decided_by for entry in entries],
        sides=[entry.side for entry in entries],
        images=ids,
    )
