from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import crossview
from crossview import InputError
from crossview.data.names import made_up_name
from crossview.data.pictures.images import content_hash, read_image
from crossview.data.synthetic import write_people
from crossview.features.lomo import LomoExtractor
from crossview.training import train as training
from crossview.training import unlabelled


@pytest.fixture
def poor(quick_models, unseen, tmp_path):
    """Twelve named people, under a model of raw pixels."""
    gallery = crossview.Gallery(tmp_path / "poor", quick_models[0])
    gallery.add(sorted(unseen.iterdir())[:12])
    return gallery


@pytest.fixture
def trainings(monkeypatch, model):
    """Training gives a good model at once. This lists what it was given: labels, and different pairs, by image id."""
    calls = []

    def train(data, method, different, **options):
        labels = {int(Path(path).stem): name for path, name in zip(data.paths, data.identities, strict=True)}
        calls.append((labels, [tuple(int(Path(path).stem) for path in pair) for pair in different]))
        return model

    monkeypatch.setattr(training, "train", train)
    return calls


def test_a_better_model_is_taken_and_undo_goes_back(poor, trainings, model, people):
    poor.add(people / "person_0000", identity="person_0100", decided_by="model")
    poor.add(people / "person_0001", identity=made_up_name("individual_001", b""))
    poor.mark_unusable([42])
    with poor.changing("review") as change:
        for first, second, reply in (
            (37, 40, "different"),
            (37, 38, "different"),
            (37, 38, "same"),
            (37, 42, "different"),
        ):
            change.answer(first, second, reply)
    old, entries, stages = poor.model.fingerprint, poor.entries(), []
    done = poor.train(progress=lambda *stage: stages.append(stage))
    assert (done.switched, done.held_out, done.new_score > done.old_score) == (True, 12, True)
    assert (poor.model.fingerprint, poor.entries()) == (model.fingerprint, entries)
    labels, different = trainings[0]
    assert ([labels.get(number) for number in range(37, 43)], different) == ([""] * 5 + [None], [(37, 40)])
    assert sum(map(bool, labels.values())) == 36 - done.held_out
    assert ("Embedding the stored crops", 4, 4) in stages  # the comparison embedded the other 38
    poor.undo()
    assert poor.model.fingerprint == old


def test_after_training_each_picture_has_the_new_models_vector(poor, trainings, model, people):
    poor.add(people / "person_0000", decided_by="model", identity="person_0100")  # takes no part in the comparison
    assert poor.train().held_out
    entries = poor.entries()
    with poor._files.read() as record:
        stored = np.concatenate([block for _, block in record.vectors()])
    np.testing.assert_allclose(stored, model.embed([entry.path for entry in entries]), atol=1e-3)


def test_training_extracts_slow_features_once_and_an_erasure_forgets_them(poor, monkeypatch, tmp_path):
    described, describe = [], LomoExtractor.describe
    monkeypatch.setenv("CROSSVIEW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(LomoExtractor, "slow", True)
    monkeypatch.setattr(LomoExtractor, "describe", lambda *given: described.extend(given[1]) or describe(*given))
    for method in ("lomo+xqda", "lomo+kissme"):
        assert poor.train(method, force=True).switched
        assert len(described) == len(poor)
    (answer,) = poor.search(poor.entries([1])[0].path)
    assert answer.results[0].distance == pytest.approx(0, abs=1e-4)
    cached = {file.name.partition(".")[0] for file in crossview.FeatureCache().folder.iterdir()}
    erased = {content_hash(read_image(entry.path)) for entry in poor.images("person_0100")}
    poor.remove("person_0100")
    assert (
        {file.name.partition(".")[0] for file in crossview.FeatureCache().folder.iterdir()} == cached - erased != cached
    )


@pytest.mark.parametrize(("individuals", "held_out"), [(8, 0), (9, 8), (20, 10)])
def test_a_comparison_leaves_pairs_to_learn_from(model, tmp_path, individuals, held_out):
    gallery = crossview.Gallery(tmp_path / "pairs", model)
    for folder in sorted(write_people(tmp_path / "drawn", range(100, 100 + individuals)).iterdir()):
        gallery.add(sorted(folder.rglob("*.png"))[:2], identity=folder.name)
    assert gallery.train("lomo+xqda").held_out == held_out


def test_a_worse_model_is_not_taken(model, unseen, tmp_path):
    gallery = crossview.Gallery(tmp_path / "good", model)
    gallery.add(sorted(unseen.iterdir())[:8])
    done = gallery.train(crossview.XQDA(2), features="pixels")
    assert (done.switched, done.new_score < done.old_score, gallery.history()[0].kind) == (False, True, "add")
    assert sorted(file.name for file in gallery.folder.iterdir()) == ["gallery.lock", "gallery.model", "gallery.sqlite"]


def test_a_model_that_cannot_tell_strangers_is_not_taken(poor, trainings, model):
    model.calibration = None
    done = poor.train()
    assert (done.switched, done.new_score > done.old_score, "strangers" in done.summary) == (False, True, True)


def test_pictures_that_trained_the_old_model_prove_nothing(quick_models, unseen, tmp_path, trainings):
    gallery = crossview.Gallery(tmp_path / "own", quick_models[1])
    gallery.add(sorted(unseen.iterdir())[:10])
    done = gallery.train()
    assert (done.switched, done.old_score, trainings) == (False, None, [])
    assert gallery.train(force=True).switched


def test_an_erasure_or_an_exception_during_training_keeps_the_old_model(poor, trainings):
    old = poor.model.fingerprint

    def stop(stage, done, total):
        raise KeyboardInterrupt

    def erase(stage, done, total):
        if stage == "Embedding the stored crops" and len(poor) == 36:
            poor.remove("person_0100")

    with pytest.raises(KeyboardInterrupt):
        poor.train(progress=stop)
    with pytest.raises(InputError, match="erased during the training"):
        poor.train(progress=erase)
    assert (poor.model.fingerprint, poor.check().problems) == (old, ())


def test_different_pairs_are_never_guessed_to_be_one_individual(unseen, monkeypatch):
    data = crossview.read_dataset(unseen).subset(slice(24))
    data, guess, guesses = replace(data, identities=np.full(24, "")), unlabelled._guess, []

    def guess_and_stop(*arguments):
        guesses.append(guess(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(unlabelled, "_guess", guess_and_stop)
    with pytest.raises(KeyboardInterrupt):
        crossview.train(data, "fusion")
    together = np.argwhere(np.triu(guesses[0][:, None] == guesses[0], 1))
    with pytest.raises(KeyboardInterrupt):
        crossview.train(data, "fusion", different=data.paths[together].tolist())
    assert len(together) > 5
    assert not (guesses[1][together[:, 0]] == guesses[1][together[:, 1]]).any()
    with pytest.raises(InputError, match="not in the data"):
        crossview.train(data, "fusion", different=[(data.paths[0], "elsewhere.png")])


def test_a_model_that_learnt_from_no_pairs_must_gain_for_the_scorer_too(poor, trainings, model):
    model.learnt_from = replace(model.learnt_from, labelled_images=model.learnt_from.identities)
    done = poor.train()
    assert (done.switched, done.new_score > done.old_score, "by chance" in done.summary) == (False, True, True)
