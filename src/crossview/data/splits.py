"""Protocols: which images train, which ask, and which answer, trial by trial."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from crossview.data import cuhk03
from crossview.data.dataset import Dataset
from crossview.data.names import clean_name
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath, read_text

Rows = NDArray[np.intp]
Names = NDArray[np.str_]

DEFAULT_TRIALS = 10
MAX_TRIALS = 1000
SINGLE_SHOT_IDENTITIES = 100
SINGLE_SHOT_DRAWS = 20
_MATLAB_DEFAULT_SEED = 5489

GENERAL_PROTOCOLS = ("random", "single-shot", "fixed")
#: Each benchmark's own protocols, the default first.
BENCHMARK_PROTOCOLS = {
    "viper": ("viper",),
    "cuhk01": ("cuhk01-486", "cuhk01-100"),
    "cuhk03": ("cuhk03-labelled", "cuhk03-detected", "cuhk03-767-labelled", "cuhk03-767-detected"),
    "grid": ("grid",),
    "market1501": ("market1501",),
}


@dataclass(frozen=True)
class Trial:
    """Rows to train on, and one or more (query rows, gallery rows) whose scores are averaged."""

    train: Rows
    rounds: list[tuple[Rows, Rows]]
    #: Compare identities, not images: the distances between two identities' images are averaged.
    multi_shot: bool = False

    @property
    def test(self) -> Rows:
        return np.unique(np.concatenate([rows for pair in self.rounds for rows in pair]))


def choose_protocol(dataset: Dataset, protocol: str | None = None, splits: StrPath | None = None) -> str:
    own = BENCHMARK_PROTOCOLS.get(dataset.benchmark or "", ())
    if protocol is None:
        if splits is not None and dataset.benchmark in (None, "market1501"):
            return "random"
        return own[0] if own else "fixed" if set(dataset.splits) - {"", "train"} else "random"
    name = protocol.lower().replace("labeled", "labelled")
    if name not in own + GENERAL_PROTOCOLS:
        raise InputError(f"No protocol {protocol!r} for this data. Choose from {', '.join(own + GENERAL_PROTOCOLS)}.")
    return name


def make_trials(
    dataset: Dataset, protocol: str, count: int | None = None, splits: StrPath | None = None, seed: int = 0
) -> list[Trial]:
    """`splits` replaces the protocol's choice of identities, and keeps its way of scoring."""
    if count is not None and not 1 <= count <= MAX_TRIALS:
        raise InputError(f"The number of trials must be 1 to {MAX_TRIALS}, not {count}.")
    if protocol in ("fixed", "market1501") or "767" in protocol:
        if splits is not None:
            raise InputError(f"The {protocol} protocol has its own split. Use --protocol random with --splits.")
        return [_fixed_trial(dataset, protocol)] * (count or 1)
    names = dataset.identity_names
    if len(names) < 3:
        raise InputError(f"Splitting needs at least 3 identities, and there are {len(names)}. Add more.")
    if splits is not None:
        partitions = read_splits(splits, names)
    else:
        partitions = _partitions(dataset, protocol, count or DEFAULT_TRIALS, seed)
    if count is not None and count > len(partitions):
        raise InputError(f"{splits or protocol} has {len(partitions)} trials, fewer than the {count} asked for.")
    trials = []
    for number, (train, test) in enumerate(partitions[:count]):
        held_out = np.flatnonzero(np.isin(dataset.identities, test) | (dataset.identities == ""))
        rounds = scoring_rounds(dataset, protocol, held_out, np.random.default_rng([seed, number, 1]))
        trials.append(Trial(np.flatnonzero(np.isin(dataset.identities, train)), rounds, protocol == "cuhk01-486"))
    return trials


def whole_trial(dataset: Dataset, protocol: str, seed: int = 0) -> Trial:
    """Score all of the data, or its test split where it names one, and train on nothing."""
    if protocol in ("fixed", "market1501") or "767" in protocol:
        return Trial(np.arange(0), _fixed_trial(dataset, protocol).rounds)
    rounds = scoring_rounds(dataset, protocol, np.arange(len(dataset)), np.random.default_rng(seed))
    return Trial(np.arange(0), rounds, protocol == "cuhk01-486")


def _fixed_trial(dataset: Dataset, protocol: str) -> Trial:
    if "767" in protocol:
        train, query, gallery = cuhk03.rows_767(dataset)
        return Trial(train, [(query, gallery)])
    query, gallery, test = (np.flatnonzero(dataset.splits == name) for name in ("query", "gallery", "test"))
    if not len(query) and not len(test):
        test = gallery
    query, gallery = (rows if len(rows) else test for rows in (query, gallery))
    if not len(query) or not len(gallery):
        raise InputError("The data needs a query and a gallery split, or a test split. Or use --protocol random.")
    return Trial(dataset.training_rows(), [(query[dataset.identities[query] != ""], gallery)])


def _partitions(dataset: Dataset, protocol: str, count: int, seed: int) -> list[tuple[Names, Names]]:
    names = dataset.identity_names
    if protocol == "grid":
        return [(train, np.setdiff1d(names, train)) for train in _grid_training_sets(dataset)]
    if protocol.startswith("cuhk03"):
        # The classic protocol is defined on the first three camera pairs.
        names = names[names < "4"]
        return [(np.setdiff1d(names, test), np.array(test)) for test in cuhk03.classic_test_sets(dataset)]
    if protocol == "viper":
        # The LOMO and MLAPG authors' splits: randperm under MATLAB's default generator.
        stream = np.random.RandomState(_MATLAB_DEFAULT_SEED)
        orders = [np.argsort(stream.random_sample(len(names))) for _ in range(count)]
    else:
        orders = [np.random.default_rng([seed, number]).permutation(len(names)) for number in range(count)]
    training = max(len(names) // 2, 2)
    if protocol in ("single-shot", "cuhk01-100"):
        training = max(training, len(names) - SINGLE_SHOT_IDENTITIES)
    return [(names[order[:training]], names[order[training:]]) for order in orders]


def _grid_training_sets(dataset: Dataset) -> list[Names]:
    from scipy.io import loadmat

    file = Path(dataset.paths[0]).absolute().parents[1] / "features_and_partitions.mat"
    if not file.is_file():
        raise InputError(f"GRID's folds are in {file}, which is missing. Restore it, or use --protocol random.")
    folds = loadmat(file, variable_names=["trainIdxAll"])["trainIdxAll"].ravel()
    # Each fold is a struct whose third field lists the training identities.
    return [np.array([f"{int(number):04}" for number in fold[0, 0][2].ravel()]) for fold in folds]


def scoring_rounds(dataset: Dataset, protocol: str, rows: Rows, rng: np.random.Generator) -> list[tuple[Rows, Rows]]:
    identities, cameras = dataset.identities, dataset.cameras
    labelled = rows[identities[rows] != ""]
    if protocol == "random":
        return [(labelled, rows)]
    views = np.unique(cameras[rows])
    query, gallery = labelled, rows
    if len(views) == 2:
        asking = views[1] if dataset.benchmark in ("viper", "grid") else views[0]
        query, gallery = labelled[cameras[labelled] == asking], rows[cameras[rows] != asking]
    if protocol in ("viper", "grid", "cuhk01-486"):
        return [(query, gallery)]
    rounds = []
    for _ in range(SINGLE_SHOT_DRAWS):
        shuffled = rng.permutation(np.intersect1d(gallery, labelled))
        shots = shuffled[np.unique(identities[shuffled], return_index=True)[1]]
        rounds.append((np.setdiff1d(query, shots), shots))
    return rounds


def read_splits(file: StrPath, names: Names) -> list[tuple[Names, Names]]:
    """`{"trials": [{"train": [...], "test": [...]}]}`; a missing list is every other identity."""
    try:
        trials = json.loads(read_text(file))["trials"]
        sides = [{key.lower(): value for key, value in trial.items()} for trial in trials]
        listed = [[_identities(side.get(key)) for key in ("train", "test")] for side in sides]
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
        form = '{"trials": [{"train": ["a", "b"], "test": ["c", "d"]}]}'
        raise InputError(f"{file} is not a splits file ({error}). It must be JSON like {form}") from error
    partitions = []
    for number, (train, test) in enumerate(listed, 1):
        where = f"{file}, trial {number}"
        if unknown := sorted({*train, *test} - set(names)):
            raise InputError(
                f"{where} names {unknown[0]!r}, which the data lacks. Its identities are text like {names[0].item()!r}."
            )
        if both := sorted(set(train) & set(test)):
            raise InputError(f"{where} has {both[0]!r} in both train and test. Keep it in one.")
        if not train and not test:
            raise InputError(f"{where} lists no identities. Give it a 'train' and a 'test' list.")
        partitions.append((np.array(train or np.setdiff1d(names, test)), np.array(test or np.setdiff1d(names, train))))
    if not partitions:
        raise InputError(f"{file} lists no trials.")
    return partitions


def _identities(values: Sequence[object] | None) -> list[str]:
    if isinstance(values, str):
        raise TypeError("identities must be in a list")
    return [clean_name(str(value)) for value in values or ()]
