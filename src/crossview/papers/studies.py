"""How the rows are measured whose name is not that of a method of `benchmark`."""

from collections.abc import Callable
from functools import cached_property

from crossview.metric.mlapg import MLAPG
from crossview.metric.quadratic import KISSME, XQDA
from crossview.papers import mlapg_studies
from crossview.papers.hybrid_studies import HybridStudy
from crossview.papers.ladder import RUNGS
from crossview.papers.measurements import Measurement
from crossview.papers.sets import Split
from crossview.training import presets


class Studies:
    """Measures any row on one split. The hybrid's studies share one trained network."""

    def __init__(self, split: Split) -> None:
        self.split = split

    @cached_property
    def hybrid(self) -> HybridStudy:
        return HybridStudy(self.split, presets.PAPER)

    def measure(self, method: str) -> Measurement:
        if method in RUNGS:
            return self.split.benchmark(RUNGS[method][1])
        study = (_REPEATED | _FIRST_TRIAL_ONLY).get(method)
        return study(self) if study else self.split.benchmark(method)


Study = Callable[[Studies], Measurement]

_REPEATED: dict[str, Study] = {
    "mlapg-100": lambda on: on.split.benchmark(MLAPG(n_components=100)),
    "xqda-100": lambda on: on.split.benchmark(XQDA(n_components=100)),
    "kissme-100": lambda on: on.split.benchmark(KISSME(max_span=100)),
    "mlapg-equal-weights": lambda on: on.split.benchmark(MLAPG(asymmetric=False)),
    "mlapg-without-psd": lambda on: mlapg_studies.without_psd(on.split),
    "mlapg-by-dimension": lambda on: mlapg_studies.by_leading_directions(on.split, "lomo+mlapg"),
    "xqda-by-dimension": lambda on: mlapg_studies.by_leading_directions(on.split, "lomo+xqda"),
    "kissme-by-dimension": lambda on: mlapg_studies.kissme_by_components(on.split),
    "fisher-lda": lambda on: on.hybrid.fisher_network("lda"),
    "fisher-cross-entropy": lambda on: on.hybrid.fisher_network("cross-entropy"),
    "vgg-lda": lambda on: on.hybrid.small_vgg("lda"),
    "vgg-cross-entropy": lambda on: on.hybrid.small_vgg("cross-entropy"),
    "svm-hidden-3": lambda on: on.hybrid.svm("hidden-3"),
    "svm-hidden-1": lambda on: on.hybrid.svm("hidden-1"),
    "svm-arc-cosine": lambda on: on.hybrid.svm("arc-cosine"),
    "svm-rbf": lambda on: on.hybrid.svm("rbf"),
    "svm-linear": lambda on: on.hybrid.svm("linear"),
    "epochs-training": lambda on: on.hybrid.by_epoch("training"),
    "epochs-unseen": lambda on: on.hybrid.by_epoch("unseen"),
}
#: Their curves differ in length from trial to trial, so they have no mean.
_FIRST_TRIAL_ONLY: dict[str, Study] = {
    "mlapg-authors-steps": lambda on: mlapg_studies.by_iteration(on.split, "authors"),
    "mlapg-adaptive-steps": lambda on: mlapg_studies.by_iteration(on.split, "adaptive"),
}


def is_repeated(method: str) -> bool:
    """Whether it is measured in every trial, and not in the first alone."""
    return method not in _FIRST_TRIAL_ONLY
