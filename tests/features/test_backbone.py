import shutil

import numpy as np
import pytest
import torch
from helpers import noise

import crossview
from crossview.features import backbone
from crossview.features.pooling import foreground, pool_stripes


@pytest.mark.parametrize("name", ["dinov2", "resnet"])
def test_a_local_backbone_gives_blocks_that_do_not_depend_on_the_batch(backbones, name):
    features, images = crossview.Backbone(backbones / name), [noise(seed) for seed in range(10)]
    vectors = features.transform(images)
    assert vectors.shape == (10, sum(features.block_lengths))
    np.testing.assert_allclose(features.transform(images[9]), vectors[9:], atol=1e-4)


def test_square_crops_are_not_squeezed(backbones):
    assert [crossview.Backbone(backbones / "dinov2", aspect=aspect).extractor().size for aspect in (2.6, 1)] == [
        (252, 98),
        (224, 224),
    ]


def test_a_model_refuses_other_weights_and_finds_moved_ones(backbones, people, tmp_path, monkeypatch):
    folder = shutil.copytree(backbones / "dinov2", tmp_path / "backbone")
    model = crossview.train(people, "dinov2+xqda", backbone=folder)
    expected = model.embed(noise(0))
    shutil.copy(backbones / "other/model.safetensors", folder)
    backbone._network.cache_clear()
    with pytest.raises(crossview.InputError, match="does not hold the weights"):
        model.embed(noise(0))
    monkeypatch.setenv("CROSSVIEW_BACKBONE", str(backbones / "dinov2"))
    np.testing.assert_array_equal(model.embed(noise(0)), expected)


def test_the_wrong_family_is_refused(backbones, people):
    with pytest.raises(crossview.InputError, match="Give a resnet"):
        crossview.train(people, "resnet+xqda", backbone=backbones / "dinov2")


def test_foreground_follows_what_the_middle_looks_like():
    tokens = torch.zeros(1, 6, 7, 2)
    tokens[..., 0] = 1
    tokens[:, :, 2:5] = tokens[:, 0, 0] = torch.tensor([0.0, 1.0])  # a body, and an arm at the edge
    weights = foreground([tokens])[0]
    assert weights[0, 0] == weights[3, 3] > 0.9
    assert weights[3, 0] < 0.3


def test_stripes_are_weighted_means():
    grid = torch.tensor([[1.0, 5.0], [2.0, 10.0]])[None, :, :, None]
    assert pool_stripes(grid, torch.tensor([[[3.0, 1.0], [1.0, 1.0]]]), 2).tolist() == [[2.0, 6.0]]
