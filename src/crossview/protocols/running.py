"""Training and scoring methods over a protocol's trials."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossview.data.dataset import Dataset
from crossview.data.pictures.images import Pixels, Size, content_hash
from crossview.data.pictures.survey import survey
from crossview.data.pictures.table import Pictures
from crossview.data.reading import read_truth
from crossview.data.splits import choose_protocol, make_trials
from crossview.features.base import Extractor, Setup
from crossview.features.extraction import Features, extract
from crossview.matching.calibration import check_false_alarm
from crossview.metric.comparator import comparison_of
from crossview.model.marking import foregrounds, marks_of
from crossview.model.model import Model
from crossview.networks.preprocessing import Preprocessing
from crossview.protocols.evaluating import embed_in_batches, trusted_rows
from crossview.protocols.label_budgets import ALL, READY, Budget, Labels, parse_labels
from crossview.protocols.published import published_rank1
from crossview.protocols.results import Result
from crossview.protocols.scoring import Scoring, score_trial
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.progress import log, task
from crossview.training.examples import Examples
from crossview.training.memory import check_training_memory
from crossview.training.methods import (
    FeatureChoice,
    Method,
    check_method,
    check_network_options,
    chosen_method,
    recipe_for,
    setup_for,
    takes_features,
)
from crossview.training.models import fit_models, untrained_model
from crossview.training.pair_scorers import check_embeds, check_pair_scorer_is_last
from crossview.training.recipe import Recipe
from crossview.training.train import check_seed
from crossview.training.unlabelled import WITHOUT_LABELS


@dataclass(frozen=True)
class _Given(Extractor):
    """Stands for the rows of an array that the caller brought."""

    name = "features"
    width: int = 0

    @property
    def length(self) -> int:
        return self.width

    def __call__(self, images: Pixels) -> NDArray[Any]:
        raise TypeError("These features were given, and cannot be computed from images.")


def _embed_cached(model: Model, pictures: list[Pixels]) -> NDArray[np.float32]:
    hashes = list(map(content_hash, pictures))
    return model.encoder.from_features(extract(model.encoder.extractors, pictures, hashes))


def _given_features(features: ArrayLike, dataset: Dataset, methods: Sequence[Method]) -> Features:
    array = np.asarray(features, np.float32)
    if array.ndim != 2 or len(array) != len(dataset) or not np.isfinite(array).all():
        raise InputError(
            f"features must be finite, with one row for each of the {len(dataset)} images, not {array.shape}."
        )
    if not all(map(takes_features, methods)):
        raise InputError("With your own features, a method is a transformer or a learner's name, such as 'xqda'.")
    return {_Given(width=array.shape[1]): array}


def _check_budgets(recipes: Sequence[Recipe], budgets: Sequence[Budget]) -> None:
    for recipe, budget in product(recipes, budgets):
        if recipe.baseline is None and budget.labels in (READY, 0):
            raise InputError(f"{recipe.name} cannot be scored without labels. {WITHOUT_LABELS}")


def benchmark(
    data: StrPath | Dataset,
    methods: Method | Sequence[Method] | None = None,
    *,
    protocol: str | None = None,
    splits: StrPath | None = None,
    trials: int | None = None,
    seed: int = 0,
    features: FeatureChoice | ArrayLike = "lomo",
    backbone: StrPath | None = None,
    preprocessing: Preprocessing | None = None,
    input_size: Size | None = None,
    labels: Labels = "all",
    only_labelled: bool = False,
    hide_cameras: bool = False,
    rerank: bool = False,
    by_track: bool = False,
    open_set: bool = False,
    false_alarm: float = defaults.FALSE_ALARM,
    skip_unreadable: bool = False,
) -> list[Result]:
    """Train and score each method on the same identity-disjoint splits. Features are extracted once.

    A method is a name, `HybridSettings`, or a scikit-learn transformer. A transformer or a bare learner's
    name is fitted on `features`: their name, or an array (n_images, length) in the order of the dataset, in which
    case no image is opened. `open_set` also calibrates each trial's model, and scores its verdicts by condition.

    `labels` is how many training identities keep their labels: "all", a number, or "none". The others' images stay
    as unlabelled ones, unless `only_labelled`. "ready" scores the method's untrained model. Several, such as
    ["ready", "none", 25, "all"], give one result for each method and each of them.

    >>> learnt, plain = crossview.benchmark("people/", ["lomo+xqda", "lomo+euclidean"], trials=2)
    >>> learnt.rank1 > plain.rank1
    True
    """
    check_seed(seed)
    check_false_alarm(false_alarm)
    methods = [chosen_method(one) for one in (methods if isinstance(methods, list | tuple) else [methods])]
    for method in methods:
        check_method(method)
        check_pair_scorer_is_last(method)
        if rerank or by_track or open_set:
            check_embeds(method, "Re-ranking, scoring by track or an open set")
    check_network_options([*methods, features], backbone, preprocessing, input_size)
    budgets = [Budget(count, only_labelled, hide_cameras) for count in parse_labels(labels)]
    dataset = read_truth(data, protocol)
    protocol = choose_protocol(dataset, protocol, splits)
    runs = make_trials(dataset, protocol, trials, splits, seed)
    if not len(runs[0].train):
        raise InputError("The data has no train split. Add one, or use --protocol random.")
    if features is None or isinstance(features, str | Extractor) or hasattr(features, "extractor"):
        setup = setup_for(dataset.subset(runs[0].train), backbone, preprocessing, input_size)
        recipes = [recipe_for(method, features, setup) for method in methods]
        _check_budgets(recipes, budgets)
        # The test images' features are held only if several models share them.
        is_shared = len(runs) * len(recipes) * len(budgets) > 1
        check_training_memory(recipes, len(runs[0].train), len(dataset) if is_shared else 0)
        images = survey(dataset, skip_unreadable, miniatures=True)
        images = images.subset(trusted_rows(images))
        if len(images.dataset) < len(dataset):
            runs = make_trials(images.dataset, protocol, trials, splits, seed)
        extractors = [extractor for recipe in recipes for extractor in recipe.extractors]
        held = images if is_shared else images.subset(runs[0].train)
        extracted = extract(extractors, held.images, held.hashes.tolist())
    else:
        images = held = Pictures.unopened(dataset)
        extracted, is_shared = _given_features(features, dataset, methods), True
        recipes = [recipe_for(method, next(iter(extracted)), Setup(1.0)) for method in methods]
        _check_budgets(recipes, budgets)

    scoring, data_name = Scoring(rerank, by_track, false_alarm), images.dataset.describe()
    results = [
        [Result(recipe.name, protocol, data_name, [], rerank, by_track, budget=budget) for recipe in recipes]
        for budget in budgets
    ]
    all_marks: NDArray[np.object_] | None = None
    with task("Trials", len(runs) * len(recipes) * len(budgets)) as advance:
        for (number, trial), (budget, row) in product(enumerate(runs), zip(budgets, results, strict=True)):
            told, train = budget.apply(held, trial.train if is_shared else np.arange(len(trial.train)), seed + number)
            models: Iterator[Model]
            if budget.labels == READY:
                models = (untrained_model(recipe, Examples(extracted, told.dataset, train)) for recipe in recipes)
            else:
                models = fit_models(recipes, told, extracted, train, seed + number, assess=open_set)
            for result in row:
                started = time.perf_counter()
                model = next(models)
                seconds = time.perf_counter() - started
                if is_shared:
                    vectors = Examples(extracted, images.dataset, trial.test).embed(model.encoder)
                    if model.encoder.has_marks and all_marks is None:
                        all_marks = marks_of(images.images, foregrounds(model.encoder, extracted))
                    marks = all_marks[trial.test] if model.encoder.has_marks and all_marks is not None else None
                else:
                    vectors, marks = embed_in_batches(model, images.subset(trial.test))
                scoring = replace(scoring, comparison=comparison_of(model.encoder.steps), tuning=model.marks_tuning)
                calibration = model.calibration if open_set else None
                score, example = score_trial(
                    images, trial, vectors, scoring, calibration, partial(_embed_cached, model), marks
                )
                result.trials.append(replace(score, fit_seconds=seconds, weights=model.weights))
                result.example = result.example or example
                if budget.labels == ALL and not hide_cameras:
                    result.published = published_rank1(images.dataset, protocol, result.method)
                log.info("Trial %d of %d, %s: rank-1 %.1f%%", number + 1, len(runs), result.label, 100 * score.cmc[0])
                advance()
    return [result for by_budget in zip(*results, strict=True) for result in by_budget]
