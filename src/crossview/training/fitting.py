"""Fitting the branches of a recipe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crossview.features.base import Vectors
from crossview.runtime.progress import task
from crossview.runtime.resources import release_memory
from crossview.steps.base import Matrix, Steps, apply_steps
from crossview.training.examples import Examples
from crossview.training.recipe import BranchRecipe, fit_chain

_VARIANCE_SAMPLE = 2000
_LARGE_FIT = 2000  # images; under this, releasing memory takes more time than it is worth


@dataclass(frozen=True)
class Head:
    """The steps of a branch from its learner on."""

    steps: Steps
    #: The total variance of the training images' embeddings, which sets the scale of its distances.
    variance: float

    def __call__(self, values: Matrix) -> Vectors:
        return np.asarray(apply_steps(self.steps, values), np.float32)


def fit_inputs(branch: BranchRecipe, examples: Examples) -> tuple[Steps, Matrix]:
    """The steps before the learner, and what they make of the examples."""
    if len(examples) >= _LARGE_FIT:
        release_memory()
    return fit_chain(branch.inputs, examples.batch, examples)


def fit_heads(branch: BranchRecipe, values: Matrix, examples: Examples, ridges: Sequence[float]) -> list[Head]:
    """One head per ridge, or a single one for no ridges. `values` (n, length) comes from `fit_inputs`."""
    with task(f"Fitting {branch.name}", None):
        learnt = branch.learner.fit_grid(values, examples, ridges) if ridges else [branch.learner.fit(values, examples)]
        return [Head(steps + branch.outputs, total_variance(steps + branch.outputs, values)) for steps in learnt]


def total_variance(steps: Steps, values: Matrix) -> float:
    """Of what the steps make of an even sample of `values` (n, length)."""
    sample = values[:: -(-len(values) // _VARIANCE_SAMPLE)]
    return float(np.asarray(apply_steps(steps, sample), np.float32).var(0).sum())


def fit_branch(branch: BranchRecipe, ridge: float | None, examples: Examples) -> tuple[Steps, float]:
    """All of a branch's steps, and the total variance of the examples' embeddings."""
    inputs, values = fit_inputs(branch, examples)
    (head,) = fit_heads(branch, values, examples, () if ridge is None else (ridge,))
    return inputs + head.steps, head.variance
