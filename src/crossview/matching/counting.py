"""How many individuals there are, with a range that allows for splits, merges, lone flanks and waiting pictures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crossview.matching.grouped import Grouped
from crossview.matching.partners import Partners
from crossview.matching.proposals import Option
from crossview.matching.scorer import sides_in
from crossview.matching.sides import doubles
from crossview.runtime.progress import counted

#: The range reaches this many deviations beyond the expected numbers of splits and of wrong merges.
_DEVIATIONS = 1.5


@dataclass(frozen=True)
class Count:
    """`count` individuals, and plausibly from `fewest` to `most`."""

    count: int
    fewest: int
    most: int
    #: Whether the model cannot tell these individuals apart, so that the count says little.
    weak: bool = False

    def __str__(self) -> str:
        span = f" ({self.fewest:,} to {self.most:,})" * (self.fewest < self.most)
        return counted(self.count, "individual") + span

    @property
    def advice(self) -> str:
        """What to do about a weak model, or ""."""
        return self.weak * (
            "The model cannot tell these individuals apart, so the count cannot be trusted. Closer or sharper "
            "pictures of one side would help, and so would naming 30 or more of them yourself and training on those."
        )


def _at_most(expected: float) -> int:
    """The plausible top of a Poisson count."""
    return math.ceil(round(expected + _DEVIATIONS * math.sqrt(expected), 1))


def count_of(state: Grouped, partners: Partners, misfits: Sequence[Option]) -> Count:
    """`misfits` are the doubts about each group's least typical part."""
    counts, waits = state.counts, state.nameless[state.firsts]
    count, weak = int((~waits).sum()), state.scorer.belief.weak and not state.given.all()
    certain = max(int(state.given.sum()), 1 + state.has_strangers)
    guessed = int((~state.confirmed).sum())
    # A split is seen from both its parts, and counted at the smaller.
    shares = (1 + np.sign(counts[partners.groups] - counts[:, None])) / 2
    splits = ((partners.chances * shares).sum(1) + partners.unlisted / 2) / partners.scanned
    fewest = len(counts) - _at_most(float(splits.sum()))
    most = len(counts) + _at_most(sum(one.chance for one in misfits))
    is_ambiguous = state.scorer.normaliser.scene.is_ambiguous and not state.given.all()
    if weak or (is_ambiguous and certain == 1):
        fewest = certain
    most = len(state.groups) if weak else most + int((counts - 1) @ state.may_be_herds)
    fewest = max(max(fewest, certain) - doubles(sides_in(state.sets)), 1 + state.has_strangers)
    return Count(count, min(fewest, count), max(min(most, len(counts) + guessed, len(state.groups)), count), weak)
