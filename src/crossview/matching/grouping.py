"""Grouping vectors into individuals. See docs/matching.md for the method."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import SupportsBytes

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit

from crossview.data.dataset import clean_column
from crossview.data.labels import Codes, Rows, codes, codes_or_apart
from crossview.data.names import decider
from crossview.matching.calibration import Calibration, check_false_alarm
from crossview.matching.constraints import NO_PAIRS, Constraints
from crossview.matching.counting import Count, count_of
from crossview.matching.doubts import misfits
from crossview.matching.grouped import Grouped
from crossview.matching.marked import matched_within
from crossview.matching.merging import Merger
from crossview.matching.partners import Neighbourhood, Partners
from crossview.matching.replies import Replies
from crossview.matching.scorer import Evidence, Scorer
from crossview.matching.self_training import self_trained
from crossview.matching.separation import USUAL_SEPARATION, Belief
from crossview.matching.tracks import Tracks, Vectors
from crossview.matching.whereabouts import TravelTimes, within_view
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.progress import task

#: Finding the neighbours takes time in proportion to the square of the number of tracks.
MAX_TRACKS = 250_000
#: Up to this many tracks, the pile is grouped once more for a better prior. That is too slow for larger ones.
_FEW_TRACKS = 2000
#: In a pile of more tracks, long vectors are shortened by a random projection.
_MANY_TRACKS = 20_000
#: The length that they are shortened to.
_LONGEST = 512


@dataclass(frozen=True)
class Grouping:
    """Who is who in a pile of n rows, and how many individuals it plausibly holds: from `fewest` to `most`."""

    #: (n,) numbered from the largest group down.
    groups: Codes
    #: (count,) the identity that a person gave to each group, or "".
    identities: NDArray[np.str_]
    _tracks: Codes = field(repr=False)
    _state: Grouped = field(repr=False)

    @cached_property
    def _partners(self) -> Partners:
        return Neighbourhood(len(self._state.groups)).scan(self._state, whole=True)

    @cached_property
    def headcount(self) -> Count:
        """The count with its range."""
        return count_of(self._state, self._partners, list(misfits(self._state)))

    @property
    def count(self) -> int:
        """The number of groups."""
        return len(self.identities)

    @property
    def fewest(self) -> int:
        """The low end of the count's range."""
        return self.headcount.fewest

    @property
    def most(self) -> int:
        """The high end of the count's range."""
        return self.headcount.most

    @property
    def weak(self) -> bool:
        """Whether the model cannot tell these individuals apart, so that the groups say little."""
        return self.headcount.weak

    def likeness(self, pairs: ArrayLike) -> NDArray[np.float32]:
        """(m,) for `pairs` (m, 2) of rows: the log-odds that they are one individual, by their tracks alone.

        Groups merge above about 0, and between -1 and 1 it could go either way.
        """
        state, tracks = self._state, self._tracks[np.asarray(pairs, np.intp).reshape(-1, 2)]
        return (state.scorer.log_ratios(state.singles, state.singles, tracks) - np.log(self.count)).astype(np.float32)

    def near_misses(self) -> tuple[Rows, NDArray[np.float32]]:
        """Each group with the one that it is likeliest to be, likeliest first: what to ask a person about.

        Returns the pairs of groups (m, 2), and the log-odds (m,) that they are one individual.
        """
        found, given = self._partners, self._state.given
        chances = found.chances * ~(given[:, None] & given[found.groups])
        rows = np.argsort(-chances.max(1), kind="stable")[: chances.any(1).sum()]
        pairs = np.c_[rows, found.groups[rows, chances[rows].argmax(1)]]
        firsts = np.sort(np.unique(np.sort(pairs), axis=0, return_index=True)[1])
        return pairs[firsts], logit(chances.max(1)[rows[firsts]]).astype(np.float32)


def group_vectors(
    vectors: ArrayLike,
    calibration: Calibration | None = None,
    *,
    cameras: ArrayLike | None = None,
    tracks: ArrayLike | None = None,
    identities: ArrayLike | None = None,
    times: ArrayLike | None = None,
    clocks: ArrayLike | None = None,
    photos: ArrayLike | None = None,
    sides: ArrayLike | None = None,
    marks: Sequence[SupportsBytes] | NDArray[np.object_] = (),
    must_link: ArrayLike = (),
    cannot_link: ArrayLike = (),
    false_alarm: float = defaults.MERGE_RATE,
) -> Grouping:
    """Group `vectors` (n, length) into individuals. Labels are (n,) of any type, with "" or None where unknown.

    calibration : the model's. It sets the scale in a pile of too few individuals to adapt to.
    tracks : a track stays whole, unless it holds two identities. Its name is local to its camera.
    identities : equal ones are one group, and different ones never are. Names that crossview made up are ignored.
    times : seconds (n,), or the first and last second (n, 2), with NaN where unknown. Tracks that overlap in time
        stay apart, if they have the same `clocks`, which default to the cameras.
    photos : rows that were cut from one photo stay apart.
    sides : "left" and "right" are not compared, so only a track, an identity or a link joins them.
    marks : each row's marks, from a model that has them.
    must_link, cannot_link : (m, 2) pairs of rows. What a track, an identity or `must_link` joins is never split.
    false_alarm : about the chance that an individual is merged with a stranger. Higher merges more.

    >>> people = np.random.default_rng(0).normal(size=(2, 32))
    >>> found = crossview.group_vectors(people[[0, 1, 1, 0, 1]], identities=["", "bo", "", "", ""])
    >>> found.groups.tolist(), found.identities.tolist()
    ([1, 0, 0, 1, 0], ['bo', ''])
    """
    check_false_alarm(false_alarm)
    rows = np.asarray(vectors, np.float32)
    if rows.ndim != 2 or not rows.size or not np.isfinite(rows).all():
        raise InputError(f"Grouping needs finite vectors of shape (n, length), with n over 0. These are {rows.shape}.")
    count = len(rows)
    camera_names, names = _column("cameras", cameras, count), _column("identities", identities, count)
    is_given = np.array([decider(name) == "person" for name in names.tolist()])
    people = np.where(is_given, codes(names), -1)
    owners = _whole_tracks(codes(codes_or_apart(_column("tracks", tracks, count), camera_names)), people)
    check_track_count(owners.max() + 1)
    table = Tracks.of(
        rows,
        groups=owners,
        cameras=camera_names,
        identities=names,
        times=_times(times, count),
        clocks=camera_names if clocks is None else _column("clocks", clocks, count),
        photos=_column("photos", photos, count),
        sides=_column("sides", sides, count),
        marks=marks,
        projection=_projection(owners.max() + 1, rows.shape[1]),
    )
    links = owners[_pairs("must_link", must_link, count)], owners[_pairs("cannot_link", cannot_link, count)]
    found = group_tracks(table, calibration, false_alarm, *links)
    return replace(found, groups=found.groups[owners], _tracks=owners)


def group_tracks(
    tracks: Tracks,
    calibration: Calibration | None,
    false_alarm: float = defaults.MERGE_RATE,
    must_link: Rows = NO_PAIRS,
    cannot_link: Rows = NO_PAIRS,
    evidence: Sequence[Evidence] = (),
) -> Grouping:
    """As `group_vectors`, for a table of tracks. The links and the result are in its rows."""
    if (projection := _projection(*tracks.vectors.shape)) is not None:
        tracks = replace(tracks, vectors=tracks.vectors @ projection)
    tracks = matched_within(tracks)
    constraints, is_given = Constraints.of(tracks, must_link, cannot_link), tracks.decided_by == "person"
    evidence = [*evidence, within_view] if np.isfinite(tracks.boxes).any() else evidence
    scorer = Scorer.fit(tracks, calibration, constraints.strangers_among, is_given, evidence)
    singles, everyone = scorer.normaliser.singles(tracks), np.ones(len(tracks), bool)
    replies, merger = Replies.of(len(tracks), ()), Merger(singles, constraints)

    def state(groups: Codes) -> Grouped:
        return Grouped(tracks, scorer, singles, groups, is_given, ~everyone, everyone, constraints.moments, replies)

    with task("Grouping", 2) as advance:
        # A first grouping shows the true separation, and how many tracks individuals have.
        rough = state(merger.groups(replace(scorer, belief=Belief.around(USUAL_SEPARATION)), 1))
        singles = self_trained(scorer.normaliser, singles, rough.groups)
        if (travel := TravelTimes.learn(tracks, rough.groups)).log_ratios:
            scorer = replace(scorer, evidence=[*evidence, travel])
        merger.singles, rough = singles, state(rough.groups)
        advance()
        # The better the groups, the better the prior.
        prior = state(merger.groups(rough.scorer, 1, rough.prior)).prior if len(tracks) <= _FEW_TRACKS else rough.prior
        groups = merger.groups(rough.scorer, defaults.MERGE_RATE / false_alarm, prior)
        advance()
    first_seen = np.unique(groups[tracks.order], return_index=True)[1]  # so that the order of the rows breaks no tie
    groups = np.argsort(np.lexsort((first_seen, -np.bincount(groups, tracks.counts))))[groups]
    names = np.full(groups.max() + 1, "", tracks.identities.dtype)
    names[groups[is_given]] = tracks.identities[is_given]
    return Grouping(groups, names, np.arange(len(tracks)), state(groups))


def check_track_count(count: int) -> None:
    """Refuse a pile that is over the limit."""
    if count > MAX_TRACKS:
        raise InputError(
            f"Grouping takes up to {MAX_TRACKS:,} tracks or single images, not {count:,}. Split them by day or place."
        )


def _projection(count: int, length: int) -> Vectors | None:
    """(length, _LONGEST) for a pile that needs shorter vectors."""
    if count <= _MANY_TRACKS or length <= _LONGEST:
        return None
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(length, _LONGEST)))[0] * (length / _LONGEST) ** 0.5
    return np.asarray(axes, np.float32)


def _whole_tracks(tracks: Codes, people: Codes) -> Codes:
    """`tracks` (n,), with those that hold several `people` (n,) split by person. Unknown people are -1."""
    named = np.unique(np.stack([tracks, people])[:, people >= 0], axis=1)[0]
    is_mixed = np.bincount(named, minlength=tracks.max() + 1) > 1
    return codes(tracks, np.where(is_mixed[tracks], people, -1))


def _column(name: str, values: ArrayLike | None, count: int) -> NDArray[np.str_]:
    if values is not None and np.shape(values) != (count,):
        raise InputError(f"There are {count:,} vectors, but {name} has shape {np.shape(values)}. Give one for each.")
    return np.full(count, "") if values is None else clean_column(name, values)


def _times(times: ArrayLike | None, count: int) -> NDArray[np.float64]:
    seconds = np.full(count, np.nan) if times is None else np.asarray(times)
    if seconds.shape not in ((count,), (count, 2)) or seconds.dtype.kind not in "iufO":
        raise InputError(f"The times must be seconds, of shape ({count},) or ({count}, 2), with NaN where unknown.")
    return np.broadcast_to(seconds.astype(float).reshape(count, -1), (count, 2))


def _pairs(name: str, pairs: ArrayLike, count: int) -> Rows:
    rows = np.asarray(pairs)
    if rows.size and (rows.shape[1:] != (2,) or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= count):
        raise InputError(f"{name} must be pairs of row numbers from 0 to {count - 1}, of shape (m, 2).")
    return rows.astype(np.intp).reshape(-1, 2)
