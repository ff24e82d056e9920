"""The preset `metric-ensembles`, the hybrid paper's strongest rival: kLFDA on SIFT and on LAB histograms."""

from crossview.features.base import Setup
from crossview.features.extract_step import Extract
from crossview.hybrid.patch_features import LabExtractor, SiftExtractor
from crossview.metric.discriminant import KLFDA
from crossview.metric.ensemble import MetricEnsemble
from crossview.steps.base import Concatenate
from crossview.training.estimators import FitEstimator
from crossview.training.recipe import BranchRecipe

_KERNEL_WIDTH = 1.0  # chosen on validation identities


def metric_ensembles(setup: Setup) -> tuple[BranchRecipe, ...]:
    """One branch, since the ensemble learns its own weights."""
    extractors = SiftExtractor(setup.size), LabExtractor(setup.size)
    descriptors = Concatenate(tuple((Extract(extractor),) for extractor in extractors))
    ensemble = MetricEnsemble(
        tuple(extractor.length for extractor in extractors), KLFDA(kernel_width=_KERNEL_WIDTH), random_state=None
    )
    return (BranchRecipe("metric-ensembles", (descriptors,), FitEstimator(ensemble)),)
