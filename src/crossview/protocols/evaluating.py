"""Scoring a saved model."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from crossview.data.dataset import Dataset
from crossview.data.pictures.copies import without_conflicts
from crossview.data.pictures.survey import survey
from crossview.data.pictures.table import Pictures
from crossview.data.reading import read_truth
from crossview.data.splits import choose_protocol, whole_trial
from crossview.features.extraction import extract
from crossview.matching.calibration import check_false_alarm
from crossview.model.marking import foregrounds, marks_of
from crossview.model.model import Model, as_model
from crossview.protocols.results import Result
from crossview.protocols.scoring import Scoring, score_trial
from crossview.runtime import defaults
from crossview.runtime.files import StrPath
from crossview.runtime.progress import log, task
from crossview.runtime.resources import batches


def evaluate_model(
    model: Model | StrPath,
    data: StrPath | Dataset,
    *,
    protocol: str | None = None,
    rerank: bool = False,
    by_track: bool = False,
    false_alarm: float = defaults.FALSE_ALARM,
    skip_unreadable: bool = False,
    skip_trained: bool = False,
) -> Result:
    """Score all of `data`, or its test split where it names one. Images that trained the model are refused.

    >>> crossview.evaluate_model(model, "unseen/").rank1 > 0.5
    True
    """
    check_false_alarm(false_alarm)
    model, dataset = as_model(model), read_truth(data, protocol)
    model.encoder.check_installed()
    protocol = choose_protocol(dataset, protocol)
    trial = whole_trial(dataset, protocol)
    images = survey(dataset.subset(trial.test), skip_unreadable, miniatures=True)
    # Where a data set's test images are looked for among its training images, those are meant to have trained.
    kept = images.dataset.splits == "train"
    if np.isin(images.hashes[kept], list(model.training_hashes)).any():
        log.info("The gallery trained this model, so these figures are for individuals that it knows.")
    kept[~kept] = model.unseen(images.subset(~kept), skip_trained)
    images = images.subset(kept & trusted_rows(images))
    # Rows that were left out leave the trial, and the rest are renumbered.
    rows = trial.test[images.rows]
    rounds = [
        (np.flatnonzero(np.isin(rows, query)), np.flatnonzero(np.isin(rows, gallery)))
        for query, gallery in trial.rounds
    ]
    trial = replace(trial, rounds=rounds)
    vectors, marks = embed_in_batches(model, images.subset(trial.test))
    scoring = Scoring(rerank, by_track, false_alarm, tuning=model.marks_tuning)
    score, example = score_trial(images, trial, vectors, scoring, model.calibration, marks=marks)
    name = "all against all" if protocol == "random" else protocol
    return Result(model.method, name, dataset.describe(), [score], rerank, by_track, example=example)


def embed_in_batches(model: Model, images: Pictures) -> tuple[NDArray[np.float32], NDArray[np.object_] | None]:
    """The vectors, and the marks if the model has any. It holds the features of only one batch at a time."""
    paths, hashes, parts = images.images, images.hashes.tolist(), []
    outlines = []
    with task("Embedding", len(paths)) as advance:
        for part in batches(len(paths)):
            features = extract(model.encoder.extractors, paths[part], hashes[part])
            parts.append(model.encoder.from_features(features))
            if model.encoder.has_marks:
                outlines.append(foregrounds(model.encoder, features))
            advance(len(parts[-1]))
    return np.concatenate(parts), marks_of(paths, np.concatenate(outlines)) if outlines else None


def trusted_rows(images: Pictures) -> NDArray[np.bool_]:
    """Without pictures that are filed under two identities. A published benchmark is scored as it is distributed."""
    return np.ones(len(images.dataset), bool) if images.dataset.benchmark else without_conflicts(images)
