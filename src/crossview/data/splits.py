"""Protocols: which images are the training set, the queries and the gallery in each trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.data.dataset import Dataset
from crossview.data.files.documents import read_json
from crossview.data.names import identity_name
from crossview.data.readers import cuhk03
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.messages import Hint
from crossview.runtime.progress import log

Rows = NDArray[np.intp]
Names = NDArray[np.str_]

DEFAULT_TRIALS = 10
MAX_TRIALS = 1000
_AT_RANDOM = Hint("To split it at random", option="--protocol random")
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
        """Every row that is a query or in a gallery, sorted."""
        return np.unique(np.concatenate([rows for pair in self.rounds for rows in pair]))


def choose_protocol(dataset: Dataset, protocol: str | None = None, splits: StrPath | None = None) -> str:
    """The name of the `protocol` asked for, or of the data's own. `splits` is a splits file, if one is given."""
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
            raise InputError(
                f"The {protocol} protocol has its own split.", Hint("To use yours", option="--protocol random")
            )
        return [_fixed_trial(dataset, protocol)] * (count or 1)
    used = _used_rows(dataset)
    names = dataset.subset(used).identity_names
    if len(names) < 3:
        raise InputError(f"Splitting needs at least 3 identities, and there are {len(names)}. Add more.")
    if splits is not None:
        partitions = read_splits(splits, names)
    else:
        partitions = _partitions(dataset.subset(used), protocol, count or DEFAULT_TRIALS, seed)
    if count is not None and count > len(partitions):
        raise InputError(f"{splits or protocol} has {len(partitions)} trials, fewer than the {count} asked for.")
    trials = []
    for number, (train, test) in enumerate(partitions[:count]):
        held_out = used[np.isin(dataset.identities[used], [*test, ""])]
        rounds = scoring_rounds(dataset, protocol, held_out, np.random.default_rng([seed, number, 1]))
        trials.append(Trial(used[np.isin(dataset.identities[used], train)], rounds, protocol == "cuhk01-486"))
    return trials


def whole_trial(dataset: Dataset, protocol: str, seed: int = 0) -> Trial:
    """Score all of the data, or its test split where it names one, and train on nothing."""
    if protocol in ("fixed", "market1501") or "767" in protocol:
        return Trial(np.arange(0), _fixed_trial(dataset, protocol).rounds)
    rounds = scoring_rounds(dataset, protocol, _used_rows(dataset), np.random.default_rng(seed))
    return Trial(np.arange(0), rounds, protocol == "cuhk01-486")


def _used_rows(dataset: Dataset) -> Rows:
    """The labelled rows and the distractors. Any other unlabelled image may show a query's individual."""
    is_distractor = (dataset.splits == "gallery") | (dataset.benchmark is not None)
    return np.flatnonzero(((dataset.identities != "") | is_distractor) & ~dataset.without_split)


def _fixed_trial(dataset: Dataset, protocol: str) -> Trial:
    if "767" in protocol:
        train, query, gallery = cuhk03.rows_767(dataset)
        return Trial(train, [(query, gallery)])
    used, train = _used_rows(dataset), dataset.training_rows()
    query, gallery, test = (used[dataset.splits[used] == name] for name in ("query", "gallery", "test"))
    if not len(query) and (dataset.splits == "query").any():
        raise InputError("No image of the query split has an identity, so none can be scored. Label them.")
    # A closed set, as is usual for wildlife: new pictures are matched to those of the individuals in training.
    if not len(gallery) and not (len(query) and len(test)) and len(asked := np.union1d(query, test)):
        known = np.isin(dataset.identities[asked], dataset.identities[train])
        if known.mean() >= 0.5:
            log.info("The test individuals are also in the train split, so the train split is the gallery.")
            return Trial(train, [(asked, train)])
    if not len(query) and not len(test):
        test = gallery
    query, gallery = (rows if len(rows) else test for rows in (query, gallery))
    if not len(query) or not len(gallery):
        raise InputError("The data needs a query and a gallery split, or a test split.", _AT_RANDOM)
    return Trial(train, [(query[dataset.identities[query] != ""], gallery)])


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
        raise InputError(f"GRID's folds are in {file}, which is missing.", _AT_RANDOM)
    folds = loadmat(file, variable_names=["trainIdxAll"])["trainIdxAll"].ravel()
    # Each fold is a struct whose third field lists the training identities.
    return [np.array([f"{int(number):04}" for number in fold[0, 0][2].ravel()]) for fold in folds]


def scoring_rounds(dataset: Dataset, protocol: str, rows: Rows, rng: np.random.Generator) -> list[tuple[Rows, Rows]]:
    """The (query rows, gallery rows) into which `protocol` divides the test `rows`: one pair, or one per draw."""
    identities, cameras = dataset.identities, dataset.cameras
    labelled = rows[identities[rows] != ""]
    if protocol == "random":
        return [(labelled, rows)]
    views = np.unique(cameras[rows])
    query, gallery = labelled, rows
    if len(views) == 2:
        query_view = views[1] if dataset.benchmark in ("viper", "grid") else views[0]
        query, gallery = labelled[cameras[labelled] == query_view], rows[cameras[rows] != query_view]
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
    form = 'a splits file like {"trials": [{"train": ["a", "b"], "test": ["c", "d"]}]}'
    content = read_json(file, form)
    try:
        sides = [_lower_keys(trial) for trial in _lower_keys(content)["trials"]]
        listed = [[_identities(side.get(key)) for key in ("train", "test")] for side in sides]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is not a splits file ({error}). It must be {form}") from error
    partitions = []
    for number, (train, test) in enumerate(listed, 1):
        where = f"{file}, trial {number}"
        if unknown := sorted({*train, *test} - set(names)):
            raise InputError(
                f"{where} names {unknown[0]!r}, which the data lacks. Its identities are text like {str(names[0])!r}."
            )
        if both := sorted(set(train) & set(test)):
            raise InputError(f"{where} has {both[0]!r} in both train and test. Keep it in one.")
        if not train and not test:
            raise InputError(f"{where} lists no identities. Give it a 'train' and a 'test' list.")
        partitions.append((np.array(train or np.setdiff1d(names, test)), np.array(test or np.setdiff1d(names, train))))
    if not partitions:
        raise InputError(f"{file} lists no trials.")
    return partitions


def _lower_keys(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()}


def _identities(values: Sequence[object] | None) -> list[str]:
    if isinstance(values, str):
        raise TypeError("identities must be in a list")
    whole = (int(value) if isinstance(value, float) and value.is_integer() else value for value in values or ())
    return [name for value in whole if value is not None and (name := identity_name(str(value)))]
