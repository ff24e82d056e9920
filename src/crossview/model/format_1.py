"""Reading a model of format 1 as steps."""

import hashlib
import json
from typing import Any

from crossview.features.extract_step import Extract
from crossview.hybrid.settings import HybridSettings
from crossview.hybrid.step import HybridStep
from crossview.metric.projection import Projection
from crossview.metric.whitening import StripeWhitening
from crossview.model.encoder import Branch, Encoder
from crossview.steps.base import Concatenate, Step, Steps
from crossview.steps.scaling import NormaliseBlocks, Rescale, Temper
from crossview.steps.state import Tensors, from_state


def read_encoder(document: dict[str, Any], tensors: Tensors) -> Encoder:
    """Raises `ValueError` if the file is damaged. In this format the fingerprint is also the checksum."""
    digest = hashlib.sha256(json.dumps(document["branches"], sort_keys=True).encode())
    for name in sorted(tensors.keys() - {"training_hashes"}):
        digest.update(name.encode())
        digest.update(tensors[name].reshape(-1).data)
    if digest.hexdigest() != document["fingerprint"]:
        raise ValueError("its contents do not match their checksum")
    read = [_branch(entry, _under(f"{number}.", tensors)) for number, entry in enumerate(document["branches"])]
    if sum(width for _, width in read) != document["dimensions"]:
        raise ValueError("its number of dimensions is not that of its branches")
    return Encoder(tuple(branch for branch, _ in read))


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): tensors[name] for name in sorted(tensors) if name.startswith(prefix)}


def _branch(entry: dict[str, Any], tensors: Tensors) -> tuple[Branch, int]:
    """The branch and the length of its output."""
    inputs = [_input(part, _under(f"input.{index}.", tensors)) for index, part in enumerate(entry["inputs"])]
    steps = inputs[0] if len(inputs) == 1 else (Concatenate(tuple(inputs)),)
    if "gamma" not in entry:
        width = sum(first.extractor.length for first, *_ in inputs if isinstance(first, Extract))
        return Branch(entry["name"], steps), width
    steps += (Projection(tensors["mean"], tensors["matrix"], tensors.get("landmarks"), entry["gamma"]),)
    if entry["weight"] is not None:
        steps += (Temper(),)
    return Branch(entry["name"], steps, entry["weight"] or 1.0), tensors["matrix"].shape[1]


def _input(entry: dict[str, Any], tensors: Tensors) -> Steps:
    extractor = from_state({"step": entry["features"], "fields": entry["settings"]}, {})
    first = Extract(extractor, entry["blocks"] and tuple(entry["blocks"]))
    steps: list[Step] = [first]
    if entry["hybrid"]:
        steps.append(HybridStep(HybridSettings(**entry["hybrid"]), extractor.size, _under("network.", tensors)))
    elif entry["features"] == "pixels":
        steps.append(Rescale(1 / 255))
    if (mean := tensors.get("mean")) is not None:
        steps.append(NormaliseBlocks(mean, first.block_lengths or (len(mean),)))
    if levels := _under("whitening.", tensors):
        matrices = tuple(levels[str(number)] for number in range(len(levels)))
        steps.append(StripeWhitening(matrices, extractor.stripes, entry["contrast"] or 0.0))
    return tuple(steps)
