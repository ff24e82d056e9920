"""Features from a pretrained DINOv2 or ResNet, named on the Hugging Face hub or held in a local folder."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from safetensors import deserialize, safe_open
from safetensors.numpy import load_file

from crossview.data.pictures.images import TALL, Pixels, Size, shape_like
from crossview.features.base import Extractor, Setup, Vectors
from crossview.features.hub import LOCATION_VARIABLE, pretrained_folder
from crossview.networks.session import INPUT, OUTPUT, PooledGraph, Session
from crossview.runtime.errors import InputError
from crossview.runtime.extras import check_extras, has_extra
from crossview.runtime.progress import log
from crossview.runtime.resources import torch_device

if TYPE_CHECKING:
    from crossview.features.pooling import PooledBackbone
    from crossview.runtime.onnx_graph import Value

_WEIGHTS = "model.safetensors"
_TRANSFORMER_LEVELS = 6
# The input size in tokens (rows, columns). Upright people are well aligned, so thin stripes suit them, and more tokens
# gain nothing. Animals do better with more tokens and thicker stripes.
_TALL_TOKENS, _OTHER_TOKENS = (18, 7), (16, 16)


class Layout(NamedTuple):
    """How a network is used: its input size, which hidden states, their numbers of channels, and how many stripes."""

    size: Size
    levels: tuple[int, ...]
    widths: tuple[int, ...]
    stripes: int


def _resnet_layout(config: dict[str, Any], aspect: float) -> Layout:
    size, widths = shape_like((256, 128), aspect, 32), tuple(config["hidden_sizes"])
    return Layout(size, tuple(range(1, len(widths) + 1)), widths, size[0] // 32)


def _transformer_layout(config: dict[str, Any], aspect: float) -> Layout:
    patch, depth = config["patch_size"], config["num_hidden_layers"]
    rows, columns = _TALL_TOKENS if aspect >= TALL else shape_like(_OTHER_TOKENS, aspect, 1)
    levels = tuple(sorted({-(-depth * (level + 1) // _TRANSFORMER_LEVELS) for level in range(_TRANSFORMER_LEVELS)}))
    stripes = 2 * rows // 3 if aspect >= TALL else rows // 4
    return Layout((rows * patch, columns * patch), levels, (config["hidden_size"],) * len(levels), stripes)


@dataclass(frozen=True)
class Family:
    """A network architecture: its default weights, its `model_type`s in transformers, its layout and its pooling."""

    default: str
    model_types: tuple[str, ...]
    layout: Callable[[dict[str, Any], float], Layout]
    #: A function of `features.pooling`, by name, since that module imports PyTorch.
    pooling: str


FAMILIES = {
    "dinov2": Family("facebook/dinov2-small", ("dinov2", "dinov2_with_registers"), _transformer_layout, "pool_tokens"),
    "resnet": Family("microsoft/resnet-50", ("resnet",), _resnet_layout, "pool_feature_maps"),
}


def _family_of(folder: Path, allowed: Iterable[str] = FAMILIES) -> tuple[Family, dict[str, Any]]:
    """The family and the config of the network in a folder."""
    config = json.loads((folder / "config.json").read_bytes())
    for name in allowed:
        if config.get("model_type") in FAMILIES[name].model_types:
            return FAMILIES[name], config
    raise InputError(f"{folder} is a {config.get('model_type')} model. Give a {' or '.join(allowed)} one.")


def _weights_hash(folder: Path) -> str:
    """A hash of the tensors' contents only, which stays the same if tensors are renamed or files resharded."""
    files = sorted(folder.glob("model*.safetensors"))
    if not files or not (folder / "config.json").is_file():
        raise InputError(f"{folder} must hold config.json and model.safetensors, as save_pretrained writes them.")
    digests = [
        hashlib.sha256(tensor["data"]).digest() for file in files for _, tensor in deserialize(file.read_bytes())
    ]
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


@dataclass(frozen=True)
class BackboneExtractor(Extractor):
    """A pretrained network's hidden states, averaged over horizontal stripes.

    The output has one block for each stripe of each level (a chosen layer), from early levels to late. The last block
    is the network's own embedding of the whole image.
    """

    name = "backbone"
    extra = "pretrained"
    slow = True
    incidental = ("backbone",)
    #: A hub name or a folder; and the hash of the weights that must be found there.
    backbone: str = ""
    weights: str = ""
    #: Indices into the network's hidden states, and their widths.
    levels: tuple[int, ...] = ()
    widths: tuple[int, ...] = ()
    stripes: int = 1

    @classmethod
    def for_crops(cls, name: str, setup: Setup) -> Self:
        check_extras([cls.extra], f"Computing {name} features")
        return cls.open(setup.backbone or FAMILIES[name].default, setup.aspect, name)

    @classmethod
    def open(cls, backbone: str, aspect: float, family: str | None = None) -> Self:
        """Download the backbone if needed, and choose its input size for crops whose height / width is `aspect`."""
        folder = pretrained_folder(backbone)
        weights, (found, config) = _weights_hash(folder), _family_of(folder, [family] if family else FAMILIES)
        size, levels, widths, stripes = found.layout(config, aspect)
        location = str(folder.resolve()) if Path(backbone).is_dir() else backbone
        return cls(size, location, weights, levels, widths, stripes)

    @property
    def block_lengths(self) -> tuple[int, ...]:
        return (*(width for width in self.widths for _ in range(self.stripes)), self.widths[-1])

    @property
    def length(self) -> int:
        return sum(self.block_lengths)

    def quantised(self) -> "BackboneExtractor":
        """The same features in 8-bit arithmetic, if the network is a plain DINOv2. Square crops get marks too."""
        if not _is_plain_dinov2(folder := pretrained_folder(self.backbone)):
            return self
        is_square = tuple(side // _family_of(folder)[1]["patch_size"] for side in self.size) == _OTHER_TOKENS
        return (BodyFinder if is_square else QuantisedBackbone)(*astuple(self))

    def for_device(self) -> "BackboneExtractor":
        """The form that is faster on the device in use."""
        quantised = self.quantised()
        if torch_device() != "cuda" or not has_extra(self.extra):
            return quantised
        log.warning(
            "On a GPU the backbone runs in float32, so the model will need the extra 'pretrained' wherever it is "
            "used. With --device cpu, a DINOv2 runs in 8 bits and does not."
        )
        return FloatBodyFinder(*astuple(self)) if isinstance(quantised, BodyFinder) else self

    @property
    def location(self) -> str:
        return os.environ.get(LOCATION_VARIABLE) or self.backbone

    def network(self) -> "PooledBackbone":
        return _network(self, self.location, torch_device())

    def __call__(self, images: Pixels) -> Vectors:
        return np.concatenate(list(self.network().transform(images)))

    def to_onnx(self, values: "Value") -> "Value":
        return values.graph.include_module(deepcopy(self.network()).cpu(), values, (*self.size, 3))


@dataclass(frozen=True)
class QuantisedBackbone(BackboneExtractor):
    """DINOv2 with 8-bit dense layers. It runs on ONNX Runtime, and always on the CPU."""

    name = "quantised-backbone"
    extra = ""

    def __call__(self, images: Pixels) -> Vectors:
        return _session(self, self.location)(images)

    def to_onnx(self, values: "Value") -> "Value":
        from crossview.networks.dinov2 import Dinov2

        if not _is_plain_dinov2(folder := _checked_folder(self, self.location)):
            raise InputError(f"{self.location} has this model's weights under other names. Restore the original files.")
        weights = {name: values.astype(np.float32, copy=False) for name, values in load_file(folder / _WEIGHTS).items()}
        network = Dinov2(_family_of(folder)[1], weights)
        return network(values, self.size, self.levels, self.stripes, outline=isinstance(self, BodyFinder))


@dataclass(frozen=True)
class FloatBodyFinder(BackboneExtractor):
    """After its blocks, it gives how likely each patch is to be the animal. A model that has one describes marks."""

    name = "float-body-finder"

    @property
    def length(self) -> int:
        return sum(self.block_lengths) + _OTHER_TOKENS[0] * _OTHER_TOKENS[1]

    def foregrounds(self, features: Vectors) -> Vectors:
        """(n, rows, columns) from its features (n, length)."""
        return np.array(features[:, sum(self.block_lengths) :], np.float32).reshape(-1, *_OTHER_TOKENS)


@dataclass(frozen=True)
class BodyFinder(FloatBodyFinder, QuantisedBackbone):
    """The same in 8 bits."""

    name = "body-finder"


def _is_plain_dinov2(folder: Path) -> bool:
    """Whether `networks.dinov2` can read it: as Meta publishes the small, base and large networks."""
    config = _family_of(folder)[1]
    plain = {"model_type": "dinov2", "hidden_act": "gelu", "qkv_bias": True, "use_swiglu_ffn": False}
    if any(config.get(name, value) != value for name, value in plain.items()) or not (folder / _WEIGHTS).is_file():
        return False
    name = "encoder.layer.0.attention.attention.query.weight"
    with safe_open(folder / _WEIGHTS, "numpy") as file:
        return name in set(file.keys()) and file.get_slice(name).get_dtype() in ("F32", "F16")


def _checked_folder(extractor: BackboneExtractor, location: str) -> Path:
    folder = pretrained_folder(location)
    if _weights_hash(folder) != extractor.weights:
        raise InputError(
            f"{location} does not hold the weights that this model was trained with (hash {extractor.weights[:12]}). "
            f"Restore them, set {LOCATION_VARIABLE} to a folder that has them, or train again."
        )
    return folder


@lru_cache(maxsize=2)
def _session(extractor: QuantisedBackbone, location: str) -> Session:
    """`location` is the extractor's own. It is part of the cache's key."""
    from crossview.runtime.onnx_graph import Graph

    graph = Graph("quantised backbone")
    images = graph.input(INPUT, np.uint8, [1, *extractor.size, 3])
    graph.output(OUTPUT, extractor.to_onnx(images.cast(np.float32)), [1, extractor.length])
    return Session(PooledGraph(graph.model().SerializeToString(), extractor.size, (extractor.length,)))


@lru_cache(maxsize=2)
def _network(extractor: BackboneExtractor, location: str, device: str) -> "PooledBackbone":
    check_extras([extractor.extra], "A backbone in float32")
    folder = _checked_folder(extractor, location)
    from crossview.features import pooling

    pool = getattr(pooling, _family_of(folder)[0].pooling)
    return pooling.PooledBackbone(
        folder, extractor.levels, extractor.stripes, pool, isinstance(extractor, FloatBodyFinder)
    ).to(device)
