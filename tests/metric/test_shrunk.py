import itertools

import numpy as np
import pytest
from helpers import two_views
from scipy import linalg, optimize
from scipy.spatial.distance import cdist, pdist
from sklearn.utils.estimator_checks import check_estimator

from crossview.metric import self_training
from crossview.metric.neighbours import likeliest_pairs, nearest_neighbours, without_camera_means
from crossview.metric.self_training import SelfTrainedWhitening
from crossview.metric.shrunk import ShrunkWhitening


def plain_whitening(vectors, people, views, ridge):
    """The mean and the matrix, from listed pairs and a matrix root."""
    length, count, scatter = vectors.shape[1], len(set(people)), 0
    for person in set(people):
        pairs = itertools.combinations(np.flatnonzero(people == person), 2)
        changes = np.array([vectors[i] - vectors[j] for i, j in pairs if views[i] != views[j]])
        scatter += changes.T @ changes / len(changes)
    ridge *= vectors.var(0).sum() * (1 + 20 * count / length)
    return vectors.mean(0) * count / (count + 20), linalg.inv(linalg.sqrtm(np.eye(length) + scatter / ridge))


def crowd(count, seed, length=40, noise=0.5):
    """Two cameras' pictures of `count` people, under lighting that changes in three directions."""
    rng = np.random.default_rng(seed)
    people, cameras = np.repeat(np.arange(count), 2), np.tile([0, 1], count)
    vectors = rng.normal(size=(count, length))[people] + noise * rng.normal(size=(2 * count, length))
    vectors[:, :3] += 2.8 * rng.normal(size=(2 * count, 3))
    vectors[:, 3] += 4 * cameras - 2
    return vectors, people, cameras


def found_pairs(vectors, cameras):
    return likeliest_pairs(nearest_neighbours(vectors, cameras, np.arange(len(vectors))))


@pytest.mark.parametrize(("identities", "length", "shots", "cameras"), [(4, 60, 1, 2), (30, 20, 2, 3)])
def test_it_equals_the_plain_formula_at_every_ridge(identities, length, shots, cameras):
    vectors, people, views = two_views(identities, length, shots, cameras)
    vectors = 50 * vectors + 3
    for ridge in (0.1, 2.0):
        mean, matrix = plain_whitening(vectors, people, views, ridge)
        fitted = ShrunkWhitening(ridge=ridge).fit(vectors, people, views)
        np.testing.assert_allclose(fitted.damping_(mean + np.eye(length)), matrix, atol=1e-8)
        found = fitted.transform(vectors)
        np.testing.assert_allclose(pdist(found) ** 2, 2 * pdist((vectors - mean) @ matrix, "cosine"), atol=1e-5)


@pytest.mark.parametrize("missing", [-1, "", None, np.nan])
def test_unlabelled_rows_are_nobody_and_their_tracks_are_pairs(missing):
    vectors = two_views(5, 20)[0]
    labels = [7, 7, 8, 8, *[missing] * 6]
    assert ShrunkWhitening().fit(vectors, labels).n_track_pairs_ == 0
    # A track's name is local to its camera.
    fitted = ShrunkWhitening().fit(vectors, labels, list("ababaaabbb"), ["", "", "", "", 1, 1, 1, 1, 1, ""])
    assert (fitted.n_label_pairs_, fitted.n_track_pairs_) == (2, 3 + 1)
    assert len(fitted.damping_.shares) == 2 + 2 + 1


def test_long_features_are_reduced_and_keep_their_distances():
    vectors, people, views = two_views(10, 1200)
    whole, short = (ShrunkWhitening(count).fit(vectors, people, views).transform(vectors) for count in (None, 600))
    assert (whole.shape[1], short.shape[1]) == (1200, 600)
    np.testing.assert_allclose(pdist(short), pdist(whole), rtol=0.15)


def test_likeliest_pairs_approach_the_best_assignment_and_beat_mutual_neighbours():
    vectors, _, cameras = crowd(150, 0)
    centred = without_camera_means(vectors, cameras)
    assert abs(centred[cameras == 0, 3].mean()) < 0.25
    distances = cdist(centred[::2], centred[1::2], "sqeuclidean")
    pairs = np.array([sorted(pair, key=lambda row: row % 2) for pair in found_pairs(centred, cameras)]) // 2
    assert (optimize.linear_sum_assignment(distances)[1][pairs[:, 0]] == pairs[:, 1]).mean() > 0.9
    mutual = (distances.argmin(0) == np.arange(150)) & (distances.argmin(1) == np.arange(150))
    is_true = pairs[:, 0] == pairs[:, 1]
    assert is_true.sum() > 1.1 * mutual.sum()
    assert is_true[:50].mean() > is_true[-50:].mean()


def test_a_camera_with_few_pictures_still_finds_its_partners():
    vectors = np.random.default_rng(0).normal(size=(600, 30))
    pairs = found_pairs(np.r_[vectors, vectors[:3] + 0.1], np.repeat([0, 1], [600, 3]))
    assert sorted(pairs.tolist()) == [[0, 600], [1, 601], [2, 602]]


def test_weak_features_are_matched_across_cameras_and_strangers_are_not():
    vectors, people, cameras = crowd(600, 0, noise=0.9)
    fitted = SelfTrainedWhitening().fit(vectors[:400], None, cameras[:400])
    unseen = crowd(300, 1, noise=0.9)
    assert fitted.score(*unseen) > ShrunkWhitening().fit(vectors).score(*unseen) + 0.1
    once = people % 2 == cameras
    assert SelfTrainedWhitening().fit(vectors[once], None, cameras[once]).n_matched_pairs_ == 0
    noise = np.random.default_rng(0).normal(size=(600, 200))
    assert SelfTrainedWhitening().fit(noise, None, cameras[:600]).n_matched_pairs_ == 0


@pytest.mark.parametrize(("labelled", "with_cameras", "length"), [(0, True, 1024), (0, False, 1024), (10, True, 36)])
def test_self_training_finds_true_pairs_and_helps_on_unseen_people(labelled, with_cameras, length, monkeypatch):
    monkeypatch.setattr(self_training, "_MATCHING_SPAN", length)
    vectors, people, cameras = crowd(150, 0)
    labels = np.where(people < labelled, people, -1)
    fitted = SelfTrainedWhitening().fit(vectors, labels, cameras if with_cameras else None)
    assert fitted.n_label_pairs_ == labelled
    assert fitted.n_matched_pairs_ > 120
    assert (fitted.groups_[::2] == fitted.groups_[1::2]).sum() >= labelled + 0.98 * fitted.n_matched_pairs_
    untrained = ShrunkWhitening().fit(vectors).score(*crowd(300, 1))
    assert fitted.score(*crowd(300, 1)) > untrained + 0.1


def test_tracks_are_matched_whole():
    vectors, people, cameras = (np.repeat(column, 3, 0) for column in crowd(150, 0))
    vectors += 0.1 * np.random.default_rng(2).normal(size=vectors.shape)
    fitted = SelfTrainedWhitening().fit(vectors, None, cameras, people)
    matched = fitted.n_matched_pairs_
    assert fitted.n_track_pairs_ == 300 * 3
    assert (fitted.groups_[::6] == fitted.groups_[5::6]).sum() >= 0.85 * matched > 110
    assert np.bincount(np.bincount(fitted.groups_)).tolist() == [0, 0, 0, 300 - 2 * matched, 0, 0, matched]


@pytest.mark.parametrize("count", [1, 3, 30, 400])
def test_a_pile_where_nobody_appears_twice_changes_nothing(count):
    vectors = crowd(count, 0)[0][::2]
    fitted = SelfTrainedWhitening().fit(vectors)
    assert fitted.n_matched_pairs_ == 0
    np.testing.assert_allclose(fitted.transform(vectors), vectors / linalg.norm(vectors, axis=1)[:, None], atol=1e-6)


def test_identical_rows_give_finite_vectors():
    vectors = np.ones((40, 5), np.float32)
    assert np.isfinite(SelfTrainedWhitening().fit(vectors, [1, 1, *[-1] * 38]).transform(vectors)).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [ShrunkWhitening, SelfTrainedWhitening])
def test_they_are_ordinary_estimators(kind):
    check_estimator(kind())
