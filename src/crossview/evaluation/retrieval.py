"""Scores from embeddings, a block of queries at a time, so that no full matrix of distances is held."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from crossview.data.labels import Codes, Rows, codes, codes_or_apart, scoring_views
from crossview.evaluation.distances import Comparison, Distances, row_blocks, scores_to
from crossview.evaluation.scores import Scores, equal_pairs, join_scores, rank_queries, source_codes


@dataclass(frozen=True)
class Rules:
    """The scoring rules for the n rows of one table: their identities (n,), and which pairs of rows are ignored."""

    identities: Codes
    #: Arrays (n,) of codes. A pair is ignored if its two rows have equal codes in any of them.
    sources: list[Codes]
    #: (n,) 1 for a left flank, -1 for a right one, and otherwise 0. An individual's opposite flanks are ignored.
    flanks: NDArray[np.int8]

    @classmethod
    def of(
        cls,
        identities: ArrayLike,
        cameras: ArrayLike | None = None,
        tracks: ArrayLike | None = None,
        images: ArrayLike | None = None,
        sides: ArrayLike = "",
    ) -> Self:
        """Build the rules from (n,) labels. `images` is equal for copies, which are ignored as the query itself is."""
        people = codes_or_apart(identities)
        itself = np.arange(len(people)) if images is None else codes(images, people)
        names = np.broadcast_to(np.asarray(sides, str), people.shape)
        flanks = np.subtract(names == "left", names == "right", dtype=np.int8)
        return cls(people, [itself, *source_codes(identities, cameras, tracks)], flanks)

    def pairs(self, query: Rows, gallery: Rows) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Two sparse masks (n_queries, n_gallery): the same-identity pairs, and the pairs to ignore."""
        same, itself, *others = (
            equal_pairs(labels[query], labels[gallery]) for labels in (self.identities, *self.sources)
        )
        if self.flanks.any():
            others.append(sparse.csr_array(same * self.flanks[query, None] * self.flanks[gallery] < 0))
        return same, sum(others, itself)


def score_rows(distances: Callable[[Rows], Distances], rules: Rules, query: Rows, gallery: Rows) -> Scores:
    """Score the `query` rows against the `gallery` rows. `distances` maps m query rows to an (m, n_gallery) block."""
    blocks = [query[part] for part in row_blocks(len(query), len(gallery))] or [query]
    return join_scores([rank_queries(distances(rows), *rules.pairs(rows, gallery)) for rows in blocks])


def score_all_against_all(
    vectors: NDArray[Any],
    identities: ArrayLike,
    cameras: ArrayLike | None = None,
    tracks: ArrayLike | None = None,
    images: ArrayLike | None = None,
    comparison: Comparison | None = None,
) -> Scores:
    """Score each of `vectors` (n, d) as a query against the rest. Only matches across `scoring_views` count."""
    rules = Rules.of(identities, scoring_views(identities, cameras, tracks), None, images)
    rows, to_all = np.arange(len(vectors)), scores_to(vectors, comparison)
    return score_rows(lambda query: to_all(vectors[query]), rules, rows, rows)
