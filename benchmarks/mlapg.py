"""MLAPG: its solver on VIPeR, and its accuracy and cost on large sets."""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import data, mean_and_error, rank1, row, run

import crossview
from crossview.data.splits import make_trials

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from plain_mlapg import plain_mlapg


def trials():
    """Training vectors, identities and cameras; and a function from an embedding to its rank-1."""
    dataset = crossview.read_dataset(data("viper"))
    vectors = crossview.LOMO().transform(dataset.paths)
    for trial in make_trials(dataset, "viper"):

        def score(embed, sides=trial.rounds[0]):
            matrix = crossview.squared_distances(*(embed(vectors[rows]) for rows in sides))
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


def on_cuhk03(identities, count, methods):
    """The single-shot protocol's first `count` trials, each trained on this many of its 577 training identities."""
    dataset = crossview.read_dataset(data("cuhk03-pair1"))
    vectors, sides = crossview.LOMO().transform(dataset.paths), []
    for trial in make_trials(dataset, "single-shot", count):
        train, test = (np.unique(dataset.identities[rows]) for rows in (trial.train, trial.test))
        sides.append(
            {"train": np.random.default_rng(0).permutation(train)[:identities].tolist(), "test": test.tolist()}
        )
    with tempfile.TemporaryDirectory() as folder:
        (splits := Path(folder, "splits.json")).write_text(json.dumps({"trials": sides}))
        for name, method in methods.items():
            started = time.process_time()
            (result,) = crossview.benchmark(dataset, method, protocol="single-shot", splits=splits, features=vectors)
            seconds = (time.process_time() - started) / count
            row(identities, name, rank1(result).round(1), mean_and_error(rank1(result)), f"{seconds:.0f} CPU s a trial")


def cuhk03_577():
    on_cuhk03(577, 3, {"mlapg": "mlapg", "xqda": "xqda"})


def cuhk03_250():
    on_cuhk03(250, 3, {"mlapg": "mlapg", "xqda": "xqda"})


def cuhk03_exact():
    on_cuhk03(250, 1, {"exact": crossview.MLAPG(solver="exact")})


def market_size():
    """Synthetic vectors of LOMO's length, as many as Market-1501 has. Run it alone, since it reports peak memory."""
    rng, people = np.random.default_rng(0), np.arange(12_936) % 751
    spectrum = (np.arange(26_960, dtype=np.float32) + 10) ** -0.5
    centres, vectors = (rng.standard_normal((count, 26_960), np.float32) for count in (751, len(people)))
    for person, centre in enumerate(centres):
        vectors[person::751] += 0.4 * centre
    vectors *= spectrum
    started = time.process_time()
    learner = crossview.MLAPG().fit(vectors, people, cameras=rng.integers(6, size=len(people)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    row(f"{time.process_time() - started:.0f} CPU s", f"{peak:.1f} GB", f"{learner.n_iter_} iterations")


if __name__ == "__main__":
    run(__doc__, solver, cuhk03_577, cuhk03_250, cuhk03_exact, market_size)
