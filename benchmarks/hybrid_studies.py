"""The studies of the Deep LDA paper, and what each departure from it is worth."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from common import data, mean_and_error, rank1, row, run
from matplotlib.figure import Figure
from sklearn.kernel_approximation import RBFSampler
from sklearn.svm import LinearSVC
from torch import nn

import crossview
from crossview.data.images import read_image, resize
from crossview.data.splits import make_trials
from crossview.hybrid.batches import draw_pairs, members_by_identity
from crossview.hybrid.loss import lda_eigenvalues
from crossview.hybrid.network import to_rgb
from crossview.hybrid.settings import HYBRID, PAPER
from crossview.hybrid.training import train_network
from crossview.metric.pairs import Pairs
from crossview.metric.span import linear_span

FROZEN = replace(HYBRID, learn=(), layers=())
#: The best row of `tune_frozen`.
TUNED_FROZEN = replace(FROZEN, dimensions=(28,) * 3)
SHORT_PAPER = replace(PAPER, epochs=20, alternate_every=5, halve_every=8)
STUDY_IDENTITIES = 200


def tune_frozen():
    """On the training identities of the first VIPeR trial alone."""
    dataset = crossview.read_dataset(data("viper"))
    training = dataset.subset(make_trials(dataset, "viper")[0].train)
    changes = [{}, {"variance_power": 0.2}, {"temperature": 8.0}, {"dimensions": (28,) * 3}]
    changes += [{"components": count, "dimensions": (size,) * 3} for count in (32, 64, 256) for size in (16, 28)]
    changes.append({"variance_power": 0.2, "temperature": 8.0, "components": 32, "dimensions": (28,) * 3})
    for change, result in zip(
        changes, crossview.benchmark(training, [replace(FROZEN, **c) for c in changes], trials=4), strict=True
    ):
        row(change or "as hybrid starts", mean_and_error(rank1(result)))


def compare(source, variants, **options):
    """Each variant against the first, on the same splits and seeds."""
    results = crossview.benchmark(data(source), list(variants.values()), **options)
    row(source, "rank-1", "change")
    for name, result in zip(variants, results, strict=True):
        row(name, mean_and_error(rank1(result)), mean_and_error(rank1(result) - rank1(results[0])))


def end_to_end():
    variants = {"hybrid": HYBRID, "frozen, tuned": TUNED_FROZEN}
    compare("viper", variants)
    compare("cuhk01", variants, protocol="cuhk01-100", trials=10)
    compare("cuhk03-pair1", {"hybrid": HYBRID, "lomo+mlapg": "lomo+mlapg"}, protocol="single-shot", trials=3)


def parts():
    variants = {
        "hybrid": HYBRID,
        "mixture not learnt": replace(HYBRID, learn=("projection", "pooling", "layers")),
        "no layers": replace(HYBRID, layers=()),
        "no eigenvalue loss": replace(HYBRID, eigenvalue_weight=0.0),
    }
    compare("viper", variants, trials=3)
    compare("cuhk01", variants, protocol="cuhk01-100", trials=3)


def trained_departures():
    variants = {
        "hybrid": HYBRID,
        "Eq. 10 on the batch itself": replace(HYBRID, objective="lda"),
        "no matching loss": replace(HYBRID, matching_weight=0.0),
        "projection and pooling not learnt": replace(HYBRID, learn=PAPER.learn),
        "those, and Algorithm 1 by SGD": replace(
            HYBRID,
            learn=PAPER.learn,
            alternate_every=1,
            optimizer=PAPER.optimizer,
            learning_rate=PAPER.learning_rate,
            weight_decay=PAPER.weight_decay,
        ),
        "layers from random weights": replace(HYBRID, residual=False, layers=(1024, 256), fisher_components=256),
    }
    compare("viper", variants, trials=3)


def departures():
    """Those that need no training, measured without it."""
    variants = {
        "hybrid, frozen": FROZEN,
        "the paper's descriptors": replace(
            FROZEN, descriptors=PAPER.descriptors, dimensions=PAPER.dimensions, band_rows=1, mirror=False
        ),
        "Lab alone": replace(FROZEN, descriptors=HYBRID.descriptors[:1], dimensions=HYBRID.dimensions[:1]),
        "one global pool": replace(FROZEN, band_rows=0),
        "no centre weight": replace(FROZEN, centre_weight=False),
        "temperature 1": replace(FROZEN, temperature=1.0),
        "no variance weights": replace(FROZEN, variance_power=0.0),
        "no mirroring": replace(FROZEN, mirror=False),
        "256 components": replace(FROZEN, components=PAPER.components),
        "a final LDA": replace(FROZEN, residual=False),
    }
    compare("viper", variants, trials=3)


def paper():
    compare("viper", {"hybrid-paper": "hybrid-paper"}, trials=3)


class Study:
    """The first single-shot trial of cuhk03-pair1, with a part of its training identities."""

    def __init__(self):
        self.dataset = dataset = crossview.read_dataset(data("cuhk03-pair1"))
        self.trial = make_trials(dataset, "single-shot", 1)[0]
        names = np.unique(dataset.identities[self.trial.train])[:STUDY_IDENTITIES]
        train = np.flatnonzero(np.isin(dataset.identities, names))
        self.pairs = Pairs.of(dataset.identities[train], dataset.cameras[train])
        self.train, self.test = (
            np.stack([resize(read_image(path), (128, 48)) for path in dataset.paths[rows]])
            for rows in (train, self.trial.test)
        )

    def rank1(self, vectors):
        """Of the 100 unseen identities, by the cosine of their centred vectors."""
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        scores = []
        for sides in self.trial.rounds:
            distances = crossview.squared_distances(
                *(vectors[np.searchsorted(self.trial.test, rows)] for rows in sides)
            )
            scores.append(crossview.evaluate(distances, *(self.dataset.identities[rows] for rows in sides)).cmc[0])
        return 100 * float(np.mean(scores))

    def through_lda(self, train, test):
        return self.rank1(crossview.LDA().fit(train, self.pairs.identities).transform(test))


study = cache(Study)


@cache
def fisher_network(objective):
    return train_network(replace(SHORT_PAPER, objective=objective), study().train, study().pairs, 0)


def vgg_features(objective, steps=120):
    """Hidden vectors of the training and test images from a small VGG-style network, and its size."""
    torch.manual_seed(0)
    pairs, rng, layers = study().pairs, np.random.default_rng(0), [nn.AvgPool2d(2)]
    for before, after in ((3, 16), (16, 32), (32, 64)):
        for inputs in (before, after):
            layers += [nn.Conv2d(inputs, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    network = nn.Sequential(
        *layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(64 * 8 * 3, 1024), nn.ReLU(), nn.BatchNorm1d(1024)
    )
    classifier = nn.Linear(1024, STUDY_IDENTITIES)
    values = [
        *network.to(memory_format=torch.channels_last).parameters(),
        *(classifier.parameters() if objective != "lda" else ()),
    ]
    optimizer = torch.optim.SGD(values, 0.05, momentum=0.9, nesterov=True, weight_decay=1e-4)
    members = members_by_identity(pairs)
    for _ in range(steps):
        rows = draw_pairs(members, pairs.views, 64, rng)
        hidden, labels = network(to_rgb(torch.tensor(study().train[rows]))), torch.tensor(pairs.identities[rows])
        optimizer.zero_grad()
        (
            crossview.LDALoss()(hidden, labels)
            if objective == "lda"
            else nn.functional.cross_entropy(classifier(hidden), labels)
        ).backward()
        nn.utils.clip_grad_norm_(values, 5.0)
        optimizer.step()
    with torch.no_grad():
        sides = [
            torch.cat([network.eval()(to_rgb(part)) for part in torch.tensor(side).split(100)]).numpy()
            for side in (study().train, study().test)
        ]
    return sides, sum(value.numel() for value in values)


def losses():
    """Table I."""
    row("model", "trained parameters", "rank-1 on the hidden layer", "after a final LDA")
    for objective in ("lda", "cross-entropy"):
        network = fisher_network(objective)
        count = sum(value.numel() for name in PAPER.learn for value in network.parts()[name])
        count += (network.length + 1) * STUDY_IDENTITIES * (objective != "lda")
        fisher = [network.transform(side) for side in (study().train, study().test)], count
        for name, ((train, test), size) in (("Fisher network", fisher), ("VGG-style", vgg_features(objective))):
            row(
                f"{name}, {objective}",
                f"{size:,}",
                study().rank1(test - train.mean(0)),
                study().through_lda(train, test),
            )


@torch.no_grad()
def kernels():
    """V-D1. An SVM knows only the training identities, so an image is described by its scores for those."""
    network = fisher_network("lda")
    layers = network.layers
    reduced = [
        torch.cat([layers.reduce(network.fisher(part)) for part in torch.tensor(side).split(32)])
        for side in (study().train, study().test)
    ]
    random = torch.randn(reduced[0].shape[1], 4096, generator=torch.Generator().manual_seed(0))
    rbf = RBFSampler(gamma=0.5 / float(reduced[0].var(0).sum()), n_components=4096, random_state=0).fit(
        reduced[0].numpy()
    )
    maps = {
        "hidden layer 1": lambda x: layers.hidden[0](x).numpy(),
        "hidden layer 3": lambda x: layers.hidden(x).numpy(),
        "arc-cosine map": lambda x: (x @ random).relu().numpy(),
        "RBF map": lambda x: rbf.transform(x.numpy()),
    }
    for name, feature_map in maps.items():
        train, test = map(feature_map, reduced)
        # Leading components, scaled to unit variance in all, keep 200 one-against-all fits quick.
        span = linear_span(train, 256)
        project, scale = span.projection(np.eye(span.coordinates.shape[1])), span.coordinates.var(0).sum() ** -0.5
        svm = LinearSVC(dual=True, random_state=0).fit(scale * project(train), study().pairs.identities)
        row(name, study().rank1(scale * project(test) @ svm.coef_.T))


def eigenvalues():
    """V-D2, on VIPeR's first trial. Writes eigenvalues.png to the current folder."""
    dataset = crossview.read_dataset(data("viper"))
    trial = make_trials(dataset, "viper", 1)[0]
    images = np.stack([read_image(path) for path in dataset.paths])
    pairs = Pairs.of(dataset.identities[trial.train], dataset.cameras[trial.train])
    figure = Figure((9, 5.2), dpi=110, layout="constrained")
    grid = figure.subplots(2, 2, sharex="col")
    for axes, (name, settings, every) in zip(grid.T, (("hybrid-paper", PAPER, 5), ("hybrid", HYBRID, 1)), strict=True):
        history = []

        def monitor(epoch, network, name=name, every=every, history=history):
            if epoch % every == 0:
                hidden = network.transform(images)
                learner = crossview.XQDA(ridge=2e-4).fit(hidden[trial.train], pairs.identities, pairs.views)
                point = [epoch]
                for rows in (trial.train, trial.test):
                    batch = rows[np.argsort(dataset.identities[rows], kind="stable")[:128]]
                    labels = torch.arange(128) // 2
                    point.append(float(lda_eigenvalues(torch.tensor(hidden[batch]), labels, 1e-3).mean()))
                    vectors = learner.transform(hidden[rows])
                    sides = [dataset.cameras[rows] == camera for camera in ("cam_b", "cam_a")]
                    distances = crossview.squared_distances(*(vectors[side] for side in sides))
                    point.append(
                        100 * crossview.evaluate(distances, *(dataset.identities[rows][side] for side in sides)).cmc[0]
                    )
                history.append(point)
                row(name, *point)
            return ""

        train_network(settings, images[trial.train], pairs, 0, monitor=monitor)
        epochs, *curves = np.array(history).T
        for side, label in enumerate(("training identities", "unseen identities")):
            axes[0].plot(epochs, curves[2 * side], marker=".", label=label)
            axes[1].plot(epochs, curves[2 * side + 1], marker=".")
        axes[0].set(title=name, ylabel="Mean LDA eigenvalue", ylim=(0, 1.1 * max(curves[0])))
        axes[1].locator_params("x", integer=True)
        axes[1].set(xlabel="Epoch", ylabel="Rank-1 (%)", ylim=(0, 103))
    grid[0, 0].legend(frameon=False)
    figure.savefig(Path("eigenvalues.png"))


if __name__ == "__main__":
    run(__doc__, paper, losses, kernels, eigenvalues, tune_frozen, end_to_end, parts, trained_departures, departures)
