"""MLAPG's objective and its accelerated proximal gradient solver, on the CPU or CUDA."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from crossview.metric.pairs import Pairs
from crossview.runtime.progress import task
from crossview.runtime.resources import torch_device
from crossview.steps.base import Matrix

FIRST_STEP = 256.0
MAX_GROWTH = 4.0
#: The next step size is this fraction of the largest that the curvature along the last step allowed.
STEP_SAFETY = 0.7
MAX_HALVINGS = 40
#: Margins are clamped here. Such an easy pair adds nothing to the loss, and its gradient would be a denormal number,
#: which is slow to compute with.
LOWEST_MARGIN = -40.0


class LogisticObjective:
    """F(M) = sum of w log(1 + exp(y (D - mu))) over cross-view pairs, computed a block of pairs at a time.

    D is a pair's squared distance under M, w its weight, and y is 1 for the same identity and -1 otherwise. The
    threshold mu is the mean squared Euclidean distance, unless it is given.
    """

    def __init__(
        self, coordinates: Matrix, pairs: Pairs, asymmetric: bool = True, threshold: float | None = None
    ) -> None:
        order = np.argsort(pairs.views, kind="stable")
        pairs = Pairs(pairs.identities[order], pairs.views[order])
        self.rows = torch.as_tensor(coordinates[order], device=torch_device())
        self.identities, self.views = (
            torch.as_tensor(v, device=self.rows.device) for v in (pairs.identities, pairs.views)
        )
        self.blocks = list(pairs.blocks())
        self.threshold = threshold or pairs.mean_squared_distance(coordinates[order])
        counts = (pairs.same_count, max(pairs.count - pairs.same_count, 1)) if asymmetric else (pairs.count,) * 2
        self.same_weight, self.different_weight = 1 / counts[0], 1 / counts[1]

    def _terms(self, left: Tensor, right: Tensor) -> Iterator[tuple[slice, slice, float, Tensor, Tensor]]:
        """Per block of pairs: its rows, its columns, its loss, its margins y (D - mu), and its weights w y."""
        norms = (left * right).sum(1)
        for i, j in self.blocks:
            margins = torch.addmm(norms[j] - self.threshold, left[i], right[j].T, alpha=-2).add_(norms[i, None])
            same = self.identities[i, None] == self.identities[j]
            weights = torch.full_like(margins, -self.different_weight).masked_fill_(same, self.same_weight)
            weights *= self.views[i, None] < self.views[j]
            margins = torch.where(same, margins, -margins).clamp_(min=LOWEST_MARGIN)
            loss = float(torch.nn.functional.softplus(margins, threshold=40).mul_(weights.abs()).sum())
            yield i, j, loss, margins, weights

    def __call__(self, left: Tensor, right: Tensor, with_gradient: bool = False) -> tuple[float, Tensor]:
        """F(M), and its gradient (k, k) if `with_gradient`.

        M is given through `left` and `right`, both (n, r), with left @ right.T = rows @ M @ rows.T.
        """
        total, degrees = 0.0, left.new_zeros(len(left))
        neighbour_sums = torch.zeros_like(self.rows if with_gradient else degrees)
        for i, j, loss, margins, weights in self._terms(left, right):
            total += loss
            if with_gradient:
                slopes = margins.sigmoid_().mul_(weights)
                degrees[i] += slopes.sum(1)
                degrees[j] += slopes.sum(0)
                neighbour_sums[i] += slopes @ self.rows[j]
        if not with_gradient:
            return total, neighbour_sums
        half = self.rows.T @ (0.5 * degrees[:, None] * self.rows - neighbour_sums)
        return total, half + half.T

    def of_factor(self, factor: Tensor) -> tuple[float, Tensor]:
        """F(LL'), and its gradient in the `factor` L (k, r)."""
        embedded = self.rows @ factor
        total, pulls = 0.0, torch.zeros_like(embedded)
        for i, j, loss, margins, weights in self._terms(embedded, embedded):
            total += loss
            slopes = margins.sigmoid_().mul_(weights)
            pulls[i] += slopes.sum(1)[:, None] * embedded[i] - slopes @ embedded[j]
            pulls[j] += slopes.sum(0)[:, None] * embedded[j] - slopes.T @ embedded[i]
        return total, 2 * (self.rows.T @ pulls)


@dataclass
class Solution:
    metric: Tensor  # M
    factor: Tensor | None = None  # P with M = PP', the strongest column first; None without the PSD constraint
    losses: list[float] = field(default_factory=list)
    ranks: list[int] = field(default_factory=list)


def _psd_factor(matrix: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    rank = max(int((values > 0).sum()), 1)
    return (vectors[:, -rank:] * values[-rank:].clamp(min=0).sqrt()).flip(1)


def minimise(objective: LogisticObjective, adaptive: bool, max_iter: int, tol: float, psd: bool = True) -> Solution:
    """Minimise F(M), starting from M = I.

    Backtracking halves the step size until the quadratic upper bound on F holds. If `adaptive`, it may also grow.
    """
    rows = objective.rows
    previous = torch.eye(rows.shape[1], dtype=rows.dtype, device=rows.device)
    solution, step, momentum = Solution(previous), FIRST_STEP, 0.0
    rounding = 8 * torch.finfo(rows.dtype).eps
    with task("Fitting MLAPG", None) as advance:
        for _ in range(max_iter):
            next_momentum = (1 + (1 + 4 * momentum**2) ** 0.5) / 2
            start = solution.metric + (momentum - 1) / next_momentum * (solution.metric - previous)
            start_loss, gradient = objective(rows @ start, rows, with_gradient=True)
            for _ in range(MAX_HALVINGS):
                metric = start - step * gradient
                if psd:
                    solution.factor = _psd_factor(metric)
                    metric, embedded = solution.factor @ solution.factor.T, rows @ solution.factor
                    loss = objective(embedded, embedded)[0]
                else:
                    loss = objective(rows @ metric, rows)[0]
                move = metric - start
                excess = loss - start_loss - float((gradient * move).sum())
                largest_step = float(move.square().sum()) / (2 * excess) if excess > rounding * loss else np.inf
                if step <= largest_step:
                    break
                step /= 2
            if adaptive:
                step = min(MAX_GROWTH * step, STEP_SAFETY * largest_step)
            previous, solution.metric, momentum = solution.metric, metric, next_momentum
            solution.losses.append(loss)
            solution.ranks.append(len(metric) if solution.factor is None else solution.factor.shape[1])
            advance(status=f"loss {loss:.5f}, rank {solution.ranks[-1]}")
            if len(solution.losses) > 1 and abs(solution.losses[-2] - loss) < tol * solution.losses[-2]:
                break
    return solution
