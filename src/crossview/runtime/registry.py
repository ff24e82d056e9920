"""The table of names. Each entry is "module:attribute", and nothing is imported until its name is used.

It is also the loader's allow-list: a model file can name only what is in `FEATURES` and `STEPS`.
"""

import pkgutil
from typing import Any

#: What can stand before the + in a method's name. Each is an `Extractor`.
FEATURES = {
    "lomo": "crossview.features.lomo:LomoExtractor",
    "gog": "crossview.features.gog:GogExtractor",
    "dinov2": "crossview.features.backbone:BackboneExtractor",
    "resnet": "crossview.features.backbone:BackboneExtractor",
    "person": "crossview.features.network:NetworkExtractor",
    "person-int8": "crossview.features.network:NetworkExtractor",
    "person-fast": "crossview.features.network:NetworkExtractor",
    "network": "crossview.features.network:NetworkExtractor",
    "sift": "crossview.hybrid.patch_features:SiftExtractor",
    "lab": "crossview.hybrid.patch_features:LabExtractor",
    "pixels": "crossview.features.base:RawPixels",
}

#: What can stand after it. Each is a scikit-learn estimator that turns into steps once it is fitted.
LEARNERS = {
    "mlapg": "crossview.metric.mlapg:MLAPG",
    "xqda": "crossview.metric.quadratic:XQDA",
    "kissme": "crossview.metric.quadratic:KISSME",
    "klfda": "crossview.metric.discriminant:KLFDA",
    "nfst": "crossview.metric.discriminant:NFST",
    "lda": "crossview.metric.discriminant:LDA",
    "lmnn": "crossview.metric.lmnn:LMNN",
    "itml": "crossview.metric.itml:ITML",
    "ldml": "crossview.metric.ldml:LDML",
    "prdc": "crossview.metric.prdc:PRDC",
    "pcca": "crossview.metric.pcca:PCCA",
    "ladf": "crossview.metric.ladf:LADF",
    "ranksvm": "crossview.metric.ranksvm:RankSVM",
    "shrunk": "crossview.metric.shrunk:ShrunkWhitening",
    "self-trained": "crossview.metric.self_training:SelfTrainedWhitening",
    "euclidean": "crossview.metric.base:Euclidean",
}

#: Whole methods. Each is a function from a `Setup` to the branches of a recipe.
PRESETS = {
    "fusion": "crossview.training.presets:fusion",
    "fusion-no-hybrid": "crossview.training.presets:fusion_no_hybrid",
    "fusion-pretrained": "crossview.training.presets:fusion_pretrained",
    "person": "crossview.training.network_presets:person",
    "person-accurate": "crossview.training.network_presets:person_accurate",
    "person-int8": "crossview.training.network_presets:person",
    "person-fast": "crossview.training.network_presets:person_fast",
    "animal": "crossview.training.network_presets:animal",
    "animal-no-hybrid": "crossview.training.network_presets:animal_no_hybrid",
    "network": "crossview.training.network_presets:own_network",
    "hybrid": "crossview.training.presets:hybrid",
    "hybrid-paper": "crossview.training.presets:hybrid_paper",
    "metric-ensembles": "crossview.training.ensembles:metric_ensembles",
}

#: What `load` takes in place of a file. `model.ready` builds them.
READY_MODELS = ("person", "person-fast", "animal")

#: The other parts of a model, under their names in its file. A name here never changes.
STEPS = {
    "backbone": "crossview.features.backbone:BackboneExtractor",
    "body-finder": "crossview.features.backbone:BodyFinder",
    "float-body-finder": "crossview.features.backbone:FloatBodyFinder",
    "quantised-backbone": "crossview.features.backbone:QuantisedBackbone",
    "extract": "crossview.features.extract_step:Extract",
    "concatenate": "crossview.steps.base:Concatenate",
    "rescale": "crossview.steps.scaling:Rescale",
    "normalise-blocks": "crossview.steps.scaling:NormaliseBlocks",
    "normalise-rows": "crossview.steps.scaling:NormaliseRows",
    "signed-root": "crossview.steps.scaling:SignedRoot",
    "temper": "crossview.steps.scaling:Temper",
    "select-columns": "crossview.steps.scaling:SelectColumns",
    "damp": "crossview.steps.compact:Damp",
    "sum-blocks": "crossview.steps.compact:SumBlocks",
    "projection": "crossview.metric.projection:Projection",
    "stripe-whitening": "crossview.metric.whitening:StripeWhitening",
    "hybrid": "crossview.hybrid.step:HybridStep",
    "hybrid-settings": "crossview.hybrid.settings:HybridSettings",
}


def resolve(entry: str) -> Any:
    """Import what an entry of one of the tables names."""
    return pkgutil.resolve_name(entry)
