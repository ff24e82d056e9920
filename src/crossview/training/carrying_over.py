"""The calibration of a model that was adapted from a ready one with few labels or none."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import pdist

from crossview.features.base import Vectors
from crossview.matching.calibration import Calibration
from crossview.model.encoder import Encoder
from crossview.runtime.floors import MIN_DISTANCE
from crossview.training.examples import Examples
from crossview.training.fitting import fit_inputs
from crossview.training.recipe import Recipe
from crossview.training.validation import Choice, Fold, untrained_embeddings

#: The shares of all pairs at which the two models' distances are matched. Thresholds lie among the near pairs.
_SHARES = np.geomspace(0.01, 0.5, 12)
_MAX_IMAGES, _MIN_PAIRS = 600, 100


def has_ready_calibration(recipe: Recipe) -> bool:
    return recipe.baseline is not None and recipe.baseline.ready_calibration is not None


def carried_over(
    recipe: Recipe, encoder: Encoder, examples: Examples, choice: Choice, folds: Sequence[Fold], variance: float
) -> Calibration:
    """The ready model's calibration, with each distance moved to where the same share of pairs lies after training.

    That needs no labels. It is measured on the folds' held-out images, or without folds on the training images, which
    have then taught the model very little.
    """
    assert recipe.baseline is not None and recipe.baseline.ready_calibration is not None
    if choice.embeddings:
        before = untrained_embeddings(recipe.baseline, folds)
        after = [vectors * variance**0.5 for vectors in choice.embeddings]
    else:
        sample = examples.sample(_MAX_IMAGES)
        before, after = [fit_inputs(recipe.baseline, sample)[1]], [sample.embed(encoder)]
    old, new = _log_distances(before), _log_distances(after)
    slope, offset = 1.0, 0.0
    if len(old) >= _MIN_PAIRS and np.ptp(np.quantile(old, _SHARES)) > 0:
        slope, offset = np.polyfit(np.quantile(old, _SHARES), np.quantile(new, _SHARES), 1)
    elif len(old):
        offset = np.median(new - old)
    return recipe.baseline.ready_calibration.moved(float(slope), float(offset))


def _log_distances(samples: Sequence[Vectors]) -> np.ndarray:
    distances = [pdist(vectors[:_MAX_IMAGES], "sqeuclidean") for vectors in samples]
    return np.log(np.maximum(np.concatenate(distances), MIN_DISTANCE))
