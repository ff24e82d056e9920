"""The steps that turn named features into a learner's input, for a given set of crops."""

import numpy as np

from crossview.features.base import Extractor, Setup
from crossview.features.extract_step import Extract
from crossview.runtime import registry
from crossview.runtime.errors import InputError
from crossview.steps.scaling import Rescale
from crossview.training.recipe import Chain, Parallel
from crossview.training.unfitted import Centre

_PIXELS_TO_UNIT = Rescale(1 / 255)


def named_extractor(name: str, setup: Setup) -> Extractor:
    if name not in registry.FEATURES:
        raise InputError(f"Unknown features {name!r}. Choose from {', '.join(registry.FEATURES)}.")
    return registry.resolve(registry.FEATURES[name]).for_crops(name, setup)


def normalised(extractor: Extractor, blocks: tuple[int, int] | None = None) -> Chain:
    """The extractor's output, or a run of its blocks, with each block centred and normalised."""
    first = Extract(extractor, blocks)
    if extractor.dtype == np.uint8:
        return first, _PIXELS_TO_UNIT
    return (first, Centre(first.block_lengths)) if first.block_lengths else (first,)


def named_features(names: str, setup: Setup) -> Chain:
    """For names such as "lomo" or "lomo,gog"."""
    unique = dict.fromkeys(name.strip().lower() for name in names.split(","))
    chains = tuple(normalised(named_extractor(name, setup)) for name in unique)
    return chains[0] if len(chains) == 1 else (Parallel(chains),)
