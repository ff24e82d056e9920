"""Scores from embeddings, a block of queries at a time, so that no full matrix of distances is held."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from crossview.data.labels import Codes, codes, codes_or_apart, scoring_views
from crossview.evaluation.distances import Distances, DistancesTo, row_blocks
from crossview.evaluation.scores import Scores, equal_pairs, join_scores, rank_queries, source_codes


@dataclass(frozen=True)
class Rules:
    """For the rows of one table: who is who, and which pairs of rows do not count."""

    identities: Codes
    #: A pair is left out if its rows have equal codes in any of these.
    sources: list[Codes]

    @classmethod
    def of(
        cls,
        identities: ArrayLike,
        cameras: ArrayLike | None = None,
        tracks: ArrayLike | None = None,
        images: ArrayLike | None = None,
    ) -> Self:
        """`images` names the pictures, so that a copy of the query is left out as the query itself is."""
        people = codes_or_apart(identities)
        itself = np.arange(len(people)) if images is None else codes(images, people)
        return cls(people, [itself, *source_codes(identities, cameras, tracks)])

    def pairs(self, query: Codes, gallery: Codes) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The pairs of one identity, and the pairs to leave out."""
        same, itself, *easy = (
            equal_pairs(labels[query], labels[gallery]) for labels in (self.identities, *self.sources)
        )
        return same, sum(easy, itself)


def score_rows(distances: Callable[[Codes], Distances], rules: Rules, query: Codes, gallery: Codes) -> Scores:
    """`distances` maps some of the query rows to their distances from all the gallery rows."""
    blocks = [query[part] for part in row_blocks(len(query), len(gallery))] or [query]
    return join_scores([rank_queries(distances(rows), *rules.pairs(rows, gallery)) for rows in blocks])


def score_all_against_all(
    vectors: NDArray[Any],
    identities: ArrayLike,
    cameras: ArrayLike | None = None,
    tracks: ArrayLike | None = None,
    images: ArrayLike | None = None,
) -> Scores:
    """Validation: each row queries the rest, and a match counts if its `scoring_views` differ."""
    rules = Rules.of(identities, scoring_views(identities, cameras, tracks), None, images)
    rows, to_all = np.arange(len(vectors)), DistancesTo(vectors)
    return score_rows(lambda query: to_all(vectors[query]), rules, rows, rows)
