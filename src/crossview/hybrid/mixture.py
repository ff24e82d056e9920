"""Diagonal Gaussian mixtures: a differentiable module, and the EM that initialises it."""

import torch
from torch import Tensor, nn

from crossview.hybrid import kernels

#: The smallest variance, as a fraction of the data's in that dimension. Without it a component collapses onto flat
#: patches.
VARIANCE_FLOOR = 1e-2
#: Keeps a constant dimension from dividing by zero.
MIN_VARIANCE = 1e-6
#: A pseudo-count added to every component, so that an empty one stays valid.
MIN_COUNT = 1e-3
_KMEANS_ITERATIONS = 5
#: EM splits the descriptors into groups of this size, which are distributed over the threads.
_EM_GROUP = 1024


def with_squares(descriptors: Tensor) -> Tensor:
    """(..., D) to (..., 2D). Log densities and Fisher statistics are both linear in this."""
    return torch.cat([descriptors, descriptors * descriptors], -1)


def _variance_floors(descriptors: Tensor, floor: float) -> Tensor:
    """(D,) the smallest variances for a mixture of `descriptors` (n, D). None is under `floor`."""
    return (VARIANCE_FLOOR * descriptors.var(0, correction=0)).clamp(min=max(floor, MIN_VARIANCE))


class Mixture(nn.Module):
    """Parameterised by log weights and log variances, so that any gradient step leaves it valid."""

    def __init__(self, components: int, dimensions: int) -> None:
        super().__init__()
        self.log_weights = nn.Parameter(torch.zeros(components))
        self.means = nn.Parameter(torch.zeros(components, dimensions))
        self.log_variances = nn.Parameter(torch.zeros(components, dimensions))

    @property
    def weights(self) -> Tensor:
        return self.log_weights.softmax(0)

    @property
    def variances(self) -> Tensor:
        return self.log_variances.exp().clamp(min=MIN_VARIANCE)

    def linear_form(self, temperature: float = 1.0) -> tuple[Tensor, Tensor]:
        """A (K, 2D) and b (K,) with log(weight * density) / temperature = A [x, x^2] + b, up to a constant."""
        precisions = 1 / self.variances
        offsets = self.log_weights.log_softmax(0) - 0.5 * (self.means**2 * precisions - precisions.log()).sum(1)
        return torch.cat([self.means * precisions, -0.5 * precisions], 1) / temperature, offsets / temperature

    def statistics(
        self, descriptors: Tensor, weights: Tensor | None = None, temperature: float = 1.0, threshold: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """Posterior-weighted counts (..., K, 1) and sums of [x, x^2] (..., K, 2D) over (..., M, D)."""
        matrix, offsets = self.linear_form(temperature)
        if kernels.applies_to(descriptors):
            return kernels.statistics(descriptors, weights, matrix, offsets, threshold)
        expanded = with_squares(descriptors)
        # Components lie along the second-last axis, so that the softmax vectorises over the descriptors.
        posteriors = (matrix @ expanded.mT + offsets[:, None]).softmax(-2)
        if threshold:
            posteriors = nn.functional.threshold(posteriors, threshold, 0.0)
        if weights is not None:
            posteriors = posteriors * weights[..., None, :]
        return posteriors.sum(-1, keepdim=True), posteriors @ expanded

    @torch.no_grad()
    def start_by_kmeans(self, descriptors: Tensor, spread: Tensor | float = 1.0, floor: float = 0.0) -> None:
        """Initialise by k-means on `descriptors` (n, D), from random rows. `spread` (D,) scales each dimension."""
        scaled, components = descriptors * spread, len(self.means)
        centres = scaled[torch.randperm(max(len(scaled), components))[:components] % len(scaled)]
        for _ in range(_KMEANS_ITERATIONS):
            nearest = torch.addmm(centres.square().sum(1), scaled, centres.T, alpha=-2).argmin(1)
            members = nn.functional.one_hot(nearest, components).to(scaled.dtype)
            centres = members.T @ scaled / (members.sum(0)[:, None] + MIN_COUNT)
        self._maximise(members.sum(0), members.T @ with_squares(descriptors), _variance_floors(descriptors, floor))

    @torch.no_grad()
    def run_em(self, descriptors: Tensor, iterations: int, floor: float = 0.0) -> None:
        """Expectation maximisation on (n, D), from the present parameters. No variance falls under `floor`."""
        padding, floors = -len(descriptors) % _EM_GROUP, _variance_floors(descriptors, floor)
        groups = nn.functional.pad(descriptors, (0, 0, 0, padding)).unflatten(0, (-1, _EM_GROUP))
        real = nn.functional.pad(torch.ones_like(descriptors[:, 0]), (0, padding)).view(-1, _EM_GROUP)
        for _ in range(iterations):
            counts, sums = self.statistics(groups, real)
            self._maximise(counts.sum(0)[:, 0], sums.sum(0), floors)

    def _maximise(self, counts: Tensor, sums: Tensor, floors: Tensor) -> None:
        counts = counts + MIN_COUNT
        means, squares = (sums / counts[:, None]).chunk(2, 1)
        self.log_weights.copy_((counts / counts.sum()).log())
        self.means.copy_(means)
        self.log_variances.copy_(torch.maximum(squares - means**2, floors).log())
