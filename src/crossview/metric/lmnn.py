"""Large margin nearest neighbour metric learning (Weinberger and Saul, JMLR 2009)."""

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
    Triplets,
    hinge,
)
from crossview.runtime.errors import InputError
from crossview.steps.base import Matrix


class LMNN(DescentLearner):
    """Large margin nearest neighbour metric learning (Weinberger and Saul, JMLR 2009), after PCA.

    Each image i has target neighbours j: its nearest cross-view matches before training. With d the squared distance
    under M = LL', and l any cross-view image of another identity, it minimises, from L = I:

        (1 - push_weight) sum d(i, j) + push_weight sum max(0, 1 + d(i, j) - d(i, l))

    Parameters
    ----------
    n_components : int or None, default=None
        The maximum number of output dimensions. None keeps all.
    n_neighbors : int, default=3
        The maximum number of target neighbours of an image.
    push_weight : float, default=0.5
        The weight, above 0 and up to 1, of pushing other identities away, against that of pulling the targets in.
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
    >>> crossview.LMNN(n_components=5).fit(X, y, cameras=np.arange(80) % 2).transform(X).shape
    (80, 5)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_neighbors: int = 3,
        push_weight: float = 0.5,
        max_iter: int = 15,
        tol: float = 1e-4,
        max_span: int = 100,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.push_weight = push_weight
        self.max_iter = max_iter
        self.tol = tol
        self.max_span = max_span
        self.random_state = random_state

    def _objective(self, batches: Sequence[PairBatch]) -> Objective:
        """The loss per target neighbour, as a function of L (k, k)."""
        triplets = [Triplets.of(batch, distances_within(batch.rows), self.n_neighbors) for batch in batches]
        targets = max(sum(len(anchors) for part in triplets for anchors, _ in part.matches), 1)
        push, pull = self.push_weight / targets, (1 - self.push_weight) / targets

        def loss(number: int, distances: Matrix) -> tuple[float, Matrix]:
            pushed, slopes = triplets[number].loss(distances, hinge)
            total, slopes = push * pushed, push * slopes
            for neighbours in triplets[number].matches:
                total += pull * float(distances[neighbours].sum())
                slopes[neighbours] += pull
            return total, slopes

        return lambda factor: factor_loss(factor, batches, loss)

    def _solve(self, batches: Sequence[PairBatch]) -> tuple[Matrix, list[float]]:
        check_positive(self, "n_neighbors")
        if not 0 < self.push_weight <= 1:
            raise InputError(f"LMNN's push_weight must be above 0 and at most 1, not {self.push_weight!r}.")
        factor, losses = descend(self._objective(batches), np.eye(batches[0].rows.shape[1]), self.max_iter, self.tol)
        return strongest_first(factor), losses
