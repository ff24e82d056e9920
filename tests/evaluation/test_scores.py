import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from crossview import evaluate, squared_distances
from crossview.evaluation.distances import pool


def test_a_worked_example():
    scores = evaluate([[1, 2, 3, 4], [4, 3, 2, 1], [1, 1, 1, 1]], ["a", "a", "z"], ["a", "b", "a", "c"])
    assert (scores.cmc[0], scores.cmc[1], scores.cmc[49], scores.unmatched) == (0.5, 1, 1, 1)
    assert scores.mean_ap == pytest.approx(((1 + 2 / 3) / 2 + (1 / 2 + 2 / 4) / 2) / 2)


def test_the_querys_camera_is_left_out_for_its_own_identity_only():
    assert evaluate([[0, 1, 2]], ["a"], ["a", "b", "a"], [1], [1, 1, 2]).first_ranks.tolist() == [2]


def test_with_one_camera_only_the_image_and_its_track_are_left_out():
    distances, people = np.abs(np.subtract.outer(*[[0, 1, 3, 7]] * 2)), list("aaba")
    sides = (people, people, [1] * 4, [1] * 4)
    assert evaluate(distances, *sides, exclude=np.eye(4, dtype=bool)).first_ranks.tolist() == [1, 1, 0, 2]
    tracks = {"query_tracks": ["t", "t", "", ""], "gallery_tracks": ["t", "t", "", ""]}
    assert evaluate(distances, *sides, exclude=[(i, i) for i in range(4)], **tracks).first_ranks.tolist() == [
        2,
        2,
        0,
        2,
    ]


def test_a_collapsed_embedding_scores_zero():
    vectors = np.tile(np.random.default_rng(0).normal(size=301).astype(np.float32), (67, 1))
    scores = evaluate(squared_distances(vectors, vectors), np.arange(67), np.arange(67))
    assert (scores.cmc.max(), set(scores.first_ranks)) == (0, {67})


def test_distractors_do_not_match_each_other():
    assert evaluate([[0, 1], [0, 1]], ["", "a"], ["", "a"]).first_ranks.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[0, 1], [np.nan, 1]], [1, 9], [1, 2]), "NaN"),
        (([[0, 1]], [1], [1]), "gallery_ids"),
        (([[0, 1]], [1], [1, 2], [1]), "gallery_cameras"),
        (([[0, 1]], [3], [1, 2]), "No query has a true match"),
    ],
)
def test_bad_input_is_a_value_error(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(*arguments)


@given(st.integers(0, 999), st.sampled_from([5, 40, 1500]), st.sampled_from([np.float32, np.float64]))
def test_equals_sorting(seed, size, dtype):
    rng = np.random.default_rng(seed)
    distances = rng.integers(0, size, (9, size)).astype(dtype)
    (qi, qc), (gi, gc) = rng.integers(0, 3, (2, 9)), rng.integers(0, 3, (2, size))
    firsts, precisions = [], []
    for row, person, camera in zip(distances, qi, qc, strict=True):
        ranked = sorted((d, i == person) for d, i, c in zip(row, gi, gc, strict=True) if (i, c) != (person, camera))
        if ranks := [rank for rank, (_, right) in enumerate(ranked, 1) if right]:
            firsts.append(ranks[0])
            precisions.append(np.mean([found / rank for found, rank in enumerate(ranks, 1)]))
    assume(firsts)
    scores = evaluate(distances, qi, gi, qc, gc)
    np.testing.assert_allclose(scores.cmc, [np.mean(np.array(firsts) <= rank) for rank in range(1, 51)])
    assert (scores.mean_ap, scores.unmatched) == (pytest.approx(np.mean(precisions)), 9 - len(firsts))


def test_pooling_gives_each_groups_mean_and_variance():
    means, spreads = pool(np.array([[2, 0], [5, 5], [0, 2]], np.float32), np.array([0, 1, 0]))
    assert (means.tolist(), spreads.tolist()) == ([[1, 1], [5, 5]], [2, 0])
