"""Probabilistic relative distance comparison (Zheng, Gong and Xiang, CVPR 2011)."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from crossview.metric.descent import (
    DescentLearner,
    Objective,
    descend,
    distances_within,
    factor_gradient,
    factor_loss,
)
from crossview.metric.pair_batches import (
    PairBatch,
    Triplets,
    random_triplets,
    softplus,
)
from crossview.steps.base import Matrix

_MATCHES_PER_IMAGE = 3
#: The search for one column stops at this relative change of the loss.
_COLUMN_TOL = 1e-3


class PRDC(DescentLearner):
    """Probabilistic relative distance comparison (Zheng, Gong and Xiang, CVPR 2011), after PCA.

    With d the squared distance under M = WW', it minimises the mean of log(1 + exp(d(i, j) - d(i, l))) over images i,
    their cross-view matches j, and cross-view images l of other identities. The columns of W are learnt one at a time,
    each orthogonal to the earlier ones, until one no longer lowers the loss.

    W acts on the difference of two vectors. The paper prefers its absolute value, which gives no embedding.

    Parameters
    ----------
    n_components : int or None, default=None
        The maximum number of columns of W.
    max_iter : int, default=100
        The maximum number of L-BFGS iterations for each column.
    tol : float, default=1e-4
        Stop when a further column lowers the loss by less than this.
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
        The loss after each column.
    n_iter_ : int
        The number of columns.

    Examples
    --------
    >>> y = np.repeat(np.arange(20), 4)
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(20, 30))[y] + 0.3 * rng.normal(size=(80, 30))
    >>> crossview.PRDC(n_components=2).fit(X, y, cameras=np.arange(80) % 2).transform(X).shape
    (80, 2)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        max_iter: int = 100,
        tol: float = 1e-4,
        max_span: int = 100,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.max_span = max_span
        self.random_state = random_state

    def _solve(self, batches: Sequence[PairBatch]) -> tuple[Matrix, list[float]]:
        triplets, size = random_triplets(batches, _MATCHES_PER_IMAGE, self.random_state), batches[0].rows.shape[1]
        factor, losses = np.zeros((size, 0)), list[float]()
        while factor.shape[1] < min(self.n_components or size, size):
            free = linalg.qr(factor)[0][:, factor.shape[1] :] if factor.size else np.eye(size)
            objective = column_objective(batches, triplets, factor, free)
            losses = losses or [objective(np.zeros(size))[0]]
            start = _steepest_direction(batches, triplets, factor, free)
            column, column_losses = descend(objective, start, self.max_iter, _COLUMN_TOL)
            if factor.size and losses[-1] - column_losses[-1] < self.tol:
                break
            factor = np.column_stack([factor, free @ column])
            losses.append(column_losses[-1])
        return factor, losses


def _distances(batches: Sequence[PairBatch], factor: Matrix) -> list[Matrix]:
    return [distances_within(batch.rows @ factor.astype(batch.rows.dtype)) for batch in batches]


def column_objective(
    batches: Sequence[PairBatch], triplets: Sequence[Triplets], factor: Matrix, free: Matrix
) -> Objective:
    """The loss as a function of u (f,), when the column `free` (k, f) @ u joins the `factor` (k, r)."""
    earlier, count = _distances(batches, factor), max(sum(part.count for part in triplets), 1)

    def loss(number: int, distances: Matrix) -> tuple[float, Matrix]:
        return triplets[number].loss(earlier[number] + distances, softplus)

    def objective(column: Matrix) -> tuple[float, Matrix]:
        total, gradient = factor_loss(free @ column[:, None], batches, loss)
        return total / count, free.T @ gradient[:, 0] / count

    return objective


def _steepest_direction(
    batches: Sequence[PairBatch], triplets: Sequence[Triplets], factor: Matrix, free: Matrix
) -> Matrix:
    """The unit u (f,) along which a new column lowers the loss fastest. At u = 0 the gradient is zero."""
    curvature = sum(
        factor_gradient(batch.rows, batch.rows, part.loss(distances, softplus)[1])
        for batch, part, distances in zip(batches, triplets, _distances(batches, factor), strict=True)
    )
    return linalg.eigh(free.T @ curvature @ free)[1][:, 0]
