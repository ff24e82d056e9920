"""The scikit-learn interface that all learners share."""

from enum import Enum
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from crossview.data.labels import codes, is_empty
from crossview.evaluation.distances import Comparison
from crossview.evaluation.retrieval import score_all_against_all
from crossview.metric.pairs import Pairs
from crossview.metric.projection import Projection
from crossview.metric.span import Span, kernel_span, linear_span
from crossview.runtime.errors import InputError
from crossview.steps.base import Matrix, Steps
from crossview.steps.scaling import NormaliseBlocks

FLOATS = (np.float32, np.float64)


def check_positive(estimator: BaseEstimator, *names: str) -> None:
    for name in names:
        value = getattr(estimator, name, None)
        if value is not None and not value > 0:
            raise InputError(f"{type(estimator).__name__}'s {name} must be positive, not {value!r}.")


class _NotGiven(Enum):
    NOT_GIVEN = "not given"


_NOT_GIVEN = _NotGiven.NOT_GIVEN
REQUESTED_METADATA = {"cameras": True, "tracks": True}


class Embedder(TransformerMixin, BaseEstimator):
    """An estimator whose output is compared by squared Euclidean distance.

    With metadata routing on, `cameras` and `tracks` are requested by default.
    """

    __metadata_request__score = REQUESTED_METADATA

    def score(
        self,
        X: Any,
        y: ArrayLike,
        cameras: ArrayLike | _NotGiven | None = _NOT_GIVEN,
        tracks: ArrayLike | _NotGiven | None = _NOT_GIVEN,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """The mean average precision when each row of `X` (n, n_features) is a query against all the others.

        `y` (n,) holds identities, which should differ from those in `fit`: split with `GroupKFold`, for example.
        Matches within a camera or track are too easy to count, so if `fit` was given `cameras` or `tracks` (n,), they
        are required here too. Pass None to score without them. `sample_weight` (n,) weights the queries.
        """
        given = {"cameras": cameras, "tracks": tracks}
        if missing := [name for name in getattr(self, "_fitted_with", ()) if given[name] is _NOT_GIVEN]:
            raise InputError(
                f"{type(self).__name__} was fitted with {missing[0]}, but score got none, which would flatter it. In "
                "cross-validation or a search, call sklearn.set_config(enable_metadata_routing=True) and pass "
                f"{missing[0]} without a step's prefix. To score without them, pass {missing[0]}=None."
            )
        labels: list[Any] = [None if value is _NOT_GIVEN else value for value in given.values()]
        scores = score_all_against_all(self.transform(X), y, labels[0], labels[1], comparison=self._comparison())
        weights = (scores.first_ranks > 0) * (1 if sample_weight is None else np.asarray(sample_weight))
        return float(np.average(scores.precisions, weights=weights))

    def _comparison(self) -> Comparison | None:
        """How its output is compared, if not by squared Euclidean distance."""
        return None

    def _labelled(
        self, X: ArrayLike, y: ArrayLike, cameras: ArrayLike | None, tracks: ArrayLike | None
    ) -> tuple[Matrix, Pairs]:
        """Check the arguments of `fit`, and return the labelled vectors and their pairs."""
        vectors, y = validate_data(self, X, y, dtype=FLOATS, ensure_min_samples=2)
        self._remember_metadata(vectors, cameras, tracks)
        if (unlabelled := is_empty(y)).any():
            vectors, y = vectors[~unlabelled], np.asarray(y)[~unlabelled]
            cameras, tracks = (
                None if labels is None else np.asarray(labels)[~unlabelled] for labels in (cameras, tracks)
            )
        return vectors, Pairs.of(y, cameras, tracks)

    def _remember_metadata(self, X: Matrix, cameras: ArrayLike | None, tracks: ArrayLike | None) -> None:
        """Record whether `fit` got cameras or tracks that are not all equal, so that `score` can require them."""
        check_consistent_length(X, cameras, tracks)
        given = {"cameras": cameras, "tracks": tracks}
        self._fitted_with = [name for name, labels in given.items() if labels is not None and codes(labels).any()]

    def to_steps(self) -> Steps:
        """The fitted `transform` as steps, which a model can store and export."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class Learner(Embedder):
    """Base class of the metric learners. A subclass implements `_directions`.

    `fit` first reduces the training vectors to coordinates in the subspace that they span (see `Span`), by PCA or
    kernel PCA. `_directions` finds the discriminative directions in those coordinates.
    """

    __metadata_request__fit = REQUESTED_METADATA

    n_components: int | None
    max_span: int | None
    random_state: int | None

    def fit(
        self, X: ArrayLike, y: ArrayLike, cameras: ArrayLike | None = None, tracks: ArrayLike | None = None
    ) -> Self:
        """Learn from vectors `X` (n, n_features), their identities `y` (n,), and optional `cameras` and `tracks` (n,).

        Two images of an identity make a training pair if they come from different cameras. For an identity with one
        camera they must come from different tracks, and for one with a single track any two images do. Rows whose
        identity is "" are unlabelled, and are left out.
        """
        check_positive(self, "n_components", "max_span", "ridge", "kernel_width", "max_iter")
        self.projection_ = self._projection(*self._labelled(X, y, cameras, tracks))
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """Project `X` (n, n_features) to float32 embeddings (n, n_components)."""
        check_is_fitted(self)
        return self.projection_(validate_data(self, X, dtype=FLOATS, reset=False))

    def to_steps(self) -> Steps:
        return (self.projection_,)

    def _projection(self, vectors: Matrix, pairs: Pairs) -> Projection:
        span = self._span(vectors)
        return span.projection(self._directions(span, pairs)[:, : self.n_components])

    def _span(self, vectors: Matrix) -> Span:
        if (width := getattr(self, "kernel_width", None)) is not None:
            return kernel_span(vectors, self._span_limit(len(vectors)), width, self.random_state)
        return linear_span(vectors, self._span_limit(len(vectors)), self.random_state)

    def _span_limit(self, rows: int) -> int:
        return self.max_span or rows

    def _directions(self, span: Span, pairs: Pairs) -> Matrix:
        """The directions (n_span, n_directions) in the span's coordinates (n, n_span), the most useful first."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class Euclidean(Embedder):
    """The baseline that learns nothing: vectors (n, n_features) are compared as they are.

    Attributes
    ----------
    n_features_in_ : int
        The number of features seen in `fit`.

    Examples
    --------
    >>> crossview.Euclidean().fit_transform([[1, 2], [3, 4]]).tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """

    __metadata_request__fit = REQUESTED_METADATA

    def fit(self, X: ArrayLike, y: Any = None, cameras: Any = None, tracks: Any = None) -> Self:
        """Check `X` (n, n_features), and record whether `cameras` and `tracks` (n,) were given, for `score`."""
        self._remember_metadata(validate_data(self, X, dtype=FLOATS), cameras, tracks)
        return self

    def to_steps(self) -> Steps:
        return ()

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """Return `X` (n, n_features) as float32."""
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float32, reset=False)


class BlockNormalizer(Embedder):
    """Subtract the training mean, then scale each block of columns to the same Euclidean norm.

    Parameters
    ----------
    lengths : tuple of int, default=()
        The number of columns in each block, such as `GOG().block_lengths`. If empty, the whole row is one block.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of the training vectors.
    n_features_in_ : int
        The number of features seen in `fit`.

    Examples
    --------
    >>> X = crossview.BlockNormalizer((2, 1)).fit_transform([[3, 4, 100], [-3, -4, 0]])
    >>> np.allclose(np.linalg.norm(X[:, :2], axis=1), abs(X[:, 2]))
    True
    """

    def __init__(self, lengths: tuple[int, ...] = ()) -> None:
        self.lengths = lengths

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Compute the mean of `X` (n, n_features). `y` is ignored."""
        self.mean_ = NormaliseBlocks.fit(validate_data(self, X, dtype=np.float32)).mean
        if self.lengths and sum(self.lengths) != len(self.mean_):
            raise InputError(f"The blocks cover {sum(self.lengths)} columns, but there are {len(self.mean_)}.")
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """Centre and normalise `X` (n, n_features). The result is float32, of the same shape."""
        check_is_fitted(self)
        return self.to_steps()[0](validate_data(self, X, dtype=np.float32, reset=False))

    def to_steps(self) -> Steps:
        return (NormaliseBlocks(self.mean_, tuple(self.lengths) or (len(self.mean_),)),)
