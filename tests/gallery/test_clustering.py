import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import crossview
from crossview import Dataset
from crossview.matching.calibration import Calibration
from crossview.matching.grouping import group_tracks


def test_separate_groups_are_counted():
    rng, people = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    known, new = (rng.normal(size=(60, 64))[people] + 0.4 * rng.normal(size=(240, 64)) for _ in range(2))
    groups = group_tracks(new, np.arange(240), Calibration.fit([(known, people)]), 0.05)
    assert adjusted_rand_score(people, groups) > 0.95


@pytest.mark.parametrize(("individuals", "scale"), [(1, 1.0), (8, 1.0), (8, 0.7)])
def test_tracks_are_counted_also_in_a_scene_that_halves_all_distances(individuals, scale):
    rng, people = np.random.default_rng(0), np.repeat(np.arange(60), 12)
    known, new = (rng.normal(size=(60, 64))[people] + 0.6 * rng.normal(size=(720, 64)) for _ in range(2))
    count = 12 * individuals
    groups = group_tracks(scale * new[:count], np.arange(count) // 6, Calibration.fit([(known, people)]), 0.05)
    assert adjusted_rand_score(people[:count:6], groups) == 1


def test_the_manifest_trains_and_the_sheet_shows_every_group(model, unseen, tmp_path):
    found = crossview.cluster(model, unseen, tmp_path / "found.csv")
    assert adjusted_rand_score(crossview.read_dataset(unseen).identities, found.identities) > 0.3
    assert len(crossview.train(tmp_path / "found.csv", "lomo+xqda").training_hashes) == 60
    assert (tmp_path / "found.html").read_text().count("<h3>") == len(found.identity_names)


@pytest.mark.parametrize(("camera", "span", "count"), [("door", "4/9", 2), ("door", "6/9", 1), ("hall", "4/9", 1)])
def test_tracks_stay_whole_and_simultaneous_ones_stay_apart(model, unseen, camera, span, count):
    pictures = [unseen / f"person_010{number}/cam_1/0.png" for number in (0, 1)] * 2
    rows = Dataset.from_columns(
        pictures,
        cameras=["door"] * 2 + [camera] * 2,
        tracks=list("aabb"),
        times=[1, 2, 7, 8],
        spans=["0/5"] * 2 + [span] * 2,
    )
    names = crossview.cluster(model, rows).identities
    assert (names[0], names[2], len(set(names))) == (names[1], names[3], count)


def test_too_many_are_refused_before_any_is_read(model):
    with pytest.raises(crossview.InputError, match="20,000"):
        crossview.cluster(model, Dataset.from_columns(range(20_001)))
