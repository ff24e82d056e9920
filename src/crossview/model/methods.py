"""The table of named methods, and what a name means for a given set of crops."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crossview.data.images import Size, shape_like
from crossview.features.backbone import DEFAULT_BACKBONES, BackboneExtractor
from crossview.features.base import PEDESTRIAN_SIZE, Extractor, RawPixels
from crossview.hybrid.settings import BRANCH, HYBRID, PAPER, HybridSettings
from crossview.model.encoder import Source
from crossview.runtime.errors import InputError
from crossview.runtime.resources import check_memory

PRESETS = ("fusion", "fusion-pretrained", "hybrid", "hybrid-paper")
FEATURES = ("lomo", "gog", *DEFAULT_BACKBONES, "pixels")
LEARNERS = {
    "mlapg": "mlapg.MLAPG",
    "xqda": "quadratic.XQDA",
    "kissme": "quadratic.KISSME",
    "klfda": "discriminant.KLFDA",
    "nfst": "discriminant.NFST",
    "lda": "discriminant.LDA",
    "euclidean": "base.Euclidean",
}

_RIDGES = (3e-4, 1e-3, 4e-3)
#: Of one branch of a preset. These bound the size of an embedding, and the time of a large fit.
BRANCH_COMPONENTS, BRANCH_SPAN = 384, 2000
_FISHER_LENGTH = 23_040
#: The libraries and the solvers' matrices, in bytes. They stop growing at about this many images.
_WORKSPACE, _WORKSPACE_IMAGES = 1.4e9, 5000

#: A name, settings for a hybrid, or (to benchmark) any scikit-learn transformer.
MethodLike = Any


@dataclass(frozen=True)
class BranchPlan:
    name: str
    sources: tuple[Source, ...]
    #: A key of `LEARNERS` or an unfitted transformer. None is XQDA with tempered output, at one of `ridges`.
    learner: Any = None
    ridges: tuple[float, ...] = (1e-3,)


@dataclass(frozen=True)
class Method:
    name: str
    branches: tuple[BranchPlan, ...]

    @property
    def extractors(self) -> list[Extractor]:
        return list(dict.fromkeys(source.extractor for branch in self.branches for source in branch.sources))

    @property
    def needs_validation(self) -> bool:
        """Whether it has weights or a ridge to choose."""
        return len(self.branches) > 1 or len(self.branches[0].ridges) > 1


def check_training_memory(methods: Sequence[Method], images: int, all_images: int = 0) -> None:
    """Features are held for all images, and one branch at a time needs two working copies."""
    extractors = {extractor for method in methods for extractor in method.extractors}
    held = sum(extractor.length * np.dtype(extractor.dtype).itemsize for extractor in extractors)
    widest = max(
        sum(_FISHER_LENGTH if source.hybrid else source.extractor.length for source in branch.sources)
        for method in methods
        for branch in method.branches
    )
    check_memory(
        max(images, all_images) * held + images * 2 * 4 * widest + _WORKSPACE * min(images / _WORKSPACE_IMAGES, 1),
        f"Training on {images:,} images",
        "Use fewer images of each identity.",
    )


def make_learner(name: str) -> Any:
    module, _, kind = LEARNERS[name].partition(".")
    return getattr(importlib.import_module(f"crossview.metric.{module}"), kind)()


def canonical_name(method: str) -> str:
    """The name without case or spaces, or an error that lists the choices."""
    name = "".join(method.lower().split())
    features, _, learner = name.partition("+")
    if name in PRESETS or (learner in LEARNERS and set(features.split(",")) <= set(FEATURES)):
        return name
    raise InputError(
        f"Unknown method {method!r}. Use a preset ({', '.join(PRESETS)}) or FEATURES+LEARNER, with features "
        f"from {', '.join(FEATURES)} (joined by commas) and a learner from {', '.join(LEARNERS)}."
    )


@dataclass(frozen=True)
class Planner:
    """Turns names into methods for crops whose usual height over width is `aspect`."""

    aspect: float
    #: The size at which a benchmark's published LOMO figures were computed.
    lomo_size: Size | None = None
    backbone: str | None = None

    @property
    def _size(self) -> Size:
        return shape_like(PEDESTRIAN_SIZE, self.aspect, 8)

    def plan(self, method: str | HybridSettings) -> Method:
        if isinstance(method, HybridSettings):
            return Method("custom hybrid", (self._hybrid(method),))
        if not isinstance(method, str):
            raise InputError(f"A method is a name or HybridSettings, not {type(method).__name__}.")
        name = canonical_name(method)
        if name.startswith("hybrid"):
            return Method(name, (self._hybrid(PAPER if name == "hybrid-paper" else HYBRID),))
        if name.startswith("fusion"):
            return Method(name, self._fusion(pretrained=name == "fusion-pretrained"))
        features, _, learner = name.partition("+")
        return Method(name, (BranchPlan(name, self.sources(features), learner),))

    def sources(self, features: str) -> tuple[Source, ...]:
        return tuple(Source(self._extractor(name.strip().lower())) for name in dict.fromkeys(features.split(",")))

    def _extractor(self, name: str) -> Extractor:
        if name == "lomo":
            from crossview.features.lomo import LomoExtractor

            return LomoExtractor(self.lomo_size or self._size)
        if name == "gog":
            from crossview.features.gog import GogExtractor

            return GogExtractor(self._size)
        if name in DEFAULT_BACKBONES:
            return BackboneExtractor.open(self.backbone or DEFAULT_BACKBONES[name], self.aspect, name)
        if name == "pixels":
            return RawPixels(self._size)
        raise InputError(f"Unknown features {name!r}. Choose from {', '.join(FEATURES)}.")

    def _hybrid(self, settings: HybridSettings) -> BranchPlan:
        settings.check_ranges()
        if settings.residual:
            return BranchPlan("hybrid", (Source(RawPixels(self._size), hybrid=settings),))
        return BranchPlan("hybrid", (Source(RawPixels(PEDESTRIAN_SIZE), hybrid=settings),), "lda")

    def _fusion(self, pretrained: bool) -> tuple[BranchPlan, ...]:
        sources = {"gog": Source(self._extractor("gog"))}
        if pretrained:
            backbone = BackboneExtractor.open(self.backbone or DEFAULT_BACKBONES["dinov2"], self.aspect)
            blocks = len(backbone.block_lengths)
            # Stripes tell people apart, their contrasts withstand changes of light, and the summary suits animals.
            sources["backbone"] = Source(backbone, (0, blocks - 1), contrast=0.0)
            sources["backbone contrast"] = Source(backbone, (0, blocks - 1), contrast=0.5)
            sources["backbone summary"] = Source(backbone, (blocks - 1, blocks))
        else:
            sources["lomo"] = Source(replace(self._extractor("lomo"), size=self._size, mirror=True))  # type: ignore[call-arg]
        plans = [BranchPlan(name, (source,), ridges=_RIDGES) for name, source in sources.items()]
        return (*plans, self._hybrid(BRANCH))
