"""Measures the scorer on embedded data sets, and refits its constants.

Each `refit` part moves each constant a step down and up, and keeps the steps that lower the loss on all sets but one.
It then scores that set, which had no say. The last row is the fit on all sets: copy it into the source.
"""

import ast
import importlib
from collections import defaultdict
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from common import row, run
from scorer_trials import CLIPS, SETS, Draw, links, live, marked_pile, pile, searches, season

from crossview import matching


class Tuning(NamedTuple):
    """The tuned constants whose effect a trial shows, and the sets and seeds that it is run on."""

    constants: str
    sets: tuple[str, ...]
    seeds: int


TUNINGS = {
    searches: Tuning(
        "RIDGE _RIDGE_PER_INDIVIDUAL _SAME_CAMERA _LIGHTEST_TAIL _MATCH_SPREAD _SET_GAIN _PRIOR_DEVIATION "
        "MISS_RATE CAUTION _CAUTION_COST MIN_IDENTITIES _KIND_FACTOR _NO_COLOUR",
        tuple(SETS),
        2,
    ),
    pile: Tuning(
        "SAME_SCORE _SURE_SCORE FEW_INDIVIDUALS MANY_INDIVIDUALS _HERD_TRACKS _MAX_NOISE _NOISE_EVENNESS "
        "_VARIETY_POWER _LOOSENESS_POWER _HUB_SHARE _DEVIATIONS",
        tuple(SETS),
        2,
    ),
    marked_pile: Tuning("STRANGERS_LEAD _OVER_MEDIAN _GAIN MAX_RATIO _HERD_SHARE", ("mpdd", "zebra", "nyala"), 2),
    season: Tuning("WORTHWHILE _STAKE TRUST _SLIP_TRUST", ("cuhk03-pair1", "mpdd", "zebra", "nyala"), 1),
    links: Tuning("_DRIFT _STRANGERS_IN_VIEW _NEAR_COPY _SPRINT _BRIEF_GAP _CONTINUES", tuple(CLIPS), 1),
    live: Tuning("_CROWD_CAUTION", ("viper", "cuhk01", "cuhk03-pair1"), 2),
}
STEP = 1.3
#: A step must lower the mean loss by this much, so that noise moves nothing.
LEAST_GAIN = 0.01


def loss(figures):
    """Work and error in one number. Breaking a promised error rate costs five times as much as being unsure."""
    figures = defaultdict(float, figures)
    broken = max(figures["false alarms"] - 0.08, 0) + max(figures["enrolled new"] - 0.1, 0)
    wrong = 1 - figures.get("F1", 1) + figures["count error"] / 4 + (1 - figures.get("range holds", 1)) / 10
    return figures["unsure"] + figures["answers"] / 1000 + 5 * broken + wrong + figures["range width"] / 20


@cache
def modules():
    files = sorted(Path(matching.__file__).parent.glob("[a-z]*.py"))
    return [importlib.import_module(f"crossview.matching.{file.stem}") for file in files]


def value_of(name):
    return next(getattr(module, name) for module in modules() if hasattr(module, name))


def constants_set_to(changes):
    """A context in which the constants have these values, and those that are computed from them follow."""
    stack, values = ExitStack(), dict(changes)
    for _ in range(2):  # a module may import a constant that another computes
        for module in modules():
            for name in values.keys() & vars(module).keys():
                stack.enter_context(patch.object(module, name, values[name]))
            for line in ast.parse(Path(module.__file__).read_text()).body:
                if (
                    isinstance(line, ast.Assign)
                    and isinstance(line.value, ast.BinOp)
                    and line.targets[0].id not in dict(changes)
                ):
                    values[line.targets[0].id] = eval(ast.unparse(line.value), vars(module))
    return stack


@cache
def measured(trial, name, changes=()):
    with constants_set_to(changes):
        runs = [trial(Draw(name, seed)) for seed in range(TUNINGS[trial].seeds)]
    return {key: float(np.mean([one[key] for one in runs])) for key in runs[0]}


def fitted(trial, sets):
    """The steps, as pairs of a constant and its value, that each lower the loss on these sets."""

    def mean_loss(changes=()):
        return np.mean([loss(measured(trial, name, changes)) for name in sets])

    changes = []
    for name in TUNINGS[trial].constants.split():
        steps = [((name, type(value := value_of(name))(round(value * factor, 4))),) for factor in (1 / STEP, STEP)]
        if mean_loss(best := min(steps, key=mean_loss)) < mean_loss() - LEAST_GAIN:
            changes += best
    return tuple(changes)


def report(trial, title, figures, *more):
    row(trial.__name__, title, *(f"{key} {value:.3g}" for key, value in figures.items()), *more)


def figures():
    for trial, tuning in TUNINGS.items():
        for name in tuning.sets:
            report(trial, name, measured(trial, name))


def refit(trial):
    """The part that refits a trial's constants."""

    def part():
        for name in (sets := TUNINGS[trial].sets):
            report(trial, name, measured(trial, name))
        for name in sets:
            changes = fitted(trial, [other for other in sets if other != name])
            report(trial, f"{name}, left out", measured(trial, name, changes), dict(changes))
        row(trial.__name__, "all sets", dict(fitted(trial, sets)))

    part.__name__ = f"refit_{trial.__name__}"
    return part


if __name__ == "__main__":
    run(__doc__, figures, *map(refit, TUNINGS))
