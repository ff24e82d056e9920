"""From labelled images to a model."""

from pathlib import Path

import numpy as np

from crossview.data.dataset import Dataset
from crossview.data.reading import read_dataset
from crossview.data.survey import survey, usual_aspect
from crossview.features.extraction import extract
from crossview.hybrid.settings import HybridSettings
from crossview.metric.pairs import Pairs
from crossview.model.fitting import Fitter
from crossview.model.methods import Method, Planner, canonical_name, check_training_memory
from crossview.model.model import Model
from crossview.model.storage import MODEL_FILE
from crossview.model.validation import CrossValidation
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath, remove_leftovers
from crossview.runtime.outputs import check_outputs
from crossview.runtime.progress import log

#: Whole or half written. The folder may hold the user's own files too.
_OWN_CHECKPOINTS = f"*{'[0-9a-f]' * 16}.checkpoint*"


def planner_for(training: Dataset, backbone: StrPath | None) -> Planner:
    return Planner(usual_aspect(training), training.image_size, None if backbone is None else str(backbone))


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed must be a whole number from 0 to {2**32 - 1}, not {seed}.")


def fit_model(validation: CrossValidation, method: Method, hashes: np.ndarray) -> Model:
    """Fit all of the validation's rows. The model has an accuracy and a calibration if the validation is full."""
    fitter, rows, choice = validation.fitter, validation.rows, validation.choose(method)
    encoder, spread = fitter.fit(method, rows, choice.ridges, choice.weights)
    dimensions = fitter.embed(encoder, rows[:1]).shape[1]
    model = Model(method.name, encoder, dimensions, fitter.seed, frozenset(hashes[rows].tolist()))
    if validation.full:
        model.accuracy, model.calibration = validation.accuracy(choice, hashes), validation.calibration(choice, spread)
    return model


def train(
    data: StrPath | Dataset,
    method: str | HybridSettings = defaults.METHOD,
    seed: int = 0,
    *,
    backbone: StrPath | None = None,
    protocol: str | None = None,
    skip_unreadable: bool = False,
    checkpoints: StrPath | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
) -> Model:
    """Fit every identity in `data`, or its train split where it names one.

    The model's accuracy and calibration come from cross-validation over those identities. With a
    `checkpoints` folder of its own an interrupted run resumes. The checkpoints are deleted last,
    after the model is saved to `out` if that is given. `protocol` chooses CUHK03's boxes.
    """
    check_seed(seed)
    if isinstance(method, str):
        canonical_name(method)
    dataset = read_dataset(data, protocol)
    check_outputs([(out, MODEL_FILE)], dataset.files, overwrite)
    dataset = dataset.subset(dataset.training_rows())
    if not len(dataset):
        raise InputError("The data has no train split, only images for testing. Add one, or remove the splits.")
    Pairs.of(dataset.identities)
    plan = planner_for(dataset, backbone).plan(method)
    check_training_memory([plan], len(dataset))
    images = survey(dataset, skip_unreadable)
    dataset, rows = images.dataset, np.arange(len(images.dataset))
    log.info("Training %s on %d images of %d identities", plan.name, len(dataset), len(dataset.identity_names))
    features = extract(plan.extractors, images.images, images.hashes.tolist())
    folder = None if checkpoints is None else Path(checkpoints)
    model = fit_model(CrossValidation(Fitter(features, dataset, seed, folder), rows), plan, images.hashes)
    if model.calibration is None:
        log.warning(
            "Too few identities to cross-validate: the model ranks, but cannot tell strangers until it is calibrated."
        )
    if out is not None:
        model.save(out, overwrite=overwrite)
    if folder is not None and folder.is_dir():
        remove_leftovers(folder)
        for file in folder.glob(_OWN_CHECKPOINTS):
            file.unlink()
        if not any(folder.iterdir()):
            folder.rmdir()
    return model
