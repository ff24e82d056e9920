import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from helpers import QUICK_HYBRID

import crossview
from crossview.data.images import read_image, resize
from crossview.model import methods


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


def test_a_method_that_cannot_export_names_one_that_can(model, tmp_path):
    with pytest.raises(crossview.InputError, match=r"lomo.*--method hybrid"):
        model.export(tmp_path / "m.onnx")
