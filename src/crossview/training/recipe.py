"""A recipe: a model before training.

Each branch is a chain of fixed steps (`Step`) and steps to be fitted (`Unfitted`). Fitting replaces each of the latter
with fixed steps, so a trained model holds only those.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from crossview.features.base import Extractor
from crossview.features.extract_step import extractors_in
from crossview.matching.calibration import Calibration
from crossview.steps.base import Concatenate, Matrix, Step, Steps, apply_steps, side_by_side
from crossview.training.examples import Examples


class Unfitted(ABC):
    """A step that has yet to be fitted. `fit` leaves it unchanged, and returns the fixed steps that replace it.

    Make each subclass a frozen dataclass: branches are cache keys, so that one in several recipes is fitted once.
    """

    @abstractmethod
    def fit(self, values: Any, examples: Examples) -> Steps:
        """`values` is the earlier steps' output (n, length), or `examples.batch` at the start of a chain."""

    def fit_transform(self, values: Any, examples: Examples) -> tuple[Steps, Matrix]:
        """The steps, and what they make of `values`."""
        steps = self.fit(values, examples)
        return steps, apply_steps(steps, values)

    def fit_grid(self, values: Matrix, examples: Examples, ridges: Sequence[float]) -> list[Steps]:
        """One fit per ridge. Only the learner of a branch that has `ridges` needs to implement it."""
        raise NotImplementedError

    @property
    def extra(self) -> str:
        """The extra that fitting it needs, if any."""
        return ""

    @property
    def inner_steps(self) -> Sequence["Step | Unfitted"]:
        """The steps nested in this one, so that `flattened` finds them."""
        return ()


Chain = tuple[Step | Unfitted, ...]


def fit_chain(chain: Chain, values: Any, examples: Examples) -> tuple[Steps, Any]:
    """Fit each unfitted step on the output of the earlier ones. Returns the steps and their output."""
    fitted: Steps = ()
    for step in chain:
        steps, values = step.fit_transform(values, examples) if isinstance(step, Unfitted) else ((step,), step(values))
        fitted += steps
    return fitted, values


@dataclass(frozen=True)
class Parallel(Unfitted):
    """Several chains on the same input, such as LOMO beside GOG. It becomes a `Concatenate`."""

    chains: tuple[Chain, ...]

    def fit(self, values: Any, examples: Examples) -> Steps:
        return self.fit_transform(values, examples)[0]

    def fit_transform(self, values: Any, examples: Examples) -> tuple[Steps, Matrix]:
        chains, outputs = zip(*(fit_chain(chain, values, examples) for chain in self.chains), strict=True)
        return (Concatenate(chains),), side_by_side(outputs)

    @property
    def inner_steps(self) -> Chain:
        return tuple(step for chain in self.chains for step in chain)


@dataclass(frozen=True)
class BranchRecipe:
    """The steps that prepare the features, then a learner, then fixed steps."""

    name: str
    #: The steps from images to the learner's input.
    inputs: Chain
    learner: Unfitted
    #: The fixed steps that are applied to the learner's output.
    outputs: Steps = ()
    #: The learner's ridges that cross-validation chooses among. Empty if there is nothing to choose.
    ridges: tuple[float, ...] = ()
    #: Its weight beside the other branches, for as long as too few identities are labelled to validate one.
    weight: float = 1.0
    #: Returns the branch as it suits a number of individuals to learn from. None if it is the same for any number.
    adjust: Callable[["BranchRecipe", float], "BranchRecipe"] | None = None
    #: Whether its inputs compare images well without labels. They are then the recipe's untrained model, on which
    #: unlabelled images are matched with each other. A recipe without such a branch uses only labelled images.
    is_baseline: bool = False
    #: For that branch: further inputs that need no labels, and help to match the unlabelled images.
    matching_inputs: Chain = ()
    #: The calibration of that untrained model, if it is a ready one.
    ready_calibration: Calibration | None = field(default=None, compare=False)

    @property
    def extractors(self) -> list[Extractor]:
        return extractors_in(step for step in flattened(self.inputs) if isinstance(step, Step))

    @property
    def extras(self) -> set[str]:
        """The extras that training it needs."""
        return {part.extra for part in (*flattened(self.inputs), *self.extractors, self.learner)} - {""}


@dataclass(frozen=True)
class Recipe:
    """Branches whose embeddings are weighted and concatenated. `name` becomes the model's `method`."""

    name: str
    branches: tuple[BranchRecipe, ...]

    @property
    def extractors(self) -> list[Extractor]:
        return list(dict.fromkeys(extractor for branch in self.branches for extractor in branch.extractors))

    @property
    def baseline(self) -> BranchRecipe | None:
        return next((branch for branch in self.branches if branch.is_baseline), None)

    def for_individuals(self, count: float) -> "Recipe":
        """With each branch adjusted to `count` individuals, and without those that then have no weight."""
        adjusted = (branch.adjust(branch, count) if branch.adjust else branch for branch in self.branches)
        return replace(self, branches=tuple(branch for branch in adjusted if branch.weight > 0))

    def with_middle_ridges(self) -> "Recipe":
        """With only the ridge that each branch has without validation."""
        middles = (replace(one, ridges=one.ridges[len(one.ridges) // 2 :][:1]) for one in self.branches)
        return replace(self, branches=tuple(middles))

    @property
    def has_choices(self) -> bool:
        """Whether fitting needs cross-validation: to weight several branches, or to choose among ridges."""
        return len(self.branches) > 1 or len(self.branches[0].ridges) > 1


def flattened(chain: Iterable[Step | Unfitted]) -> Iterator[Step | Unfitted]:
    """The chain's members, and those inside its unfitted ones."""
    for step in chain:
        yield step
        if isinstance(step, Unfitted):
            yield from flattened(step.inner_steps)
