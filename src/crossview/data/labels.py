"""Labels of any type as the integer codes that learning and scoring work on."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Codes = NDArray[np.intp]


def codes(*columns: ArrayLike) -> Codes:
    """Equal codes where all the columns are equal."""
    result = np.zeros(len(np.asarray(columns[0])), np.intp)
    for column in columns:
        names, index = np.unique(np.asarray(column), return_inverse=True)
        result = np.unique(result * len(names) + index, return_inverse=True)[1]
    return result


def codes_or_apart(column: ArrayLike, *within: ArrayLike) -> Codes:
    """Like `codes`, but each row whose `column` is unknown ("") gets a code of its own."""
    values = np.asarray(column)
    result = codes(values, *within)
    if values.dtype.kind in "UO":
        unknown = values == ""
        result[unknown] = len(values) + np.flatnonzero(unknown)
    return result


def track_codes(identities: ArrayLike, cameras: ArrayLike | None, tracks: ArrayLike | None) -> Codes:
    """Equal codes within a track, whose name is local to its camera and identity. Other rows each get their own."""
    if tracks is None:
        return np.arange(len(np.asarray(identities)))
    return codes(codes_or_apart(tracks, *([] if cameras is None else [cameras]), identities))


def crosses_views(identities: Codes, views: Codes) -> bool:
    """Whether any identity is seen in two views."""
    return len(np.unique(codes(identities, views))) > len(np.unique(identities))


def view_codes(identities: ArrayLike, cameras: ArrayLike | None = None, tracks: ArrayLike | None = None) -> Codes:
    """What must differ for two images to make a training pair.

    That is the camera; failing that the track; failing that the image. A column fails when no
    identity has two values in it.
    """
    people = codes(identities)
    if cameras is not None and crosses_views(people, views := codes_or_apart(cameras)):
        return views
    if tracks is not None and crosses_views(people, views := codes_or_apart(tracks, people)):
        return views
    return np.arange(len(people))


def identity_folds(identities: ArrayLike, count: int, seed: int) -> list[NDArray[np.bool_]]:
    """Masks of held-out rows: each identity is held out once, whole."""
    people = codes(identities)
    fold_of = np.random.default_rng(seed).permutation(people.max() + 1) % count
    return [fold_of[people] == fold for fold in range(count)]


def thin_out(people: Codes, views: Codes, limit: int, rng: np.random.Generator) -> Codes:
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
