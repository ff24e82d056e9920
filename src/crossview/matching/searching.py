"""Searching a table of pictures for the individuals that each query could be."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Rows
from crossview.data.names import is_made_up
from crossview.evaluation.distances import DistancesTo, row_blocks
from crossview.matching.calibration import Floats
from crossview.matching.conditions import alike
from crossview.matching.normalising import Sets
from crossview.matching.scorer import SHORTLIST, Mask, Scorer, sides_in
from crossview.matching.sides import opposite
from crossview.matching.tracks import Texts, Tracks


@dataclass(frozen=True, eq=False)
class Shortlists:
    """Arrays (n_queries, SHORTLIST) about each query's best individuals, best first. At most one has no identity."""

    #: -inf where the individuals have run out.
    scores: Floats
    identities: Texts
    #: How many pictures the individual has.
    sizes: Rows
    #: The id of its best picture.
    images: Rows
    #: The squared distance of its nearest picture; and the least of those among all individuals, rising.
    distances: Floats
    nearest: Floats
    #: Whether its best picture is of the same kind as the query.
    alike: Mask
    #: If a person named the individual, how much better its best picture scores than its best confirmed one.
    from_guesses: Floats

    @classmethod
    def join(cls, parts: list[tuple[Rows, Self]]) -> Self:
        """Each part comes with the rows of its queries."""
        if len(parts) == 1 and (np.diff(parts[0][0]) > 0).all():
            return parts[0][1]
        order = np.argsort(np.concatenate([rows for rows, _ in parts]))
        return cls(*(np.concatenate(own)[order] for own in zip(*(vars(one).values() for _, one in parts), strict=True)))


class Individuals:
    """The `pictures` by individual, under a `scorer`."""

    def __init__(self, scorer: Scorer, pictures: Tracks) -> None:
        self._scorer, self._pictures = scorer, pictures
        self.singles = scorer.normaliser.singles(pictures)
        self.sets = scorer.normaliser.pooled(self.singles, pictures.individuals)
        self.identities = pictures.identities[self.sets.members[self.sets.starts]]

    @cached_property
    def _distances_to(self) -> DistancesTo:
        """To the pictures in the order of `sets.members`."""
        return DistancesTo(self._pictures.vectors[self.sets.members])

    @cached_property
    def _members(self) -> Sets:
        return self.singles[self.sets.members]

    @cached_property
    def _is_guess(self) -> Mask:
        """In that order too, the pictures that the model added to an individual whom a person named and confirmed."""
        sets, is_confirmed = self.sets, self._pictures.decided_by[self.sets.members] == "person"
        is_named = np.array([not is_made_up(name) for name in self.identities.tolist()])
        return ~is_confirmed & np.repeat(is_named & np.logical_or.reduceat(is_confirmed, sets.starts), sets.sizes)

    def search(self, queries: Sets, ignored: Mask | None = None) -> Shortlists:
        """`ignored` (n_queries, n_pictures) marks pairs that are not compared. Nor are opposite sides."""
        sides, parts = sides_in(queries), []
        for shown in np.unique(sides):
            rows, kept = np.flatnonzero(sides == shown), ~opposite(shown, self._pictures.sides)
            # An individual is pooled from its comparable pictures alone.
            comparable = self if kept.all() or not kept.any() else Individuals(self._scorer, self._pictures[kept])
            for some in (rows[part] for part in row_blocks(len(rows), 8 * len(kept))):
                left_out = None if ignored is None else ignored[some][:, kept]
                left_out = left_out if kept.any() else np.ones((len(some), len(kept)), bool)
                parts.append((some, comparable._search(queries[some], left_out)))
        return Shortlists.join(parts)

    def among_others(self, rows: Rows) -> Floats:
        """(m, SHORTLIST) the best scores of some of the pictures with the other named individuals, falling."""
        if not len(rows):
            return np.empty((0, SHORTLIST))
        scores = self._scores(self.singles[rows], None)[0]
        scores[np.arange(len(rows)), self._pictures.individuals[rows]] = scores[:, self.identities == ""] = -np.inf
        return self._scorer.shortlist(self.singles[rows], self.sets, scores)[1]

    def _scores(self, queries: Sets, ignored: Mask | None) -> tuple[NDArray[np.float32], NDArray[np.float32], Rows]:
        """The queries' scores with each individual and with each of the `sets.members`, and the individuals' sizes.

        An individual scores as all its pictures together, or as its best one, less what so many tries give.
        """
        sets, normaliser = self.sets, self._scorer.normaliser
        each, whole = normaliser.between(queries, self._members), normaliser.between(queries, sets)
        sizes = np.tile(sets.sizes, (len(queries), 1))
        if ignored is not None:
            each[ignored[:, sets.members]] = -np.inf
            self._leave_out(queries, ignored, whole, sizes)
        best = np.maximum.reduceat(each, sets.starts, 1) - np.log(sizes.clip(1), dtype=np.float32)
        return np.maximum(whole, best), each, sizes

    def _search(self, queries: Sets, ignored: Mask | None) -> Shortlists:
        sets, rows, (every, each, sizes) = self.sets, np.arange(len(queries))[:, None], self._scores(queries, ignored)
        if len(unnamed := np.flatnonzero(self.identities == "")):  # they may all be one individual
            first = unnamed[every[:, unnamed].argmax(1), None]
            kept, every[:, unnamed] = every[rows, first], -np.inf
            every[rows, first] = kept
        columns, scores = self._scorer.shortlist(queries, sets, every)
        pictures, from_guesses = self._best_pictures(each, columns)
        table, own, is_listed = self._pictures, queries.members[queries.starts], scores > -np.inf
        to_each = self._distances_to(queries.table.vectors[own])
        if ignored is not None:
            to_each[ignored[:, sets.members]] = np.inf
        distances = np.minimum.reduceat(to_each, sets.starts, 1) + queries.table.spreads[own, None]
        nearest = np.sort(np.hstack([distances, np.full(scores.shape, np.inf)]), 1)[:, :SHORTLIST]
        return Shortlists(
            scores,
            np.where(is_listed, self.identities[columns], ""),
            sizes[rows, columns].clip(1),
            np.reshape([images[0] for images in table.images[pictures.ravel()]], pictures.shape),
            np.where(is_listed, distances[rows, columns], np.inf),
            nearest,
            alike(queries.table.facts[own, None], table.facts[pictures]),
            from_guesses,
        )

    def _best_pictures(self, each: NDArray[np.float32], columns: Rows) -> tuple[Rows, Floats]:
        """For the individuals in `columns` (n, k), the row of the best picture, and `Shortlists.from_guesses`."""
        counts = self.sets.sizes[columns.ravel()]
        owners, starts = np.repeat(np.arange(len(counts)), counts), counts.cumsum() - counts
        places = np.arange(len(owners)) + (self.sets.starts[columns.ravel()] - starts)[owners]
        scores = np.maximum(each[owners // columns.shape[1], places], np.finfo(np.float32).min, dtype=float)
        best = np.maximum.reduceat(scores, starts)
        confirmed = np.maximum.reduceat(np.where(self._is_guess[places], -np.inf, scores), starts)
        firsts = np.minimum.reduceat(np.where(scores == best[owners], places, each.shape[1] - 1), starts)
        return self.sets.members[firsts].reshape(columns.shape), (best - confirmed).reshape(columns.shape)

    def _leave_out(self, queries: Sets, ignored: Mask, scores: NDArray[np.float32], sizes: Rows) -> None:
        """Score again the individuals of whom a query ignores some pictures."""
        sets, normaliser = self.sets, self._scorer.normaliser
        sizes -= np.add.reduceat(ignored[:, sets.members], sets.starts, 1, np.intp)
        scores[sizes == 0] = -np.inf
        rows, columns = np.nonzero((sizes > 0) & (sizes < sets.sizes))
        if len(rows):
            members = [sets.members[sets.starts[column] :][: sets.sizes[column]] for column in columns]
            kept = np.concatenate([own[~ignored[row, own]] for row, own in zip(rows, members, strict=True)])
            rests = normaliser.pooled(self.singles[kept], np.repeat(np.arange(len(rows)), sizes[rows, columns]))
            scores[rows, columns] = normaliser.paired(queries[rows], rests)
