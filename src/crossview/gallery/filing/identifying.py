"""The verdicts on a batch's tracks, the groups among the new ones, and what they would add to the count."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from crossview.data.labels import Codes, codes
from crossview.gallery.search.finding import Finder
from crossview.gallery.store.images import Entry
from crossview.matching.calibration import Calibration
from crossview.matching.counting import Count
from crossview.matching.grouping import group_tracks
from crossview.matching.tracks import Tracks

#: Lower than for `cluster`: when in doubt filing splits, since one answer mends a split and a merge can go unseen.
_MERGE_RATE = 0.1


@dataclass(frozen=True)
class Identified:
    """Who one picture is. Unknown labels are ""."""

    path: str
    #: If known, who it is. If new, and enrolled, the name that it was given.
    identity: str
    #: "empty" is for a scene or a video in which nobody was found.
    verdict: Literal["known", "new", "unsure", "empty"]
    time: str = ""
    camera: str = ""
    #: The likeliest individual and the next, whatever the verdict.
    candidate: str = ""
    runner_up: str = ""
    #: If new, the name that enrolling gives to it and to the batch's other pictures of that individual.
    group: str = ""
    reason: str = ""
    #: Its id in the gallery, if it is stored; and that of the candidate's best picture.
    id: int | None = None
    candidate_id: int | None = None
    #: Who decided the `identity`: "model", or "person" if one had filed this very picture.
    decided_by: str = ""
    #: Whether the gallery had it already, so that it was neither judged nor filed again.
    was_stored: bool = False
    #: That it is the `candidate`. None if it was not compared with anyone.
    probability: float | None = None


def as_stored(entry: Entry | None) -> Identified | None:
    """What the gallery already holds about a picture, unless that is nothing."""
    if entry is None:
        return None
    stored = Identified("", "", "unsure", id=entry.id, was_stored=True)
    if entry.unusable:
        return replace(stored, reason="It is in the gallery already, marked as unusable.")
    if entry.identity:
        reason = (
            f"It is in the gallery already, filed by {'a person' if entry.decided_by == 'person' else 'the model'}."
        )
        known = replace(stored, identity=entry.identity, verdict="known", candidate=entry.identity, reason=reason)
        return replace(known, decided_by=entry.decided_by)
    return replace(stored, reason="It is in the gallery already, and waits for review.") if entry.waiting else None


def judged(finder: Finder, tracks: Tracks, false_alarm: float) -> list[Identified]:
    """The gallery's verdict on each of the `tracks`."""
    return [
        Identified(
            "",
            answer.identity or "",
            answer.verdict,
            candidate=answer.candidate,
            runner_up=answer.runner_up,
            reason=answer.reason,
            candidate_id=answer.candidate_id,
            probability=answer.probability,
        )
        for answer in finder.answers(tracks, 1, false_alarm, to_file=True)
    ]


def grouped(tracks: Tracks, verdicts: list[Identified], calibration: Calibration | None) -> Codes:
    """Codes (n_tracks,) from 0 up for the new individuals, largest first, and -1 for the other tracks.

    The whole batch is grouped, since more pictures group better.
    """
    numbers, is_new = np.full(len(verdicts), -1), np.array([one.verdict == "new" for one in verdicts])
    if is_new.any():
        numbers[is_new] = codes(group_tracks(tracks, calibration, _MERGE_RATE).groups[is_new])
    return numbers


@dataclass(frozen=True)
class Unfiled:
    """A batch that was judged, but not filed."""

    tracks: Tracks
    #: One for each track.
    verdicts: list[Identified]
    calibration: Calibration | None

    def newcomers(self) -> Count:
        """How many individuals it would add. Unsure tracks may all be newcomers', and a new group may be known."""
        if not (rows := [row for row, one in enumerate(self.verdicts) if one.verdict != "known"]):
            return Count(0, 0, 0)
        chances = {one.group: one.probability or 0 for one in self.verdicts if one.group}
        own = group_tracks(self.tracks[rows], self.calibration, _MERGE_RATE).headcount
        fewest = len(chances) - (own.count - own.fewest) - math.ceil(round(sum(chances.values()), 1))
        return Count(len(chances), max(fewest, 0), max(own.most, len(chances)), own.weak)


def count_with(gallery: Count, batches: Sequence[Unfiled]) -> Count:
    """The count that a `gallery` would have with these batches, whose newcomers may be the same ones."""
    added = [batch.newcomers() for batch in batches]
    count = gallery.count + sum(one.count for one in added)
    fewest = max(gallery.fewest + max((one.fewest for one in added), default=0), min(count, 1))
    weak = gallery.weak or any(one.weak for one in added)
    return Count(count, fewest, gallery.most + sum(one.most for one in added), weak)
