"""How much memory training will need. Sizes are in bytes, and `benchmarks/scale.py` compares them with real peaks."""

from collections.abc import Sequence

import numpy as np

from crossview.hybrid.settings import HybridSettings
from crossview.metric.mlapg import EXACT_ROWS
from crossview.runtime.resources import check_memory
from crossview.training.recipe import BranchRecipe, Recipe, flattened
from crossview.training.unfitted import Learn, TrainHybrid

_LIBRARIES = 0.4e9
_PYTORCH = 0.3e9
#: A learner's own matrices.
_SOLVER = 0.4e9
#: The number of images at which they stop growing.
_SOLVER_IMAGES = 4000
#: A hybrid's gradient steps.
_GRADIENTS = 0.7e9
#: The number of images at which they stop growing.
_GRADIENT_IMAGES = 256
#: What MLAPG's exact solver needs for each pair of images.
_EXACT_PAIR = 200
#: The stripes of one upright image in a hybrid.
_STRIPES = 15
#: The size of that image's descriptors.
_DESCRIPTORS = 0.36e6


def _two_copies(images: int, length: int) -> float:
    return 2 * images * length * np.dtype(np.float32).itemsize


def _fisher_length(settings: HybridSettings) -> int:
    return (_STRIPES if settings.band_rows else 1) * 2 * settings.components * sum(settings.dimensions)


def _hybrid_memory(settings: HybridSettings, images: int) -> float:
    """With residual layers the descriptors take most. Without, the Fisher vectors do, while their PCA is fitted."""
    pool = min(images * _DESCRIPTORS, 1e6 * settings.pool_megabytes)
    held = pool if settings.residual else _two_copies(images, _fisher_length(settings))
    return held + _GRADIENTS * min(images / _GRADIENT_IMAGES, 1)


def _branch_memory(branch: BranchRecipe, images: int) -> float:
    """The most that fitting a branch needs beside its features: for its hybrid, or later for its learner."""
    hybrids = [step.settings for step in flattened(branch.inputs) if isinstance(step, TrainHybrid)]
    length = sum(map(_fisher_length, hybrids)) or sum(extractor.length for extractor in branch.extractors)
    learner = _two_copies(images, length) + _SOLVER * min(images / _SOLVER_IMAGES, 1)
    if _is_mlapg(branch) and images <= EXACT_ROWS:
        learner += _EXACT_PAIR * images**2
    return max([learner, *(_hybrid_memory(settings, images) for settings in hybrids)])


def _is_mlapg(branch: BranchRecipe) -> bool:
    return isinstance(branch.learner, Learn) and branch.learner.name == "mlapg"


def training_memory(recipes: Sequence[Recipe], images: int, all_images: int = 0) -> float:
    """The estimated peak. Features are held for all images, and branches are fitted one at a time."""
    branches = [branch for recipe in recipes for branch in recipe.branches]
    extractors = {extractor for branch in branches for extractor in branch.extractors}
    features = sum(extractor.length * np.dtype(extractor.dtype).itemsize for extractor in extractors)
    libraries = _LIBRARIES + _PYTORCH * any(branch.extras for branch in branches)
    return libraries + max(images, all_images) * features + max(_branch_memory(branch, images) for branch in branches)


def check_training_memory(recipes: Sequence[Recipe], images: int, all_images: int = 0) -> None:
    """Refuse what cannot fit."""
    needed = training_memory(recipes, images, all_images)
    check_memory(needed, f"Training on {images:,} images", "Use fewer images of each identity.")
