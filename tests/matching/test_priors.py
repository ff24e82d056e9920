"""What grouping learns about how individuals are seen, and how it treats plain and odd tracks."""

import numpy as np
import pytest
from scipy.stats import lognorm
from sklearn.metrics import adjusted_rand_score

from crossview import group_vectors
from crossview.matching import priors, self_training
from crossview.matching.scorer import Scorer
from crossview.matching.tracks import Tracks


def pictures(people, noise, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(max(people) + 1, 128))[people] + noise * rng.normal(size=(len(people), 128))


def fitted(people, cameras=None):
    """The normaliser, the single tracks, and the true groups."""
    tracks, nobody = Tracks.of(pictures(people, 0.6), cameras=cameras), np.zeros(len(people), bool)
    normaliser = Scorer.fit(tracks, None, lambda rows: np.outer(nobody[rows], nobody[rows]), nobody).normaliser
    singles = normaliser.singles(tracks)
    return normaliser, singles, normaliser.pooled(singles, people)


@pytest.mark.parametrize(("sizes", "bandwidth"), [([2] * 30, 0.1), (range(1, 40, 3), 0.4)])
def test_the_odds_of_sizes_agree_with_a_plain_version(sizes, bandwidth):
    def expected(size):
        spreads = [lognorm(bandwidth, scale=seen) for seen in sizes]
        return sum((one.cdf(size + 0.5) - one.cdf(size - 0.5)) / one.sf(0.5) for one in spreads) + 5 / size / (size + 1)

    *_, groups = fitted(np.repeat(np.arange(len(sizes)), sizes))
    both = sizes[-2] + sizes[-1]
    odds = priors.GroupPrior(groups).odds(groups, groups, np.array([-2]), np.array([-1]))
    assert odds == pytest.approx([both * expected(both) / expected(sizes[-2]) / expected(sizes[-1])])


@pytest.mark.parametrize(("cameras", "ratio"), [("ab", 1 / 13), ("aabb", 1), ("aabbabba", 1)])
def test_two_tracks_of_one_camera_are_unlikely_only_where_nobody_passes_it_twice(cameras, ratio):
    _, singles, groups = fitted(np.arange(60) // 2, np.resize(list(cameras), 60))
    same, other = priors.GroupPrior(groups).odds(singles, singles, np.array([0, 0]), np.array([0, cameras.index("b")]))
    assert same / other == pytest.approx(ratio, rel=0.15)


def test_look_alikes_on_one_camera_stay_apart_where_everyone_passes_each_once():
    people, cameras = np.r_[np.arange(160) // 2, 80, 81], np.r_[np.resize(list("ab"), 160), ["a", "a"]]
    vectors = pictures(people, 0.8)
    vectors[-1] += 0.24 * vectors[-2]
    with_cameras, without = (group_vectors(vectors, cameras=known).groups for known in (cameras, None))
    assert adjusted_rand_score(people, with_cameras) == 1
    assert without[-1] == without[-2]


def test_hubness_is_the_nearness_of_the_neighbours_and_lone_tracks_gain_little():
    people = np.r_[np.arange(200) // 10, np.arange(20, 40)]
    normaliser, singles, _ = fitted(people)
    scores = normaliser.between(singles, singles)
    nearness = np.array([np.mean(sorted(np.delete(own, row))[-8:]) for row, own in enumerate(scores)])
    scaled = self_training._with_hubness(normaliser, singles)
    assert scaled.hubness[:200] == pytest.approx((nearness - np.median(nearness)).clip(-1)[:200] / 4, abs=1e-4)
    assert (normaliser.between(scaled, scaled) - scores)[200:, 200:] == pytest.approx(0.5, abs=1e-4)
    assert group_vectors(singles.table.vectors).count >= 38


def test_caution_does_not_teach_the_prior_that_nobody_returns():
    people = np.arange(400) // 4
    assert adjusted_rand_score(people, group_vectors(pictures(people, 1.2), false_alarm=0.02).groups) > 0.9
