"""What the learners that minimise a loss over pairs or triplets share: their input, the chain rule and the solver."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import linalg, optimize

from crossview.metric.base import Learner
from crossview.metric.pair_batches import PairBatch, pair_batches
from crossview.metric.pairs import Pairs
from crossview.metric.span import Span
from crossview.runtime.floors import MIN_NORM
from crossview.runtime.progress import task
from crossview.steps.base import Matrix
from crossview.steps.scaling import squared_norms

#: From parameters of any shape to the loss, and its gradient of that shape.
Objective = Callable[[Matrix], tuple[float, Matrix]]
#: From a batch's number and its squared distances (b, b) to its loss, and the gradient (b, b) in those distances.
DistanceLoss = Callable[[int, Matrix], tuple[float, Matrix]]


def distances_within(rows: Matrix) -> Matrix:
    """(b, b): the squared distances between `rows` (b, k), in their own precision."""
    norms = squared_norms(rows)
    return np.maximum(rows @ (-2 * rows.T) + norms + norms[:, None], 0)


def factor_gradient(rows: Matrix, embedded: Matrix, slopes: Matrix) -> Matrix:
    """The gradient (k, r) in L, from the `slopes` (b, b) in the squared distances of `embedded` = `rows` @ L."""
    degrees = slopes.sum(0) + slopes.sum(1)
    return 2 * rows.T @ (degrees[:, None] * embedded - slopes @ embedded - slopes.T @ embedded)


def factor_loss(factor: Matrix, batches: Sequence[PairBatch], loss: DistanceLoss) -> tuple[float, Matrix]:
    """The `loss` over all batches under the metric M = LL', and its gradient in the `factor` L (k, r)."""
    total, gradient = 0.0, np.zeros_like(factor)
    for number, batch in enumerate(batches):
        embedded = batch.rows @ factor.astype(batch.rows.dtype)
        value, slopes = loss(number, distances_within(embedded))
        total += value
        gradient += factor_gradient(batch.rows, embedded, slopes)
    return total, gradient


def strongest_first(factor: Matrix) -> Matrix:
    """A `factor` (k, r) of the same metric whose columns are orthogonal, and sorted by length."""
    axes, lengths, _ = linalg.svd(factor, full_matrices=False)
    return axes * lengths


def descend(
    objective: Objective,
    start: Matrix,
    max_iter: int,
    tol: float,
    non_negative: bool = False,
    observe: Callable[[Matrix, float], None] | None = None,
) -> tuple[Matrix, list[float]]:
    """Minimise by L-BFGS. Returns the parameters, and the loss at the `start` and after each iteration.

    It stops when an iteration lowers the loss by less than `tol` times its value. `observe` gets the parameters and
    the loss after each iteration.
    """
    losses = [objective(start)[0]]

    def flat(parameters: Matrix) -> tuple[float, Matrix]:
        loss, gradient = objective(parameters.reshape(start.shape))
        return loss, gradient.ravel()

    def record(intermediate_result: optimize.OptimizeResult) -> None:
        losses.append(float(intermediate_result.fun))
        if observe is not None:
            observe(intermediate_result.x.reshape(start.shape), losses[-1])
        if losses[-2] - losses[-1] < tol * abs(losses[-2]):
            raise StopIteration

    best = optimize.minimize(
        flat,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(0) if non_negative else None,
        callback=record,
        options={"maxiter": max_iter, "ftol": 0, "gtol": MIN_NORM},
    )
    return best.x.reshape(start.shape), losses


class DescentLearner(Learner):
    """A learner that minimises a loss in the leading principal components. A subclass implements `_solve`.

    The components are scaled so that the mean squared distance of the training pairs is 1. Margins and penalties
    therefore mean the same for all features.
    """

    max_iter: int
    tol: float

    def _directions(self, span: Span, pairs: Pairs) -> Matrix:
        scale = max(pairs.mean_squared_distance(span.coordinates), MIN_NORM) ** -0.5
        return scale * self._descend(span.coordinates * scale, pairs)

    def _descend(self, rows: Matrix, pairs: Pairs) -> Matrix:
        """Run `_solve` on `rows` (n, k), and keep its losses."""
        with task(f"Fitting {type(self).__name__}", None):
            solution, losses = self._solve(pair_batches(rows, pairs, self.random_state))
        self.initial_loss_, self.loss_history_ = losses[0], np.array(losses[1:] or losses)
        self.n_iter_ = len(self.loss_history_)
        return solution

    def _solve(self, batches: Sequence[PairBatch]) -> tuple[Matrix, list[float]]:
        """The directions (k, r), the most useful first, and the loss at the start and after each iteration."""
        raise NotImplementedError
