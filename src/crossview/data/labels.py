"""Labels of any type as the integer codes that learning and scoring work on, and which images make a pair."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

#: (n,) one whole number per row. Rows with equal codes have equal labels.
Codes = NDArray[np.intp]
#: Row numbers.
Rows = NDArray[np.intp]

#: How far apart the images of one identity get.
_IMAGES, _TRACKS, _CAMERAS = 0, 1, 2
#: Scores count only matches across cameras (or tracks) if more than this share of the identities have any.
#: Under it, those are a few stray labels, and leaving out everyone else would leave nothing to score.
_STRAY_SHARE = 0.25


def codes(*columns: ArrayLike) -> Codes:
    """Codes from 0 up, equal where all the columns are equal."""
    result = np.zeros(len(np.asarray(columns[0])), np.intp)
    for column in columns:
        names, index = np.unique(np.asarray(column), return_inverse=True)
        result = np.unique(result * len(names) + index, return_inverse=True)[1]
    return result


def is_empty(column: ArrayLike) -> NDArray[np.bool_]:
    """(n,) where a column of text holds "", which means unknown."""
    values = np.asarray(column)
    return values == "" if values.dtype.kind in "UO" else np.zeros(len(values), bool)


def codes_or_apart(column: ArrayLike, *within: ArrayLike) -> Codes:
    """Like `codes`, but each row whose `column` is unknown gets a code of its own."""
    result, unknown = codes(column, *within), is_empty(column)
    result[unknown] = len(result) + np.flatnonzero(unknown)
    return result


def track_codes(identities: ArrayLike, cameras: ArrayLike | None, tracks: ArrayLike | None) -> Codes:
    """Equal codes within a track, whose name is local to its camera and identity. Other rows each get their own."""
    if tracks is None:
        return np.arange(len(np.asarray(identities)))
    return codes(codes_or_apart(tracks, *([] if cameras is None else [cameras]), identities))


def crosses_views(identities: Codes, views: Codes) -> bool:
    """Whether any identity is seen in two views."""
    return len(np.unique(codes(identities, views))) > len(np.unique(identities))


def has_several(people: Codes, values: ArrayLike, among: NDArray[np.bool_] | slice = slice(None)) -> NDArray[np.bool_]:
    """For each identity, whether its rows `among` these hold two different values."""
    firsts = np.unique(codes(people, values)[among], return_index=True)[1]
    return np.bincount(people[among][firsts], minlength=people.max(initial=-1) + 1) > 1


def _reach(people: Codes, cameras: ArrayLike | None, tracks: ArrayLike | None) -> Codes:
    """For each identity: `_CAMERAS` if it has several, otherwise `_TRACKS` if it has several, otherwise `_IMAGES`."""
    reach = np.where(has_several(people, track_codes(people, cameras, tracks)), _TRACKS, _IMAGES)
    return reach if cameras is None else np.where(has_several(people, cameras, ~is_empty(cameras)), _CAMERAS, reach)


def _usual_reach(people: Codes, reach: Codes) -> int:
    repeated = reach[np.bincount(people) > 1]
    return max(
        level
        for level in (_IMAGES, _TRACKS, _CAMERAS)
        if not level or (repeated >= level).sum() > _STRAY_SHARE * len(repeated)
    )


def _views(people: Codes, cameras: ArrayLike | None, tracks: ArrayLike | None, reach: Codes) -> Codes:
    count, level = len(people), reach[people]
    views = np.where(level == _IMAGES, 2 * count + np.arange(count), count + track_codes(people, cameras, tracks))
    if cameras is not None:
        views = np.where((level == _CAMERAS) & ~is_empty(cameras), codes(cameras), views)
    return codes(views)


def view_codes(identities: ArrayLike, cameras: ArrayLike | None = None, tracks: ArrayLike | None = None) -> Codes:
    """Codes that must differ for two images to make a training pair.

    They are chosen per identity: the camera if it has several, otherwise the track if it has several,
    otherwise the image.
    """
    people = codes(identities)
    return _views(people, cameras, tracks, _reach(people, cameras, tracks))


def scoring_views(identities: ArrayLike, cameras: ArrayLike | None = None, tracks: ArrayLike | None = None) -> Codes:
    """Codes that must differ for a match to be scored.

    As `view_codes`, but where identities commonly cross cameras or tracks, the others' easier matches do not count.
    """
    people = codes(identities)
    reach = _reach(people, cameras, tracks)
    return _views(people, cameras, tracks, np.maximum(reach, _usual_reach(people, reach)))


def is_cross_camera(identities: ArrayLike, cameras: ArrayLike | None) -> bool:
    """Whether identities are commonly seen by two cameras, so that scores are for matches across cameras."""
    people = codes(codes_or_apart(identities))
    return _usual_reach(people, _reach(people, cameras, None)) == _CAMERAS


def identity_folds(identities: ArrayLike, count: int, seed: int) -> list[NDArray[np.bool_]]:
    """Masks of held-out rows: each identity is held out once, whole."""
    people = codes(identities)
    fold_of = np.random.default_rng(seed).permutation(people.max(initial=-1) + 1) % count
    return [fold_of[people] == fold for fold in range(count)]


def thin_out(people: Codes, views: Codes, limit: int, rng: np.random.Generator) -> Rows:
    """Up to `limit` rows, taken a cross-view pair at a time so that identities keep their matches."""
    if len(people) <= limit:
        return np.arange(len(people))
    shuffled = rng.permutation(len(people))
    # Every view of an identity comes before any second image from one view.
    order = shuffled[np.argsort(_occurrence(codes(people, views)[shuffled]), kind="stable")]
    pair_number, alone = _occurrence(people[order]) // 2, np.bincount(people)[people[order]] == 1
    return np.sort(order[np.lexsort((people[order], pair_number, alone))[:limit]])


def _occurrence(values: Codes) -> Codes:
    """How many times each value has come before."""
    order = np.argsort(values, kind="stable")
    counts = np.empty_like(values)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
