import numpy as np
import pytest

from crossview import Dataset
from crossview.data.splits import choose_protocol, make_trials, read_splits, whole_trial


def table(identities, splits=None):
    return Dataset.from_columns([f"{row}.jpg" for row in range(len(identities))], identities, splits=splits)


@pytest.mark.parametrize(
    ("identities", "splits", "query", "gallery"),
    [
        (["a", "a", "unknown"], None, [0, 1], [0, 1]),
        (["a", "a", "", "a"], ["test", "test", "test", ""], [0, 1], [0, 1]),
        (["a", "a", "", ""], ["query", "database", "database", "query"], [0], [1, 2]),
        (["a", "b", "", "a", "b", "c"], ["train"] * 3 + ["test"] * 3, [3, 4, 5], [0, 1]),
        (["a", "a", "b", "b"], ["train", "train", "test", "test"], [2, 3], [2, 3]),
    ],
)
def test_which_rows_are_scored(identities, splits, query, gallery):
    dataset = table(identities, splits)
    (found,) = whole_trial(dataset, choose_protocol(dataset)).rounds
    assert [rows.tolist() for rows in found] == [query, gallery]


def test_random_trials_leave_out_unlabelled_rows_and_those_without_a_split():
    dataset = table([*"aabbccdd", "", "a"], ["train"] * 9 + [""])
    for trial in make_trials(dataset, "random"):
        assert sorted([*trial.train, *trial.test]) == list(range(8))


def test_names_in_a_splits_file_are_normalised(tmp_path):
    (tmp_path / "s.json").write_text('\ufeff{"Trials": [{"TRAIN": [7.0, " Zoe\\u0308"]}]}', encoding="utf-8")
    ((train, test),) = read_splits(tmp_path / "s.json", np.array(["7", "Zoë", "bob"]))
    assert (train.tolist(), test.tolist()) == (["7", "Zoë"], ["bob"])
