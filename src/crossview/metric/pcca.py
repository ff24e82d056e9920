"""Pairwise constrained component analysis (Mignon and Jurie, CVPR 2012)."""

from collections.abc import Sequence

import numpy as np

from crossview.metric.base import check_positive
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


class PCCA(DescentLearner):
    """Pairwise constrained component analysis (Mignon and Jurie, CVPR 2012), after PCA.

    With d a cross-view pair's squared distance after the projection L, and y = 1 for one identity and -1 otherwise, it
    minimises the sum of log(1 + exp(beta y (d - 1))) / beta. L starts at the leading principal axes.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of columns of L. None means as many as there are principal components.
    beta : float, default=3.0
        The sharpness of the loss. A large value gives the hinge.
    negative_weight : float, default=10.0
        The total weight of the different-identity pairs, where that of the same-identity pairs is 1. It stands for the
        paper's number of negative pairs drawn per positive one.
    max_iter : int, default=15
        The maximum number of L-BFGS iterations. Stopping early regularises: the optimum overfits.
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
    >>> crossview.PCCA(n_components=5).fit(X, y, cameras=np.arange(80) % 2).transform(X).shape
    (80, 5)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        beta: float = 3.0,
        negative_weight: float = 10.0,
        max_iter: int = 15,
        tol: float = 1e-4,
        max_span: int = 100,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.beta = beta
        self.negative_weight = negative_weight
        self.max_iter = max_iter
        self.tol = tol
        self.max_span = max_span
        self.random_state = random_state

    def _objective(self, batches: Sequence[PairBatch]) -> Objective:
        """The loss as a function of L (k, r)."""
        weights = signed_weights(batches, self.negative_weight)

        def loss(number: int, distances: Matrix) -> tuple[float, Matrix]:
            value, slopes = pair_loss(self.beta * (distances - 1), weights[number], softplus)
            return value / self.beta, slopes

        return lambda factor: factor_loss(factor, batches, loss)

    def _solve(self, batches: Sequence[PairBatch]) -> tuple[Matrix, list[float]]:
        check_positive(self, "beta", "negative_weight")
        start = np.eye(batches[0].rows.shape[1])[:, : self.n_components]
        factor, losses = descend(self._objective(batches), start, self.max_iter, self.tol)
        return strongest_first(factor), losses
