"""A trained map from images to embeddings. It imports neither scikit-learn nor, without a network, PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from crossview.data.images import ImageLike
from crossview.features.base import Extractor, Vectors
from crossview.features.extraction import Features, extract_batch
from crossview.hybrid.settings import HybridSettings
from crossview.metric.projection import normalise_blocks, tempered
from crossview.metric.whitening import StripeWhitening

if TYPE_CHECKING:
    from crossview.hybrid.network import FisherNetwork

Rows = NDArray[np.intp] | slice


@dataclass(frozen=True)
class Source:
    """Where some of a learner's columns come from."""

    extractor: Extractor
    #: The first and the one-past-last of the extractor's blocks; None for all of its output.
    blocks: tuple[int, int] | None = None
    #: A hybrid network to train on the extractor's pixels, and to put them through.
    hybrid: HybridSettings | None = None
    #: False leaves normalising to a benchmarked pipeline.
    normalise: bool = True
    #: For a backbone's stripes: whiten them, with this `contrast`. See `StripeWhitening`.
    contrast: float | None = None

    @property
    def columns(self) -> slice:
        if self.blocks is None:
            return slice(None)
        return slice(*(sum(self.extractor.block_lengths[:end]) for end in self.blocks))

    def block_lengths(self, width: int) -> tuple[int, ...]:
        """What is centred and normalised apart: the extractor's blocks, or a Fisher vector as a whole."""
        if not self.normalise:
            return ()
        if self.hybrid is not None:
            return (width,) if self.hybrid.residual else ()
        return self.extractor.block_lengths[slice(*(self.blocks or (None,)))]


@dataclass(frozen=True)
class Input:
    """A source with what training made of it."""

    source: Source
    network: "FisherNetwork | None" = None
    mean: Vectors | None = None
    whitening: StripeWhitening | None = None

    def raw(self, features: Features, rows: Rows) -> NDArray[Any]:
        values = features[self.source.extractor][rows, self.source.columns]
        if self.network is not None:
            return self.network.transform(values)
        return values / np.float32(255) if values.dtype == np.uint8 else values

    def normalised(self, raw: NDArray[Any]) -> NDArray[Any]:
        if self.mean is None:
            return raw
        vectors = normalise_blocks(raw, self.mean, self.source.block_lengths(raw.shape[1]))
        return vectors if self.whitening is None else self.whitening(vectors, self.source.contrast or 0.0)


def side_by_side(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.hstack(parts)


@dataclass(frozen=True)
class Branch:
    """Inputs side by side, then a projection."""

    name: str
    inputs: tuple[Input, ...]
    #: A `Projection`, a benchmarked transformer's `transform`, or None to compare the inputs as they are.
    projection: Callable[[NDArray[Any]], NDArray[Any]] | None = None
    #: Multiplies the squared distances of the output, once that is `tempered`; None leaves the output alone.
    weight: float | None = None

    def vectors(self, features: Features, rows: Rows) -> NDArray[Any]:
        return side_by_side([part.normalised(part.raw(features, rows)) for part in self.inputs])

    def finish(self, vectors: NDArray[Any]) -> Vectors:
        out = np.asarray(vectors if self.projection is None else self.projection(vectors), np.float32)
        return out if self.weight is None else tempered(out) * np.float32(self.weight**0.5)


@dataclass(frozen=True)
class Encoder:
    """Branches side by side: the squared distance of two embeddings is the sum of their branches'."""

    branches: tuple[Branch, ...]

    @property
    def extractors(self) -> list[Extractor]:
        return list(dict.fromkeys(part.source.extractor for branch in self.branches for part in branch.inputs))

    def from_features(self, features: Features, rows: Rows = slice(None)) -> Vectors:
        return side_by_side([branch.finish(branch.vectors(features, rows)) for branch in self.branches])

    def __call__(self, images: Sequence[ImageLike]) -> Vectors:
        """One batch of images."""
        return self.from_features(extract_batch(self.extractors, images))
