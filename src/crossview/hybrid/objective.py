"""The training loss of a batch of hidden vectors."""

import math

import torch
from torch import Tensor, nn

from crossview.hybrid.loss import LDALoss, matching_loss, query_eigenvalues, whitened_cosines
from crossview.hybrid.settings import HybridSettings

MIN_EPISODE_IDENTITIES = 8  # with fewer, an episode says nothing about unseen identities
_SUPPORT_SHARE = 0.6
_SUPPORT_RIDGE = 0.08
_QUERY_RIDGE = 1e-2
_INITIAL_SHARPNESS = 15.0


class Objective(nn.Module):
    """The loss of `hidden` (N, length), whose rows 2i and 2i + 1 show one identity.

    `labels` (N,) numbers the training set's identities from zero.
    """

    def __init__(self, settings: HybridSettings, length: int, identities: int) -> None:
        super().__init__()
        self.settings, self.lda = settings, LDALoss(settings.lda_ridge, settings.lda_margin)
        if settings.objective == "episodes":
            self.log_sharpness = nn.Parameter(torch.tensor(math.log(_INITIAL_SHARPNESS)))
        elif settings.objective == "cross-entropy":
            self.classifier = nn.Linear(length, identities)

    def forward(self, hidden: Tensor, labels: Tensor) -> Tensor:
        settings = self.settings
        if settings.objective == "lda":
            return self.lda(hidden * settings.hidden_scale, labels)
        if settings.objective == "cross-entropy":
            return nn.functional.cross_entropy(self.classifier(hidden), labels)
        cosines = whitened_cosines(hidden, int(_SUPPORT_SHARE * len(hidden) / 2), _SUPPORT_RIDGE)
        # The logarithm replaces Eq. 10's margin: it too makes the least separated directions count most.
        separation = query_eigenvalues(cosines, _QUERY_RIDGE).clamp(min=-0.5).log1p().mean().to(hidden.dtype)
        matching = matching_loss(cosines, self.log_sharpness.exp())
        return settings.matching_weight * matching - settings.eigenvalue_weight * separation
