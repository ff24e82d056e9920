"""Locally-adaptive decision functions (Li, Chang, Liang, Huang, Cao and Smith, CVPR 2013)."""

from collections.abc import Sequence

import numpy as np

from crossview.metric.comparator import Comparator
from crossview.metric.descent import (
    Objective,
)
from crossview.metric.pair_batches import (
    PairBatch,
    hinge,
    pair_loss,
    same_count,
    signed_weights,
)
from crossview.steps.base import Matrix


class LADF(Comparator):
    """Locally-adaptive decision functions (Li, Chang, Liang, Huang, Cao and Smith, CVPR 2013), after PCA.

    A support vector machine over pairs, whose function is a distance together with a threshold that varies by place:

        f(x, z) = x'Ax / 2 + z'Az / 2 + x'Bz + c'(x + z) + b

    With y = 1 for one identity and -1 otherwise, it minimises (|A|^2 + |B|^2 + |c|^2) / 2 + C sum max(0, 1 - y f). The
    different-identity pairs together weigh as much as the same-identity pairs. `distances` returns -f. That is no
    distance between embeddings, so `benchmark` can score this learner, but `train` cannot make a model of it.

    Parameters
    ----------
    C : float, default=100.0
        The weight of a same-identity pair's loss, against the penalty on A, B and c.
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
        The whitening PCA, from (n_samples, n_features) to (n_samples, k).
    coef_ : ndarray of shape (2 k^2 + k + 1,)
        The values of A, B, c and b, in that order.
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
    >>> crossview.LADF().fit(X, y, cameras=np.arange(80) % 2).distances(X[:3], X).shape
    (3, 80)
    """

    _WHITENING = 0.5

    def __init__(
        self,
        *,
        C: float = 100.0,
        max_iter: int = 100,
        tol: float = 1e-4,
        max_span: int = 100,
        random_state: int | None = 0,
    ) -> None:
        self.C = C
        self.max_iter = max_iter
        self.tol = tol
        self.max_span = max_span
        self.random_state = random_state

    def _objective(self, batches: Sequence[PairBatch]) -> Objective:
        """The loss as a function of the values of A, B, c and b."""
        weights = [part * (self.C * same_count(batches)) for part in signed_weights(batches)]

        def objective(coefficients: Matrix) -> tuple[float, Matrix]:
            total, gradient = float(coefficients[:-1] @ coefficients[:-1]) / 2, np.append(coefficients[:-1], 0)
            for batch, part in zip(batches, weights, strict=True):
                rows = batch.rows
                loss, slopes = pair_loss(self._compare(coefficients, rows, rows), part, hinge)
                degrees = slopes.sum(0) + slopes.sum(1)
                own, cross = (rows.T * degrees) @ rows / 2, rows.T @ slopes @ rows
                total += loss
                gradient -= np.concatenate([own.ravel(), cross.ravel(), degrees @ rows, [slopes.sum()]])
            return total, gradient

        return objective

    @staticmethod
    def _start(size: int) -> Matrix:
        """f = 1 - |x - z|^2."""
        return np.concatenate([-2 * np.eye(size).ravel(), 2 * np.eye(size).ravel(), np.zeros(size), [1]])

    @staticmethod
    def _compare(coefficients: Matrix, left: Matrix, right: Matrix) -> Matrix:
        size = left.shape[1]
        own, cross, linear, bias = np.split(coefficients.astype(left.dtype), np.cumsum([size**2, size**2, size]))
        offsets = [((rows @ own.reshape(size, size) / 2 + linear) * rows).sum(1) for rows in (left, right)]
        return -(left @ cross.reshape(size, size) @ right.T + offsets[0][:, None] + offsets[1] + bias)
