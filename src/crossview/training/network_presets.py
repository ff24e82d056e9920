"""The presets that adapt a pretrained network. Each starts as the network's own embedding, and needs no labels."""

from dataclasses import replace
from itertools import groupby

from crossview.features.base import Extractor, Setup
from crossview.features.extract_step import Extract
from crossview.features.network import NetworkExtractor
from crossview.model.ready import animal_extractor, embedding_steps, ready_calibration
from crossview.steps.scaling import SignedRoot
from crossview.training.few_labels import grow_with_individuals, only_if_many
from crossview.training.inputs import named_extractor, normalised
from crossview.training.presets import XQDA, Branches, brief_hybrid
from crossview.training.recipe import BranchRecipe, Chain
from crossview.training.unfitted import Centre, Learn, Tempered, WhitenStripes

_RIDGE = 2e-3
_WHITENING_RIDGE = 0.5
_HYBRID_WEIGHT = 0.4


def _embedding_branch(network: Extractor, ready_name: str) -> BranchRecipe:
    steps, calibration = embedding_steps(network), ready_calibration(ready_name)
    return BranchRecipe("embedding", steps, Learn("shrunk"), is_baseline=True, ready_calibration=calibration)


def _stripes_branch(inputs: Chain) -> BranchRecipe:
    return BranchRecipe("stripes", inputs, Tempered(XQDA), ridges=(_RIDGE,), adjust=grow_with_individuals)


def _adapted(network: Extractor, ready_name: str = "") -> Branches:
    """A re-identification network's embedding, and the stripes of its last feature maps if it has any."""
    stripes = Extract(network, (0, len(network.block_lengths) - 1))
    embedding = _embedding_branch(network, ready_name)
    if not stripes.block_lengths:
        return (embedding,)
    inputs: Chain = stripes, SignedRoot(), Centre(stripes.block_lengths)
    embedding = replace(embedding, matching_inputs=inputs)
    maps = [(width, len(list(run))) for width, run in groupby(stripes.block_lengths)]
    if len({count for _, count in maps}) == 1:  # the whitening needs the same number of stripes in each map
        inputs += (WhitenStripes(tuple(width for width, _ in maps), ridge=_WHITENING_RIDGE),)
    return embedding, _stripes_branch(inputs)


def person(setup: Setup) -> Branches:
    return _adapted(named_extractor("person", setup), "person")


def person_accurate(setup: Setup) -> Branches:
    from crossview.training.two_views import with_two_views

    return _adapted(with_two_views(NetworkExtractor.for_crops("person", setup)), "person")


def person_fast(setup: Setup) -> Branches:
    return _adapted(named_extractor("person-fast", setup), "person-fast")


def own_network(setup: Setup) -> Branches:
    return _adapted(named_extractor("network", setup))


def animal(setup: Setup) -> Branches:
    """A general backbone sees little of a coat's exact colours and texture, which the hybrid adds."""
    hybrid = BranchRecipe("hybrid", brief_hybrid(setup).inputs, Tempered(XQDA), weight=_HYBRID_WEIGHT)
    return (*animal_no_hybrid(setup), replace(hybrid, adjust=only_if_many))


def animal_no_hybrid(setup: Setup) -> Branches:
    network = animal_extractor(setup.backbone).for_device()
    stripes = normalised(network, (0, len(network.block_lengths) - 1))
    return (
        _embedding_branch(network, "animal" if setup.backbone is None else ""),
        _stripes_branch((*stripes, WhitenStripes(network.widths, ridge=_WHITENING_RIDGE))),
    )
