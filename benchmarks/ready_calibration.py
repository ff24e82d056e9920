"""Measures the ready models' calibration constants, and writes them into the package.

It uses the training identities of each set's first trial, so score a ready model's thresholds on that trial.
"""

import json
from dataclasses import asdict
from importlib.resources import files

import numpy as np
from common import data, run

import crossview
from crossview.data.labels import codes, thin_out, view_codes
from crossview.data.splits import choose_protocol, make_trials
from crossview.matching.calibration import Calibration

PEOPLE = ("viper", "cuhk01", "cuhk03-pair1")
SETS = {"person": PEOPLE, "person-fast": PEOPLE, "animal": ("mpdd",)}
IMAGES = 640


def sample(model, name):
    dataset = crossview.read_dataset(data(name))
    training = dataset.subset(make_trials(dataset, choose_protocol(dataset), 1)[0].train)
    people = codes(training.identities)
    rows = thin_out(people, view_codes(people, training.cameras), IMAGES, np.random.default_rng(0))
    return model.embed(training.paths[rows]), people[rows]


def constants():
    found = {}
    for name, sets in SETS.items():
        model = crossview.load(name)
        found[name] = asdict(Calibration.fit([sample(model, one) for one in sets]))
    text = json.dumps(json.loads(json.dumps(found), parse_float=lambda number: float(f"{float(number):.5g}")), indent=1)
    (files("crossview.model") / "ready_calibration.json").write_text(text + "\n")


if __name__ == "__main__":
    run(__doc__, constants)
