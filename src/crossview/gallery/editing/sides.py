"""Filling in the sides of pictures, by learning from those that have one."""

import numpy as np

from crossview.gallery.editing.changes import Change
from crossview.runtime.errors import InputError

#: The fewest individuals of whom each flank must be known.
_MIN_EACH = 10
#: The most pictures of each side that are learnt from.
_MAX_EACH = 500
_FOLDS = 5
#: The inverse ridge, for vectors of unit variance in total.
_FIT = 100
#: The probability from which a side is filled in.
_SURE = 0.8
#: The share of those that must be right among held-out individuals.
_RELIABLE = 0.97


def fill_sides(change: Change) -> int:
    """Guess the side of each picture without one where a classifier is sure, and return their number."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GroupKFold, cross_val_predict

    record, entries = change.record, change.record.usable_entries()
    given = [entry for entry in entries if not entry.side_guessed]
    by_side = [[entry for entry in given if entry.side == side] for side in ("left", "right", "other")]
    taught = sorted((entry for own in by_side for entry in own[:: len(own) // _MAX_EACH + 1]), key=lambda one: one.id)
    owners = [entry.identity or entry.track or str(entry.id) for entry in taught]
    sides = np.array([entry.side for entry in taught])
    if any(len({*np.compress(sides == flank, owners)}) < _MIN_EACH for flank in ("left", "right")):
        raise InputError(f"First set the side of left flanks of {_MIN_EACH} individuals, and of as many right flanks.")
    vectors = np.concatenate([block for _, block in record.vectors(among=np.array([entry.id for entry in taught]))])
    mean, scale = vectors.mean(0), np.sqrt(vectors.var(0).sum())
    rows, classifier = (vectors - mean) / scale, LogisticRegression(C=_FIT, class_weight="balanced", max_iter=1000)
    held_out = cross_val_predict(classifier, rows, sides, groups=owners, cv=GroupKFold(_FOLDS), method="predict_proba")
    is_sure, is_right = held_out.max(1) >= _SURE, np.unique(sides)[held_out.argmax(1)] == sides
    if is_sure.mean() < 0.5 or is_right[is_sure].mean() < _RELIABLE:
        raise InputError("The model cannot tell these sides apart reliably, so nothing was changed. Set more of them.")
    classifier.fit(rows, sides)
    unknown = np.array([entry.id for entry in entries if not entry.side], np.int64)
    found = [(ids, classifier.predict_proba((block - mean) / scale)) for ids, block in record.vectors(among=unknown)]
    for ids, chances in found:
        for side, own in zip(classifier.classes_, chances.T, strict=True):
            change.relabel(ids[own >= _SURE].tolist(), side=str(side), side_guessed=True)
    change.description = f"Filled in the side of {change.changed_images}"
    return len(change.changed)
