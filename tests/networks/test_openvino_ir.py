import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from plain_ir import run_ir, write_small_ir

from crossview.networks.downloads import PERSON_NETWORKS, network_files
from crossview.networks.graphs import stripe_weights
from crossview.networks.openvino_ir import translate
from crossview.networks.person import person_graph
from crossview.networks.session import Session, inference_session
from crossview.runtime.errors import InputError


def test_a_batch_gives_what_pytorch_gives_for_each_image(tmp_path):
    files = write_small_ir(tmp_path)
    model = translate(*files)
    onnx.checker.check_model(model, full_check=True)
    images = np.random.default_rng(1).uniform(0, 255, (3, 3, 32, 16)).astype(np.float32)
    found = inference_session(model.SerializeToString()).run(None, {model.graph.input[0].name: images})[0]
    expected = [run_ir(*files, image[None])[-1][1][0] for image in images]
    assert [entry.version for entry in model.opset_import] == [18]
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('type="Sigmoid"', 'type="Swish"', r"unknown kind of operation in layer \d+ \(Swish\)"),
        ("INSIDE_SQRT", "OUTSIDE_SQRT", "eps_mode=OUTSIDE_SQRT"),
        ("</net>", "", "not a whole OpenVINO network"),
        ('offset="0"', 'offset="99999"', "not a whole OpenVINO network"),
    ],
)
def test_what_cannot_be_translated_is_named(tmp_path, old, new, message):
    xml, weights = write_small_ir(tmp_path)
    xml.write_text(xml.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        translate(xml, weights)


@pytest.mark.parametrize("network", PERSON_NETWORKS)
def test_the_person_networks_give_what_pytorch_gives(network):
    folder = os.environ.get("CROSSVIEW_NETWORKS")
    if not folder or not Path(folder, PERSON_NETWORKS[network][0].name).exists():
        pytest.skip("CROSSVIEW_NETWORKS does not hold the network")
    image = np.random.default_rng(0).integers(256, size=(1, 16, 8, 3), dtype=np.uint8).repeat(16, 1).repeat(16, 2)
    layers = run_ir(*network_files(network), image[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32))
    maps = {tuple(value.shape[2:]): value[0].flatten(1).numpy() for kind, value in layers if kind == "ReLU"}
    stripes = [(maps[grid] @ stripe_weights(*grid, 8)).T.ravel() for grid in ((32, 16), (16, 8))]
    expected = np.concatenate([*stripes, layers[-1][1][0]])
    np.testing.assert_allclose(Session(person_graph(network))(image)[0], expected, atol=2e-3, rtol=1e-3)
