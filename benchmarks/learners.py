"""The papers' comparison learners on VIPeR's first three trials, each beside its untrained start."""

import time
from functools import cache

import numpy as np
from common import data, mean_and_error, row, run

import crossview
from crossview.data.splits import make_trials
from crossview.features.base import Setup
from crossview.features.extraction import extract
from crossview.metric.span import linear_span
from crossview.runtime import registry
from crossview.training.ensembles import metric_ensembles

TRIALS = 3


@cache
def viper():
    dataset = crossview.read_dataset(data("viper"))
    return dataset, make_trials(dataset, "viper", TRIALS)


def measure(name, learner, vectors, untrained):
    """`untrained` maps a trial, its queries and its gallery to the distances before training."""
    (dataset, trials), results = viper(), []
    for trial in trials:
        started = time.process_time()
        learner.fit(vectors[trial.train], dataset.identities[trial.train], dataset.cameras[trial.train])
        seconds, sides = time.process_time() - started, trial.rounds[0]
        queries, gallery = (vectors[rows] for rows in sides)
        if hasattr(learner, "distances"):
            trained = learner.distances(queries, gallery)
        else:
            trained = crossview.squared_distances(learner.transform(queries), learner.transform(gallery))
        rank1 = [
            100 * crossview.evaluate(distances, *(dataset.identities[rows] for rows in sides)).cmc[0]
            for distances in (untrained(trial, queries, gallery), trained)
        ]
        loss = learner.loss_ if hasattr(learner, "loss_") else learner.loss_history_[-1]
        results.append([*rank1, learner.initial_loss_, loss, seconds])
    before, after, *others = np.transpose(results)
    row(name, f"{before.mean():.1f}", mean_and_error(after), *(float(values.mean()) for values in others))


def on_lomo():
    vectors = crossview.LOMO().transform(viper()[0].paths)

    @cache
    def pca(rows):
        return linear_span(vectors[list(rows)], 100).projection(np.eye(100))

    def after_pca(trial, queries, gallery):
        return crossview.squared_distances(*map(pca(tuple(trial.train)), (queries, gallery)))

    def at_start(learner):
        def distances(trial, queries, gallery):
            learner.coef_ = learner._start(100)
            return learner.distances(queries, gallery)

        return distances

    row("learner", "untrained", "rank-1", "loss before", "loss after", "CPU seconds")
    for name in ("lmnn", "itml", "ldml", "prdc", "pcca", "ladf", "ranksvm"):
        learner = registry.resolve(registry.LEARNERS[name])()
        measure(name, learner, vectors, at_start(learner) if hasattr(learner, "distances") else after_pca)


def ensembles():
    (branch,) = metric_ensembles(Setup(128 / 48))
    vectors = np.hstack(list(extract(branch.extractors, list(viper()[0].paths)).values()))
    measure(
        branch.name,
        branch.learner.estimator.set_params(random_state=0),
        vectors,
        lambda _, *sides: crossview.squared_distances(*sides),
    )


if __name__ == "__main__":
    run(__doc__, on_lomo, ensembles)
