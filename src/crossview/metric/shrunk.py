"""Shrunk whitening: a metric that starts as the features' own, and improves from the first pair of images."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from crossview.data.labels import Codes, codes, track_codes, view_codes
from crossview.metric.base import FLOATS, Embedder, check_positive
from crossview.metric.pairs import Pairs, group_sums
from crossview.metric.span import linear_span, signal_eigenpairs
from crossview.steps.base import Matrix, Steps, apply_steps
from crossview.steps.compact import Damp, count_sketch
from crossview.steps.scaling import NormaliseRows, squared_norms

#: Once there are length / 20 identities, their changes begin to cover the directions that matter. From there the
#: ridge grows with them, so that more data sharpens the estimate without flattening every direction.
_RIDGE_GROWTH = 20
#: The mean is shrunk by n / (n + this) for n individuals with a pair, so that without pairs nothing changes.
_PRIOR_INDIVIDUALS = 20

unit_rows = NormaliseRows()


def group_means(vectors: Matrix, groups: Codes) -> Matrix:
    """(groups, length): the mean of each group's rows."""
    return group_sums(vectors, groups) / np.bincount(groups)[:, None].astype(vectors.dtype)


def change_rows(vectors: Matrix, pairs: Pairs) -> Matrix:
    """Rows D such that D'D sums, over identities, the mean of (x - z)(x - z)' over their cross-view pairs.

    Each view of an identity counts the same. An identity with one view counts the changes inside it.
    """
    cells = codes(pairs.identities, pairs.views)
    owners = pairs.identities[np.unique(cells, return_index=True)[1]]
    centres, sizes, views = group_means(vectors, cells), np.bincount(cells)[cells], np.bincount(owners)[owners]
    between = (centres - group_means(centres, owners)[owners])[views > 1]
    between *= np.sqrt(2 / (views[views > 1, None] - 1))
    inside = vectors[sizes > 1]
    inside -= centres[cells[sizes > 1]]
    inside *= np.sqrt(2 / (sizes * views[cells]))[sizes > 1, None]
    return np.concatenate([between, inside])


@dataclass(frozen=True)
class Changes:
    """The eigenvectors `axes` (length, k) and eigenvalues `strengths` (k,) of D'D, in units of the ridge."""

    axes: Matrix
    strengths: Matrix

    @classmethod
    def of(cls, vectors: Matrix, pairs: Pairs, variance: float, max_span: int, seed: int | None, length: int) -> Self:
        """The ridge follows the features' total `variance` and their `length`. `vectors` may be a reduced form."""
        rows = change_rows(vectors, pairs)
        if not rows.any():
            return cls(np.zeros((rows.shape[1], 0), vectors.dtype), np.zeros(0, vectors.dtype))
        span = linear_span(rows, max_span, seed)
        axes = unit_rows(span.projection(signal_eigenpairs(span.coordinates.T @ span.coordinates)[1]).matrix.T).T
        identities = (np.bincount(pairs.identities) > 1).sum()
        unit = float(variance * (1 + _RIDGE_GROWTH * identities / length))
        return cls(axes, squared_norms((rows @ axes).T) / unit)

    def damping(self, ridge: float, mean: Matrix | None = None) -> Damp:
        """The map from x to (I + D'D / ridge)^(-1/2) (x - mean)."""
        return Damp.whitening(self.axes, self.strengths / ridge, mean)


@dataclass(frozen=True)
class Evidence:
    """What is known about the rows: (n,) arrays.

    A group is a labelled identity, or else an unlabelled track, or else one unlabelled row.
    """

    labelled: NDArray[np.bool_]
    groups: Codes
    cameras: NDArray[np.str_]
    tracks: Codes

    @classmethod
    def of(cls, count: int, y: ArrayLike | None, cameras: ArrayLike | None, tracks: ArrayLike | None) -> Self:
        names, camera_names, track_names = (_text(column, count) for column in (y, cameras, tracks))
        if y is not None:
            names[np.ravel(np.asarray(y, object)) == -1] = ""
        within = track_codes(names, camera_names, track_names)
        return cls(names != "", codes(names, np.where(names != "", 0, within)), camera_names, within)

    def pairs(self, groups: Codes) -> Pairs:
        return Pairs(groups, view_codes(groups, self.cameras, self.tracks))

    def pair_count(self, rows: NDArray[np.bool_]) -> int:
        pairs = self.pairs(self.groups)
        return Pairs(pairs.identities[rows], pairs.views[rows]).same_count


def _text(column: ArrayLike | None, count: int) -> NDArray[np.str_]:
    """Labels as text, with "" for those that are missing: None, or the NaN of an empty spreadsheet cell."""
    if column is None:
        return np.full(count, "")
    values = column_or_1d(np.asarray(column, object), warn=True)
    return np.array(["" if value is None or value != value else str(value) for value in values])


class ShrunkWhitening(Embedder):
    """Damps the changes seen between images of one identity, and leaves every other direction alone.

    With D the differences within identities (one pair's worth for each), x becomes (I + D'D / r)^(-1/2) (x - mean),
    at length one. Unlike `XQDA` it keeps all directions, so it needs no minimum number of identities. With no
    pair at all, it compares the features by their cosine.

    Parameters
    ----------
    n_components : longer features are reduced to this many values by a random projection, which costs some
        accuracy. None keeps them all.
    ridge : r is this times the features' total variance, times 1 + 20 identities / length. Larger learns less.
    max_span : the most directions of change to damp.
    random_state : seeds the random projection, and the solver that is used past `max_span`.

    Attributes
    ----------
    damping_ : the whitening, with the `mean` (length,), the `axes` (length, k) and the `shares` (k,) that it removes.
    n_label_pairs_, n_track_pairs_ : how many pairs of rows the labels gave, and the unlabelled rows' tracks.

    Examples
    --------
    >>> X = [[1.0, 3.0], [1.0, -3.0], [-1.0, 2.0], [-1.0, -2.0]]  # only the first value tells who it is
    >>> crossview.ShrunkWhitening().fit(X, ["ann", "ann", "bo", "bo"]).n_label_pairs_
    2
    """

    __metadata_request__fit: ClassVar = {"cameras": True, "tracks": True}

    def __init__(
        self,
        n_components: int | None = 4096,
        *,
        ridge: float = 0.1,
        max_span: int = 2000,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.ridge = ridge
        self.max_span = max_span
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None, cameras: Any = None, tracks: Any = None) -> Self:
        """`X` is (n, length). `y`, `cameras` and `tracks` are (n,), with "" where unknown; in `y`, -1 is too."""
        check_positive(self, "n_components", "ridge", "max_span")
        vectors = validate_data(self, X, dtype=FLOATS)
        check_consistent_length(vectors, y, cameras, tracks)
        evidence = Evidence.of(len(vectors), y, cameras, tracks)
        self._remember_metadata(vectors, evidence.cameras, None if tracks is None else evidence.tracks)
        self.n_label_pairs_, self.n_track_pairs_ = map(evidence.pair_count, (evidence.labelled, ~evidence.labelled))
        variance = float(vectors.var(0).sum())
        groups = self._groups(vectors, evidence, variance)
        changes = Changes.of(
            vectors, evidence.pairs(groups), variance, self.max_span, self.random_state, vectors.shape[1]
        )
        repeated = int((np.bincount(groups) > 1).sum())
        mean = group_means(vectors, groups).mean(0) * (repeated / (repeated + _PRIOR_INDIVIDUALS))
        self.damping_, length = changes.damping(self.ridge, mean), vectors.shape[1]
        outputs = self.n_components or length
        self._reduction = count_sketch(length, outputs, self.random_state) if outputs < length else ()
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """(n, length) to (n, the lesser of length and `n_components`), each row of length one."""
        check_is_fitted(self, "damping_")
        vectors = validate_data(self, X, dtype=FLOATS, reset=False)
        return np.asarray(apply_steps(self.to_steps(), vectors), np.float32)

    def to_steps(self) -> Steps:
        return (self.damping_, *self._reduction, NormaliseRows())

    def _groups(self, vectors: Matrix, evidence: Evidence, variance: float) -> Codes:
        """Which rows to treat as one individual."""
        return evidence.groups
