"""Scores for sets of tracks that mean the same in any scene: about one pair of strangers in exp(s) scores over s.

Among a few individuals the model's calibration gives them. Among more, the comparison is adapted to the pictures at
hand, without labels: camera means are removed, the vectors are partly whitened, and cosines are normalised by a cohort.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Codes, Rows
from crossview.evaluation.distances import group_sums, row_blocks
from crossview.matching.calibration import MIN_SCALE, Calibration, Floats, score_reached_by
from crossview.matching.conditions import alike, common_kinds
from crossview.matching.scenes import FEW_INDIVIDUALS, MANY_INDIVIDUALS, Scene, set_distances
from crossview.matching.tracks import Tracks, Vectors
from crossview.steps.compact import Damp
from crossview.steps.scaling import NormaliseRows, squared_norms

#: The ridge of the whitening, as a share of the total variance.
RIDGE = 0.008
#: Over the number of individuals, this is added to it. Among few, the strong directions are the individuals themselves.
_RIDGE_PER_INDIVIDUAL = 0.5
#: Strangers on one camera score higher by this share. It is doubled if pairs across cameras also set the scale.
_SAME_CAMERA = 0.12
#: In one view, typical strangers are at most this many times as far apart as two crops of one track in a video.
_STRANGERS_IN_VIEW = 4.0
#: Crops nearer than this share of the strangers' distance are near-copies, and say nothing of how a subject varies.
_NEAR_COPY = 0.1

_MAX_COHORT = 256
_MAX_CAMERAS = 64
_MAX_AXES = 128
_TINY = 1e-9
_MAX_COSINE = 0.99

unit_rows = NormaliseRows()


def damping(rows: Vectors, ridge: float) -> Damp:
    """Multiplication by (I + R'R / ridge)^(-1/2) for R = `rows` (m, length), along its strongest directions."""
    is_wide = len(rows) < rows.shape[1]
    strengths, axes = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    strengths, axes = strengths[-_MAX_AXES:].clip(0), axes[:, -_MAX_AXES:]
    return Damp.whitening(unit_rows(axes.T @ rows).T if is_wide else axes, strengths / ridge)


def _fisher(cosines: Vectors) -> Vectors:
    """Twice Fisher's transform, in place. Without it, cosines in few dimensions would crowd up against one."""
    ratios = np.subtract(1, cosines.clip(-_MAX_COSINE, _MAX_COSINE, out=cosines), out=cosines)
    np.divide(2, ratios, out=ratios)
    ratios -= 1
    return np.log(ratios, out=ratios)  # several times as fast as arctanh


@dataclass(frozen=True, eq=False)
class Sets:
    """k sets of the tracks of a `table`, ready to be scored. `sets[rows]` selects some."""

    table: Tracks
    #: Set i has the tracks `members[starts[i] : starts[i] + sizes[i]]`.
    members: Rows
    starts: Rows
    sizes: Rows
    #: (k, length) the mean of the model's vectors, less the scene's; and (k,) their variance. Empty if not needed.
    plain: Vectors
    variances: Floats
    #: (k, length) the mean of the adapted unit vectors, and the same scaled by the cohort.
    adapted: Vectors
    scaled: Vectors
    #: (k, n_cameras) the share of the tracks from each camera.
    cameras: Vectors
    #: (k,) what is subtracted from each of the set's scores, since it resembles more tracks than is usual.
    hubness: Vectors

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Any) -> Self:
        table, members, *columns = vars(self).values()
        return type(self)(table, members, *(column[rows] for column in columns))

    @property
    def looks(self) -> Vectors:
        """(k, length) vectors whose distances rank the sets about as their scores do."""
        return self.plain if self.plain.size else self.adapted


class Normaliser:
    """The comparison for one `scene`, fitted on the `sample` of tracks that the scene describes."""

    def __init__(self, scene: Scene, sample: Tracks) -> None:
        self.scene, count = scene, scene.individuals
        #: How far the adapted comparison takes the place of the calibration, from 0 to 1.
        self.trust = float(np.clip((count - FEW_INDIVIDUALS) / (MANY_INDIVIDUALS - FEW_INDIVIDUALS), 0, 1))
        # No individual weighs more than a few typical ones.
        typical = np.quantile(1 / scene.weights, 0.5, weights=scene.weights, method="inverted_cdf")
        weights = np.minimum(1, FEW_INDIVIDUALS * typical * scene.weights).astype(np.float32)
        weights /= weights.sum()
        names, uses = np.unique(sample.cameras[sample.cameras != ""], return_counts=True)
        self._cameras, self._kinds = names[np.argsort(-uses, kind="stable")[:_MAX_CAMERAS]], common_kinds(sample.facts)
        self._mean, self._view_shift = weights @ sample.vectors, _view_shift(sample, scene.calibration)
        if self.trust:
            self._fit_whitening(sample, weights)
            self._fit_cohort(sample, weights)

    def _fit_whitening(self, sample: Tracks, weights: Vectors) -> None:
        """What many individuals share, such as a camera's light, a dark coat or a pose, counts for less."""
        views, count = self._views(sample), self.scene.individuals
        weighted, prior = views.T * weights, np.eye(views.shape[1], dtype=np.float32) * (FEW_INDIVIDUALS / count)
        self._view_means = np.linalg.solve(weighted @ views + prior, weighted @ (sample.vectors - self._mean))
        rows = self._centred(sample) * np.sqrt(weights)[:, None]
        self._whiten = damping(rows, RIDGE + _RIDGE_PER_INDIVIDUAL / count)

    def _fit_cohort(self, sample: Tracks, weights: Vectors) -> None:
        rows = sample.sample(_MAX_COHORT)
        self._cohort, self._weights = self._adapted(sample[rows]), weights[rows]
        self._usual_variance = float(np.average(self._cohort_variances(self._cohort), weights=self._weights)) + _TINY
        scaled, pairs = self._scaled(self._cohort), np.triu_indices(len(rows), 1)
        # The scale is measured where each individual has a few nearer strangers, so that matches hardly count.
        share = min(FEW_INDIVIDUALS / self.scene.individuals, 0.25)
        pair_weights = np.outer(self._weights, self._weights)[pairs]
        self._median, near = np.quantile(
            _fisher(scaled @ scaled.T)[pairs], [0.5, 1 - share], weights=pair_weights, method="inverted_cdf"
        ).tolist()
        self._scale = max((near - self._median) / float(score_reached_by(share)), 2 * MIN_SCALE)

    def _views(self, tracks: Tracks) -> Vectors:
        """(n, n_views) ones for each track's camera, and for its kind of picture unless that is the commonest."""
        fits = np.c_[alike(tracks.facts[:, None], self._kinds), np.ones(len(tracks), bool)]
        kinds = fits.argmax(1)[:, None] == np.arange(1, fits.shape[1])
        return np.c_[tracks.cameras[:, None] == self._cameras, kinds].astype(np.float32)

    def _centred(self, tracks: Tracks) -> Vectors:
        return unit_rows(tracks.vectors - self._mean - self._views(tracks) @ self._view_means)

    def _adapted(self, tracks: Tracks) -> Vectors:
        return unit_rows(self._whiten(self._centred(tracks)))

    def _cohort_variances(self, units: Vectors) -> Vectors:
        """(k,) of each one's cosines with the cohort, without those over three deviations, which may be matches."""
        squares = np.square(units @ self._cohort.T)
        variances = squares @ self._weights / self._weights.sum()
        for _ in range(2):
            kept = (squares <= 9 * variances[:, None]).astype(np.float32)
            variances = (squares * kept) @ self._weights / (kept @ self._weights + _TINY)
        return variances

    def _scaled(self, means: Vectors) -> Vectors:
        """Symmetric cohort normalisation: a plain-looking set is near many others, so its cosines count for less.

        A mean of several unit vectors is short. It is lengthened halfway, which keeps large sets of strangers as far
        apart as single ones.
        """
        count, units = self.scene.individuals, unit_rows(means)
        relative = self._cohort_variances(units) / self._usual_variance
        factors = (squared_norms(means) * (count + MANY_INDIVIDUALS) / (count * relative + MANY_INDIVIDUALS)) ** 0.25
        return units * factors[:, None].astype(np.float32)

    def _by_blocks(self, convert: Callable[[Any], Vectors], rows: Tracks | Vectors) -> Vectors:
        result = np.empty((len(rows), len(self._mean) if self.trust else 0), np.float32)
        for part in row_blocks(len(rows) if self.trust else 0, 4 * max(len(self._mean), _MAX_COHORT)):
            result[part] = convert(rows[part])
        return result

    def singles(self, tracks: Tracks) -> Sets:
        """Each track as a set of its own."""
        rows, adapted = np.arange(len(tracks)), self._by_blocks(self._adapted, tracks)
        plain = tracks.vectors - self._mean if self.trust < 1 else tracks.vectors[:, :0]
        cameras = (tracks.cameras[:, None] == self._cameras).astype(np.float32)
        scaled = self._by_blocks(self._scaled, adapted)
        sizes, hubness = np.ones_like(rows), np.zeros(len(rows), np.float32)
        return Sets(tracks, rows, rows, sizes, plain, tracks.spreads, adapted, scaled, cameras, hubness)

    def pooled(self, singles: Sets, groups: Codes) -> Sets:
        """A set for each of the `groups` (n,), numbered from 0, of these `singles`."""
        sizes = np.bincount(groups)
        plain, adapted, cameras = (
            group_sums(column, groups) / sizes[:, None].astype(np.float32)
            for column in (singles.plain, singles.adapted, singles.cameras)
        )
        squares = np.bincount(groups, squared_norms(singles.plain) + singles.variances) / sizes
        variances, scaled = np.maximum(squares - squared_norms(plain), 0), self._by_blocks(self._scaled, adapted)
        members = singles.members[singles.starts[np.argsort(groups, kind="stable")]]
        starts, hubness = sizes.cumsum() - sizes, (np.bincount(groups, singles.hubness) / sizes).astype(np.float32)
        return Sets(singles.table, members, starts, sizes, plain, variances, adapted, scaled, cameras, hubness)

    def between(self, first: Sets, second: Sets) -> NDArray[np.float32]:
        """(len(first), len(second)) the score of every pair."""
        return self._scores(first, second, lambda one, other: one @ other.T, np.add.outer)

    def paired(self, first: Sets, second: Sets) -> NDArray[np.float32]:
        """(m,) the score of each of m sets with its partner."""
        return self._scores(first, second, np.vecdot, np.add)

    def _scores(self, first: Sets, second: Sets, dot: Callable[..., Any], add: Callable[..., Any]) -> Vectors:
        scores: Any = 0.0
        if self.trust:
            scores = _fisher(dot(first.scaled, second.scaled))
            scores -= self._median
            scores *= self.trust / self._scale
        if self.trust < 1:
            calibration = self.scene.calibration
            between = add(squared_norms(first.plain), squared_norms(second.plain)) - 2 * dot(first.plain, second.plain)
            distances = set_distances(between, add(first.variances, second.variances), calibration)
            shifts = self._view_shift * dot(first.cameras, second.cameras)
            scores += (1 - self.trust) * (calibration.scores(distances) - shifts).astype(np.float32)
        if len(self._cameras):
            scores /= 1 + _SAME_CAMERA * min(len(self._cameras), 2) * dot(first.cameras, second.cameras)
        if first.hubness.any() or second.hubness.any():
            scores -= add(first.hubness, second.hubness)
        return np.asarray(scores, np.float32)


def _view_shift(tracks: Tracks, calibration: Calibration) -> float:
    """What typical strangers score in one camera's video, judging by how little its tracks' own crops vary.

    People who pass a door one at a time share its background and light, and no two of them are known to differ.
    """
    filmed = tracks[(tracks.spans[:, 1] > tracks.spans[:, 0]) & (tracks.counts > 2)]
    if not len(filmed):
        return 0.0
    own = float(np.median(2 * filmed.spreads * filmed.counts / (filmed.counts - 1)))
    return max(float(calibration.scores(_STRANGERS_IN_VIEW * max(own, _NEAR_COPY * np.exp(calibration.log_median)))), 0)
