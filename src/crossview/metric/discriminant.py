"""Fisher discriminants. They treat each identity as a class, and do not distinguish cameras."""

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from crossview.evaluation.distances import group_sums
from crossview.metric.base import Learner
from crossview.metric.pairs import Pairs
from crossview.metric.quadratic import discriminant_axes
from crossview.metric.span import Span
from crossview.runtime.floors import MIN_NORM
from crossview.steps.base import Matrix

#: A point's local scale is the distance to this nearest neighbour (Zelnik-Manor and Perona's local scaling).
_SCALE_NEIGHBOUR = 7


def _between_scatter(rows: Matrix, identities: Matrix) -> Matrix:
    means = group_sums(rows, identities) / np.sqrt(np.bincount(identities))[:, None]
    return means.T @ means


def _local_affinity(rows: Matrix) -> Matrix:
    distances = cdist(rows, rows)
    local_scale = np.sort(distances, axis=1)[:, min(_SCALE_NEIGHBOUR, len(rows) - 1)]
    return np.exp(-(distances**2) / np.maximum(np.outer(local_scale, local_scale), MIN_NORM))


def local_scatters(coordinates: Matrix, identities: Matrix) -> tuple[Matrix, Matrix]:
    """Sugiyama's local between-class and within-class scatter (k, k) of centred `coordinates` (n, k), divided by n."""
    total = len(coordinates)
    within, between = np.empty_like(coordinates), coordinates.copy()
    for identity in range(identities.max() + 1):
        members = np.flatnonzero(identities == identity)
        rows = coordinates[members]
        affinity = _local_affinity(rows)
        local = affinity.sum(1)[:, None] * rows - affinity @ rows
        within[members] = local / len(rows)
        between[members] += local / total - within[members] - (len(rows) * rows - rows.sum(0)) / total
    return coordinates.T @ between / total, coordinates.T @ within / total


class KLFDA(Learner):
    """Kernel local Fisher discriminant analysis (Xiong, Gou, Camps and Sznaier, ECCV 2014).

    Parameters
    ----------
    n_components : int or None, default=None
        The maximum number of output dimensions. None allows up to n_identities - 1.
    ridge : float, default=1e-5
        Regularisation, added to the diagonal of the within-class scatter.
    kernel_width : float or None, default=3.0
        The width of the RBF kernel, as a multiple of the mean squared distance between training vectors. None gives the
        linear form. With a kernel, the fitted model contains feature vectors of training images (the landmarks).
    max_span : int, default=3000
        The maximum number of kernel landmarks, or of principal components, that the data is reduced to first.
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
    >>> crossview.KLFDA(n_components=5).fit(X, y, cameras=np.arange(80) % 2).transform(X).shape
    (80, 5)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        ridge: float = 1e-5,
        kernel_width: float | None = 3.0,
        max_span: int = 3000,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.ridge = ridge
        self.kernel_width = kernel_width
        self.max_span = max_span
        self.random_state = random_state

    def _directions(self, span: Span, pairs: Pairs) -> Matrix:
        scatters = local_scatters(span.coordinates.astype(np.float64), pairs.identities)
        return discriminant_axes(*scatters, self.ridge)[1][:, : pairs.identities.max()]


class NFST(Learner):
    """The null Foley-Sammon transform (Zhang, Xiang and Gong, CVPR 2016).

    It keeps the directions along which each training identity collapses to a single point. If there are too few of
    those, it takes the directions that come closest.

    Parameters
    ----------
    n_components : int or None, default=None
        The maximum number of output dimensions. None allows up to n_identities - 1.
    kernel_width : float or None, default=3.0
        The width of the RBF kernel, as a multiple of the mean squared distance between training vectors. None gives the
        linear form. With a kernel, the fitted model contains feature vectors of training images (the landmarks).
    max_span : int, default=3000
        The maximum number of kernel landmarks, or of principal components, that the data is reduced to first.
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
    >>> crossview.NFST(n_components=5).fit(X, y, cameras=np.arange(80) % 2).transform(X).shape
    (80, 5)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel_width: float | None = 3.0,
        max_span: int = 3000,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.kernel_width = kernel_width
        self.max_span = max_span
        self.random_state = random_state

    def _directions(self, span: Span, pairs: Pairs) -> Matrix:
        rows = span.coordinates.astype(np.float64)
        between = _between_scatter(rows, pairs.identities)
        # A direction has no within-class variance exactly when its between-class scatter equals its total scatter, so
        # the null space is given by the leading eigenvectors of that ratio.
        null = discriminant_axes(between, rows.T @ rows, MIN_NORM)[1][:, : pairs.identities.max()]
        basis = linalg.qr(null, mode="economic")[0]
        return basis @ linalg.eigh(basis.T @ between @ basis)[1][:, ::-1]


class LDA(Learner):
    """Fisher's linear discriminant analysis. It is the last step of `hybrid-paper`.

    Parameters
    ----------
    n_components : int or None, default=None
        The maximum number of output dimensions. None allows up to n_identities - 1.
    ridge : float, default=1e-3
        Regularisation, added to the diagonal of the within-class covariance.
    max_span : int, default=3000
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
    >>> crossview.LDA(n_components=5).fit(X, y, cameras=np.arange(80) % 2).transform(X).shape
    (80, 5)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        ridge: float = 1e-3,
        max_span: int = 3000,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.ridge = ridge
        self.max_span = max_span
        self.random_state = random_state

    def _directions(self, span: Span, pairs: Pairs) -> Matrix:
        rows = span.coordinates.astype(np.float64)
        between = _between_scatter(rows, pairs.identities)
        within = (rows.T @ rows - between) / (len(rows) - pairs.identities.max() - 1)
        return discriminant_axes(between, within, self.ridge)[1][:, : pairs.identities.max()]
