import numpy as np
import pytest

from crossview import squared_distances
from crossview.matching.calibration import Calibration


def sample(seed, identities, shots):
    rng, people = np.random.default_rng(seed), np.repeat(np.arange(identities), shots)
    vectors = rng.normal(size=(identities, 64))[people] + 0.5 * rng.normal(size=(len(people), 64))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32), people


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.2])
def test_the_share_of_strangers_pairs_under_a_cutoff_is_its_rate(rate):
    calibration = Calibration.fit([sample(seed, 100, 4) for seed in range(3)])
    distances = squared_distances(sample(8, 500, 1)[0], sample(9, 500, 1)[0])
    cutoff = calibration.pair_cutoff(rate).distance
    assert (distances <= cutoff).mean() == pytest.approx(rate, rel=0.3)
    assert calibration.rate(np.log(cutoff)) == pytest.approx(rate)


def test_a_cutoff_past_the_data_is_marked():
    cutoffs = [Calibration.fit([sample(0, 100, 2)]).pair_cutoff(rate) for rate in (1e-2, 1e-3, 1e-5, 1e-9)]
    assert (np.diff([cutoff.distance for cutoff in cutoffs]) < 0).all()
    assert [cutoff.extrapolated for cutoff in cutoffs] == [False, False, True, True]


def test_the_learning_curve_is_continued():
    vectors, people = sample(0, 50, 2)
    plain, continued = (
        Calibration.fit([(vectors, people)]),
        Calibration.fit([(vectors, people)], [(vectors / 2, people)], 0.5),
    )
    assert continued.pair_cutoff(1e-3).distance == pytest.approx(2 * plain.pair_cutoff(1e-3).distance)


def test_a_collapsed_model_matches_nobody_else():
    assert Calibration.fit([(np.ones((8, 3), np.float32), np.arange(8) // 2)]).pair_cutoff(0.05).distance < 1e-20
