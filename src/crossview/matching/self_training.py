"""What a pile's rough groups and nearest neighbours teach about comparing its tracks."""

from dataclasses import replace

import numpy as np

from crossview.data.labels import Codes
from crossview.evaluation.distances import row_blocks
from crossview.matching.normalising import RIDGE, Normaliser, Sets, damping, unit_rows
from crossview.matching.scenes import FEW_INDIVIDUALS
from crossview.matching.scorer import SHORTLIST

#: The share of a track's unusual nearness to its neighbours that is subtracted from its scores.
_HUB_SHARE = 0.25
_MAX_PAIRS = 2000


def self_trained(normaliser: Normaliser, singles: Sets, groups: Codes) -> Sets:
    """The `singles` after learning from their rough `groups` (n,)."""
    return _with_hubness(normaliser, _damped(normaliser, singles, groups))


def _with_hubness(normaliser: Normaliser, singles: Sets) -> Sets:
    """Local scaling, as in CSLS: a plain track is near many others, and an odd one is far even from its own kind.

    The odd ones gain little, or individuals who were seen once would be merged with each other.
    """
    cohort = singles.table.sample(_MAX_PAIRS)
    if not (count := min(SHORTLIST, len(cohort) // 3)):
        return singles
    nearness, others = np.empty(len(singles), np.float32), singles[cohort]
    for part in row_blocks(len(singles), len(cohort)):
        scores = normaliser.between(singles[part], others)
        scores[np.arange(part.start, part.stop)[:, None] == cohort] = -np.inf
        nearness[part] = np.partition(scores, -count, 1)[:, -count:].mean(1)
    return replace(singles, hubness=_HUB_SHARE * np.maximum(nearness - np.median(nearness), -1))


def _damped(normaliser: Normaliser, singles: Sets, groups: Codes) -> Sets:
    """The changes between mutual nearest neighbours across cameras that share a group, such as pose, count for less.

    Each group is mapped by a fit that left its own pairs out, or wrong pairs would confirm themselves.
    """
    if normaliser.trust < 1:
        return singles
    table, vectors = singles.table, singles.adapted
    places = np.argsort(table.order)
    firsts = np.full(groups.max() + 1, len(groups))
    np.minimum.at(firsts, groups, places)
    ranks = np.argsort(np.argsort(firsts))[groups]
    rows = np.lexsort((places, ranks))[: 2 * _MAX_PAIRS]
    scores, cameras = normaliser.between(singles[rows], singles[rows]), table.cameras[rows]
    scores[(cameras[:, None] == cameras) & (len(set(cameras)) > 1)] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    best, own = scores.argmax(1), np.arange(len(rows))
    is_pair = (best[best] == own) & (own < best) & (groups[rows] == groups[rows[best]])
    pairs, adapted, folds = np.c_[rows, rows[best]][is_pair], vectors.copy(), ranks % FEW_INDIVIDUALS
    for fold in range(FEW_INDIVIDUALS):
        if len(others := pairs[folds[pairs[:, 0]] != fold]):
            damp = damping(vectors[others[:, 0]] - vectors[others[:, 1]], RIDGE * (len(others) + vectors.shape[1]))
            adapted[folds == fold] = unit_rows(damp(vectors[folds == fold]))
    return normaliser.pooled(replace(singles, adapted=adapted), np.arange(len(singles)))
