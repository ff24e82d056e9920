"""Searching many pictures by their marks: a shortlist by sketches, which is then verified. See docs/matching.md."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self, SupportsBytes

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossview.data.labels import Rows
from crossview.marks.layout import GRID, KEYPOINTS, SKETCH_BYTES, SKETCH_CODES, Marks
from crossview.marks.tuning import UNTUNED, Tuning

#: By a picture's id, how far its marks' match with a query leads those of strangers. It is 1 for twice their strength.
Leads = dict[int, float]

#: In place of a lead: both coats are boldly marked, and they match no better than strangers' do.
UNLIKE = -1.0

#: The pictures whose keypoints are verified for each query.
SHORTLIST = 64
#: Pictures from all over the rest of the pool, which show what strangers reach if one individual fills the shortlist.
COHORT = 8
#: The best of the shortlist, whose grids are verified too.
_FINALISTS = 16
#: Strangers match as well as this quantile of a shortlist. The top of it may be all one individual.
_STRANGER_QUANTILE = 0.3
#: The strangers on a shortlist match at most this many times as well as the cohort.
_MAX_OVER_COHORT = 2.5
#: For keypoints and the grid, a strength that strangers reach on any coat.
_CHANCE = (1.0, 15.0)
#: Fewer pictures than this may be all one individual, or all strangers.
_FEW_PICTURES = 6
#: For keypoints and the grid, the strength that is then assumed of strangers: that of zebras.
_LOOKALIKE = (8.0, 45.0)
#: A coat with this much `repetition` is bold: two pictures of it nearly always match better than `_LOOKALIKE`.
_BOLD = 36.0
#: On such a coat, strangers match at least this well.
_BOLD_STRANGERS = 3.0
_PICTURES_A_TRACK = 3
_DECODED_KEPT = 512


@dataclass(frozen=True, eq=False)
class Pool:
    """Pictures with these `ids` (n,) and `sketches` (n, SKETCH_CODES), whose marks are compared under a `tuning`."""

    ids: Rows
    sketches: NDArray[np.int64]
    tuning: Tuning

    @classmethod
    def of(cls, marks: Iterable[tuple[int, SupportsBytes]], tuning: Tuning = UNTUNED) -> Self:
        """From each picture's id and its marks, or just their sketch. Those without any are left out."""
        ids, sketches = [], bytearray()
        for number, own in marks:
            if head := bytes(own)[:SKETCH_BYTES]:
                ids.append(number)
                sketches += head
        return cls(np.array(ids, np.intp), np.frombuffer(sketches, "<i8").reshape(-1, SKETCH_CODES), tuning)

    def shortlist(self, keypoints: Marks, rows: Rows) -> tuple[Rows, Rows]:
        """Among the `rows`, the ids of the pictures whose sketches are most like these `keypoints`, and a cohort."""
        from crossview.marks.sketches import votes

        if len(rows) <= SHORTLIST + COHORT:
            return self.ids[rows], self.ids[:0]
        rows = rows[np.argsort(-votes(keypoints, self.sketches)[rows], kind="stable")]
        cohort = np.linspace(min(SHORTLIST, len(rows) // 2), len(rows) - 1, COHORT, dtype=np.intp)
        return self.ids[rows[:SHORTLIST]], self.ids[rows[cohort]]


class Verifier:
    """Verifies queries against a `pool`. `load` gives the marks of the picture with an id."""

    def __init__(self, pool: Pool, load: Callable[[int], SupportsBytes]) -> None:
        self._pool, self.load = pool, load
        self._read = lru_cache(_DECODED_KEPT)(
            lambda number, kind: pool.tuning.mapped(Marks.read(bytes(load(number)), kind), kind)
        )

    def leads(self, pictures: Sequence[SupportsBytes], left_out: ArrayLike = ()) -> Leads:
        """For a query with the marks of one or more `pictures`, of which the best counts."""
        found: Leads = {}
        for content in filter(None, map(bytes, spread(pictures))):
            for number, lead, _ in self.verify(content, left_out):
                if lead > found.get(number, 0):
                    found[number] = lead
        return found

    def verify(self, query: bytes, left_out: ArrayLike) -> Iterable[tuple[int, float, bool]]:
        """The id of each picture on the shortlist, its lead, and in a pool that is verified whole, if it is `UNLIKE`.

        A lead is the mean over both kinds of mark. It is cohort normalisation, so each species sets its own scale.
        """
        from crossview.marks.matching import repetition, strengths

        own = [Marks.read(query, kind) for kind in (KEYPOINTS, GRID)]

        def verified(ids: Rows, kind: int) -> NDArray[np.float64]:
            return strengths(
                self._pool.tuning.mapped(own[kind], kind), [self._read(number, kind) for number in ids.tolist()], kind
            )

        rows = np.flatnonzero(~np.isin(self._pool.ids, left_out))
        ids, cohort = self._pool.shortlist(own[KEYPOINTS], rows)
        matched = verified(ids, KEYPOINTS)
        # Strangers' level comes from the pool's better half at most. Poorer matches would make look-alikes stand out.
        rivals, others = np.split(-np.sort(-matched), [len(rows) // 2])
        others = verified(cohort, KEYPOINTS) if len(cohort) else others
        strangers = _LOOKALIKE[KEYPOINTS]
        if len(ids) >= _FEW_PICTURES:
            most = _MAX_OVER_COHORT * float(np.median(others)) + _CHANCE[KEYPOINTS]
            strangers = min(float(np.quantile(rivals, _STRANGER_QUANTILE)), most)
        leads, best = _lead(matched, strangers, KEYPOINTS), np.argsort(-matched, kind="stable")[:_FINALISTS]
        grids = verified(ids[best], GRID)
        usual = float(np.quantile(grids, _STRANGER_QUANTILE)) if len(ids) >= _FEW_PICTURES else _LOOKALIKE[GRID]
        leads[best] += _lead(grids, usual, GRID)
        # On a plain coat strangers share next to no keypoints, and what does match is the pose.
        patterned = strangers**4 / (strangers**4 + _CHANCE[KEYPOINTS] ** 4)
        is_bold = not len(cohort) and repetition(own[KEYPOINTS]) >= _BOLD
        is_unlike = (is_bold and strangers >= _BOLD_STRANGERS) & (matched <= _LOOKALIKE[KEYPOINTS])
        return zip(ids.tolist(), (patterned * leads / 2).tolist(), is_unlike.tolist(), strict=True)


def _lead(matched: NDArray[np.float64], strangers: float, kind: int) -> NDArray[np.float64]:
    return ((matched - strangers) / (strangers + _CHANCE[kind])).clip(0)


def spread(pictures: Sequence[Any]) -> Sequence[Any]:
    """The few pictures of a track whose marks are searched for."""
    return pictures[:: -(-len(pictures) // _PICTURES_A_TRACK) or 1]
