"""Ready models: pretrained networks that need no training."""

import json
from importlib.resources import files

from crossview.features.backbone import FAMILIES, BackboneExtractor
from crossview.features.base import Extractor, Setup
from crossview.features.extract_step import Extract
from crossview.features.network import NetworkExtractor
from crossview.matching.calibration import Calibration
from crossview.model.encoder import Branch, Encoder
from crossview.steps.base import Concatenate, Steps
from crossview.steps.compact import SumBlocks
from crossview.steps.scaling import NormaliseRows, Rescale

_PERSON_ASPECT, _ANIMAL_ASPECT = 2.0, 1.0
#: Beside a weight of one for the embedding. It was chosen on MPDD's training dogs.
_COAT_WEIGHT = 0.75


def animal_extractor(backbone: str | None = None) -> BackboneExtractor:
    """DINOv2, or another `backbone`, on square crops."""
    return BackboneExtractor.open(backbone or FAMILIES["dinov2"].default, _ANIMAL_ASPECT)


def ready_extractor(name: str) -> Extractor:
    """The network behind one of `registry.READY_MODELS`. It is downloaded if it is not on this machine."""
    if name == "animal":
        return animal_extractor().quantised()
    return NetworkExtractor.for_crops(name, Setup(_PERSON_ASPECT))


def embedding_steps(extractor: Extractor) -> Steps:
    """A network's own embedding, which is its last block, compared by the cosine.

    A backbone's embedding describes the kind of animal more than its coat, so the middle of a middle level is added.
    """
    blocks = len(extractor.block_lengths)
    own: Steps = Extract(extractor, (blocks - 1, blocks)), NormaliseRows()
    if not isinstance(extractor, BackboneExtractor):
        return own
    level, edge = (len(extractor.levels) - 1) // 2, extractor.stripes // 4
    middle = Extract(extractor, (level * extractor.stripes + edge, (level + 1) * extractor.stripes - edge))
    coat = middle, SumBlocks(sum(middle.block_lengths), extractor.widths[level]), NormaliseRows()
    return Concatenate((own, (*coat, Rescale(_COAT_WEIGHT**0.5)))), NormaliseRows()


def untrained_encoder(extractor: Extractor) -> Encoder:
    return Encoder((Branch("embedding", embedding_steps(extractor)),))


def ready_calibration(name: str) -> Calibration | None:
    """The constants that `benchmarks/ready_calibration.py` measures."""
    constants = json.loads((files("crossview.model") / "ready_calibration.json").read_text()).get(name)
    return constants and Calibration.from_json(constants)
