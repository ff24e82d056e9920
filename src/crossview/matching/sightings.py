"""Vectors with what is known about their pictures: the two sides of a verdict."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossview.data.labels import Codes, codes, track_codes
from crossview.evaluation.distances import pool
from crossview.matching.conditions import FACTS, Facts, unknown_facts
from crossview.runtime.errors import InputError

Texts = NDArray[np.str_]


def _texts(name: str, column: ArrayLike | None, count: int) -> Texts:
    values = np.asarray("" if column is None else column).astype(str)
    if values.ndim and values.shape != (count,):
        raise InputError(f"There are {count} vectors, but {name} has the shape {values.shape}.")
    return np.broadcast_to(values, count)


def _facts(facts: ArrayLike | None, count: int) -> Facts:
    values = unknown_facts(count) if facts is None else np.asarray(facts, np.float32)
    if values.shape != (count, len(FACTS)):
        raise InputError(f"facts must have the shape {(count, len(FACTS))}, not {values.shape}.")
    return values


@dataclass(frozen=True, eq=False)
class Sightings:
    """One row per picture: `vectors` (n, dimensions), labels (n,) that are "" where unknown, and `facts` (n, 4)."""

    vectors: NDArray[np.float32]
    identities: Texts
    cameras: Texts
    tracks: Texts
    facts: Facts

    @classmethod
    def of(
        cls,
        vectors: ArrayLike,
        identities: ArrayLike | None = None,
        cameras: ArrayLike | None = None,
        tracks: ArrayLike | None = None,
        facts: ArrayLike | None = None,
    ) -> Self:
        """Each label is a column (n,), one value for all rows, or None."""
        rows = np.atleast_2d(np.asarray(vectors, np.float32))
        labels = {"identities": identities, "cameras": cameras, "tracks": tracks}
        columns = {name: _texts(name, column, len(rows)) for name, column in labels.items()}
        return cls(rows, **columns, facts=_facts(facts, len(rows)))

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(x[rows] for x in (self.vectors, self.identities, self.cameras, self.tracks, self.facts)))

    @cached_property
    def individuals(self) -> Codes:
        """(n,) codes from 0 up. Without an identity each track is one individual, and so is each other picture."""
        tracks = track_codes(self.identities, self.cameras, self.tracks)
        return codes(self.identities, np.where(self.identities == "", tracks, -1))


@dataclass(frozen=True, eq=False)
class Queries:
    """One row per question, which is a picture or several of one individual."""

    #: (n, dimensions) the mean of each query's vectors, and (n,) their total variance.
    vectors: NDArray[np.float32]
    spreads: NDArray[np.float64]
    #: (n,) "" where the camera is unknown, or the pictures come from several.
    cameras: Texts
    facts: Facts

    @classmethod
    def of(
        cls,
        vectors: ArrayLike,
        cameras: ArrayLike | None = None,
        facts: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        spreads: ArrayLike = 0.0,
    ) -> Self:
        """From `vectors` (n, dimensions), with `cameras` and `facts` as in `Sightings.of`.

        Rows with equal `groups` (n,) are pooled into one query, and the queries come in the sorted order of the groups.
        `spreads` (n,) is for vectors that are means already, as `evaluation.distances.pool` gives them.
        """
        rows = Sightings.of(vectors, None, cameras, None, facts)
        if groups is None or not len(rows):
            return cls(rows.vectors, np.full(len(rows), spreads, float), rows.cameras, rows.facts)
        _, first, members = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
        means, variances = pool(rows.vectors, members)
        mixed = np.bincount(members, rows.cameras != rows.cameras[first][members]) > 0
        parts = np.split(rows.facts[np.argsort(members, kind="stable")], np.cumsum(np.bincount(members))[:-1])
        typical = np.array([part[0] if len(part) == 1 else np.median(part, 0) for part in parts])
        return cls(means, variances.astype(float), np.where(mixed, "", rows.cameras[first]), typical)

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.vectors[rows], self.spreads[rows], self.cameras[rows], self.facts[rows])
