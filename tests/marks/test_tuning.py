"""What training learns about marks, on made-up keypoints."""

from dataclasses import replace

import numpy as np
import pytest
from coats import animal_models, write_herd

import crossview
from crossview.evaluation.retrieval import Rules
from crossview.marks.descriptors import unit
from crossview.marks.layout import DIMENSIONS, KEYPOINTS, LENGTH, MARK, SKETCH_BYTES
from crossview.marks.tuning import UNTUNED, Tuning
from crossview.training import tuning_marks
from crossview.training.tuning_marks import HeldOut, discriminant, tuned

PEOPLE = np.repeat(np.arange(8), 3)
NUISANCE = 4


def fold(seed, coats=PEOPLE, vector_noise=0.5, nuisance=0.0):
    """Pictures with the same one of the `coats` share their marks, but for changes in the first few dimensions."""
    rng, marks = np.random.default_rng(seed), []
    places, looks = rng.uniform(0, 40, (8, 60, 2)), rng.normal(size=(8, 60, DIMENSIONS)) + 1
    for coat in coats:
        table, noise = np.zeros(60, MARK), rng.normal(size=(60, DIMENSIONS))
        noise[:, :NUISANCE] *= 1 + nuisance
        table["kind"], table["frame"] = KEYPOINTS, np.c_[places[coat], np.ones(60), np.zeros(60)]
        table["descriptor"] = LENGTH * unit(looks[coat] + 0.5 * noise)
        marks.append(bytes(SKETCH_BYTES) + table.tobytes())
    vectors = rng.normal(size=(8, 16))[PEOPLE] + vector_noise * rng.normal(size=(len(PEOPLE), 16))
    return HeldOut(np.array(marks, object), np.float32(vectors), Rules.of(PEOPLE))


def test_nothing_changes_without_a_gain():
    assert tuned([fold(0), fold(1)]) is UNTUNED


def test_a_fold_in_which_nobody_has_a_match_is_passed_over():
    strangers = replace(fold(2), rules=Rules.of(np.arange(len(PEOPLE))))
    assert tuned([strangers, *(fold(seed, coats=np.tile(np.arange(8), 3)) for seed in range(2))]).weight == 0


def test_marks_that_mislead_lose_their_weight():
    assert tuned([fold(seed, coats=np.tile(np.arange(8), 3)) for seed in range(2)]).weight == 0


def test_a_discriminant_damps_what_changes_within_individuals_and_is_kept_if_others_gain():
    folds = [fold(seed, vector_noise=9, nuisance=12) for seed in range(3)]
    gains = np.linalg.norm(discriminant(folds)[KEYPOINTS], axis=1)
    assert gains[:NUISANCE].max() < 0.6 * gains[NUISANCE:].min()
    learnt, unseen = tuned(folds), fold(9, vector_noise=9, nuisance=12)
    plain, mapped = (unseen.precisions(unseen.leads(one), learnt).mean() for one in (UNTUNED, learnt))
    assert mapped > plain + 0.05


def test_a_trained_model_keeps_its_tuning_and_ranks_by_it(backbones, monkeypatch, tmp_path):
    animal_models(backbones, monkeypatch)
    herd, seen = write_herd(tmp_path, animals=9), []
    turned = np.float32([np.eye(DIMENSIONS)[::-1]] * 2)
    monkeypatch.setattr(tuning_marks, "tuned", lambda folds: seen.extend(folds) or Tuning(0.0, turned))
    crossview.train(herd, "animal-no-hybrid", backbone=backbones / "dinov2", out=tmp_path / "herd.model")
    assert sum(len(one.marks) for one in seen) == 18
    assert all(one.precisions(one.leads(UNTUNED), Tuning(27.0)) == pytest.approx(1) for one in seen)
    model = crossview.load(tmp_path / "herd.model")
    assert model.marks_tuning.weight == 0
    assert np.array_equal(model.marks_tuning.discriminant, turned)
    (gallery := crossview.Gallery(tmp_path / "gallery", model)).add(herd)
    distances = [hit.distance for hit in gallery.search_from(1, top=17).results]
    assert distances == sorted(distances)
