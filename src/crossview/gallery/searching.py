"""Ranked answers to query vectors."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from crossview.evaluation.calibration import Cutoff
from crossview.features.base import Vectors
from crossview.gallery.index import Index
from crossview.gallery.record import Entry, Ids, Record

MAX_TOP = 10_000
_QUERIES_AT_ONCE = 256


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

    def answers(self, names: list[str], vectors: Vectors) -> list[Answer]:
        limit, extrapolated = (self.cutoff.distance, self.cutoff.extrapolated) if self.cutoff else (None, False)
        hits = [
            found
            for start in range(0, len(vectors), _QUERIES_AT_ONCE)
            for found in self._hits(vectors[start : start + _QUERIES_AT_ONCE], self.top + 1)
        ]
        return [Answer(name, found, limit, extrapolated) for name, found in zip(names, hits, strict=True)]

    def _hits(self, queries: Vectors, count: int) -> list[list[Hit]]:
        candidates = self.index.nearest(self.record, queries, min(count, self.available), self.among)
        hits = [self._ranked(query, ids[ids >= 0], count) for query, ids in zip(queries, candidates, strict=True)]
        # One identity can fill the candidates, so grouped answers that fall short look further.
        if count < self.available and (short := [row for row, found in enumerate(hits) if len(found) < self.top]):
            for row, found in zip(short, self._hits(queries[short], 8 * count), strict=True):
                hits[row] = found
        return hits

    def _ranked(self, query: Vectors, candidates: Ids, count: int) -> list[Hit]:
        nearest = sorted(
            pair
            for ids, vectors in self.record.vectors(among=candidates)
            for pair in zip(np.square(vectors - query).sum(1, dtype=np.float64).tolist(), ids.tolist(), strict=True)
        )[:count]
        entries, hits = self.record.entries_by_id([number for _, number in nearest]), dict[str | int, Hit]()
        for distance, number in nearest:
            entry = entries[number]
            key = (self.by_identity and entry.identity) or number
            if number != self.left_out and key not in hits and len(hits) < self.top:
                hits[key] = Hit(
                    **vars(entry), distance=distance, match=bool(self.cutoff and distance <= self.cutoff.distance)
                )
        return list(hits.values())
