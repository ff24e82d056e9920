"""Metric learning by accelerated proximal gradient (Liao and Li, ICCV 2015)."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from crossview.metric.base import Learner
from crossview.metric.pairs import Pairs
from crossview.metric.span import Span
from crossview.runtime.errors import InputError
from crossview.steps.base import Matrix

#: With all principal components, descent from M = I keeps the rank of M high. With only the leading ones, the optimum
#: has a rank of about 20 and loses a third of the accuracy. So the norm of M is penalised, by this factor times the
#: square of the discarded variance, divided by the number of samples.
_PENALTY = 0.2


class MLAPG(Learner):
    """Logistic metric learning with a positive semidefinite metric M (Liao and Li, ICCV 2015).

    Parameters
    ----------
    n_components : int or None, default=None
        The maximum number of output dimensions. None keeps the full rank of M.
    asymmetric : bool, default=True
        Give same-identity and different-identity pairs the same total weight. False weights every pair equally, so the
        few same-identity pairs count for little.
    step_rule : {"adaptive", "authors"}, default="adaptive"
        "adaptive" sets the step size from the measured curvature. "authors" only ever halves it, as the paper does.
    max_iter : int, default=300
        The maximum number of iterations.
    tol : float, default=1e-4
        Stop when the relative change of the loss is below this.
    max_span : int or None, default=None
        The maximum number of principal components that the data is reduced to first. None means 2,000, or 1,000 with
        more than 3,000 samples.
    random_state : int or None, default=0
        Seeds the approximation that is used when the training set is larger than `max_span`.

    Attributes
    ----------
    projection_ : Projection
        The learnt map from (n_samples, n_features) to (n_samples, n_components).
    n_features_in_ : int
        The number of features seen in `fit`.
    loss_history_, rank_history_ : ndarray of shape (n_iter_,)
        The loss and the rank of M after each iteration.
    n_iter_ : int
        The number of iterations that were run.

    Examples
    --------
    >>> y = np.repeat(np.arange(20), 4)
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(20, 30))[y] + 0.3 * rng.normal(size=(80, 30))
    >>> crossview.MLAPG(n_components=5).fit(X, y, cameras=np.arange(80) % 2).transform(X).shape
    (80, 5)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        asymmetric: bool = True,
        step_rule: str = "adaptive",
        max_iter: int = 300,
        tol: float = 1e-4,
        max_span: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.asymmetric = asymmetric
        self.step_rule = step_rule
        self.max_iter = max_iter
        self.tol = tol
        self.max_span = max_span
        self.random_state = random_state

    def _span_limit(self, rows: int) -> int:
        """An iteration costs n_samples^2 * n_components, so a large training set gets fewer principal components."""
        return self.max_span or (2000 if rows <= 3000 else 1000)

    def _directions(self, span: Span, pairs: Pairs) -> Matrix:
        from crossview.metric.proximal import LogisticObjective, minimise

        if self.step_rule not in ("adaptive", "authors"):
            raise InputError(f"step_rule must be 'adaptive' or 'authors', not {self.step_rule!r}.")
        objective = LogisticObjective(span.coordinates, pairs, self.asymmetric)
        left_out = span.variance - float(span.coordinates.var(0, dtype=np.float64).sum())
        penalty = _PENALTY * left_out**2 / len(span.coordinates)
        solution = minimise(objective, self.step_rule == "adaptive", self.max_iter, self.tol, penalty)
        self.loss_history_, self.rank_history_ = np.array(solution.losses), np.array(solution.ranks)
        self.n_iter_ = len(solution.losses)
        if self.n_iter_ == self.max_iter:
            warnings.warn("MLAPG stopped at max_iter. Raise it, or tol.", ConvergenceWarning, stacklevel=3)
        assert solution.factor is not None
        return solution.factor.cpu().numpy()
