"""The extractors as scikit-learn transformers. They learn nothing, so `fit` is optional."""

from collections.abc import Iterable
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from crossview.data.images import ImageLike, Size, as_sequence
from crossview.features.backbone import FAMILIES, BackboneExtractor
from crossview.features.base import PEDESTRIAN_SIZE, Extractor, Vectors
from crossview.features.extraction import extract
from crossview.features.gog import GogExtractor
from crossview.features.lomo import LomoExtractor


class ImageTransformer(TransformerMixin, BaseEstimator):
    def extractor(self) -> Extractor:
        raise NotImplementedError

    @property
    def block_lengths(self) -> tuple[int, ...]:
        """What `BlockNormalizer` needs to know about the output."""
        return self.extractor().block_lengths

    def fit(self, X: Any = None, y: Any = None) -> Self:
        return self

    def transform(self, X: ImageLike | Iterable[ImageLike]) -> Vectors:
        """Paths, PIL images or uint8 RGB arrays, of any size, to float32 (n, length)."""
        extractor = self.extractor()
        return extract([extractor], as_sequence(X))[extractor]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.two_d_array = False, False
        return tags


class LOMO(ImageTransformer):
    """Local Maximal Occurrence: 26,960 values at the default (height, width)."""

    def __init__(self, size: Size = PEDESTRIAN_SIZE, *, retinex: bool = True) -> None:
        self.size = size
        self.retinex = retinex

    def extractor(self) -> Extractor:
        return LomoExtractor(self.size, self.retinex)


class GOG(ImageTransformer):
    """Gaussian of Gaussians in four colour spaces: 27,622 values. Follow it with `BlockNormalizer`."""

    def __init__(self, size: Size = PEDESTRIAN_SIZE) -> None:
        self.size = size

    def extractor(self) -> Extractor:
        return GogExtractor(self.size)


class Backbone(ImageTransformer):
    """Stripes of several layers of a pretrained DINOv2 or ResNet. Follow it with `BlockNormalizer`.

    `name` is a hub name or a local folder, and `aspect` the crops' usual height over width.
    """

    def __init__(self, name: str = FAMILIES["dinov2"].default, *, aspect: float = 2.5) -> None:
        self.name = name
        self.aspect = aspect

    def extractor(self) -> Extractor:
        return BackboneExtractor.open(str(self.name), self.aspect)
