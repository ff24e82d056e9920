"""Learners whose result is a function of two vectors, and no embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from crossview.evaluation.distances import Comparison, Distances
from crossview.metric.base import check_positive
from crossview.metric.descent import DescentLearner, Objective, descend
from crossview.metric.pair_batches import PairBatch
from crossview.steps.base import Matrix, Step, Steps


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


class Comparator(DescentLearner):
    """A learner that scores pairs. `transform` only gives the principal components in which it does so.

    A subclass implements `_objective`, `_start` and `_compare`.
    """

    n_components = None

    def distances(self, queries: ArrayLike, gallery: ArrayLike) -> Distances:
        """The scores (n_queries, n_gallery) of `queries` (n_queries, n_features) and `gallery` (n_gallery, n_features).

        A lower score is a likelier match. Scores can be negative.
        """
        left, right = self.transform(queries), self.transform(gallery)
        return self._compare(self.coef_, left, right)

    def to_steps(self) -> Steps:
        return self.projection_, Compare(self._comparison())

    def _comparison(self) -> Comparison:
        return partial(self._compare, self.coef_)

    def _solve(self, batches: Sequence[PairBatch]) -> tuple[Matrix, list[float]]:
        check_positive(self, "C")
        size = batches[0].rows.shape[1]
        self.coef_, losses = descend(self._objective(batches), self._start(size), self.max_iter, self.tol)
        return np.eye(size), losses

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
