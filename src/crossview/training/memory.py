"""How much memory training will need."""

from collections.abc import Sequence

import numpy as np

from crossview.runtime.resources import check_memory
from crossview.training.recipe import BranchRecipe, Recipe, flattened
from crossview.training.unfitted import TrainHybrid

_FISHER_LENGTH = 23_040
#: The libraries and the solvers' matrices, in bytes. They stop growing at about this many images.
_WORKSPACE, _WORKSPACE_IMAGES = 1.4e9, 5000


def _input_length(branch: BranchRecipe) -> int:
    if any(isinstance(step, TrainHybrid) for step in flattened(branch.inputs)):
        return _FISHER_LENGTH
    return sum(extractor.length for extractor in branch.extractors)


def check_training_memory(recipes: Sequence[Recipe], images: int, all_images: int = 0) -> None:
    """Refuse what cannot fit. Features are held for all images, and one branch at a time needs two working copies."""
    extractors = {extractor for recipe in recipes for extractor in recipe.extractors}
    held = sum(extractor.length * np.dtype(extractor.dtype).itemsize for extractor in extractors)
    widest = max(_input_length(branch) for recipe in recipes for branch in recipe.branches)
    check_memory(
        max(images, all_images) * held + images * 2 * 4 * widest + _WORKSPACE * min(images / _WORKSPACE_IMAGES, 1),
        f"Training on {images:,} images",
        "Use fewer images of each identity.",
    )
