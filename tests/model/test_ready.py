import os
import subprocess
import sys

import numpy as np
import pytest

import crossview
from crossview.data.pictures.images import read_image, resize
from crossview.features.base import Setup
from crossview.features.network import NetworkExtractor
from crossview.model import ready
from crossview.networks.person import person_graph
from crossview.networks.session import inference_session


@pytest.fixture(scope="module")
def person(person_networks):
    return crossview.load("person-fast")


def test_a_ready_model_recognises_people_and_exports(person, unseen, tmp_path):
    result = crossview.evaluate_model("Person-Fast", unseen)
    assert result.rank1 > 0.6
    assert person.calibration.pairs > 1000
    person.export(tmp_path / "m.onnx")
    images = np.stack([read_image(path) for path in crossview.read_dataset(unseen).paths[:3]])
    theirs = inference_session((tmp_path / "m.onnx").read_bytes()).run(None, {"images": images})[0]
    np.testing.assert_allclose(theirs, person.embed(images), atol=2e-3)


def test_a_gallery_keeps_its_model_when_the_name_changes_meaning(person, unseen, tmp_path, monkeypatch):
    paths = crossview.read_dataset(unseen).paths[:12].tolist()
    crossview.Gallery(tmp_path / "g", "person-fast").add(paths)
    monkeypatch.setitem(sys.modules["crossview.features.network"].PERSON_NETWORKS, "person-fast", ("0277", False))
    assert (later := crossview.load("person-fast")).fingerprint != person.fingerprint
    assert crossview.Gallery(tmp_path / "g", later).model.fingerprint == person.fingerprint
    monkeypatch.setenv("CROSSVIEW_NETWORKS", str(tmp_path))
    (answer,) = crossview.Gallery(tmp_path / "g").search(paths[5])
    assert (answer.results[0].path, answer.results[0].distance) == (paths[5], pytest.approx(0, abs=1e-4))


def test_the_quantised_person_network_stays_near_the_plain_one(person_networks, unseen, tmp_path):
    plain, (quantised,) = NetworkExtractor.of(person_graph("0277")), crossview.load("person").encoder.extractors
    assert quantised == NetworkExtractor.for_crops("person-int8", Setup(2.0)) != plain
    images = np.stack([resize(read_image(path), plain.size) for path in crossview.read_dataset(unseen).paths[:12]])
    assert b"DequantizeLinear" in quantised.graph.tobytes()
    assert np.square(quantised(images) - plain(images)).sum() < 0.05 * len(images) * plain(images).var(0).sum()
    model = crossview.train(unseen, "person-int8", out=tmp_path / "m")
    np.testing.assert_array_equal(crossview.load(tmp_path / "m").embed(images), model.embed(images))
    model.export(tmp_path / "m.onnx")
    theirs = inference_session((tmp_path / "m.onnx").read_bytes()).run(None, {"images": images})[0]
    assert (np.linalg.norm(theirs - model.embed(images), axis=1) < 0.01 * np.linalg.norm(theirs, axis=1)).all()


def test_a_file_wins_over_a_ready_model(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("person")
    assert crossview.load("person").fingerprint == model.fingerprint


def test_a_person_model_loads_neither_pytorch_nor_openvino(person, unseen):
    program = (
        "import sys, crossview; crossview.load('person-fast').embed(sys.argv[1]);"
        "print([name for name in ('torch', 'openvino', 'sklearn', 'numba') if name in sys.modules])"
    )
    path = crossview.read_dataset(unseen).paths[0]
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True, env=os.environ).strip() == "[]"


def test_the_animal_embedding_is_the_summary_beside_the_middle_of_a_middle_level(backbones):
    network = ready.animal_extractor(str(backbones / "dinov2"))
    features = np.random.default_rng(0).normal(size=(3, network.length)).astype(np.float32)
    summary, coat = features[:, -16:], features[:, :-16].reshape(3, 2, 4, 16)[:, 0, 1:3].mean(1)
    summary, coat = (part / np.linalg.norm(part, axis=1, keepdims=True) for part in (summary, coat))
    found = ready.untrained_encoder(network).from_features({network: features})
    np.testing.assert_allclose(found, np.hstack([summary, 0.75**0.5 * coat]) / 1.75**0.5, atol=1e-6)
