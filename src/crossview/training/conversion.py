"""Fitted scikit-learn transformers as crossview's own steps, which are stored without pickle."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import decomposition, preprocessing, random_projection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import FeatureUnion, Pipeline

from crossview.metric.projection import Projection
from crossview.runtime.errors import InputError
from crossview.steps.base import Concatenate, Matrix, Steps, apply_steps
from crossview.steps.scaling import NormaliseRows, Rescale, SelectColumns

SEARCHES = (GridSearchCV, RandomizedSearchCV)
_CHECKED_ROWS = 64
_TOLERANCE = 1e-2  # relative to the spread of the output; float32 sums of 27,000 terms differ by far less


def _projection(fitted: Any, matrix: Any, mean: Matrix | None = None) -> Steps:
    mean = np.zeros(fitted.n_features_in_) if mean is None else mean
    matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
    return (Projection(mean.astype(np.float32), np.ascontiguousarray(matrix, np.float32)),)


def _components(fitted: Any) -> Steps:
    return _projection(fitted, fitted.components_.T, getattr(fitted, "mean_", None))


def _pca(fitted: Any) -> Steps:
    deviations = np.sqrt(fitted.explained_variance_) if fitted.whiten else np.ones(1)
    return _projection(
        fitted, fitted.components_.T / np.maximum(deviations, np.finfo(deviations.dtype).eps), fitted.mean_
    )


def _discriminant(fitted: Any) -> Steps:
    kept = fitted.transform(np.zeros((1, fitted.n_features_in_))).shape[1]
    return _projection(fitted, fitted.scalings_[:, :kept], fitted.xbar_ if fitted.solver == "svd" else None)


def _factor_analysis(fitted: Any) -> Steps:
    weighted = fitted.components_ / fitted.noise_variance_
    matrix = weighted.T @ np.linalg.inv(np.eye(len(weighted)) + weighted @ fitted.components_.T)
    return _projection(fitted, matrix, fitted.mean_)


def _scaler(fitted: Any) -> Steps:
    """A scaler treats each column alone, so its outputs for 0 and 1 give it away."""
    at_zero, at_one = fitted.transform(np.repeat([[0.0], [1.0]], fitted.n_features_in_, 1))
    return (Rescale((at_one - at_zero).astype(np.float32), at_zero.astype(np.float32)),)


#: By exact class, since a subclass may transform in any way.
_CONVERTERS: dict[type, Callable[[Any], Steps]] = {
    decomposition.PCA: _pca,
    decomposition.IncrementalPCA: _pca,
    decomposition.TruncatedSVD: _components,
    decomposition.FastICA: _components,
    decomposition.FactorAnalysis: _factor_analysis,
    LinearDiscriminantAnalysis: _discriminant,
    NeighborhoodComponentsAnalysis: _components,
    random_projection.GaussianRandomProjection: _components,
    random_projection.SparseRandomProjection: _components,
    preprocessing.StandardScaler: _scaler,
    preprocessing.MinMaxScaler: _scaler,
    preprocessing.MaxAbsScaler: _scaler,
    preprocessing.RobustScaler: _scaler,
    preprocessing.Normalizer: lambda fitted: (NormaliseRows(fitted.norm),),
}


def search_grids(search: Any) -> list[dict[str, Any]]:
    grid = search.param_grid if isinstance(search, GridSearchCV) else search.param_distributions
    return [grid] if isinstance(grid, dict) else list(grid)


def members(estimator: Any) -> Iterator[Any]:
    """The estimator, those inside its pipelines, unions and searches, and those that a search would try."""
    if not hasattr(estimator, "fit"):  # "passthrough", or a plain setting in a grid
        return
    yield estimator
    inner = []
    if isinstance(estimator, Pipeline | FeatureUnion):
        inner = [
            step for _, step in (estimator.steps if isinstance(estimator, Pipeline) else estimator.transformer_list)
        ]
    elif isinstance(estimator, SEARCHES):
        choices = (values for grid in search_grids(estimator) for values in grid.values())
        inner = [
            estimator.estimator,
            *(value for values in choices if isinstance(values, list | tuple) for value in values),
        ]
    for one in inner:
        yield from members(one)


def last_member(estimator: Any) -> Any:
    """The estimator, or the last step of its pipeline, also inside a search."""
    while isinstance(estimator, (Pipeline, *SEARCHES)):
        estimator = estimator[-1] if isinstance(estimator, Pipeline) else estimator.estimator
    return estimator


def unstorable(estimator: Any) -> list[str]:
    """The names of the estimator's members that cannot become steps. It need not be fitted."""

    def is_known(one: Any) -> bool:
        if type(one) in _CONVERTERS:
            return not getattr(one, "clip", False)
        return (
            hasattr(one, "to_steps")
            or isinstance(one, SelectorMixin)
            or type(one) in (Pipeline, FeatureUnion, *SEARCHES)
        )

    return list(dict.fromkeys(type(one).__name__ for one in members(estimator) if not is_known(one)))


def _to_steps(fitted: Any) -> Steps:
    if not hasattr(fitted, "fit"):
        return ()
    if hasattr(fitted, "to_steps"):
        return fitted.to_steps()
    if isinstance(fitted, SEARCHES):
        return _to_steps(fitted.best_estimator_)
    if isinstance(fitted, Pipeline):
        return tuple(step for _, part in fitted.steps for step in _to_steps(part))
    if isinstance(fitted, FeatureUnion):
        weights = fitted.transformer_weights or {}
        kept = [(name, part) for name, part in fitted.transformer_list if part != "drop"]
        # A fitted union holds "passthrough" as a transformer that has no function.
        chains = [() if getattr(part, "func", 0) is None else _to_steps(part) for _, part in kept]
        return (
            Concatenate(
                tuple(
                    (*chain, Rescale(float(weights.get(name, 1))))
                    for (name, _), chain in zip(kept, chains, strict=True)
                )
            ),
        )
    if isinstance(fitted, SelectorMixin):
        return (SelectColumns(fitted.get_support(indices=True).astype(np.int64)),)
    return _CONVERTERS[type(fitted)](fitted)


def to_steps(fitted: Any, values: Matrix) -> Steps:
    """The steps that compute `fitted.transform`, checked against it on some rows of `values` (n, length)."""
    steps, sample = _to_steps(fitted), values[:: len(values) // _CHECKED_ROWS + 1]
    ours, theirs = apply_steps(steps, sample), np.asarray(fitted.transform(sample.copy()))
    if ours.shape != theirs.shape or not np.linalg.norm(ours - theirs) <= _TOLERANCE * np.linalg.norm(theirs):
        raise InputError(
            f"The fitted {type(fitted).__name__} cannot be stored: its stored form would give other vectors than its "
            "transform. If it whitens, keep fewer components, since the last ones may be rounding noise."
        )
    return steps
