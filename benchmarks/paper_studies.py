"""The studies of `hybrid-paper`: its open choices, and the paper's own experiments. `hybrid_studies.py` runs them."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from common import mean_and_error, row
from sklearn.kernel_approximation import RBFSampler
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from study_results import recorded
from study_splits import split
from torch import nn

from crossview.hybrid.batches import draw_pairs, members_by_identity
from crossview.hybrid.network import to_rgb
from crossview.hybrid.objective import Objective
from crossview.hybrid.settings import PAPER
from crossview.hybrid.training import train_network

TRIALS = {"viper": 3, "viper-validation": 3, "cuhk01-100": 1}
UNTRAINED = replace(PAPER, epochs=0)
CURVE_EPOCHS = (10, 20, PAPER.epochs)
#: Table I's schedules.
SHORT, VGG_STEPS = replace(PAPER, epochs=10), 120
SVM_C = 10.0


def train(name, trial, settings, monitor=None):
    """With the seed that `benchmark` gives this trial."""
    chosen = split(name, trial)
    return train_network(settings, chosen.images[0], chosen.pairs[0], trial, monitor=monitor)


def hidden_vectors(name, trial, network):
    return [network.transform(images) for images in split(name, trial).images]


def scores(name, trial, settings):
    return split(name, trial).scores(*hidden_vectors(name, trial, train(name, trial, settings)), settings.cosine)


@cache
def watched_training(name, trial):
    """The trained `hybrid-paper`, and its scores and eigenvalues at the start and at `CURVE_EPOCHS`."""
    chosen, curve = split(name, trial), []

    def monitor(epoch, network):
        if epoch in (0, *CURVE_EPOCHS):
            hidden = hidden_vectors(name, trial, network)
            curve.append({"epoch": epoch} | chosen.scores(*hidden) | chosen.eigenvalues(*hidden))
        return ""

    monitor(0, train(name, trial, UNTRAINED))
    return train(name, trial, PAPER, monitor), curve


def _curves(name):
    """One list of points per trial."""

    def measure(trial):
        curve = watched_training(name, trial)[1]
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


def _trained_parameters(*modules):
    return sum(value.numel() for module in modules for value in module.parameters())


def _fisher_network(name, settings):
    chosen, network = split(name, 0), train(name, 0, settings)
    objective = Objective(settings, network.length, chosen.pairs[0].identities.max() + 1)
    count = _trained_parameters(network.layers, objective, *(encoder.mixture for encoder in network.encoders))
    return chosen.scores(*hidden_vectors(name, 0, network)) | {"parameters": count}


def _small_vgg(name, settings):
    """Six convolutions and one hidden layer from random weights, under the same objective and optimiser."""
    torch.manual_seed(0)
    chosen, rng, layers = split(name, 0), np.random.default_rng(0), [nn.AvgPool2d(2)]
    for before, after in ((3, 16), (16, 32), (32, 64)):
        for inputs in (before, after):
            layers += [nn.Conv2d(inputs, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    layers += [nn.Flatten(), nn.Dropout(0.2), nn.Linear(64 * 8 * 3, 1024), nn.ReLU(), nn.BatchNorm1d(1024)]
    network, pairs = nn.Sequential(*layers).to(memory_format=torch.channels_last), chosen.pairs[0]
    members = members_by_identity(pairs)
    objective = Objective(settings, 1024, len(members))
    values = [*network.parameters(), *objective.parameters()]
    optimizer = torch.optim.SGD(values, settings.learning_rate, 0.9, nesterov=True, weight_decay=settings.weight_decay)
    for _ in range(VGG_STEPS):
        rows = draw_pairs(members, pairs.views, settings.batch_identities, rng)
        hidden = network(to_rgb(torch.tensor(chosen.images[0][rows])))
        optimizer.zero_grad()
        objective(hidden, torch.tensor(pairs.identities[rows])).backward()
        nn.utils.clip_grad_norm_(values, 5.0)
        optimizer.step()
    with torch.no_grad():
        sides = [[network.eval()(to_rgb(part)) for part in torch.tensor(side).split(100)] for side in chosen.images]
    scored = chosen.scores(*(torch.cat(side).numpy() for side in sides))
    return scored | {"parameters": _trained_parameters(network, objective)}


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


@cache
@torch.no_grad()
def _feature_maps(name, trial):
    """Per map, the training side's and the test side's vectors."""
    with torch.enable_grad():
        network = watched_training(name, trial)[0]
    layers, images = network.layers, [torch.tensor(side).split(16) for side in split(name, trial).images]
    reduced = [layers.reduce(torch.cat([network.fisher(part) for part in side])) for side in images]
    random = torch.randn(reduced[0].shape[1], 4096, generator=torch.Generator().manual_seed(0))
    rbf = RBFSampler(gamma=0.5 / float(reduced[0].var(0).sum()), n_components=4096, random_state=0).fit(reduced[0])
    maps = {
        "no map": lambda x: x,
        "hidden layer 1": layers.hidden[0],
        "hidden layer 3": layers.hidden,
        "arc-cosine map": lambda x: (x @ random).relu(),
        "RBF map": rbf.transform,
    }
    return {variant: [np.asarray(function(side)) for side in reduced] for variant, function in maps.items()}


def _svm_scores(name, trial, variant):
    """An SVM knows only the training identities, so an image is described by its scores for those."""
    chosen, sides = split(name, trial), _feature_maps(name, trial)[variant]
    centred = [(side - sides[0].mean(0)) / sides[0].var(0).sum() ** 0.5 for side in sides]
    grams = [(side @ centred[0].T).astype(float) for side in centred]
    svm = OneVsRestClassifier(SVC(C=SVM_C, kernel="precomputed")).fit(grams[0], chosen.pairs[0].identities)
    return chosen.plain_scores(*map(svm.decision_function, grams))


def kernels():
    """Section V-D1, on VIPeR."""
    for variant in ("no map", "hidden layer 1", "hidden layer 3", "arc-cosine map", "RBF map"):
        rows = [
            recorded(
                "kernels", partial(_svm_scores, "viper", t, variant), PAPER, data="viper", variant=variant, trial=t
            )
            for t in range(TRIALS["viper"])
        ]
        row(variant, *_summary(rows, "rank1"))
