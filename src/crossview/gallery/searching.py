"""Ranked answers to query vectors."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.evaluation.calibration import Calibration, Cutoff
from crossview.evaluation.distances import squared_distances
from crossview.features.base import Vectors
from crossview.features.extraction import batches
from crossview.gallery.index import Index
from crossview.gallery.record import Entry, Ids, Record

MAX_TOP = 10_000
_DECIMALS = 6  # the same picture is then at distance 0, whatever its batch did to the rounding
_FEWEST_STRANGERS, _MOST_STRANGERS = 5, 64


@dataclass(frozen=True)
class Hit(Entry):
    distance: float
    #: Nearer than strangers come, at the false-alarm rate that was asked for.
    match: bool


@dataclass(frozen=True)
class Answer:
    query: str
    results: list[Hit]
    #: None if the model has no calibration, in which case nothing is a match.
    cutoff: float | None
    extrapolated: bool

    @property
    def matched(self) -> bool:
        return any(hit.match for hit in self.results)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def fitted_to_gallery(calibration: Calibration, record: Record) -> Calibration:
    """Tightened if the gallery's own identities lie far closer together than the calibration expects."""
    if len(ids := record.strangers(_MOST_STRANGERS)) < _FEWEST_STRANGERS:
        return calibration
    vectors = np.concatenate([block for _, block in record.vectors(among=ids)])
    return calibration.tightened(squared_distances(vectors, vectors)[np.triu_indices(len(ids), 1)], 0.5)


@dataclass(frozen=True)
class Search:
    record: Record
    index: Index
    cutoff: Cutoff | None
    top: int
    by_identity: bool
    #: The ids that a filter lets through, and how many rows can be returned at most.
    among: Ids | None
    available: int
    left_out: int | None = None

    def answers(self, names: list[str], vectors: Vectors, spreads: NDArray[np.float64]) -> list[Answer]:
        """`spreads` are added to each query's distances."""
        limit, extrapolated = (self.cutoff.distance, self.cutoff.extrapolated) if self.cutoff else (None, False)
        hits = [
            found for part in batches(len(vectors)) for found in self._hits(vectors[part], spreads[part], self.top + 1)
        ]
        return [Answer(name, found, limit, extrapolated) for name, found in zip(names, hits, strict=True)]

    def _hits(self, queries: Vectors, spreads: NDArray[np.float64], count: int) -> list[list[Hit]]:
        candidates = self.index.nearest(self.record, queries, min(count, self.available), self.among)
        hits = [
            self._ranked(query, spread, ids[ids >= 0], count)
            for query, spread, ids in zip(queries, spreads, candidates, strict=True)
        ]
        # One identity can fill the candidates, so grouped answers that fall short look further.
        if count < self.available and (short := [row for row, found in enumerate(hits) if len(found) < self.top]):
            for row, found in zip(short, self._hits(queries[short], spreads[short], 8 * count), strict=True):
                hits[row] = found
        return hits

    def _ranked(self, query: Vectors, spread: float, candidates: Ids, count: int) -> list[Hit]:
        nearest = sorted(
            pair
            for ids, vectors in self.record.vectors(among=candidates)
            for pair in zip(
                (spread + np.square(vectors - query).sum(1, dtype=np.float64)).tolist(), ids.tolist(), strict=True
            )
        )[:count]
        entries, hits = self.record.entries_by_id([number for _, number in nearest]), dict[str | int, Hit]()
        for distance, number in nearest:
            entry = entries[number]
            key = (self.by_identity and entry.identity) or number
            if number != self.left_out and key not in hits and len(hits) < self.top:
                hits[key] = Hit(
                    **vars(entry),
                    distance=round(distance, _DECIMALS),
                    match=bool(self.cutoff and distance <= self.cutoff.distance),
                )
        return list(hits.values())
