"""MLAPG on VIPeR: the default solver against the plain one, and the poster's two ablations."""

import sys
import time
from pathlib import Path

import numpy as np
from common import data, mean_and_error, row, run

import crossview
from crossview.data.splits import make_trials
from crossview.metric.pairs import Pairs
from crossview.metric.proximal import LogisticObjective, minimise
from crossview.metric.span import linear_span

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from plain_mlapg import plain_mlapg


def trials():
    """Training vectors, identities and cameras; and a function from distances between vectors to rank-1."""
    dataset = crossview.read_dataset(data("viper"))
    vectors = crossview.LOMO().transform(dataset.paths)
    for trial in make_trials(dataset, "viper"):

        def score(embed, distances=crossview.squared_distances, sides=trial.rounds[0]):
            matrix = distances(*(embed(vectors[rows]) for rows in sides))
            return 100 * crossview.evaluate(matrix, *(dataset.identities[rows] for rows in sides)).cmc[0]

        yield (vectors[trial.train], dataset.identities[trial.train], dataset.cameras[trial.train]), score


def solver():
    results = []
    for training, score in trials():
        started = time.perf_counter()
        ours = crossview.MLAPG().fit(*training)
        middle = time.perf_counter()
        mean, matrix, losses, ranks = plain_mlapg(*training)
        seconds = time.perf_counter() - middle
        plain = score(lambda vectors, mean=mean, matrix=matrix: (vectors - mean) @ matrix)
        results.append(
            [
                [middle - started, ours.n_iter_, ours.rank_history_[-1], ours.loss_history_[-1], score(ours.transform)],
                [seconds, len(losses), ranks[-1], losses[-1], plain],
            ]
        )
    table = np.array(results)
    row("solver", "seconds", "iterations", "rank", "loss", "rank-1")
    for name, values in zip(("default", "plain float64"), table.mean(0).tolist(), strict=True):
        row(name, *values[:3], f"{values[3]:.5f}", f"{values[4]:.2f}")
    ratio, as_low = table[:, 1, 0].sum() / table[:, 0, 0].sum(), (table[:, 0, 3] <= table[:, 1, 3]).sum()
    print(f"{ratio:.1f}x faster; loss as low in {as_low} trials")
    print(f"Plain version, first trial: {table[0, 1, 1]:.0f} iterations, rank {table[0, 1, 2]:.0f}")


def ablations():
    scores = {"MLAPG": [], "equal weights": [], "no PSD constraint": []}
    for training, score in trials():
        scores["MLAPG"].append(score(crossview.MLAPG().fit(*training).transform))
        scores["equal weights"].append(score(crossview.MLAPG(asymmetric=False).fit(*training).transform))
        span = linear_span(training[0], len(training[0]))
        objective = LogisticObjective(span.coordinates, Pairs.of(*training[1:]))
        metric = minimise(objective, adaptive=True, max_iter=300, tol=1e-4, psd=False).metric.cpu().numpy()

        def by_metric(x, z, m=metric):  # M is indefinite, so there is no projection
            return (x @ m * x).sum(1)[:, None] + (z @ m * z).sum(1) - 2 * x @ m @ z.T

        scores["no PSD constraint"].append(score(span.projection(np.eye(len(metric))), by_metric))
    for name, values in scores.items():
        row(name, mean_and_error(values))


if __name__ == "__main__":
    run(__doc__, solver, ablations)
