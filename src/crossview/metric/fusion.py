"""Weights for combining several embeddings of the same images, learnt on validation identities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from crossview.evaluation.distances import squared_distances
from crossview.metric.pairs import Pairs
from crossview.runtime.floors import MIN_DISTANCE
from crossview.steps.base import Matrix

#: The penalty on the weights. It keeps them finite when every match is found, and similar when there is little data.
_L2_PENALTY = 1e-4
_INITIAL_WEIGHT_SUM = 15.0


@dataclass(frozen=True)
class HeldOut:
    """One fold's validation images: their embeddings (n, d) under each candidate model, and their labels."""

    embeddings: Sequence[Matrix]
    pairs: Pairs


def matching_weights(folds: Sequence[HeldOut]) -> tuple[Matrix, float]:
    """Non-negative weights (n_candidates,) for the candidates' squared distances, and the loss that they reach.

    The loss is the softmax cross-entropy of each true cross-view match against the images of all other identities. It
    is convex and smooth, so unlike rank-1 it gives stable weights from only a hundred identities.
    """
    terms = []
    for fold in folds:
        identities, views = fold.pairs.identities, fold.pairs.views
        same = identities[:, None] == identities
        matches = np.nonzero(same & (views[:, None] != views))
        # Each query counts once, however many matches it has.
        pair_weights = 1 / np.bincount(matches[0])[matches[0]]
        distances = np.stack([squared_distances(vectors, vectors) for vectors in fold.embeddings])
        terms.append((-distances / max(float(distances.mean()), MIN_DISTANCE), same, matches, pair_weights))
    total = sum(pair_weights.sum() for *_, pair_weights in terms)

    def objective(weights: Matrix) -> tuple[float, Matrix]:
        loss, gradient = float(_L2_PENALTY * weights @ weights), 2 * _L2_PENALTY * weights
        for similarities, same, (query, match), pair_weights in terms:
            scores = np.tensordot(weights, similarities, 1)
            negatives = np.where(same, -np.inf, scores)
            highest = negatives.max(1)
            exponentials = np.exp(negatives - highest[:, None])
            sums = exponentials.sum(1)
            margins = (highest + np.log(sums))[query] - scores[query, match]
            expected = np.einsum("bij,ij->bi", similarities, exponentials) / sums
            loss += pair_weights @ np.logaddexp(0, margins) / total
            gradient += (
                (expected[:, query] - similarities[:, query, match]) @ (pair_weights * special.expit(margins)) / total
            )
        return loss, gradient

    count = len(folds[0].embeddings)
    start, bounds = np.full(count, _INITIAL_WEIGHT_SUM / count), [(0, None)] * count
    best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7})
    return best.x, float(best.fun)
