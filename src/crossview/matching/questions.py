"""Choosing the questions whose answers put the most pairs of pictures right. See docs/matching.md."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from crossview.matching.calibration import Floats
from crossview.matching.counting import Count, count_of
from crossview.matching.doubts import contradictions, misfits, unlikely_merges
from crossview.matching.grouped import Grouped
from crossview.matching.partners import Neighbourhood, Partners
from crossview.matching.proposals import Option, Proposal
from crossview.matching.scorer import sides_in
from crossview.matching.sides import opposite

#: A question is worth asking if it has this chance of changing something.
WORTHWHILE = 0.2
#: The pairs that a usual question puts right, as a share of the square of a usual individual's pictures.
_STAKE = 0.13
#: A catalogue's first answers, which are asked for whatever their chance: they show how good the model is.
_OPENING = 10
#: Individuals to confirm for validation, once so many have several tracks.
_TO_CONFIRM = 10

#: The most candidates that a "who" question offers.
MAX_CANDIDATES = 4
#: A further candidate is shown if it has this chance.
_SHOWN = 0.01
#: Under this chance a question is never asked.
_HOPELESS = 1e-4


@dataclass(frozen=True)
class Choice:
    """The best question, or None; and how many are worth asking, among the groups that have been looked at."""

    proposal: Proposal | None
    worthwhile: int
    #: How many of those must be asked whatever their chance: contradictions, confirmations, and nameless groups.
    pressing: int
    count: Count


def choose(state: Grouped, neighbourhood: Neighbourhood) -> Choice:
    """Contradictions come first, then the opening questions, then what is worth asking by its expected gain."""
    found, urgent = list(misfits(state, neighbourhood.cuts)), [*contradictions(state), *unlikely_merges(state)]
    doubts = [_by_stake(state, one) for one in found]
    while True:
        partners = neighbourhood.scan(state)
        merges, chances, nameless = _merges(state, partners)
        chances = np.r_[chances, [one.chance for one in doubts]]
        if (chances >= WORTHWHILE).any() or partners.scanned == 1:
            break
    count, confirmations = count_of(state, partners, found), _confirmations(state, doubts)
    hopeful = [one for one in (*urgent, *doubts, *confirmations, *merges) if one.chance >= _HOPELESS]
    chosen = max(hopeful, key=lambda one: (one.chance >= WORTHWHILE, one.gain), default=None)
    pressing = len(urgent) + len(confirmations) + nameless
    worthwhile = len(urgent) + len(confirmations) + int((chances >= WORTHWHILE).sum())
    opening = (
        min(_OPENING - state.replies.times.total() // 2, len(chances)) * (state.tracks.decided_by == "model").any()
    )
    if opening > 0 and (probe := _probe(state, doubts, merges)):
        chosen = chosen if urgent or (chosen and chosen.chance >= WORTHWHILE) else probe
        pressing, worthwhile, count = max(pressing, opening), max(worthwhile, opening), replace(count, weak=False)
    return Choice(chosen and chosen.proposal, int(worthwhile), int(pressing), count)


def _by_stake(state: Grouped, doubt: Option) -> Option:
    """Where two sizeable halves of a group are in doubt, so much is at stake that less chance will do."""
    usual = _STAKE * float(state.pictures @ state.pictures / state.pictures.sum()) ** 2 + 1
    is_halves = min(len(doubt.proposal.subject), len(doubt.proposal.candidates[0])) > 1
    return doubt._replace(chance=max(doubt.chance, is_halves * doubt.gain / usual))


def _probe(state: Grouped, doubts: list[Option], merges: list[Option]) -> Option | None:
    """Alternately the least alike pair of a large group, and the best pair that was left apart."""
    guessed = [
        one for one in doubts if not state.confirmed[state.groups == state.groups[one.proposal.subject[0]]].any()
    ]
    within = max(guessed, key=lambda one: len(one.proposal.subject) + len(one.proposal.candidates[0]), default=None)
    between = max(merges, key=lambda one: one.chance, default=None)
    between = between if between and between.chance >= _HOPELESS else None
    return within or between if len(state.replies.same) <= len(state.replies.different) else between or within


def _confirmations(state: Grouped, doubts: list[Option]) -> list[Option]:
    """Questions that are unlikely to change anything, but give a gallery the confirmed pairs that it still lacks."""
    confirmed = np.bincount(state.groups, state.confirmed) > 1
    if (state.counts > 1).sum() < _TO_CONFIRM or (lacking := _TO_CONFIRM - confirmed.sum()) <= 0:
        return []
    spare = [one for one in doubts if one.chance < WORTHWHILE and not confirmed[state.groups[one.proposal.subject[0]]]]
    return [Option(0.0, WORTHWHILE, one.proposal) for one in sorted(spare, key=lambda one: -one.gain)[:lacking]]


def _merges(state: Grouped, partners: Partners) -> tuple[list[Option], Floats, int]:
    """The best "same" or "who" question if any, the chance of each such question, and the number that must be asked.

    A group is asked about with those of its partners that are at least as large, or if it is nameless, with any.
    """
    pictures, own, others = state.pictures, np.arange(len(state.counts))[:, None], partners.groups
    nameless, alone = state.nameless[state.firsts], state.replies.skipped[np.equal(*state.replies.skipped.T), 0]
    offered = (partners.chances > 0) & (
        nameless[own] | ((state.counts[others] >= state.counts[own]) & ~nameless[others])
    )
    offered[state.groups[alone]] = False
    place = offered.cumsum(1)
    # Named individuals are merged only after a question about just those two.
    offered &= (place == 1) | (
        (place <= MAX_CANDIDATES) & ((partners.chances >= _SHOWN) | nameless[own]) & ~state.given[own]
    )
    if not len(asked := np.flatnonzero(offered.any(1))):
        return [], np.empty(0), 0
    # Any answer about a nameless group files it. But under a weak model, "none of them" would prove nothing.
    must = nameless & offered.any(1) & (not state.scorer.belief.weak)
    chances = np.maximum((partners.chances * offered).sum(1), must)
    gains = pictures * ((partners.chances * offered * pictures[others]).sum(1) + must)
    best = asked[np.lexsort((-gains[asked], chances[asked] < WORTHWHILE, chances[asked] < _HOPELESS))[0]]
    subject, *candidates = (state.typical_first(state.members(group)) for group in (best, *others[best, offered[best]]))
    subject = state.facing(subject, candidates[0])
    shown = ~opposite(state.tracks.sides[subject[0]], sides_in(state.sets)[others[best, offered[best]]])
    candidates = [state.facing(tracks, subject[:1]) for tracks in compress(candidates, shown)]
    likely = partners.chances[best, offered[best]][shown]
    kind = "who" if nameless[best] or len(candidates) > 1 else "same"
    proposal = Proposal(kind, subject, candidates, likely.tolist())  # type: ignore[arg-type]
    # Two groups that are each other's first candidate make one question.
    first = others[own[:, 0], offered.argmax(1)]
    is_mirror = (first[first] == own[:, 0]) & offered[first].any(1) & ~must
    is_mirror &= (chances < chances[first]) | ((chances == chances[first]) & (own[:, 0] < first))
    return [Option(gains[best], chances[best], proposal)], chances[asked[~is_mirror[asked]]], int(must.sum())
