"""From recipes to models: the one way of fitting, for `train` and `benchmark` alike."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from crossview.data.labels import Codes, Rows
from crossview.data.pictures.copies import near_copy_codes
from crossview.data.pictures.table import Pictures
from crossview.data.times import is_instant
from crossview.features.extraction import Features
from crossview.model.encoder import Branch, Encoder
from crossview.model.model import Model
from crossview.runtime.errors import EstimatorError
from crossview.runtime.files import StrPath, real_path
from crossview.runtime.progress import log
from crossview.training.calibrating import calibration
from crossview.training.carrying_over import carried_over, has_ready_calibration
from crossview.training.examples import Examples
from crossview.training.fitting import fit_branch, fit_inputs
from crossview.training.recipe import Recipe
from crossview.training.tuning_marks import tune_marks
from crossview.training.unlabelled import individuals, with_guesses
from crossview.training.validation import Choice, accuracy, cross_validate, make_folds, validate_branch

#: Fewer labelled identities than this calibrate worse than the ready model's own calibration, carried over.
_ENOUGH_TO_CALIBRATE = 60


def fit_models(
    recipes: Sequence[Recipe],
    images: Pictures,
    features: Features,
    rows: Rows,
    seed: int,
    *,
    assess: bool = True,
    checkpoints: StrPath | None = None,
    different: Rows | None = None,
) -> Iterator[Model]:
    """One model per recipe, fitted on these `rows` of `images` and `features`. Equal branches are fitted once.

    With `assess`, cross-validation also gives each model an accuracy and a calibration.
    `different` (m, 2) are rows that the grouping of unlabelled images must keep apart.
    """
    copies = np.full(len(images.dataset), -1)
    copies[rows] = near_copy_codes(images.subset(rows), across_cameras=True)
    times = _instants(images)
    dataset = replace(images.dataset, tracks=_with_bursts(images.dataset.tracks, copies), times=times)
    folder = None if checkpoints is None else real_path(checkpoints)
    given = Examples(features, dataset, rows, seed, folder, different=different)
    guess, fold, validate, fit = cache(with_guesses), cache(make_folds), cache(validate_branch), cache(fit_branch)
    for recipe in recipes:
        examples, learnt_from = guess(recipe.baseline, given)
        recipe = recipe.for_individuals(individuals(examples))
        carries_over = learnt_from.identities < _ENOUGH_TO_CALIBRATE and has_ready_calibration(recipe)
        folds = fold(examples, assess, carries_over and examples.guessed is not None)
        if assess and not folds and examples.guessed is not None:
            # Its own guesses show how far apart strangers are. They choose no setting, and give no accuracy.
            recipe, folds = recipe.with_middle_ridges(), fold(examples, assess, True)
        choice, failure = Choice.default(recipe), None
        if folds and (assess or recipe.has_choices):
            try:
                choice = cross_validate(recipe, folds, partial(validate, folds=folds))
            except EstimatorError as error:
                failure = str(error)
        branches, variance = [], 0.0
        for branch, ridge, weight in zip(recipe.branches, choice.ridges, choice.weights, strict=True):
            if weight > 0:
                steps, branch_variance = fit(branch, ridge, examples)
                branches.append(Branch(branch.name, steps, weight))
                variance += weight * branch_variance
        if failure:
            log.warning("Cross-validation is left out, since a fold is too small. %s", failure)
        encoder = Encoder(tuple(branches))
        dimensions = examples.at(rows[:1]).embed(encoder).shape[1]
        hashes = frozenset(images.hashes[examples.rows].tolist())
        model = Model(recipe.name, encoder, dimensions, seed, hashes, learnt_from=learnt_from)
        if encoder.has_marks:
            model.marks_tuning = tune_marks(encoder, images, folds, choice.embeddings, copies)
        if assess:
            if all(len(one.validation.labelled) == len(one.validation) for one in folds):
                model.accuracy = accuracy(recipe, choice, folds, copies)
            if carries_over:
                model.calibration = carried_over(recipe, encoder, examples, choice, folds, variance)
            else:
                model.calibration = calibration(choice, folds, variance, images)
            _note_near_copies(copies[examples.labelled.rows], model)
        yield model


def untrained_model(recipe: Recipe, examples: Examples) -> Model:
    """The recipe's baseline: the ready model, for a preset that adapts one. Any mean comes from the `examples`."""
    assert recipe.baseline is not None
    steps, vectors = fit_inputs(recipe.baseline, examples)
    encoder = Encoder((Branch(recipe.baseline.name, steps),))
    return Model(recipe.name, encoder, vectors.shape[1], 0, frozenset(), None, recipe.baseline.ready_calibration)


def _with_bursts(tracks: np.ndarray, copies: Codes) -> np.ndarray:
    """Near-copies that have no track become one, so that they pair only where their identity has nothing else."""
    in_burst = (copies >= 0) & (np.bincount(copies + 1)[copies + 1] > 1) & (tracks == "")
    return np.where(in_burst, np.char.add("burst ", copies.astype(str)), tracks)


def _instants(images: Pictures) -> np.ndarray:
    """(n,) the times that can show two pictures to be of one moment, and "" for the rest, as those of a burst."""
    texts, places = np.unique(images.dataset.times, return_inverse=True)
    is_exact = np.array([text != "" and is_instant(text) for text in texts.tolist()], bool)[places]
    return np.where(is_exact & ~images.exif_timed, images.dataset.times, "")


def _note_near_copies(copies: Codes, model: Model) -> None:
    if count := int((np.bincount(copies)[copies] > 1).sum()):
        log.warning(
            "%s of the %s images are near-copies of one another, such as frames of one passage. %s",
            f"{count:,}",
            f"{len(copies):,}",
            "They do not count as each other's matches."
            if model.accuracy
            else "They show nothing about other cameras or days, so there is no accuracy to report. Add such pictures.",
        )
