import numpy as np
import pytest

from crossview import squared_distances
from crossview.evaluation.retrieval import Rules
from crossview.matching.calibration import Calibration
from crossview.matching.open_set import score_open_set


def sample(seed, identities, shots):
    rng, people = np.random.default_rng(seed), np.repeat(np.arange(identities), shots)
    vectors = rng.normal(size=(identities, 64))[people] + 0.5 * rng.normal(size=(len(people), 64))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32), people


@pytest.mark.parametrize(("identities", "shots"), [(1, 1), (20, 1), (20, 4), (300, 4)])
def test_the_share_of_strangers_who_match_is_as_asked_in_galleries_of_any_make_up(identities, shots):
    cutoff = Calibration.fit([sample(seed, 100, 4) for seed in range(3)]).cutoff(0.05, shots, identities)
    nearest = squared_distances(sample(8, 4000, 1)[0], sample(9, identities, shots)[0]).min(1)
    assert 0.025 < (nearest <= cutoff.distance).mean() < 0.08


def test_the_cutoff_tightens_with_the_gallery_and_is_marked_past_the_data():
    calibration = Calibration.fit([sample(0, 100, 2)])
    cutoffs = [calibration.cutoff(0.05, 1, count) for count in (10, 100, 10**4, 10**8)]
    assert (np.diff([cutoff.distance for cutoff in cutoffs]) < 0).all()
    assert cutoffs[-1].distance > 0
    assert [cutoff.extrapolated for cutoff in cutoffs] == [False, False, True, True]
    with pytest.raises(ValueError, match="fraction"):
        calibration.cutoff(5, 1)


def test_the_learning_curve_is_continued():
    vectors, people = sample(0, 50, 2)
    plain, continued = (
        Calibration.fit([(vectors, people)]),
        Calibration.fit([(vectors, people)], [(vectors / 2, people)], 0.5),
    )
    assert continued.pair_cutoff(1e-3).distance == pytest.approx(2 * plain.pair_cutoff(1e-3).distance)


def test_a_collapsed_model_matches_nobody_else():
    assert Calibration.fit([(np.ones((8, 3), np.float32), np.arange(8) // 2)]).cutoff(0.05, 1).distance < 1e-20


def test_open_set_scores():
    vectors, people = sample(5, 300, 2)
    rows = np.arange(600)
    scores = score_open_set(
        vectors, Rules.of(people), rows[::2], rows[1::2], Calibration.fit([sample(0, 300, 2)]), 0.05
    )
    assert 0.02 < scores.false_alarm < 0.08
    assert scores.found > 0.99
