import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import QUICK_HYBRID, noise

import crossview
from crossview.data.images import read_image, resize
from crossview.model import graph, methods


@pytest.mark.parametrize("method", ["hybrid", "fusion-pretrained", "resnet+nfst"])
def test_onnx_runtime_agrees_at_any_batch_and_size(method, people, backbones, tmp_path, monkeypatch):
    monkeypatch.setattr(
        methods, "HYBRID", replace(QUICK_HYBRID, descriptors=("gaussians-hsv", "gaussians-balanced"), dimensions=(4, 4))
    )
    # As when cross-validation has given all the weight to the backbone.
    fusion = methods.Planner._fusion
    monkeypatch.setattr(methods.Planner, "_fusion", lambda self, pretrained: fusion(self, pretrained)[2:3])
    model = crossview.train(people, method, backbone=backbones / ("resnet" if "resnet" in method else "dinov2"))
    model.export(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    images = [read_image(path) for path in crossview.read_dataset(people).paths]
    for count, size in ((1, (31, 20)), (14, (400, 173)), (100, (128, 48))):
        batch = np.stack([resize(image, size) for image in images[:count]])
        theirs, ours = session.run(None, {"images": batch})[0], model.embed(batch)
        assert (np.linalg.norm(theirs - ours, axis=1) < 0.03 * np.linalg.norm(ours, axis=1)).all()
    assert json.loads(session.get_modelmeta().custom_metadata_map["calibration"])["pairs"] == model.calibration.pairs
    assert crossview.__path__[0].encode() not in (tmp_path / "m.onnx").read_bytes()


@pytest.mark.parametrize("source", [(128, 48), (31, 20), (400, 173), (1, 1)])
@pytest.mark.parametrize("target", [(128, 48), (252, 98)])
def test_the_graph_resizes_exactly_as_pillow_does(source, target):
    image = noise(0, *source)
    across_then_down = resize(resize(image, (source[0], target[1])), target)
    np.testing.assert_array_equal(graph.resize(torch.tensor(image)[None], target)[0], across_then_down)


def test_a_method_that_cannot_export_names_one_that_can(model, tmp_path):
    with pytest.raises(crossview.InputError, match=r"lomo.*--method hybrid"):
        model.export(tmp_path / "m.onnx")
