"""The splits on which `paper_studies.py` runs the studies of `crossview reproduce`."""

from dataclasses import replace
from functools import cache

import numpy as np
from common import data

import crossview
from crossview.data.splits import make_trials
from crossview.papers.sets import OpenedSet, Split

#: Per name: the folder, the protocol, and the most training identities to use.
DATA = {
    "viper": ("viper", "viper", None),
    "viper-validation": ("viper", "viper", None),
    "cuhk01-100": ("cuhk01", "cuhk01-100", None),
    "cuhk03-pair1": ("cuhk03-pair1", "single-shot", 200),
}


@cache
def _opened(name):
    folder, protocol, _ = DATA[name]
    dataset = crossview.read_dataset(data(folder))
    if name == "viper-validation":
        dataset = dataset.subset(make_trials(dataset, protocol, 1)[0].train)
    return OpenedSet(dataset)


@cache
def split(name, number):
    """Trial `number` of `DATA[name]`, with the seed that `benchmark` gives it.

    "viper-validation" halves the training identities of VIPeR's first trial.
    """
    (_, protocol, limit), dataset = DATA[name], _opened(name).images.dataset
    trial = make_trials(dataset, protocol, number + 1)[number]
    identities = dataset.identities[trial.train]
    train = trial.train[np.isin(identities, np.unique(identities)[:limit])]
    return Split(_opened(name), protocol, replace(trial, train=train), number)
