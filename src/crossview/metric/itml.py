"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon, ICML 2007)."""

from collections.abc import Sequence

import numpy as np

from crossview.metric.base import check_positive
from crossview.metric.descent import (
    DescentLearner,
    Objective,
    descend,
    distances_within,
    factor_loss,
    strongest_first,
)
from crossview.metric.pair_batches import (
    PairBatch,
    same_count,
    signed_weights,
)
from crossview.runtime.floors import MIN_LEVEL
from crossview.steps.base import Matrix

#: As in the paper, the bounds are these percentiles of the squared Euclidean distances.
_BOUND_PERCENTILES = (5, 95)


class ITML(DescentLearner):
    """Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon, ICML 2007), after PCA.

    It finds the M closest to I in LogDet divergence under which same-identity pairs lie within an upper bound, and
    other pairs beyond a lower one. With r a pair's squared distance divided by its bound, it minimises:

        trace(M) - log det(M) - k + gamma sum(r - log(r) - 1), over the pairs on the wrong side of their bound

    That is the paper's problem with its slack variables solved for, so L-BFGS reaches the same M as the paper's Bregman
    projections. The different-identity pairs together weigh as much as the same-identity pairs.

    Parameters
    ----------
    n_components : int or None, default=None
        The maximum number of output dimensions. None keeps all.
    gamma : float, default=100.0
        The weight of a same-identity pair's constraint, against staying close to I.
    max_iter : int, default=100
        The maximum number of L-BFGS iterations.
    tol : float, default=1e-4
        Stop when the relative change of the loss is below this.
    max_span : int, default=100
        The maximum number of principal components that the data is reduced to first.
    random_state : int or None, default=0
        Seeds the PCA and the choice of pairs in a large training set.

    Attributes
    ----------
    projection_ : Projection
        The learnt map from (n_samples, n_features) to (n_samples, n_components).
    n_features_in_ : int
        The number of features seen in `fit`.
    initial_loss_ : float
        The loss before training.
    loss_history_ : ndarray of shape (n_iter_,)
        The loss after each iteration.
    n_iter_ : int
        The number of iterations that were run.

    Examples
    --------
    >>> y = np.repeat(np.arange(20), 4)
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(20, 30))[y] + 0.3 * rng.normal(size=(80, 30))
    >>> crossview.ITML(n_components=5).fit(X, y, cameras=np.arange(80) % 2).transform(X).shape
    (80, 5)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        gamma: float = 100.0,
        max_iter: int = 100,
        tol: float = 1e-4,
        max_span: int = 100,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.gamma = gamma
        self.max_iter = max_iter
        self.tol = tol
        self.max_span = max_span
        self.random_state = random_state

    def _objective(self, batches: Sequence[PairBatch]) -> Objective:
        """The loss as a function of L (k, k), where M = LL'."""
        euclidean = np.concatenate([distances_within(batch.rows)[batch.same | batch.different] for batch in batches])
        upper, lower = np.maximum(np.percentile(euclidean, _BOUND_PERCENTILES), MIN_LEVEL).tolist()
        weights = [part * (self.gamma * same_count(batches)) for part in signed_weights(batches)]
        bounds = [np.where(part > 0, upper, lower).astype(part.dtype) for part in weights]

        def slack_loss(number: int, distances: Matrix) -> tuple[float, Matrix]:
            ratios = np.maximum(distances / bounds[number], MIN_LEVEL)
            violated = np.abs(weights[number]) * (weights[number] * (ratios - 1) > 0)
            return float((violated * (ratios - np.log(ratios) - 1)).sum()), violated * (1 - 1 / ratios) / bounds[number]

        def objective(factor: Matrix) -> tuple[float, Matrix]:
            loss, gradient = factor_loss(factor, batches, slack_loss)
            left, lengths, right = np.linalg.svd(factor)
            lengths = np.maximum(lengths, MIN_LEVEL)
            divergence = float((lengths**2 - 2 * np.log(lengths) - 1).sum())
            return loss + divergence, gradient + 2 * (left * (lengths - 1 / lengths)) @ right

        return objective

    def _solve(self, batches: Sequence[PairBatch]) -> tuple[Matrix, list[float]]:
        check_positive(self, "gamma")
        factor, losses = descend(self._objective(batches), np.eye(batches[0].rows.shape[1]), self.max_iter, self.tol)
        return strongest_first(factor), losses
