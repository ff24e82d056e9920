"""RankSVM on absolute differences (Prosser, Zheng, Gong and Xiang, BMVC 2010)."""

from collections.abc import Iterator, Sequence

import numpy as np

from crossview.metric.comparator import Comparator
from crossview.metric.descent import (
    Objective,
)
from crossview.metric.pair_batches import (
    PairBatch,
    random_triplets,
)
from crossview.steps.base import Matrix

_MATCHES_PER_IMAGE = 3


class RankSVM(Comparator):
    """RankSVM on absolute differences (Prosser, Zheng, Gong and Xiang, BMVC 2010), after PCA.

    A pair's score is d = w'|x - z|. Over images i, their cross-view matches j, and cross-view images l of other
    identities, it minimises |w|^2 / 2 + C mean(max(0, 1 + d(i, j) - d(i, l))^2), from w = 1. That score is no distance
    between embeddings, so `benchmark` can score this learner, but `train` cannot make a model of it.

    Parameters
    ----------
    C : float, default=100.0
        The weight of the mean loss, against the penalty on w.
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
    coef_ : ndarray of shape (k,)
        The weights w.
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
    >>> crossview.RankSVM().fit(X, y, cameras=np.arange(80) % 2).distances(X[:3], X).shape
    (3, 80)
    """

    _WHITENING = 0.25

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
        """The loss as a function of w (k,)."""
        triplets = random_triplets(batches, _MATCHES_PER_IMAGE, self.random_state)
        weight = self.C / max(sum(part.count for part in triplets), 1)

        def objective(coefficients: Matrix) -> tuple[float, Matrix]:
            total, gradient = float(coefficients @ coefficients) / 2, coefficients.copy()
            for batch, part in zip(batches, triplets, strict=True):
                loss, slopes = part.loss(self._compare(coefficients, batch.rows, batch.rows), _squared_hinge)
                total += weight * loss
                gradient += [weight * float(np.vdot(slopes, gaps)) for gaps in _gaps(batch.rows, batch.rows)]
            return total, gradient

        return objective

    @staticmethod
    def _start(size: int) -> Matrix:
        """The city-block distance."""
        return np.ones(size)

    @staticmethod
    def _compare(coefficients: Matrix, left: Matrix, right: Matrix) -> Matrix:
        scores = np.zeros((len(left), len(right)), left.dtype)
        for weight, gaps in zip(coefficients.tolist(), _gaps(left, right), strict=True):
            scores += weight * gaps
        return scores


def _gaps(left: Matrix, right: Matrix) -> Iterator[Matrix]:
    """For each column in turn, the absolute differences (len(left), len(right))."""
    for ours, theirs in zip(left.T.copy(), right.T.copy(), strict=True):
        yield np.abs(ours[:, None] - theirs)


def _squared_hinge(values: Matrix) -> tuple[Matrix, Matrix]:
    excess = np.maximum(1 + values, 0)
    return excess**2, 2 * excess
