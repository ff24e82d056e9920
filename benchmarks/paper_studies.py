"""The studies of `hybrid-paper`: its open choices, and the paper's own experiments. `hybrid_studies.py` runs them."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from common import mean_and_error, row
from study_results import recorded
from study_splits import split

from crossview.hybrid.settings import PAPER
from crossview.papers.hybrid_studies import HybridStudy

TRIALS = {"viper": 3, "viper-validation": 3, "cuhk01-100": 1}
UNTRAINED = replace(PAPER, epochs=0)
#: Table I's schedules.
SHORT, VGG_STEPS = replace(PAPER, epochs=10), 120
FEATURE_MAPS = {
    "no map": "linear",
    "hidden layer 1": "hidden-1",
    "hidden layer 3": "hidden-3",
    "arc-cosine map": "arc-cosine",
    "RBF map": "rbf",
}


@cache
def study(name, trial):
    return HybridStudy(split(name, trial), PAPER)


def _values(measurement):
    """As a row of the results file."""
    scores = measurement.scores
    return {"rank1": scores["rank-1"], "cmc": [rate for _, rate in measurement.curves["cmc"]]} | scores


def scores(name, trial, settings):
    chosen = HybridStudy(split(name, trial), settings)
    return _values(chosen.after_lda(*chosen.hidden(chosen.train(settings))))


def _curves(name):
    """One list of points per trial."""

    def measure(trial):
        curve = [{"epoch": epoch} | _values(one) for epoch, one in study(name, trial).watched[1].items()]
        return curve[-1] | {"curve": curve}

    names = {"data": name, "variant": "hybrid-paper"}
    return [recorded("paper", partial(measure, t), PAPER, **names, trial=t)["curve"] for t in range(TRIALS[name])]


def _summary(rows, *keys):
    return [mean_and_error([values[key] for values in rows]) for key in keys]


def paper():
    """Tables II and IV, before and after Algorithm 1."""
    row("data", "epoch", "rank-1", "rank-5", "rank-10", "rank-20", "rank-1 on the hidden layer")
    for name in ("viper", "cuhk01-100"):
        for points in ([curve[end] for curve in _curves(name)] for end in (0, -1)):
            ranks = _summary([point["cmc"] for point in points], 0, 4, 9, 19)
            row(name, points[0]["epoch"], *ranks, *_summary(points, "hidden_rank1"))


def eigenvalues():
    """Section V-D2. Its data is the `curve` of each row of `paper`."""
    keys = "training_eigenvalue", "unseen_eigenvalue", "training_rank1", "hidden_rank1", "rank1"
    row("data", "epoch", *keys)
    for name in ("viper", "cuhk01-100"):
        for points in zip(*_curves(name), strict=True):
            row(name, points[0]["epoch"], *_summary(points, *keys))


def _compare_choices(study, base, changes):
    name, rows = "viper-validation", {variant: [] for variant in ("as chosen", *changes)}
    for trial in range(TRIALS[name]):
        for variant, measured in rows.items():
            settings = replace(base, **changes.get(variant, {}))
            names = {"data": name, "variant": variant, "trial": trial}
            measured.append(recorded(study, partial(scores, name, trial, settings), settings, **names)["rank1"])
    row("choice", "rank-1", "change")
    for variant, measured in rows.items():
        row(variant, mean_and_error(measured), mean_and_error(np.subtract(measured, rows["as chosen"])))


def choices():
    """The open choices that act before training, each undone in turn."""
    changes = {
        "no variance floor": {"variance_floor": 0.0},
        "whitened descriptors": {"whiten": True},
        "position from -0.5 to 0.5": {"position_scale": (1.0, 1.0)},
        "Lowe's SIFT": {"descriptors": ("sift", "root-histograms")},
        "histograms without the root": {"descriptors": ("root-sift", "histograms")},
        "256 principal components": {"fisher_components": 256},
        "random weights": {"linear_start": False},
        "Euclidean distance": {"cosine": False},
    }
    _compare_choices("choices", UNTRAINED, changes)


def training_choices():
    """Those of Algorithm 1."""
    _compare_choices("training_choices", PAPER, {"hidden layer unscaled": {"hidden_scale": 1.0}})


def _fisher_network(name, settings):
    return _values(HybridStudy(split(name, 0), settings).fisher_network(settings.objective))


def _small_vgg(name, settings):
    return _values(HybridStudy(split(name, 0), settings).small_vgg(settings.objective, VGG_STEPS))


def losses():
    """Table I. The variants have the paper's names."""
    name, entropy = "cuhk03-pair1", replace(SHORT, objective="cross-entropy")
    variants = {
        "DeepFV+LDA": (_fisher_network, SHORT),
        "DeepFV+CEL": (_fisher_network, entropy),
        "VGG+LDA": (_small_vgg, SHORT),
        "VGG+CEL": (_small_vgg, entropy),
    }
    row("model", "trained parameters", "rank-1 on the hidden layer", "after a final LDA")
    for variant, (measure, settings) in variants.items():
        found = recorded("losses", partial(measure, name, settings), settings, data=name, variant=variant, trial=0)
        row(variant, f"{found['parameters']:,}", found["hidden_rank1"], found["rank1"])


def _svm_scores(name, trial, variant):
    return _values(study(name, trial).svm(FEATURE_MAPS[variant]))


def kernels():
    """Section V-D1, on VIPeR."""
    for variant in FEATURE_MAPS:
        rows = [
            recorded(
                "kernels", partial(_svm_scores, "viper", t, variant), PAPER, data="viper", variant=variant, trial=t
            )
            for t in range(TRIALS["viper"])
        ]
        row(variant, *_summary(rows, "rank1"))
