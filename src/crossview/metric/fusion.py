"""Weights for several embeddings of the same images, from how well they match held-out identities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from crossview.evaluation.distances import squared_distances
from crossview.metric.pairs import Pairs
from crossview.runtime.floors import MIN_DISTANCE
from crossview.steps.base import Matrix

#: Keeps the weights finite when every match is found, and near each other when the evidence is thin.
_SHRINKAGE = 1e-4
_FIRST_SHARPNESS = 15.0


@dataclass(frozen=True)
class HeldOut:
    """One fold: an embedding per candidate, of images that none of them was fitted on."""

    embeddings: Sequence[Matrix]
    pairs: Pairs


def matching_weights(folds: Sequence[HeldOut]) -> tuple[Matrix, float]:
    """Non-negative weights of the candidates' squared distances, and the loss that they reach.

    The loss is the cross-entropy of each true cross-view match against all other identities. It is convex
    and smooth, so unlike rank-1 it gives steady weights from a hundred identities.
    """
    terms = []
    for fold in folds:
        identities, views = fold.pairs.identities, fold.pairs.views
        same = identities[:, None] == identities
        matches = np.nonzero(same & (views[:, None] != views))
        # Each query counts once, however many matches it has.
        shares = 1 / np.bincount(matches[0])[matches[0]]
        distances = np.stack([squared_distances(vectors, vectors) for vectors in fold.embeddings])
        terms.append((-distances / max(float(distances.mean()), MIN_DISTANCE), same, matches, shares))
    total = sum(shares.sum() for *_, shares in terms)

    def objective(weights: Matrix) -> tuple[float, Matrix]:
        loss, gradient = float(_SHRINKAGE * weights @ weights), 2 * _SHRINKAGE * weights
        for nearness, same, (query, match), shares in terms:
            scores = np.tensordot(weights, nearness, 1)
            rivals = np.where(same, -np.inf, scores)
            highest = rivals.max(1)
            chances = np.exp(rivals - highest[:, None])
            sums = chances.sum(1)
            margins = (highest + np.log(sums))[query] - scores[query, match]
            expected = np.einsum("bij,ij->bi", nearness, chances) / sums
            loss += shares @ np.logaddexp(0, margins) / total
            gradient += (expected[:, query] - nearness[:, query, match]) @ (shares * special.expit(margins)) / total
        return loss, gradient

    count = len(folds[0].embeddings)
    start, bounds = np.full(count, _FIRST_SHARPNESS / count), [(0, None)] * count
    best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7})
    return best.x, float(best.fun)
