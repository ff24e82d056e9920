"""The model file: safetensors, with one JSON document in its metadata. See docs/formats.md."""

import hashlib
import importlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from crossview.features.base import Extractor
from crossview.hybrid.settings import HybridSettings
from crossview.metric.projection import Projection
from crossview.metric.whitening import StripeWhitening
from crossview.model.encoder import Branch, Encoder, Input, Source
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.outputs import Kind
from crossview.runtime.resources import torch_device

FORMAT_VERSION = 1
_METADATA_KEY = "crossview"
#: A file chooses among these; no name from a file is ever imported.
_EXTRACTORS = {
    "lomo": ("crossview.features.lomo", "LomoExtractor"),
    "gog": ("crossview.features.gog", "GogExtractor"),
    "backbone": ("crossview.features.backbone", "BackboneExtractor"),
    "pixels": ("crossview.features.base", "RawPixels"),
}

Tensors = dict[str, NDArray[Any]]


def pack(encoder: Encoder) -> tuple[Tensors, list[dict[str, Any]]]:
    branches, tensors = [], dict[str, Any]()
    for number, branch in enumerate(encoder.branches):
        inputs = []
        for index, part in enumerate(branch.inputs):
            source, prefix = part.source, f"{number}.input.{index}"
            inputs.append(
                {
                    "features": source.extractor.name,
                    "settings": asdict(source.extractor),
                    "blocks": source.blocks,
                    "hybrid": source.hybrid and asdict(source.hybrid),
                    "contrast": source.contrast,
                }
            )
            tensors[f"{prefix}.mean"] = part.mean
            for level, matrix in enumerate(part.whitening.matrices if part.whitening else ()):
                tensors[f"{prefix}.whitening.{level}"] = matrix
            for name, value in part.network.state_dict().items() if part.network else ():
                tensors[f"{prefix}.network.{name}"] = value.cpu().numpy()
        entry: dict[str, Any] = {"name": branch.name, "weight": branch.weight, "inputs": inputs}
        if (projection := branch.projection) is not None:
            assert isinstance(projection, Projection), "only crossview's own learners are saved"
            entry["gamma"] = projection.gamma
            tensors |= {f"{number}.{name}": getattr(projection, name) for name in ("mean", "matrix", "landmarks")}
        branches.append(entry)
    return {name: np.require(value, requirements="C") for name, value in tensors.items() if value is not None}, branches


def unpack(branches: list[dict[str, Any]], tensors: Tensors) -> Encoder:
    built = []
    for number, entry in enumerate(branches):
        inputs = [
            _input(part, _under(f"{number}.input.{index}.", tensors)) for index, part in enumerate(entry["inputs"])
        ]
        own, projection = _under(f"{number}.", tensors), None
        if "gamma" in entry:
            projection = Projection(own["mean"], own["matrix"], own.get("landmarks"), entry["gamma"])
        built.append(Branch(entry["name"], tuple(inputs), projection, entry["weight"]))
    return Encoder(tuple(built))


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def _input(entry: dict[str, Any], tensors: Tensors) -> Input:
    module, kind = _EXTRACTORS[entry["features"]]
    settings = {name: tuple(value) if isinstance(value, list) else value for name, value in entry["settings"].items()}
    extractor: Extractor = getattr(importlib.import_module(module), kind)(**settings)
    blocks, hybrid = entry["blocks"] and tuple(entry["blocks"]), entry["hybrid"] and HybridSettings(**entry["hybrid"])
    source = Source(extractor, blocks, hybrid, contrast=entry["contrast"])
    if source.hybrid is None:
        matrices = tuple(tensors[f"whitening.{level}"] for level in range(len(_under("whitening.", tensors))))
        return Input(source, None, tensors.get("mean"), StripeWhitening(matrices) if matrices else None)
    import torch

    from crossview.hybrid.network import FisherNetwork

    with torch.random.fork_rng(devices=[]):  # building layers draws weights, and must not disturb the caller's seed
        network = FisherNetwork(source.hybrid, extractor.size)
    network.load_state_dict({name: torch.tensor(value) for name, value in _under("network.", tensors).items()})
    return Input(source, network.to(torch_device()).eval().requires_grad_(False), tensors.get("mean"))


def fingerprint(tensors: Tensors, branches: list[dict[str, Any]]) -> str:
    """Equal for two models exactly when they compute the same embeddings. It also detects a damaged file."""
    digest = hashlib.sha256(json.dumps(branches, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].reshape(-1).data)
    return digest.hexdigest()


def to_bytes(document: dict[str, Any], tensors: Tensors) -> bytes:
    return save(tensors, {_METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **document}, allow_nan=False)})


def _is_model(file: Path) -> bool:
    try:
        with safe_open(file, "numpy") as stored:
            return _METADATA_KEY in (stored.metadata() or {})
    except SafetensorError:
        return False


MODEL_FILE = Kind("model", _is_model)


def read(path: StrPath) -> tuple[dict[str, Any], Tensors]:
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}. Make one with: crossview train DATA --out MODEL")
    try:
        with safe_open(path, "numpy") as stored:
            document = json.loads((stored.metadata() or {})[_METADATA_KEY])
            if document["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {document['format_version']}. Upgrade crossview to open it."
                )
            return document, {name: stored.get_tensor(name) for name in list(stored.keys())}
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is not a crossview model, or is cut short. Copy it again, or train again.") from error
