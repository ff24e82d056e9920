"""The function from images to embeddings. It imports neither scikit-learn nor, without a network, PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crossview.data.labels import Rows
from crossview.data.pictures.images import ImageLike
from crossview.features.backbone import FloatBodyFinder
from crossview.features.base import Extractor, Vectors
from crossview.features.extract_step import Batch, extractors_in
from crossview.features.extraction import Features, extract_batch
from crossview.runtime.extras import check_extras
from crossview.steps.base import Steps, all_steps, apply_steps, side_by_side


@dataclass(frozen=True)
class Branch:
    """A list of steps from a `Batch` to vectors. `weight` multiplies their squared distances."""

    name: str
    steps: Steps
    weight: float = 1.0

    def __call__(self, batch: Batch) -> Vectors:
        vectors = np.asarray(apply_steps(self.steps, batch), np.float32)
        return vectors if self.weight == 1 else vectors * np.float32(self.weight**0.5)


@dataclass(frozen=True)
class Encoder:
    """Branches side by side, so that the squared distance of two embeddings is the sum of their branches'."""

    branches: tuple[Branch, ...]

    @property
    def steps(self) -> Steps:
        return tuple(step for branch in self.branches for step in branch.steps)

    @property
    def extractors(self) -> list[Extractor]:
        return extractors_in(self.steps)

    @property
    def body_finder(self) -> FloatBodyFinder | None:
        return next((extractor for extractor in self.extractors if isinstance(extractor, FloatBodyFinder)), None)

    @property
    def has_marks(self) -> bool:
        """Whether pictures are also compared by their stripes, spots and scars."""
        return self.body_finder is not None

    def check_installed(self) -> None:
        """Refuse before any work if a step needs a missing extra. Such a model still opens, and so does its gallery."""
        check_extras((step.extra for step in all_steps(self.steps)), "This model")

    def from_features(self, features: Features, rows: Rows | slice = slice(None)) -> Vectors:
        """(n_rows, dimensions) from the extractors' outputs."""
        self.check_installed()
        return side_by_side([branch(Batch(features, rows)) for branch in self.branches])

    def __call__(self, images: Sequence[ImageLike]) -> Vectors:
        """(n_images, dimensions) for one batch of images."""
        self.check_installed()
        return self.from_features(extract_batch(self.extractors, images))
