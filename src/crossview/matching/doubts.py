"""Questions about what is joined already: members that may not belong, and replies that may be wrong."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, logit

from crossview.data.labels import Rows
from crossview.matching.grouped import TRUST, Grouped, Sides
from crossview.matching.proposals import Option, Proposal
from crossview.matching.replies import Pair
from crossview.matching.sides import opposite

Cuts = dict[object, tuple[Sides | None, Sides | None]]

#: The log-odds against a slip, when the pictures make a "same" unlikely. Hard matches are commoner than slips.
_SLIP_TRUST = 1.5 * TRUST
#: The most groups that are examined for a misfit.
_EXAMINED = 120
#: The most multiplications that are spent on it.
_PRODUCTS = 4 * 10**8
#: The latest merges that are examined for a slip.
_LATEST = 10
#: After this many times, a reply stands even if it contradicts others.
_MOST_ASKED = 3


def sides_of(state: Grouped, first: int, second: int) -> Sides:
    """The two tracks, each followed by those that would go with it if they were two individuals."""
    one, other = (state.members(group) for group in state.groups[[first, second]])
    if state.groups[first] == state.groups[second]:
        goes = state.divide(one, first, second)
        one, other = one[goes], one[~goes]
    return np.r_[first, one[one != first]], np.r_[second, other[other != second]]


def _pairs_between(state: Grouped, sides: Sides) -> float:
    return float(state.tracks.counts[sides[0]].sum() * state.tracks.counts[sides[1]].sum())


def _halves(state: Grouped, tracks: Rows) -> Sides | None:
    """A group cut across the direction in which it varies most, the smaller half first. It may be two individuals."""
    chains, looks = state.replies.chains[tracks], state.singles.looks[tracks]
    looks = looks - looks.mean(0)
    sample = looks[:: len(looks) // _EXAMINED + 1]
    places = looks @ (np.linalg.eigh(sample @ sample.T)[1][:, -1] @ sample)
    is_first = (np.bincount(chains, places) > 0)[chains]
    halves = sorted((tracks[is_first], tracks[~is_first]), key=lambda half: (len(half), half.min(initial=0)))
    return sides_of(state, *(state.typical_first(half)[0] for half in halves)) if len(halves[0]) > 1 else None


def _cuts(state: Grouped, worst: int, is_looked_at: bool) -> tuple[Sides | None, Sides | None]:
    """Two ways to cut a group: its `worst` fitting track, with those like it, from the rest; and in halves."""
    tracks, stray = state.members(state.groups[worst]), None
    if not is_looked_at:
        anchor = state.facing(state.typical_first(tracks[tracks != worst]), np.r_[worst])[0]
        is_only_anchor = state.confirmed[worst] and not state.confirmed[anchor]
        stray = sides_of(state, anchor, worst) if is_only_anchor else sides_of(state, worst, anchor)
    return stray, _halves(state, tracks)


def misfits(state: Grouped, kept: Cuts | None = None) -> Iterator[Option]:
    """For the most doubtful groups, the likelier of their two `_cuts`. Those of unchanged groups are `kept`."""
    groups, chains, skipped = state.groups, state.replies.chains, state.replies.skipped
    # A track that a "same" reply names has been looked at.
    is_looked_at = np.bincount(chains)[chains] > 1
    is_open = (np.bincount(chains)[chains] < state.counts[groups]) & ~state.nameless
    is_open[skipped[np.equal(*groups[skipped].T)].ravel()] = False
    seen = state.tracks.sides
    for shown in np.unique(seen):  # a track is doubted only beside another that it can be compared with
        is_open &= (seen != shown) | (np.bincount(groups, ~opposite(shown, seen))[groups] > 1)
    if not len(rows := np.flatnonzero(is_open)):
        return
    trust = TRUST * (state.confirmed & state.named)
    rows = rows[np.lexsort(((state.fit() + trust)[rows], is_looked_at[rows]))]
    worst = rows[np.sort(np.unique(groups[rows], return_index=True)[1])]
    pairs, kept, links = list[Sides](), {} if kept is None else kept, state.replies.same
    earlier = kept.copy()
    kept.clear()
    for track in worst[: np.clip(_PRODUCTS // (4 * state.sets.looks.size), 1, _EXAMINED)]:
        tracks = state.members(groups[track])
        facts = tracks, state.confirmed[tracks], state.named[tracks], links[(groups[links] == groups[track]).any(1)]
        key = (state.untaught.normaliser, track, *(fact.tobytes() for fact in facts))
        stray, halves = kept[key] = earlier.get(key) or _cuts(state, track, is_looked_at[track])
        pairs += [stray] if stray else []
        if halves:
            firsts = [half[0] for half in halves]
            pairs += [halves] * bool(is_open[firsts].all() and not opposite(*seen[firsts]))
    options = dict[int, Option]()
    for sides, odds in zip(pairs, logit(state.chances(pairs)), strict=True):
        same = min(float(expit(odds + trust[sides[0][0]])), 0.5 if state.may_be_herds[groups[sides[0][0]]] else 1)
        # Close look-alikes defeat any score, so a guess is never trusted more than a person is.
        gain = max(1 - same, float(expit(-TRUST - trust[sides[0][0]]))) * _pairs_between(state, sides)
        option = Option(gain, 1 - same, Proposal("belongs", sides[0], [sides[1]], [same]))
        options[groups[sides[0][0]]] = max(option, options.get(groups[sides[0][0]], option), key=lambda one: one.gain)
    yield from options.values()


def contradictions(state: Grouped) -> Iterator[Option]:
    """From each set of replies that contradict each other or the labels, the likeliest to be wrong."""
    replies, skipped = state.replies, set(map(tuple, state.replies.skipped.tolist()))
    same, different = replies.same, replies.different
    joined = np.equal(*state.groups[different].T) & np.not_equal(*replies.chains[different].T)
    disobeyed = np.concatenate([same[np.not_equal(*state.groups[same].T)], different[joined]]).tolist()

    def is_open(pair: Pair) -> bool:
        is_comparable = not opposite(*state.tracks.sides[list(pair)])
        return is_comparable and replies.times[pair] < _MOST_ASKED and pair not in skipped

    def standing(pair: Pair) -> tuple[int, float]:
        likeness = float(state.scorer.scores(state.singles, state.singles, np.array([pair]))[0])
        return replies.times[pair], likeness if (same == pair).all(1).any() else -likeness

    for conflict in [*replies.contradictions(), *([(first, second)] for first, second in disobeyed)]:
        if left := [pair for pair in conflict if is_open(pair)]:
            sides = sides_of(state, *min(left, key=standing))
            same_chance = float(state.chances([sides])[0])
            yield Option(np.inf, 1.0, Proposal("again", sides[0], [sides[1]], [same_chance]))


def unlikely_merges(state: Grouped) -> Iterator[Option]:
    """Recent "same" replies that the pictures make more likely a slip than true. Each is asked again once."""
    once = [pair for pair in state.replies.same[-_LATEST:].tolist() if state.replies.times[tuple(pair)] == 1]
    pairs = [sides_of(state, *pair) for pair in once if not opposite(*state.tracks.sides[pair])]
    for sides, odds in zip(pairs, logit(state.chances(pairs)), strict=True):
        if (wrong := float(expit(-odds - _SLIP_TRUST))) > 0.5 and sides[1][0] not in sides[0]:
            yield Option(np.inf, wrong, Proposal("again", sides[0], [sides[1]], [1 - wrong]))
