"""The LDA eigenvalue loss (Eq. 8-10), and the losses of episodic training.

An episode splits a batch's identities in two. A discriminant is fitted on the support set, and scored on the query set.
"""

import torch
from torch import Tensor, nn

from crossview.runtime.floors import MIN_NORM


def lda_eigenvalues(features: Tensor, labels: Tensor, ridge: float) -> Tensor:
    """The largest min(C - 1, d) solutions of S_b e = v (S_w + ridge I) e, ascending, in float64.

    The scatter matrices follow Eq. 4, so an eigenvalue can be negative. C is the number of classes present, and
    S_w averages over those with two rows or more.
    """
    rows = features.double() - features.double().mean(0)
    if rows.shape[1] > len(rows):
        # Both scatters vanish outside the batch's span. An eigenvalue's gradient depends only on its
        # eigenvector, which lies inside, so the basis can be held constant: QR's own gradient is singular.
        rows = rows @ torch.linalg.qr(rows.detach().T).Q
    _, classes, sizes = labels.unique(return_inverse=True, return_counts=True)
    members = nn.functional.one_hot(classes).to(rows.dtype)
    deviations = rows - members @ (members.T @ rows / sizes[:, None])
    shares = 1 / ((sizes - 1).clamp(min=1).double() * (sizes > 1).sum().clamp(min=1))
    within = deviations.T @ (deviations * shares[classes, None])
    between = rows.T @ rows / max(len(rows) - 1, 1) - within
    # The second term only matters for huge features, where `ridge` alone would be lost in rounding.
    floor = ridge + MIN_NORM * within.detach().trace()
    factor = torch.linalg.cholesky(within + floor * torch.eye(len(within), dtype=rows.dtype, device=rows.device))
    half = torch.linalg.solve_triangular(factor, between, upper=False)
    # Eigenvalues alone have a finite gradient even where they repeat.
    values = torch.linalg.eigvalsh(torch.linalg.solve_triangular(factor, half.T, upper=False))
    return values[-max(len(sizes) - 1, 1) :]


class LDALoss(nn.Module):
    """The deep LDA loss: minus the mean of the LDA eigenvalues that lie within `margin` of the smallest.

    Equation numbers are those of Wu, Shen and van den Hengel (2017). Batches should hold several rows of each class.

    Parameters
    ----------
    ridge : float, default=1e-3
        Added to the diagonal of the within-class scatter: lambda in Eq. 8.
    margin : float, default=1.0
        Epsilon in Eq. 10. `math.inf` averages all the eigenvalues, which gives Eq. 9.

    Examples
    --------
    >>> import torch
    >>> features = torch.randn(12, 4, requires_grad=True)
    >>> crossview.LDALoss()(features, torch.arange(12) // 4).backward()
    >>> features.grad.shape
    torch.Size([12, 4])
    """

    def __init__(self, ridge: float = 1e-3, margin: float = 1.0) -> None:
        super().__init__()
        if not (ridge > 0 and margin > 0):
            raise ValueError(f"ridge and margin must be positive, not {ridge} and {margin}.")
        self.ridge, self.margin = ridge, margin

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """The scalar loss of `features` (N, d) with integer class `labels` (N,)."""
        labels = torch.as_tensor(labels, device=features.device)
        if features.ndim != 2 or labels.shape != features.shape[:1] or not features.numel():
            raise ValueError(f"Expected features (N, d) and labels (N,), not {features.shape} and {labels.shape}.")
        features = features.to(torch.promote_types(features.dtype, torch.float32))  # eigenvalues overflow float16
        if not features.isfinite().all():
            return features.sum() * torch.nan  # as PyTorch's losses do, so that a GradScaler skips the step
        values = lda_eigenvalues(features, labels, self.ridge)
        return -values[values - values[0] < self.margin].mean().to(features.dtype)


def whitened_cosines(pairs: Tensor, support: int, ridge: float) -> Tensor:
    """Cosine similarities among the query rows, after whitening by the support set's within-identity scatter.

    Rows 2i and 2i + 1 of `pairs` (N, d) show one identity. The first `support` identities fit the whitening in closed
    form, by the Woodbury identity. The other Q rows are the queries, and the result is (Q, Q).
    """
    rows = pairs - pairs[: 2 * support].mean(0)
    deviations, queries = ((rows[0 : 2 * support : 2] - rows[1 : 2 * support : 2]) / 2**0.5, rows[2 * support :])
    scale = queries.square().sum(1).mean() + deviations.square().sum(1).mean() + MIN_NORM
    scatter = deviations @ deviations.T + ridge * scale * torch.eye(support, dtype=rows.dtype, device=rows.device)
    overlap = queries @ deviations.T
    gram = queries @ queries.T - overlap @ torch.linalg.solve(scatter, overlap.T)
    inverse_norms = gram.diagonal().clamp(min=MIN_NORM).rsqrt()
    return gram * inverse_norms * inverse_norms[:, None]


def matching_loss(cosines: Tensor, sharpness: Tensor) -> Tensor:
    """Cross-entropy of each query picking its true match from all the other queries.

    `cosines` is (Q, Q), with rows 2i and 2i + 1 of one identity. `sharpness` is the softmax's inverse temperature.
    """
    rows = torch.arange(len(cosines), device=cosines.device)
    return nn.functional.cross_entropy((sharpness * cosines).masked_fill(rows[:, None] == rows, -torch.inf), rows ^ 1)


def query_eigenvalues(cosines: Tensor, ridge: float) -> Tensor:
    """LDA eigenvalues of the whitened queries, whose coordinates follow from `cosines` (Q, Q) up to a rotation."""
    jitter = 1e-4 * torch.eye(len(cosines), dtype=torch.float64, device=cosines.device)
    coordinates = torch.linalg.cholesky(cosines.double() + jitter)
    return lda_eigenvalues(coordinates, torch.arange(len(cosines), device=cosines.device) // 2, ridge)
