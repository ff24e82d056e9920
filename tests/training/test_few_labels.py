import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from scipy import stats

import crossview
from crossview import Dataset, InputError
from crossview.data.names import made_up_name
from crossview.data.pictures.images import read_image, resize
from crossview.data.pictures.table import Pictures
from crossview.data.reading import confirmed_only
from crossview.data.synthetic import write_people
from crossview.features.base import RawPixels
from crossview.features.extract_step import Extract
from crossview.model.accuracy import Accuracy, LearntFrom
from crossview.networks.session import inference_session
from crossview.protocols.label_budgets import Budget, parse_labels
from crossview.runtime.onnx_graph import Graph
from crossview.training.examples import Examples
from crossview.training.recipe import BranchRecipe
from crossview.training.unfitted import Learn
from crossview.training.unlabelled import individuals, with_guesses
from crossview.training.validation import make_folds


def with_labels(folder, count, **columns):
    """The folder's images, with the identities of only the first `count` people."""
    data = crossview.read_dataset(folder)
    known = np.isin(data.identities, data.identity_names[:count])
    return replace(data, identities=np.where(known, data.identities, ""), **columns)


def assert_stores_and_exports(model, unseen, tmp_path):
    images = np.stack([read_image(path) for path in crossview.read_dataset(unseen).paths[:3]])
    model.save(tmp_path / "m.model")
    loaded = crossview.load(tmp_path / "m.model")
    assert loaded.learnt_from == model.learnt_from
    np.testing.assert_array_equal(loaded.embed(images), model.embed(images))
    loaded.export(tmp_path / "m.onnx")
    theirs = inference_session((tmp_path / "m.onnx").read_bytes()).run(None, {"images": images})[0]
    np.testing.assert_allclose(theirs, model.embed(images), atol=0.02)


def test_every_amount_of_labels_beats_the_ready_model(person_networks, people, tmp_path):
    ready, *trained = crossview.benchmark(people, "person-fast", labels="ready,none,3,all", trials=1)
    assert [result.label for result in trained] == [
        "person-fast (no labels)",
        "person-fast (3 identities)",
        "person-fast",
    ]
    assert all(result.mean_ap > ready.mean_ap + 0.02 for result in trained)
    crossview.write_report([ready, *trained], tmp_path / "r.html")
    assert "What more labels bring" in (tmp_path / "r.html").read_text()


def test_unlabelled_images_give_a_calibrated_model_and_no_accuracy(person_networks, people, unseen, tmp_path):
    model = crossview.train(with_labels(people, 0), "person-fast")
    assert model.accuracy is None
    assert replace(model.learnt_from, groups=0) == LearntFrom(0, 0, 120, 0, 3)
    assert 30 <= model.learnt_from.groups <= 55
    scores = crossview.evaluate_model(model, unseen).open_set
    assert scores.false_alarm < 0.15 < 0.5 < scores.found
    assert_stores_and_exports(model, unseen, tmp_path)


def test_the_accurate_preset_averages_two_views_and_exports(person_networks, people, unseen, tmp_path):
    model = crossview.train(with_labels(people, 3).subset(slice(9)), "person-accurate")
    (both,), (plain,) = model.encoder.extractors, crossview.load("person").encoder.extractors
    images = np.stack([resize(read_image(path), plain.size) for path in crossview.read_dataset(unseen).paths[:3]])
    padded = np.pad(images[:, :, ::-1], ((0, 0), (4, 4), (18, 18), (0, 0)), "edge")
    expected = (plain(images) + plain(np.stack([resize(image, plain.size) for image in padded]))) / 2
    assert np.square(both(images) - expected).sum() < 0.2 * np.square(plain(images) - expected).sum()
    assert model.calibration is not None
    assert_stores_and_exports(model, unseen, tmp_path)


def test_training_reports_its_accuracy_beside_the_untrained_one(person_networks, people, tmp_path, run):
    status, out, _ = run("train", people, "--method", "person-fast", "--out", tmp_path / "m")
    accuracy = crossview.load(tmp_path / "m").accuracy
    assert status == 0
    assert "Learnt from 120 images of 40 identities" in out
    assert f"untrained, rank-1 {accuracy.untrained_rank1:.1%}" in out
    assert accuracy.untrained_mean_ap < accuracy.mean_ap


def test_fusion_with_a_few_labels_beats_its_features_and_prints_no_accuracy(unseen, tmp_path, run):
    few = write_people(tmp_path / "few", range(6))
    assert "no accuracy to report" in run("train", few, "--out", tmp_path / "m")[1]
    test = crossview.read_dataset(unseen)
    test = test.subset(np.isin(test.identities, test.identity_names[:10]))
    plain = crossview.evaluate_model(crossview.train(few, "gog+euclidean"), test)
    assert crossview.evaluate_model(tmp_path / "m", test).mean_ap > plain.mean_ap


def test_classic_learners_name_the_presets(people, caplog):
    with pytest.raises(InputError, match=r"needs labelled images.*person, person-fast, animal and fusion"):
        crossview.train(with_labels(people, 0), "lomo+xqda")
    assert crossview.train(with_labels(people, 4), "lomo+xqda").learnt_from == LearntFrom(4, 12)
    assert "leaves out the 108 unlabelled images" in caplog.text
    assert "With 4 identities, lomo+xqda may be worse" in caplog.text


def test_long_features_are_whitened_into_a_small_model(people, unseen, tmp_path):
    model = crossview.train(with_labels(people, 4), "pixels+shrunk")
    assert model.dimensions == 4096
    assert_stores_and_exports(model, unseen, tmp_path)
    assert (tmp_path / "m.model").stat().st_size < 3e6


def test_a_users_network_is_adapted_with_its_own_preprocessing(people, unseen, tmp_path, run):
    graph, rng = Graph("random"), np.random.default_rng(0)
    values = graph.input("images", np.float32, [2, 3, 64, 24])
    for shape in (12, 3, 3, 3), (16, 12, 3, 3):
        values = values.apply("Conv", rng.normal(size=shape), strides=[2, 2]).apply("Relu")
    graph.output("embedding", values.apply("GlobalAveragePool").apply("Flatten"), [2, 16])
    onnx.save(graph.model(), tmp_path / "net.onnx")
    options = "--method", "network", "--backbone", tmp_path / "net.onnx"
    assert run("train", people, *options, "--out", tmp_path / "a")[0] == 0
    own = "--channels", "bgr", "--mean", 0, 0, 0, "--deviation", 0.004, 0.004, 0.004
    assert run("train", people, *options, *own, "--out", tmp_path / "b")[0] == 0
    default, model = crossview.load(tmp_path / "a"), crossview.load(tmp_path / "b")
    assert default.fingerprint != model.fingerprint
    assert model.accuracy.mean_ap > model.accuracy.untrained_mean_ap
    (tmp_path / "net.onnx").unlink()
    assert_stores_and_exports(model, unseen, tmp_path)
    assert "pass --method network" in run("train", people, *options[2:], "--out", tmp_path / "c")[2]


def test_a_backbone_that_tells_nobody_apart_gets_no_worse_without_labels(people, backbones, tmp_path, run):
    options = "--method", "animal", "--backbone", backbones / "dinov2", "--trials", 1, "--json", "-"
    ready, unlabelled = json.loads(run("benchmark", people, "--labels", "ready", "--labels", "none", *options)[1])
    assert (ready["labels"], unlabelled["labels"]) == ("ready", 0)
    assert unlabelled["mean_ap"] >= ready["mean_ap"] - 1e-4


def test_animal_adapts_another_backbone_without_labels(tmp_path):
    """Random weights still tell colours apart, if the layers are wide enough."""
    import torch
    import transformers as hf

    torch.manual_seed(0)
    config = hf.ResNetConfig(embedding_size=32, hidden_sizes=[64] * 4, depths=[1] * 4)
    hf.ResNetModel(config).save_pretrained(backbone := tmp_path / "resnet")
    people = write_people(tmp_path / "people", range(100))
    ready, unlabelled = crossview.benchmark(people, "animal", backbone=backbone, labels="ready,none", trials=1)
    assert unlabelled.mean_ap > ready.mean_ap + 0.1


def crowd(identities, tracks=None, cameras=None):
    """Clear vectors of 12 people, four of each under two cameras, and a baseline that reads them."""
    rng, source = np.random.default_rng(0), Extract(RawPixels())
    vectors = np.repeat(rng.normal(size=(12, 40)), 4, 0) + 0.2 * rng.normal(size=(48, 40))
    dataset = Dataset.from_columns(range(48), identities, cameras or [0, 0, 1, 1] * 12, tracks)
    baseline = BranchRecipe("plain", (source,), Learn("shrunk"), is_baseline=True)
    return baseline, Examples({source.extractor: vectors.astype(np.float32)}, dataset, np.arange(48))


def test_a_held_out_identity_never_trains_through_its_unlabelled_images():
    people = np.arange(48) // 4
    examples, learnt_from = with_guesses(*crowd(np.where(np.arange(48) % 2, people.astype(str), "")))
    assert examples.identities.tolist() == people.astype(str).tolist()
    assert learnt_from == LearntFrom(12, 24, 24, 0, 2, 12)
    folds = make_folds(examples, halves=False)
    assert len(folds) == 3
    for fold in folds:
        assert (fold.validation.rows % 2).all()
        assert not set(people[fold.train.rows]) & set(people[fold.validation.rows])


def test_further_inputs_find_the_pairs_that_the_baseline_misses():
    rng, (weak, clear) = np.random.default_rng(0), (Extract(RawPixels((side, side))) for side in (20, 24))
    features = {
        source.extractor: np.float32(np.repeat(rng.normal(size=(60, 80)), 2, 0) + noise * rng.normal(size=(120, 80)))
        for source, noise in ((weak, 3), (clear, 0.2))
    }
    examples = Examples(features, Dataset.from_columns(range(120), [""] * 120, [0, 1] * 60), np.arange(120))
    baseline = BranchRecipe("plain", (weak,), Learn("shrunk"), is_baseline=True)
    alone, helped = (
        with_guesses(replace(baseline, matching_inputs=inputs), examples)[0].identities for inputs in ((), (clear,))
    )
    assert (alone[::2] == alone[1::2]).sum() < 20 < 50 < (helped[::2] == helped[1::2]).sum()


def test_the_names_of_tracks_are_no_labels():
    names = [made_up_name("track", bytes([row // 2])) for row in range(48)]
    baseline, given = crowd(names, names)
    examples, learnt_from = with_guesses(baseline, replace(given, dataset=confirmed_only(given.dataset)))
    assert learnt_from == LearntFrom(0, 0, 48, 24, 2, 12)
    assert individuals(examples) == pytest.approx(0.4 * 12)
    assert individuals(given) == pytest.approx(0.2 * 24)


def test_the_uncertainty_is_wilsons_interval_over_identities():
    expected = stats.binomtest(45, 60).proportion_ci(method="wilson")
    assert Accuracy(0.75, 0.8, 3, 20, 400).rank1_range == pytest.approx(tuple(expected), abs=1e-4)
    assert "rank-1" not in str(Accuracy(0.81, 0.9, 3, 3, 6))


def test_a_budget_hides_labels_but_keeps_tracks_apart():
    people = np.arange(24) // 4
    images = Pictures.unopened(Dataset.from_columns(range(24), people, [0, 0, 1, 1] * 6, ["t"] * 24))
    told = {count: Budget(count, hide_cameras=True).apply(images, np.arange(16), 0) for count in (0, 1, 3)}
    names = [set(told[count][0].dataset.identity_names) for count in told]
    assert set() == names[0] < names[1] < names[2] < set("0123")
    assert told[0][0].dataset.track_codes().max() == 11
    assert not told[0][0].dataset.camera_names.size
    assert len(Budget(3, only_labelled=True).apply(images, np.arange(16), 0)[1]) == 12
    with pytest.raises(InputError, match="4 training identities, fewer than the 5"):
        Budget(5).apply(images, np.arange(16), 0)
    assert parse_labels(["Ready, none", 8, "all"]) == ["ready", 0, 8, "all"]
    with pytest.raises(InputError, match=r"labels must be .* not '8,-3'"):
        parse_labels([8, "-3"])
