"""Choosing the questions whose answers put the most pairs of pictures right. See docs/review.md for the method."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from crossview.data.labels import Rows
from crossview.matching.grouped import Grouped
from crossview.matching.replies import Pair

Kind = Literal["same", "belongs", "who", "again"]

#: How many of its nearest groups are considered for each group, and how many of those "who" offers.
NEAREST, MAX_CANDIDATES = 5, 4
#: A question is worth asking if it has the first chance of changing something. Under the second it is never asked.
WORTHWHILE, _HOPELESS = 0.05, 1e-4
#: The log-odds that two sides are one individual: a constant, and weights for their likeness and for its lead over
#: either side's best alternative, which is clipped. They were fitted on training identities of CUHK03, CUHK01 and MPDD.
_CONSTANT, _LIKENESS, _LEAD, _MAX_LEAD = 0.0, 1.2, 0.8, 2.0
#: The log-odds that a person's answer, or filing, is right.
_TRUST = 3.0
#: After this many times, a reply stands even if it contradicts others.
_MOST_ASKED = 3
#: The groups that are examined for a wrong member at a time, and the products spent on finding neighbours at a time.
_EXAMINED, _SCAN_PRODUCTS = 100, 10**9


@dataclass(frozen=True)
class Proposal:
    """Whether the tracks `subject` show the individual that any of the `candidates` shows.

    The first track of each side is the one that the question is about, and the others give context.
    """

    kind: Kind
    subject: Rows
    candidates: list[Rows]
    #: For each candidate, that it is the subject's individual.
    chances: list[float]


class _Option(NamedTuple):
    #: The pairs of pictures that the answer is expected to put right, and the chance that it changes anything.
    gain: float
    chance: float
    proposal: Proposal


def log_odds(likeness: ArrayLike, rival: ArrayLike) -> NDArray[np.float64]:
    """That two sides are one individual, where `rival` is the likeness of the best alternative to either."""
    likeness = np.asarray(likeness, float)
    return _CONSTANT + _LIKENESS * likeness + _LEAD * np.clip(likeness - rival, -_MAX_LEAD, _MAX_LEAD)


class Neighbourhood:
    """Each group's nearest groups. They are kept between questions, and found again for the groups that change."""

    def __init__(self, track_count: int) -> None:
        #: In the row of a group's first track: a track of each neighbour, or -1; and what the group then was.
        self._nearest, self._found_for = np.full((track_count, NEAREST), -1), np.zeros(track_count)
        self._marks = 1 + np.random.default_rng(0).random(track_count)

    def scan(self, state: Grouped) -> bool:
        """Do a bounded amount of searching, and say whether every group's neighbours are now known."""
        signatures = np.bincount(state.groups, self._marks) + np.pi * np.diff(state.settled.indptr)
        stale = np.flatnonzero(self._found_for[state.firsts] != signatures)
        urgent = np.lexsort((-state.pictures[stale], ~state.nameless[state.firsts[stale]]))
        rows = stale[urgent[: max(_SCAN_PRODUCTS // state.means.vectors.size, 1)]]
        block = state.means.between(rows, slice(None))
        block[state.settled[rows].nonzero()] = block[np.arange(len(rows)), rows] = -np.inf
        self._nearest[state.firsts[rows]], self._found_for[state.firsts[rows]] = -1, signatures[rows]
        for column in range(NEAREST):
            best = np.arange(len(rows)), block.argmax(1)
            self._nearest[state.firsts[rows], column] = np.where(block[best] > -np.inf, state.firsts[best[1]], -1)
            block[best] = -np.inf
        return len(rows) == len(stale)

    def pairs(self, state: Grouped) -> Rows:
        """(m, 2) the groups that could be one individual, each pair in both orders."""
        count, (first, column) = len(state.counts), np.nonzero(self._nearest[state.firsts] >= 0)
        second = state.groups[self._nearest[state.firsts[first], column]]
        keys = np.unique(np.concatenate([first * count + second, second * count + first]))
        settled = state.settled.tocoo()
        keys = keys[~np.isin(keys, settled.row.astype(np.int64) * count + settled.col)]
        return np.stack(np.divmod(keys[keys // count != keys % count], count), 1)


@dataclass(frozen=True)
class Choice:
    """The best question, or None; and how many are worth asking, among the groups that have been looked at."""

    proposal: Proposal | None
    worthwhile: int
    #: How many of those must be asked whatever their chance: contradictions, and groups without an identity.
    pressing: int


def choose(state: Grouped, neighbourhood: Neighbourhood) -> Choice:
    """Contradictions come first, then what is worth asking by its expected gain, then long shots."""
    options = [*_doubtful_replies(state), *_misfits(state)]
    while True:
        is_complete = neighbourhood.scan(state)
        best, chances, nameless = _merges(state, neighbourhood.pairs(state))
        worthwhile = int((np.r_[chances, [one.chance for one in options]] >= WORTHWHILE).sum())
        if worthwhile or is_complete:
            break
    hopeful = [one for one in (*options, *best) if one.chance >= _HOPELESS]
    chosen = max(hopeful, key=lambda one: (one.chance >= WORTHWHILE, one.gain), default=None)
    return Choice(chosen and chosen.proposal, worthwhile, nameless + sum(bool(np.isinf(one.gain)) for one in options))


def _merges(state: Grouped, pairs: Rows) -> tuple[list[_Option], NDArray[np.float64], int]:
    """The best "same" or "who" question if any, the chance of each such question, and the number of "who" ones."""
    if not len(pairs):
        return [], np.empty(0), 0
    (first, second), count = pairs.T, len(state.counts)
    mirror, likeness = np.searchsorted(first * count + second, second * count + first), np.empty(len(pairs))
    once = np.flatnonzero(first < second)
    likeness[once] = likeness[mirror[once]] = state.means.paired(first[once], second[once])
    order = np.lexsort((-likeness, first))
    rank = np.argsort(order) - np.searchsorted(first, first)
    top = np.full((2, count), -np.inf)
    top[rank[rank < 2], first[rank < 2]] = likeness[rank < 2]
    rival = top[(rank == 0).astype(int), first]
    given = np.bincount(state.groups, state.named & state.confirmed) > 0
    chances = expit(log_odds(likeness, np.maximum(rival, rival[mirror])) - _TRUST * (given[first] & given[second]))
    gains = chances * state.pictures[first] * state.pictures[second]

    nameless, alone = state.nameless[state.firsts], state.replies.skipped[np.equal(*state.replies.skipped.T), 0]
    offered = nameless[first] & ~np.isin(first, state.groups[alone]) & (rank < MAX_CANDIDATES)
    who = np.unique(first[offered])
    smaller = (state.pictures[first] - state.pictures[second] + 0.5 * np.sign(second - first)) < 0
    same = np.flatnonzero(smaller & ~nameless[first] & ~nameless[second])
    # Any answer to "who" files its pictures, so that is sure to change something.
    all_chances = np.r_[chances[same], np.ones(len(who))]
    all_gains = np.r_[gains[same], (np.bincount(first, gains * offered, count) + state.pictures)[who]]
    if not len(all_gains):
        return [], all_chances, 0
    best = np.lexsort((-all_gains, all_chances < WORTHWHILE, all_chances < _HOPELESS))[0]
    rows = same[[best]] if best < len(same) else order[(offered & (first == who[best - len(same)]))[order]]
    subject, *others = (state.typical_first(state.members(group)) for group in (first[rows[0]], *second[rows]))
    proposal = Proposal("same" if best < len(same) else "who", subject, others, chances[rows].tolist())
    return [_Option(all_gains[best], all_chances[best], proposal)], all_chances, len(who)


def _odds_of_parts(state: Grouped, part: Rows, rest: Rows) -> float:
    """The log-odds, by the pictures alone, that two parts of a group are one individual."""
    return float(log_odds(state.likeness_to(part, rest).mean(), -1.0))


def _misfits(state: Grouped) -> Iterator[_Option]:
    """For the groups with the least typical members: does that member, with those like it, belong?"""
    points, means, groups, chains = state.points, state.means, state.groups, state.replies.chains
    lengths, others = np.bincount(chains)[chains], state.counts[groups] - 1
    skipped = state.replies.skipped[np.equal(*groups[state.replies.skipped].T)]
    asked = (others >= lengths) & ~state.nameless & ~(state.confirmed & (lengths > 1))
    asked[skipped.ravel()] = False
    if not len(rows := np.flatnonzero(asked)):
        return
    with_all = np.einsum("ij,ij->i", points.vectors, (means.vectors * points.signs)[groups]) + means.offsets[groups]
    with_itself = np.einsum("ij,ij,j->i", points.vectors, points.vectors, points.signs) + points.offsets
    fit = (((others + 1) * with_all - with_itself) / np.maximum(others, 1) + points.offsets)[rows]
    filed = state.confirmed & state.named
    rows = rows[np.argsort(_LIKENESS * fit + _TRUST * filed[rows], kind="stable")]
    for worst in rows[np.sort(np.unique(groups[rows], return_index=True)[1])[:_EXAMINED]]:
        tracks = state.members(groups[worst])
        anchor = state.typical_first(tracks[chains[tracks] != chains[worst]])[0]
        if state.confirmed[worst] and not state.confirmed[anchor]:
            worst, anchor = anchor, worst
        goes = state.divide(tracks, worst, anchor)
        part, rest = tracks[goes], tracks[~goes]
        chance = float(expit(_odds_of_parts(state, part, rest) + _TRUST * filed[worst]))
        proposal = Proposal("belongs", _led_by(worst, part), [_led_by(anchor, rest)], [chance])
        yield _Option((1 - chance) * state.sizes[part].sum() * state.sizes[rest].sum(), 1 - chance, proposal)


def _led_by(first: int, tracks: Rows) -> Rows:
    return np.r_[first, tracks[tracks != first]]


def _sides(state: Grouped, pair: Pair) -> tuple[Rows, Rows]:
    """Each track of a pair with those that would stay with it."""
    (first, second), (one, other) = pair, state.groups[list(pair)]
    if one != other:
        return _led_by(first, state.members(one)), _led_by(second, state.members(other))
    return np.array([first]), np.array([second])


def _doubtful_replies(state: Grouped) -> Iterator[_Option]:
    """Replies to ask for again: those that contradict other replies or the labels, or that the pictures belie."""
    replies, skipped = state.replies, set(map(tuple, state.replies.skipped.tolist()))
    pairs = np.concatenate([replies.same, replies.different])
    said_same = np.arange(len(pairs)) < len(replies.same)
    odds = log_odds(state.points.paired(*pairs.T), -1.0)
    support = dict(zip(map(tuple, pairs.tolist()), np.where(said_same, odds, -odds).tolist(), strict=True))
    disobeyed = (np.equal(*state.groups[pairs].T) != said_same) & (said_same | np.not_equal(*replies.chains[pairs].T))

    def again(pair: Pair, gain: float, chance: float) -> _Option:
        subject, other = _sides(state, pair)
        same = float(expit(_odds_of_parts(state, subject[:1], other[:1])))
        return _Option(gain, chance, Proposal("again", subject, [other], [same]))

    for conflict in [*replies.contradictions(), *([tuple(pair)] for pair in pairs[disobeyed].tolist())]:
        if left := [pair for pair in conflict if replies.times[pair] < _MOST_ASKED and pair not in skipped]:
            yield again(min(left, key=lambda pair: (replies.times[pair], support[pair])), np.inf, 1.0)
    for pair, odds_for in support.items():
        if replies.times[pair] == 1 and odds_for + _TRUST < 0 and np.equal(*replies.chains[list(pair)]):
            chance, (one, other) = float(expit(-odds_for - _TRUST)), state.pictures[state.groups[list(pair)]]
            yield again(pair, chance * one * other / (4 if np.equal(*state.groups[list(pair)]) else 1), chance)
