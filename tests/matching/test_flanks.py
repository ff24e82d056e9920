"""Opposite flanks: never evidence, never asked about, and allowed for in the count."""

import numpy as np
import pytest

import crossview
from crossview import Dataset, Gallery, InputError
from crossview.evaluation.retrieval import Rules

COUNT = 24


@pytest.fixture
def flanks(model):
    """(2, COUNT, 3, dimensions) three pictures of each flank, which has nothing in common with the other."""
    random = np.random.default_rng(0)
    vectors = random.normal(size=(2, COUNT, 1, 48)) + 0.3 * random.normal(size=(2, COUNT, 3, 48))
    scale = np.exp(model.calibration.log_median / 2) / np.sqrt(2 * 48 * model.dimensions)
    return (vectors @ random.normal(size=(48, model.dimensions)) * scale).astype(np.float32)


def add(gallery, vectors, names, side, **columns):
    """`vectors` is (individuals, pictures, dimensions)."""
    names, rows = np.repeat(names, vectors.shape[1]), vectors.reshape(-1, vectors.shape[2])
    labels = Dataset.from_columns(
        [f"{side}{row}" for row in range(len(rows))], names, sides=[side] * len(rows), **columns
    )
    gallery.add_vectors(rows, labels, fingerprint=gallery.model.fingerprint)


def verdicts(gallery, vectors, side):
    return [(one.verdict, one.identity) for one in gallery.search_vectors(crossview.Queries.of(vectors, sides=side))]


def test_nobody_is_new_from_a_side_that_someone_lacks(model, flanks, tmp_path):
    names = [f"n{number}" for number in range(20)]
    add(gallery := Gallery(tmp_path, model), flanks[0, :20, :2], names, "left")
    assert verdicts(gallery, flanks[1, :, 2], "").count(("new", None)) > 5
    assert verdicts(gallery, flanks[1, :, 2], "right") == [("unsure", None)] * COUNT
    assert verdicts(gallery, flanks[0, :1, 0], "right") == [("unsure", None)]
    add(gallery, flanks[1, :19, :2], names[:19], "right")
    expected = [("known", name) for name in names[:19]] + [("unsure", None)] * 5
    assert verdicts(gallery, flanks[1, :, 2], "right") == expected
    assert ("new", None) in verdicts(gallery, flanks[0, 20:, 2], "left")


def test_only_a_track_groups_two_flanks(model, flanks):
    vectors, sides = np.concatenate([flanks[0], flanks[0] * 1.01]), np.repeat(["left", "right"], 3 * COUNT)
    vectors = vectors.reshape(len(sides), -1)
    assert crossview.group_vectors(vectors, model.calibration).count == COUNT
    found = crossview.group_vectors(vectors, model.calibration, sides=sides)
    assert (found.count, found.fewest <= COUNT) == (2 * COUNT, True)
    tracks = ["both" if row in (0, 3 * COUNT) else "" for row in range(len(sides))]
    assert crossview.group_vectors(vectors, model.calibration, sides=sides, tracks=tracks).count == 2 * COUNT - 1


def test_review_never_compares_opposite_flanks(model, flanks, tmp_path):
    gallery, guessed = Gallery(tmp_path, model), {"decided_by": ["model"] * 3 * COUNT}
    for side, vectors in {"left": flanks[0], "right": flanks[0] * 1.01}.items():  # as alike as can be
        add(gallery, vectors, [f"{side}{number}~0123456789" for number in range(COUNT)], side, **guessed)
    gallery.merge("right0~0123456789", "left5~0123456789")
    assert (gallery.headcount().count, gallery.headcount().fewest <= COUNT) == (2 * COUNT - 1, True)
    for _ in range(12):
        question = gallery.next_question()
        assert len({side.pictures[0].side for side in (question.subject, *question.candidates)}) == 1
        gallery.answer(question, "skipped")


def test_sides_are_filled_in_only_if_they_can_be_told(model, flanks, tmp_path):
    facing = (flanks[0, 0, 0] * np.reshape([1, -1], (2, 1, 1, 1))).astype(np.float32)
    for name, vectors in {"clear": flanks + facing, "alike": flanks}.items():
        gallery, names = Gallery(tmp_path / name, model), [f"n{number}" for number in range(20)]
        add(gallery, vectors[0, :20], names, "left")
        with pytest.raises(InputError, match="First set"):
            gallery.fill_sides()
        add(gallery, vectors[1, :20], names, "right")
        add(gallery, vectors[:, 20, :2], ["", ""], "")
        if name == "alike":
            with pytest.raises(InputError, match="reliably"):
                gallery.fill_sides()
        else:
            assert gallery.fill_sides() == 4
            assert [entry.side for entry in gallery.images("")] == ["left", "left", "right", "right"]
            guessed = [entry.id for entry in gallery.images("") if entry.side_guessed]
            assert gallery.relabel(guessed[:1], side="left") == 1
            assert [entry.side_guessed for entry in gallery.images("")] == [False, True, True, True]


def test_scoring_ignores_an_individuals_other_flank():
    rules = Rules.of(["a", "a", "a", "a", "b"], sides=["left", "right", "left", "", "right"])
    assert rules.pairs(np.array([0, 3]), np.arange(5))[1].toarray().tolist() == [[1, 1, 0, 0, 0], [0, 0, 0, 1, 0]]
