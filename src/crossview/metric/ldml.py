"""Logistic discriminant metric learning (Guillaumin, Verbeek and Schmid, ICCV 2009)."""

from collections.abc import Sequence

import numpy as np

from crossview.metric.descent import (
    DescentLearner,
    Objective,
    descend,
    factor_loss,
    strongest_first,
)
from crossview.metric.pair_batches import (
    PairBatch,
    pair_loss,
    signed_weights,
    softplus,
)
from crossview.steps.base import Matrix


class LDML(DescentLearner):
    """Logistic discriminant metric learning (Guillaumin, Verbeek and Schmid, ICCV 2009), after PCA.

    A pair at squared distance d under M = LL' shows one identity with probability sigmoid(b - d). It maximises the
    likelihood of the cross-view pairs over L and the threshold b, from L = I. Both kinds of pair have the same total
    weight.

    Parameters
    ----------
    n_components : int or None, default=None
        The maximum number of output dimensions. None keeps all.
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
    threshold_ : float
        The squared distance b at which a match is as likely as not.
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
    >>> crossview.LDML(n_components=5).fit(X, y, cameras=np.arange(80) % 2).transform(X).shape
    (80, 5)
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

    def _objective(self, batches: Sequence[PairBatch]) -> Objective:
        """The negative log-likelihood, as a function of b followed by the values of L (k, k)."""
        weights, size = signed_weights(batches), batches[0].rows.shape[1]

        def objective(parameters: Matrix) -> tuple[float, Matrix]:
            threshold, slope_sums = float(parameters[0]), []

            def loss(number: int, distances: Matrix) -> tuple[float, Matrix]:
                value, slopes = pair_loss(distances - threshold, weights[number], softplus)
                slope_sums.append(slopes.sum())
                return value, slopes

            total, gradient = factor_loss(parameters[1:].reshape(size, size), batches, loss)
            return total, np.append(-sum(slope_sums), gradient)

        return objective

    def _solve(self, batches: Sequence[PairBatch]) -> tuple[Matrix, list[float]]:
        size = batches[0].rows.shape[1]
        parameters, losses = descend(self._objective(batches), np.append(1, np.eye(size)), self.max_iter, self.tol)
        self.threshold_ = float(parameters[0])
        return strongest_first(parameters[1:].reshape(size, size)), losses
