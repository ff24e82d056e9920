"""The scikit-learn face that all learners share."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from crossview.evaluation.retrieval import score_all_against_all
from crossview.metric.pairs import Pairs
from crossview.metric.projection import Matrix, normalise_blocks
from crossview.metric.span import Span, kernel_span, linear_span
from crossview.runtime.errors import InputError

FLOATS = (np.float32, np.float64)


def check_positive(estimator: BaseEstimator, *names: str) -> None:
    for name in names:
        value = getattr(estimator, name, None)
        if value is not None and not value > 0:
            raise InputError(f"{type(estimator).__name__}'s {name} must be positive, not {value!r}.")


class Embedder(TransformerMixin, BaseEstimator):
    """An estimator whose output is compared by squared Euclidean distance."""

    def score(self, X: Any, y: ArrayLike, cameras: ArrayLike | None = None) -> float:
        """Mean average precision of each row against the rest. Split by identity, as `GroupKFold` does."""
        return score_all_against_all(self.transform(X), y, cameras).mean_ap

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class Learner(Embedder):
    """Finds directions in the span of the training vectors, and ends in a projection."""

    n_components: int | None
    max_span: int | None
    random_state: int | None

    def fit(
        self, X: ArrayLike, y: ArrayLike, cameras: ArrayLike | None = None, tracks: ArrayLike | None = None
    ) -> Self:
        """`y` holds identities. Without cameras, or with one, any two images of an identity form a pair."""
        check_positive(self, "n_components", "max_span", "ridge", "kernel_width", "max_iter")
        vectors, y = validate_data(self, X, y, dtype=FLOATS, ensure_min_samples=2)
        check_consistent_length(vectors, cameras, tracks)
        pairs = Pairs.of(y, cameras, tracks)
        span = self._span(vectors)
        self.projection_ = span.projection(self._directions(span, pairs)[:, : self.n_components])
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        check_is_fitted(self)
        return self.projection_(validate_data(self, X, dtype=FLOATS, reset=False))

    def _span(self, vectors: Matrix) -> Span:
        if (width := getattr(self, "kernel_width", None)) is not None:
            return kernel_span(vectors, self._span_limit(len(vectors)), width, self.random_state)
        return linear_span(vectors, self._span_limit(len(vectors)), self.random_state)

    def _span_limit(self, rows: int) -> int:
        return self.max_span or rows

    def _directions(self, span: Span, pairs: Pairs) -> Matrix:
        """(k, r) in the span's coordinates, the most useful column first."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class Euclidean(Embedder):
    """Learns nothing: the baseline that a learnt metric has to beat."""

    def fit(self, X: ArrayLike, y: Any = None, cameras: Any = None, tracks: Any = None) -> Self:
        validate_data(self, X, dtype=FLOATS)
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float32, reset=False)


class BlockNormalizer(Embedder):
    """Centres on the training mean, then gives equal length to each block of `lengths` columns."""

    def __init__(self, lengths: tuple[int, ...] = ()) -> None:
        self.lengths = lengths

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        self.mean_ = validate_data(self, X, dtype=np.float32).mean(0)
        if self.lengths and sum(self.lengths) != len(self.mean_):
            raise InputError(f"The blocks cover {sum(self.lengths)} columns, but there are {len(self.mean_)}.")
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        check_is_fitted(self)
        vectors = validate_data(self, X, dtype=np.float32, reset=False)
        return normalise_blocks(vectors, self.mean_, self.lengths or (len(self.mean_),))
