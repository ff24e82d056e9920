"""Figures that crossview reports, against ones worked out apart from it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from helpers import noise

import crossview
from crossview.data.synthetic import write_people


def test_the_printed_accuracy_is_that_on_unseen_people(tmp_path):
    known = crossview.read_dataset(write_people(tmp_path / "known", range(90), cameras=2))
    printed = crossview.train(known, "pixels+xqda").accuracy
    # Each fold learns from 60 people, and is scored on 30.
    like_a_fold = crossview.train(known.subset(slice(120)), "pixels+xqda")
    others = [write_people(tmp_path / str(first), range(first, first + 30), cameras=2) for first in (100, 130, 160)]
    measured = np.mean([crossview.evaluate_model(like_a_fold, folder).rank1 for folder in others])
    assert 0.2 < measured < 0.8
    assert printed.rank1 == pytest.approx(measured, abs=0.12)


def test_shuffled_labels_score_at_chance(people):
    dataset = crossview.read_dataset(people)
    shuffled = replace(dataset, identities=np.random.default_rng(0).permutation(dataset.identities))
    assert crossview.train(shuffled, "lomo+xqda").accuracy.rank1 < 0.15


@pytest.mark.parametrize("name", ["dinov2", "resnet"])
def test_a_backbone_gets_standardised_rgb(backbones, name):
    features = crossview.Backbone(backbones / name)
    image = noise(0, *features.extractor().size) // np.array([1, 2, 8], np.uint8)
    prepared = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        network = transformers.AutoModel.from_pretrained(backbones / name)
        summary = network(torch.tensor(prepared.transpose(2, 0, 1)[None], dtype=torch.float32)).pooler_output.ravel()
    np.testing.assert_allclose(features.transform(image)[0, -len(summary) :], summary, rtol=1e-3, atol=1e-5)


def test_reranked_scores_are_those_of_the_reranked_distances(model, unseen):
    dataset, rows = crossview.read_dataset(unseen), np.arange(60)
    distances = crossview.Reranker(model.embed(dataset.paths)).distances_to(rows)(rows)
    expected = crossview.evaluate(distances, dataset.identities, dataset.identities, dataset.cameras, dataset.cameras)
    assert crossview.evaluate_model(model, unseen, rerank=True).mean_ap == pytest.approx(expected.mean_ap)
    assert crossview.evaluate_model(model, unseen).mean_ap != pytest.approx(expected.mean_ap)


def test_open_set_scores_follow_the_rate_that_is_asked_for(people):
    strict, loose = (
        crossview.benchmark(people, "lomo+xqda", trials=1, open_set=True, false_alarm=rate)[0].open_set
        for rate in (0.01, 0.6)
    )
    assert strict.false_alarm < 0.15 < 0.35 < loose.false_alarm < 0.9
    assert 0 < strict.found < loose.found
