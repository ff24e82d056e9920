"""Learners that compare the covariances of same-identity and different-identity differences."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from crossview.metric.base import Learner
from crossview.metric.identity_span import identity_spans, suits_identity_span
from crossview.metric.pairs import Pairs
from crossview.metric.projection import Projection
from crossview.metric.span import Span, signal_eigenpairs
from crossview.steps.base import Matrix

#: One direction is always kept, even if it separates nothing. This keeps its weight above zero.
_MIN_WEIGHT = 1e-6


def discriminant_axes(spread: Matrix, within: Matrix, ridge: float) -> tuple[Matrix, Matrix]:
    """Generalised eigenpairs of (spread, within + ridge I), largest first, with W' (within + ridge I) W = I."""
    regularised = within + ridge * np.eye(len(within), dtype=within.dtype)
    try:
        values, axes = linalg.eigh(spread, regularised, check_finite=False)
    except linalg.LinAlgError as error:
        raise ValueError(f"The within-identity covariance is singular at ridge={ridge}. Raise it.") from error
    return values[::-1], axes[:, ::-1]


def xqda_directions(same: Matrix, different: Matrix, ridge: float) -> Matrix:
    """Directions (k, r) along which the `different` covariance (k, k) exceeds the `same` one, scaled by the metric."""
    ratios, axes = discriminant_axes(different, same, ridge)
    kept = max(int((ratios > 1).sum()), 1)
    return axes[:, :kept] * np.sqrt(np.maximum(1 - 1 / np.maximum(ratios[:kept], 1), _MIN_WEIGHT))


class XQDA(Learner):
    """Cross-view quadratic discriminant analysis (Liao, Hu, Zhu and Li, CVPR 2015).

    Parameters
    ----------
    n_components : int or None, default=None
        The maximum number of output dimensions. None keeps every direction that separates identities.
    ridge : float, default=1e-3
        Regularisation, added to the diagonal of the same-identity covariance.
    kernel_width : float or None, default=None
        The width of the RBF kernel, as a multiple of the mean squared distance between training vectors. None gives the
        linear form. With a kernel, the fitted model contains feature vectors of training images (the landmarks).
    max_span : int, default=3000
        The maximum number of principal components, or of kernel landmarks, that the data is reduced to first.
        Thousands of long vectors, of 100 identities or more, are reduced to one direction per identity instead,
        unless `max_span` is at least one and a half times their number.
    random_state : int or None, default=0
        Seeds the approximation that is used when the training set is larger than `max_span`.

    Attributes
    ----------
    projection_ : Projection
        The learnt map from (n_samples, n_features) to (n_samples, n_components).
    n_features_in_ : int
        The number of features seen in `fit`.

    Examples
    --------
    >>> y = np.repeat(np.arange(20), 4)
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(20, 30))[y] + 0.3 * rng.normal(size=(80, 30))
    >>> crossview.XQDA(n_components=5).fit(X, y, cameras=np.arange(80) % 2).transform(X).shape
    (80, 5)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        ridge: float = 1e-3,
        kernel_width: float | None = None,
        max_span: int = 3000,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.ridge = ridge
        self.kernel_width = kernel_width
        self.max_span = max_span
        self.random_state = random_state

    def _projection(self, vectors: Matrix, pairs: Pairs) -> Projection:
        return self.ridge_path(vectors, pairs, [self.ridge])[0]

    def ridge_path(self, vectors: Matrix, pairs: Pairs, ridges: Sequence[float]) -> list[Projection]:
        """Fit one projection for each of the `ridges`. They share the costly work on `vectors` (n, n_features)."""
        if self.kernel_width is None and suits_identity_span(vectors, pairs, self._span_limit(len(vectors))):
            spans = zip(identity_spans(vectors, pairs, ridges), ridges, strict=True)
            return [projection for span, ridge in spans for projection in self._in_span(span, pairs, [ridge])]
        return self._in_span(self._span(vectors), pairs, ridges)

    def _in_span(self, span: Span, pairs: Pairs, ridges: Sequence[float]) -> list[Projection]:
        covariances = pairs.covariances(span.coordinates.astype(np.float64))
        return [span.projection(xqda_directions(*covariances, ridge)[:, : self.n_components]) for ridge in ridges]


class KISSME(Learner):
    """The likelihood-ratio metric of Koestinger et al. (CVPR 2012), after PCA.

    The metric M is the inverse same-identity covariance minus the inverse different-identity covariance, with its
    negative eigenvalues set to zero.

    Parameters
    ----------
    n_components : int or None, default=None
        The maximum number of output dimensions. None keeps the full rank of M.
    ridge : float, default=1e-3
        Regularisation, added to the diagonals of both covariances.
    max_span : int, default=200
        The maximum number of principal components that the data is reduced to first.
    random_state : int or None, default=0
        Seeds the approximation that is used when the training set is larger than `max_span`.

    Attributes
    ----------
    projection_ : Projection
        The learnt map from (n_samples, n_features) to (n_samples, n_components).
    n_features_in_ : int
        The number of features seen in `fit`.

    Examples
    --------
    >>> y = np.repeat(np.arange(20), 4)
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(20, 30))[y] + 0.3 * rng.normal(size=(80, 30))
    >>> crossview.KISSME(n_components=5).fit(X, y, cameras=np.arange(80) % 2).transform(X).shape
    (80, 5)
    """

    def __init__(
        self, n_components: int | None = None, *, ridge: float = 1e-3, max_span: int = 200, random_state: int | None = 0
    ) -> None:
        self.n_components = n_components
        self.ridge = ridge
        self.max_span = max_span
        self.random_state = random_state

    def _directions(self, span: Span, pairs: Pairs) -> Matrix:
        same, different = pairs.covariances(span.coordinates.astype(np.float64))
        ridge = self.ridge * np.eye(len(same))
        values, axes = signal_eigenpairs(linalg.inv(same + ridge) - linalg.inv(different + ridge))
        return axes * np.sqrt(values)
