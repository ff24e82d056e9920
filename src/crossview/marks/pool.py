"""Searching many pictures by their marks: a shortlist by sketches, then verified. See docs/matching.md."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Self, SupportsBytes

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossview.data.labels import Rows
from crossview.marks.layout import SKETCH_BYTES, Marks

#: By a picture's id, how far its marks' match with a query leads those of strangers. It is 1 for twice their strength.
Leads = dict[int, float]

#: The pictures that are verified for each query.
SHORTLIST = 48
#: Strangers match as well as this quantile of a shortlist. The top of it may be all one individual.
_STRANGER_QUANTILE = 0.3
#: For keypoints and the grid, a strength that strangers reach on any coat.
_CHANCE = np.array([1.0, 15.0])
#: Fewer pictures than this may be all one individual, or all strangers.
_FEW_PICTURES = 6
#: For keypoints and the grid, the strength that is then assumed of strangers: that of zebras.
_LOOKALIKE = np.array([8.0, 45.0])
#: A lead of 1 ranks a picture as if its squared distance were e to this power times smaller.
_RANKING_WEIGHT = 2.0
_PICTURES_A_TRACK = 3
_DECODED_KEPT = 256
_BLOCK = 2048


class Pool:
    """Pictures with these rising `ids` (n,) and `sketches` (n, SKETCH_BYTES)."""

    def __init__(self, ids: Rows, sketches: NDArray[np.uint8]) -> None:
        self.ids, self._sketches = ids, sketches.view(np.uint64)
        # What most coats of a kind share says nothing, so sketches are compared about their mean.
        mean = np.unpackbits(sketches[:: len(ids) // _BLOCK + 1], axis=1).sum(0) / min(max(len(ids), 1), _BLOCK)
        self._common = np.packbits(mean > 0.5).view(np.uint64)
        self._ordinary = self._differences(self._common) * np.abs(2 * mean - 1).mean()

    @classmethod
    def of(cls, marks: Sequence[SupportsBytes] | NDArray[Any], ids: ArrayLike | None = None) -> Self:
        """Of those `marks` that are not empty. Their `ids` rise, and are by default their positions."""
        heads = [bytes(own)[:SKETCH_BYTES] for own in marks]
        numbers = np.arange(len(heads)) if ids is None else np.asarray(ids, np.intp)
        sketches = np.frombuffer(b"".join(heads), np.uint8).reshape(-1, SKETCH_BYTES)
        return cls(numbers[np.array([bool(head) for head in heads], bool)], sketches)

    def _differences(self, sketch: NDArray[np.uint64]) -> NDArray[np.int32]:
        blocks = np.array_split(self._sketches, len(self.ids) // _BLOCK + 1)
        return np.concatenate([np.bitwise_count(block ^ sketch).sum(1, np.int32) for block in blocks])

    def shortlist(self, query: bytes, left_out: ArrayLike = ()) -> Rows:
        """The ids of the pictures whose sketches are nearest to the query's."""
        distances = self._differences(np.frombuffer(query[:SKETCH_BYTES], np.uint64)) - self._ordinary
        distances[np.isin(self.ids, left_out)] = np.inf
        rows = np.argpartition(distances, SHORTLIST)[:SHORTLIST] if len(distances) > SHORTLIST else slice(None)
        return self.ids[rows][distances[rows] < np.inf]


class Verifier:
    """Verifies queries against a `pool`. `load` gives the marks of the picture with an id."""

    def __init__(self, pool: Pool, load: Callable[[int], SupportsBytes]) -> None:
        self._pool, self.load = pool, load
        self._read = lru_cache(_DECODED_KEPT)(lambda number: Marks.read(bytes(load(number))))

    def leads(self, pictures: Sequence[SupportsBytes], left_out: ArrayLike = ()) -> Leads:
        """For a query with the marks of one or more `pictures`, of which the best counts."""
        from crossview.marks.matching import strengths

        found: Leads = {}
        for content in filter(None, map(bytes, spread(pictures))):
            if not (ids := self._pool.shortlist(content, left_out).tolist()):
                continue
            query = Marks.read(content)
            matched = np.array([strengths(query, self._read(number)) for number in ids])
            for number, lead in zip(ids, leads_of(matched).tolist(), strict=True):
                if lead > found.get(number, 0):
                    found[number] = lead
        return found


def spread(pictures: Sequence[Any]) -> Sequence[Any]:
    """The few pictures of a track whose marks are searched for."""
    return pictures[:: -(-len(pictures) // _PICTURES_A_TRACK) or 1]


def leads_of(matched: NDArray[np.float64]) -> NDArray[np.float64]:
    """(m,) from the `strengths` (m, 2) of a shortlist. It is cohort normalisation, so each species sets its scale."""
    strangers = np.quantile(matched, _STRANGER_QUANTILE, axis=0) if len(matched) >= _FEW_PICTURES else _LOOKALIKE
    # On a plain coat strangers share next to no keypoints, and what does match is the pose.
    patterned = strangers[0] ** 4 / (strangers[0] ** 4 + _CHANCE[0] ** 4)
    return patterned * ((matched - strangers) / (strangers + _CHANCE)).clip(0).mean(1)


def shrinkage(leads: ArrayLike) -> NDArray[np.float64]:
    """What squared distances are multiplied by for ranking. Marks decide where the vectors are all much alike."""
    return np.exp(-_RANKING_WEIGHT * np.asarray(leads, float))
