"""Tracks in their present groups, and the chance that two groups, or two parts of one, are one individual."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from crossview.data.labels import Codes, Rows
from crossview.matching.calibration import Floats
from crossview.matching.constraints import connected
from crossview.matching.normalising import Sets
from crossview.matching.priors import GroupPrior
from crossview.matching.replies import Replies
from crossview.matching.scenes import FEW_INDIVIDUALS
from crossview.matching.scorer import MAX_MEMBERS, SHORTLIST, Mask, Scorer, sides_in
from crossview.matching.sides import opposite
from crossview.matching.tracks import Tracks
from crossview.steps.scaling import squared_norms

#: The log-odds that a person's answer, or filing, is right: about 19 times in 20.
TRUST = 3.0

#: It takes this many "same" answers to show that a group is one individual. In a herd, fewer could be luck.
_PROOFS = 3

Sides = tuple[Rows, Rows]


@dataclass(frozen=True, eq=False)
class Grouped:
    """The arrays are (n_tracks,)."""

    tracks: Tracks
    #: The scorer before it has seen the groups, and the tracks under it.
    untaught: Scorer
    singles: Sets
    #: Codes from 0 up.
    groups: Codes
    #: Whether a person chose the name of the track's identity.
    named: Mask
    #: Whether the track is without an identity, and waits for one. A group holds only such tracks, or none.
    nameless: Mask
    #: Whether the scorer may learn from the track, which it may not if that trained the model.
    unseen: Mask
    #: (n_tracks, n_moments), as in `Constraints`.
    moments: sparse.csr_array
    replies: Replies

    @cached_property
    def confirmed(self) -> Mask:
        """Whether a person decided the track's identity."""
        return np.equal(self.tracks.decided_by, "person")

    @cached_property
    def sets(self) -> Sets:
        """The groups."""
        return self.untaught.normaliser.pooled(self.singles, self.groups)

    @cached_property
    def scorer(self) -> Scorer:
        """Taught by the groups and the answers."""

        def apart(groups: Rows) -> Mask:
            return np.asarray(self.apart[groups].toarray() > 0) | (self.given[groups, None] & self.given)

        return self.untaught.taught(self.singles, self.groups, self.sets, self.unseen, self.confirmed, apart)

    def members(self, group: int) -> Rows:
        """The tracks of a group, rising."""
        return self.sets.members[self.sets.starts[group] :][: self.counts[group]]

    @cached_property
    def firsts(self) -> Rows:
        """(n_groups,) the first track of each group."""
        return self.sets.members[self.sets.starts]

    @property
    def counts(self) -> Codes:
        """(n_groups,) the number of tracks."""
        return self.sets.sizes

    @cached_property
    def pictures(self) -> Floats:
        """(n_groups,) the number of pictures."""
        return np.asarray(np.bincount(self.groups, self.tracks.counts), float)

    @cached_property
    def given(self) -> Mask:
        """(n_groups,) whether a person named the group."""
        return np.bincount(self.groups, self.named & self.confirmed) > 0

    @cached_property
    def may_be_herds(self) -> Mask:
        """(n_groups,) whether it may hold many look-alikes, since the pile has not shown how near strangers come."""
        normaliser = self.untaught.normaliser
        is_lump = (2 * self.counts > len(self.groups)) & (not self.has_strangers) & (self.given.sum() < 2)
        answers = np.bincount(self.groups[self.replies.same[:, 0]], minlength=len(self.counts))
        # A name vouches only for the tracks that it was given to.
        proofs = np.maximum(answers, np.bincount(self.groups, self.named & self.confirmed) - 1)
        is_unproven = proofs < np.minimum(_PROOFS, self.counts - 1)
        may_be_type = normaliser.scene.may_have_types & (FEW_INDIVIDUALS * self.counts > len(self.groups))
        may_be_all = (is_lump | normaliser.scene.is_ambiguous) & (not normaliser.trust)
        return np.asarray(is_unproven & (may_be_type | may_be_all))

    def _between_groups(self, pairs: Rows) -> sparse.csr_array:
        one_way = sparse.csr_array((np.ones(len(pairs)), tuple(self.groups[pairs].T)), shape=(len(self.counts),) * 2)
        return sparse.csr_array(one_way + one_way.T)

    @cached_property
    def apart(self) -> sparse.csr_array:
        """(n_groups, n_groups) not zero for groups that were told apart, or seen at one moment."""
        count = len(self.groups)
        seen = sparse.csr_array((np.ones(count, np.float32), (self.groups, np.arange(count)))) @ self.moments
        return sparse.csr_array(seen @ seen.T + self._between_groups(self.replies.different))

    @property
    def has_strangers(self) -> bool:
        """Whether any two groups are `apart`."""
        return bool(self.apart.count_nonzero() > np.count_nonzero(self.apart.diagonal()))

    @cached_property
    def settled(self) -> sparse.csr_array:
        """The same, with the pairs that were skipped."""
        return sparse.csr_array(self.apart + self._between_groups(self.replies.skipped))

    def is_settled(self, group: int) -> bool:
        """Whether no question is left between a group and any other."""
        unlike = np.flatnonzero(opposite(sides_in(self.sets)[group], sides_in(self.sets)))
        return len({group, *self.settled[[group]].nonzero()[1], *unlike}) == len(self.counts)

    @cached_property
    def prior(self) -> GroupPrior:
        """Learnt from the groups."""
        return GroupPrior(self.sets)

    def odds(self, scores: Floats, first: Sets, second: Sets, rows: Rows, columns: Rows) -> Floats:
        """That `first[rows]` and `second[columns]`, with these scores, are one individual rather than whole ones."""
        ratios = self.scorer.belief.log_ratios(scores, first.sizes[rows] * second.sizes[columns])
        return np.exp(ratios) * self.prior.odds(first, second, rows, columns)

    def unlisted_odds(self, lowest: Floats, sizes: Rows) -> Floats:
        """The sum of the same over all the groups that score under `lowest` (m,) with sets of these `sizes` (m,)."""
        share = max(1 - (SHORTLIST + 1) / len(self.counts), 0) * np.isfinite(lowest)
        ratios = self.scorer.belief.ratio_below(lowest, sizes * self.counts.mean())
        return share * ratios * self.prior.total_odds(sizes, self.counts)

    def chances(self, pairs: Sequence[Sides]) -> Floats:
        """By the pictures alone, that each pair of sides is one individual, and not two, or parts of others."""
        if not pairs:
            return np.empty(0)
        flat, rows = [side for pair in pairs for side in pair], 2 * np.arange(len(pairs))
        owners = np.repeat(np.arange(len(flat)), [len(side) for side in flat])
        sides = self.scorer.normaliser.pooled(self.singles[np.concatenate(flat)], owners)
        own = self.groups[[side[0] for side in flat]]

        def excluded(some: Rows) -> Mask:
            mask = np.asarray(self.apart[own[some]].toarray() > 0)
            np.put_along_axis(mask, own.reshape(-1, 2)[some // 2], True, 1)
            return mask

        columns, scores = self.scorer.nearest(sides, self.sets, excluded)
        others = self.odds(scores, sides, self.sets, np.arange(len(sides))[:, None], columns).sum(1)
        others += self.unlisted_odds(scores[:, -1], sides.sizes)
        sizes = sides.sizes.reshape(-1, 2)
        # As in a search, two sets score as wholes, or by their best pair less what so many pairs reach by luck.
        members = [[self.singles[side[:MAX_MEMBERS]] for side in pair] for pair in pairs]
        best = np.array([self.scorer.normaliser.between(*pair).max() for pair in members])
        scores = np.maximum(self.scorer.scores(sides, sides, np.c_[rows, rows + 1]), best - np.log(sizes.prod(1)))
        odds = self.odds(scores, sides, sides, rows, rows + 1)
        # The larger side can take in the smaller one as well as another group, so only the smaller has to choose.
        chances = odds / (1 + odds + (others.reshape(-1, 2) * (sizes == sizes.min(1, keepdims=True))).sum(1))
        return np.where(opposite(sides_in(sides)[::2], sides_in(sides)[1::2]), 0.5, chances)

    def likeness_to(self, tracks: Rows, others: Rows) -> Floats:
        """(m,) minus the mean squared distance from each of the `tracks` (m,) to the `others`."""
        looks = self.singles.looks
        own, theirs = looks[tracks], looks[others]
        return 2 * own @ theirs.mean(0) - squared_norms(own) - squared_norms(theirs).mean()

    def fit(self) -> Floats:
        """(n_tracks,) the same from each track to the others of its group, if it has any."""
        looks, counts = self.singles.looks, self.counts[self.groups]
        norms = squared_norms(looks)
        total = counts * (2 * np.vecdot(looks, self.sets.looks[self.groups]) - norms)
        return (total - np.bincount(self.groups, norms)[self.groups]) / np.maximum(counts - 1, 1)

    def typical_first(self, tracks: Rows) -> Rows:
        """The `tracks`, confirmed ones first, and otherwise from the most typical to the least."""
        return tracks[np.lexsort((-self.likeness_to(tracks, tracks), ~self.confirmed[tracks]))]

    def facing(self, tracks: Rows, others: Rows) -> Rows:
        """The `tracks`, beginning with those that can be compared with any of the `others`."""
        sides = self.tracks.sides
        return tracks[np.argsort(opposite(sides[tracks, None], np.unique(sides[others])).all(1), kind="stable")]

    def divide(self, tracks: Rows, leaving: int, staying: int) -> Mask:
        """(m,) which of a group's `tracks` (m,) go with `leaving` if it is not the individual that `staying` is.

        Tracks that other replies join are not parted, and a named one goes only if they join it to `leaving`.
        """
        same, chains = self.replies.same, np.arange(len(tracks))
        links = same[(self.groups[same] == self.groups[leaving]).all(1) & (same != sorted((leaving, staying))).any(1)]
        if len(links):
            chains = connected(len(tracks), np.searchsorted(tracks, links))
        goes, stays = (chains == chains[tracks == track] for track in (leaving, staying))
        free, moved = ~goes & ~stays & (np.bincount(chains, (self.confirmed & self.named)[tracks]) == 0)[chains], goes
        free &= ~opposite(self.tracks.sides[tracks], self.tracks.sides[leaving])
        for _ in range(2 * free.any()):  # as in k-means, from these two seeds
            lead = self.likeness_to(tracks, tracks[moved]) - self.likeness_to(tracks, tracks[stays])
            moved = goes | (free & (np.bincount(chains, lead) > 0)[chains])
            stays = stays | ~moved
        return moved
