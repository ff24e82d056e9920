"""Ranked answers to query vectors."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crossview.evaluation.distances import squared_distances
from crossview.features.base import Vectors
from crossview.gallery.filters import Filter
from crossview.gallery.index import Index
from crossview.gallery.record import Entry, Ids, Record
from crossview.matching.calibration import Calibration, Cutoff
from crossview.runtime.errors import InputError
from crossview.runtime.resources import batches

MAX_TOP = 10_000
_DECIMALS = 6  # the same picture is then at distance 0, whatever its batch did to the rounding
_FEWEST_STRANGERS, _MOST_STRANGERS = 5, 64


@dataclass(frozen=True)
class Hit(Entry):
    """A stored image in an answer, with its squared distance to the query."""

    distance: float
    #: Whether the distance is within the cut-off for the false-alarm rate that was asked for.
    match: bool


@dataclass(frozen=True)
class Answer:
    """The stored images nearest to one query, nearest first."""

    query: str
    results: list[Hit]
    #: None if the model has no calibration, in which case nothing is a match.
    cutoff: float | None
    #: Whether the cut-off lies beyond what the calibration measured.
    extrapolated: bool
    #: How many images a time filter left out of the search because they have no time to compare.
    undated: int = 0

    @property
    def matched(self) -> bool:
        """Whether any result is a match."""
        return any(hit.match for hit in self.results)

    def to_json(self) -> dict[str, Any]:
        """The answer as plain dictionaries and lists."""
        return asdict(self)


def _fitted_to_gallery(calibration: Calibration, record: Record) -> Calibration:
    """Tightened if the gallery's own identities lie far closer together than the calibration expects."""
    if len(ids := record.one_image_per_identity(_MOST_STRANGERS)) < _FEWEST_STRANGERS:
        return calibration
    vectors = np.concatenate([block for _, block in record.vectors(among=ids)])
    return calibration.tightened(squared_distances(vectors, vectors)[np.triu_indices(len(ids), 1)], 0.5)


@dataclass(frozen=True)
class Scope:
    """What a filter lets through at one revision of the record. Working it out scans the record, so it is kept."""

    #: The ids, or None for all; and their number.
    among: Ids | None
    available: int
    calibration: Calibration | None
    #: The individuals' distinct numbers of images, and how many individuals have each.
    sizes: NDArray[np.intp]
    counts: NDArray[np.intp]
    undated: int

    @classmethod
    def of(cls, record: Record, chosen: Filter, calibration: Calibration | None) -> Self:
        where, values, undated = chosen.select(record)
        sizes, counts = np.unique(record.images_per_individual(where, values), return_counts=True)
        fitted = calibration and _fitted_to_gallery(calibration, record)
        return cls(record.ids(where, values) if chosen else None, int(sizes @ counts), fitted, sizes, counts, undated)

    def cutoff(self, false_alarm: float) -> Cutoff | None:
        return self.calibration.cutoff(false_alarm, self.sizes, self.counts) if self.calibration else None


@dataclass(frozen=True)
class Search:
    """One search of a record. `left_out` is the id of an image that may not be in the answers."""

    record: Record
    index: Index
    scope: Scope
    cutoff: Cutoff | None
    top: int
    by_identity: bool
    left_out: int | None = None

    def answers(self, names: list[str], vectors: Vectors, spreads: NDArray[np.float64]) -> list[Answer]:
        """One answer per row of `vectors` (n, dimensions). `spreads` (n,) are added to the queries' distances."""
        limit, extrapolated = (self.cutoff.distance, self.cutoff.extrapolated) if self.cutoff else (None, False)
        hits = [
            found for part in batches(len(vectors)) for found in self._hits(vectors[part], spreads[part], self.top + 1)
        ]
        if self.left_out is not None and not all(hits):
            raise InputError("No other image is in the gallery, or passes the filters, so there is nothing to search.")
        return [
            Answer(name, found, limit, extrapolated, self.scope.undated)
            for name, found in zip(names, hits, strict=True)
        ]

    def _hits(self, queries: Vectors, spreads: NDArray[np.float64], count: int) -> list[list[Hit]]:
        candidates = self.index.nearest(self.record, queries, min(count, self.scope.available), self.scope.among)
        hits = [
            self._ranked(query, spread, ids[ids >= 0], count)
            for query, spread, ids in zip(queries, spreads, candidates, strict=True)
        ]
        # One identity can fill the candidates, so grouped answers that fall short look further.
        if count < self.scope.available and (short := [row for row, found in enumerate(hits) if len(found) < self.top]):
            for row, found in zip(short, self._hits(queries[short], spreads[short], 8 * count), strict=True):
                hits[row] = found
        return hits

    def _ranked(self, query: Vectors, spread: float, candidates: Ids, count: int) -> list[Hit]:
        scored: list[tuple[float, int]] = []
        for ids, vectors in self.record.vectors(among=candidates):
            distances = spread + np.square(vectors - query).sum(1, dtype=np.float64)
            scored += zip(distances.tolist(), ids.tolist(), strict=True)
        nearest = sorted(scored)[:count]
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
