"""Learners whose result is a function of two vectors, and no embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from crossview.evaluation.distances import Comparison, Distances
from crossview.metric.base import check_positive
from crossview.metric.descent import DescentLearner, Objective, descend
from crossview.metric.pair_batches import PairBatch
from crossview.metric.pairs import Pairs
from crossview.metric.span import Span
from crossview.runtime.floors import MIN_NORM
from crossview.steps.base import Matrix, Step, Steps
from crossview.steps.scaling import lengths


@dataclass(frozen=True, eq=False)
class Compare(Step):
    """Leaves the vectors as they are, and tells `benchmark` how to compare them. No model file can hold it."""

    name = "compare"
    comparison: Comparison

    def __call__(self, values: Matrix) -> Matrix:
        return values


def comparison_of(steps: Steps) -> Comparison | None:
    """How the output of these steps is compared, or None for squared Euclidean distance."""
    return steps[-1].comparison if isinstance(steps[-1], Compare) else None


def _on_sphere(rows: Matrix) -> Matrix:
    """Rows of equal length, whose mean squared distance is about 1."""
    return rows / lengths(rows) * 0.5**0.5


class Comparator(DescentLearner):
    """A learner that scores pairs. `transform` only gives the whitened principal components.

    Those are scaled to equal length before they are compared.
    A subclass implements `_objective`, `_start` and `_compare`.
    """

    n_components = None
    #: Each component is divided by this power of its variance: 0.5 whitens fully.
    _WHITENING: ClassVar[float]

    def distances(self, queries: ArrayLike, gallery: ArrayLike) -> Distances:
        """The scores (n_queries, n_gallery) of `queries` (n_queries, n_features) and `gallery` (n_gallery, n_features).

        A lower score is a likelier match. Scores can be negative.
        """
        left, right = self.transform(queries), self.transform(gallery)
        return self._comparison()(left, right)

    def to_steps(self) -> Steps:
        return self.projection_, Compare(self._comparison())

    def _comparison(self) -> Comparison:
        return lambda left, right: self._compare(self.coef_, _on_sphere(left), _on_sphere(right))

    def _directions(self, span: Span, pairs: Pairs) -> Matrix:
        factors = np.maximum(span.coordinates.var(0), MIN_NORM) ** -self._WHITENING
        self.coef_ = self._descend(_on_sphere(span.coordinates * factors), pairs)
        return np.diag(factors)

    def _solve(self, batches: Sequence[PairBatch]) -> tuple[Matrix, list[float]]:
        """The coefficients, and the loss at the start and after each iteration."""
        check_positive(self, "C")
        return descend(self._objective(batches), self._start(batches[0].rows.shape[1]), self.max_iter, self.tol)

    def _objective(self, batches: Sequence[PairBatch]) -> Objective:
        """The loss as a function of the coefficients."""
        raise NotImplementedError

    @staticmethod
    def _start(size: int) -> Matrix:
        """The untrained coefficients for `size` principal components."""
        raise NotImplementedError

    @staticmethod
    def _compare(coefficients: Matrix, left: Matrix, right: Matrix) -> Matrix:
        """The scores (len(left), len(right)) of two sets of principal components."""
        raise NotImplementedError
