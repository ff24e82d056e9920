"""The scorer on generated vectors: its likelihood ratio, what it learns, and the evidence that can be added to it."""

import numpy as np
import pytest
from scipy.stats import logistic
from sklearn.metrics import adjusted_rand_score

from crossview import Judge, Queries, Sightings, group_vectors
from crossview.matching import merging
from crossview.matching.calibrating import calibrate
from crossview.matching.grouping import group_tracks
from crossview.matching.separation import Belief, Searches
from crossview.matching.tracks import Tracks

LOOKS = np.random.default_rng(0).normal(size=(400, 96))


def pictures(people, noise=0.7, seed=0):
    return LOOKS[people] + noise * np.random.default_rng(seed + 1).normal(size=(len(people), LOOKS.shape[1]))


@pytest.fixture(scope="module")
def calibration():
    people = np.repeat(np.arange(300, 400), 3)
    return calibrate([Sightings.of(pictures(people), people)])


@pytest.mark.parametrize("sizes", [1, 6])
def test_the_ratio_is_the_matches_density_over_the_strangers(sizes):
    belief, scores, step = Belief.around(8), np.linspace(0.5, 20, 40), 1e-4
    density = (belief.share_below(scores + step, sizes) - belief.share_below(scores - step, sizes)) / (2 * step)
    np.testing.assert_allclose(belief.log_ratios(scores, sizes), np.log(density / logistic.pdf(scores)), atol=1e-5)
    assert (np.diff(belief.log_ratios(scores, sizes)) > 0).all()


@pytest.mark.parametrize(("separation", "returning"), [(6, 0.8), (12, 0.3)])
def test_unlabelled_searches_teach_the_separation_and_give_chances_that_hold(separation, returning):
    rng, count, population = np.random.default_rng(0), 2000, 50
    scores, is_back = rng.logistic(size=(count, population)), rng.random(count) < returning
    truth, grid = Belief.around(separation, 0.05), np.linspace(-20, 50, 500)
    scores[is_back, 0] = np.interp(rng.random(is_back.sum()), truth.share_below(grid), grid)
    best, ones = -np.sort(-scores, 1)[:, :8], np.ones((count, 8), int)
    searches = Searches(best, ones, population, np.ones(count), np.full(count, np.nan), ones[:, 0])
    learnt = Belief.around(8.5).updated(searches)
    assert (learnt.separation, learnt.returning) == pytest.approx((separation, returning), rel=0.15)
    chances, is_right = learnt.chances(searches)[:, 0], is_back & (scores.argmax(1) == 0)
    for rows in np.array_split(np.argsort(chances), 4):
        assert chances[rows].mean() == pytest.approx(is_right[rows].mean(), abs=0.06)


@pytest.mark.parametrize("others", [0.0, 900.0])
def test_chances_stay_probabilities_however_high_the_scores(others):
    searches = Searches.unconfirmed(np.array([[2000.0, others]]), np.ones((1, 2), int), 50)
    chances = Belief.around(8).updated(searches).chances(searches)
    assert chances[0] == pytest.approx([0.5, 0.5] if others else [1, 0], abs=0.01)


def test_the_order_of_a_batch_changes_nothing(calibration):
    people, order = np.repeat(np.arange(60), 3), np.random.default_rng(0).permutation(180)
    vectors = pictures(people, 1.3)
    found, shuffled = (group_vectors(rows, calibration) for rows in (vectors, vectors[order]))
    assert (found.groups[order].tolist(), found.headcount) == (shuffled.groups.tolist(), shuffled.headcount)
    judge = Judge(calibration, Sightings.of(pictures(range(30), 1.3, seed=5), range(30)))
    chances = [[one.probability for one in judge.decide(Queries.of(rows))] for rows in (vectors, vectors[order])]
    np.testing.assert_allclose(np.array(chances[0])[order], chances[1], atol=1e-3)


def test_a_herd_that_the_calibration_takes_for_one_individual_is_told_apart(calibration):
    people = np.repeat(np.arange(30), 4)
    found = group_vectors(0.3 * pictures(people) + LOOKS[399], calibration)
    assert adjusted_rand_score(people, found.groups) > 0.95
    assert (found.fewest, found.weak) == (1, False)


def test_a_few_alike_pictures_are_one_individual_with_a_wide_range_until_a_pair_is_known(calibration):
    people = np.repeat(np.arange(10), 3)
    vectors = 0.3 * pictures(people) + LOOKS[399]
    found = group_vectors(vectors, calibration)
    assert (found.fewest, found.count, found.most) == (1, 1, 30)
    told = group_vectors(vectors, calibration, cannot_link=[(0, 3), (6, 9), (12, 15)])
    assert adjusted_rand_score(people, told.groups) > 0.9


@pytest.mark.parametrize("named", [1, 3])
def test_a_name_vouches_only_for_the_pictures_that_it_was_given_to(calibration, named):
    vectors = 0.3 * pictures(np.arange(30) // 3) + LOOKS[399]
    found = group_vectors(vectors, calibration, identities=["Ada"] * named + [""] * (30 - named))
    assert found.fewest <= 10 <= found.most


def test_a_few_odd_pictures_do_not_hide_that_the_rest_may_be_a_herd(calibration):
    vectors = np.r_[0.3 * pictures(np.arange(20)) + LOOKS[399], pictures(np.arange(30, 34))]
    found = group_vectors(vectors, calibration)
    assert (len(set(found.groups[:20])), found.most) == (1, 24)


def test_two_types_of_an_unfamiliar_species_may_be_herds_and_are_once_look_alikes_are_told_apart(calibration):
    people = np.repeat(np.arange(16), 3)
    looks = np.r_[0.25 * pictures(people) + 0.65 * LOOKS[390 + people % 2], 0.7 * pictures(np.arange(30, 35))]
    found = group_vectors(looks, calibration)
    assert (found.count, found.fewest <= 21 <= found.most) == (7, True)
    told = group_vectors(looks, calibration, cannot_link=[(0, 6), (3, 9)])
    assert adjusted_rand_score(np.r_[people, 30:35], told.groups) > 0.9
    # One picture under two names shows no more than that its type's usual pairs are strangers.
    copied = group_vectors(np.r_[looks, looks[:1]], calibration, cannot_link=[(0, len(looks))])
    assert copied._state.scorer.normaliser.scene.shift == pytest.approx(
        told._state.scorer.normaliser.scene.shift, abs=2
    )


def test_look_alikes_who_match_across_cameras_and_not_within_one_are_told_apart(calibration):
    people, cameras = np.arange(20) // 2, np.resize(list("ab"), 20)
    herd = group_vectors(0.3 * pictures(people) + LOOKS[399], calibration, cameras=cameras)
    assert adjusted_rand_score(people, herd.groups) == 1
    assert group_vectors(pictures(0 * people), calibration, cameras=cameras).count == 1


def test_further_evidence_joins_and_parts_tracks(calibration):
    people, tags = np.repeat(np.arange(30), 4), np.arange(120) // 2
    tracks = Tracks.of(pictures(people), names=tags)

    def rules_out(one, other):
        return np.where(one.names == other.names, 0, -np.inf)

    assert adjusted_rand_score(tags, group_tracks(tracks, calibration, evidence=[rules_out]).groups) == 1
    gallery = Sightings.of(pictures(range(6), 4), range(6), tracks=range(6))
    queries = Tracks.of(pictures(range(6), 4, seed=3), names=range(6))
    for evidence, found in (([], 0), ([lambda one, other: 30.0 * (one.names == other.names)], 6)):
        verdicts = Judge(calibration, gallery, evidence=evidence).decide(queries, 0.001)
        assert sum(one.identity == str(number) for number, one in enumerate(verdicts)) == found


def test_a_large_pile_is_grouped_by_its_neighbours_alone(calibration, monkeypatch):
    monkeypatch.setattr(merging, "_EXACT_GROUPS", 10)
    people = np.repeat(np.arange(50), 4)
    found = group_vectors(pictures(people), calibration, cannot_link=[(0, 1)])
    assert found.groups[0] != found.groups[1]
    assert adjusted_rand_score(people[4:], found.groups[4:]) == 1


def test_a_single_search_gains_from_what_the_gallery_shows():
    people = np.repeat(np.arange(300, 400), 2)
    hard, enrolled = calibrate([Sightings.of(pictures(people, 1.4), people)]), np.repeat(np.arange(40), 2)
    gallery, strangers = (
        Sightings.of(pictures(enrolled), enrolled, list("ab") * 40),
        Queries.of(pictures(range(50, 80))),
    )
    untaught, taught = (
        sum(judge.decide(strangers[[row]])[0].verdict == "new" for row in range(30))
        for judge in (Judge(hard, gallery, trusted=False), Judge(hard, gallery))
    )
    assert taught > untaught + 8
