"""Scoring a saved model, and training and scoring methods over a protocol's trials."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.pipeline import Pipeline

from crossview.data.dataset import Dataset
from crossview.data.images import Pixels
from crossview.data.reading import read_dataset
from crossview.data.splits import choose_protocol, make_trials, whole_trial
from crossview.data.survey import Survey, survey
from crossview.features.base import Extractor
from crossview.features.estimators import ImageTransformer
from crossview.features.extraction import Features, extract
from crossview.hybrid.settings import HybridSettings
from crossview.matching.calibration import check_false_alarm
from crossview.model.encoder import Source
from crossview.model.fitting import Fitter
from crossview.model.methods import (
    LEARNERS,
    BranchPlan,
    Method,
    MethodLike,
    Planner,
    canonical_name,
    check_training_memory,
)
from crossview.model.model import Model
from crossview.model.training import check_seed, fit_model, planner_for
from crossview.model.validation import CrossValidation
from crossview.protocols.published import published_rank1
from crossview.protocols.results import Result
from crossview.protocols.scoring import Scoring, score_trial
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.progress import log, task
from crossview.runtime.resources import batches


def evaluate_model(
    model: Model,
    data: StrPath | Dataset,
    *,
    protocol: str | None = None,
    rerank: bool = False,
    by_track: bool = False,
    false_alarm: float = defaults.FALSE_ALARM,
    skip_unreadable: bool = False,
    skip_trained: bool = False,
) -> Result:
    """Score all of `data`, or its test split where it names one. Images that trained the model are refused."""
    check_false_alarm(false_alarm)
    dataset = read_dataset(data, protocol)
    protocol = choose_protocol(dataset, protocol)
    trial = whole_trial(dataset, protocol)
    images = survey(dataset.subset(trial.test), skip_unreadable)
    images = images.subset(np.flatnonzero(model.unseen(images, skip_trained)))
    # Rows that were skipped leave the trial, and the rest are renumbered.
    kept = trial.test[np.isin(dataset.paths[trial.test], images.dataset.paths)]
    rounds = [
        (np.flatnonzero(np.isin(kept, query)), np.flatnonzero(np.isin(kept, gallery)))
        for query, gallery in trial.rounds
    ]
    trial = replace(trial, rounds=rounds)
    paths, hashes, parts = images.subset(trial.test).images, images.hashes[trial.test].tolist(), []
    with task("Embedding", len(paths)) as advance:
        for part in batches(len(paths)):
            parts.append(model.encoder.from_features(extract(model.encoder.extractors, paths[part], hashes[part])))
            advance(len(parts[-1]))
    scoring = Scoring(rerank, by_track, false_alarm)
    score, example = score_trial(images, trial, np.concatenate(parts), scoring, model.calibration)
    name = "all against all" if protocol == "random" else protocol
    return Result(model.method, name, dataset.describe(), [score], rerank, by_track, example=example)


@dataclass(frozen=True)
class _Given(Extractor):
    """Stands for the rows of an array that the caller brought."""

    name = "given"
    width: int = 0

    @property
    def length(self) -> int:
        return self.width

    def __call__(self, images: Pixels) -> NDArray[Any]:
        raise TypeError("These features were given, and cannot be computed from images.")


def _plan(method: MethodLike, planner: Planner, features: str | _Given) -> Method:
    if isinstance(method, HybridSettings) or (isinstance(method, str) and method.lower() not in LEARNERS):
        if isinstance(features, _Given):
            raise InputError(f"With your own features, a method is a transformer or one of {', '.join(LEARNERS)}.")
        return planner.plan(method)
    if not isinstance(method, str) and not (hasattr(method, "fit") and hasattr(method, "transform")):
        raise InputError(f"A method is a name, HybridSettings or a scikit-learn transformer, not {method!r}.")
    if isinstance(method, Pipeline) and isinstance(method[0], ImageTransformer):
        # That step learns nothing, so it runs once for all trials.
        name, source = "+".join(name for name, _ in method.steps), Source(method[0].extractor(), normalise=False)
        return Method(name, (BranchPlan(name, (source,), method[1:] if len(method) > 1 else "euclidean"),))
    learner = method.lower() if isinstance(method, str) else method
    name = features if isinstance(features, str) else "features"
    name += f"+{learner if isinstance(learner, str) else type(learner).__name__}"
    sources = planner.sources(features) if isinstance(features, str) else (Source(features),)
    return Method(name, (BranchPlan(name, sources, learner),))


def benchmark(
    data: StrPath | Dataset,
    methods: MethodLike | Sequence[MethodLike] = defaults.METHOD,
    *,
    protocol: str | None = None,
    splits: StrPath | None = None,
    trials: int | None = None,
    seed: int = 0,
    features: str | ArrayLike = "lomo",
    backbone: StrPath | None = None,
    rerank: bool = False,
    by_track: bool = False,
    open_set: bool = False,
    false_alarm: float = defaults.FALSE_ALARM,
    skip_unreadable: bool = False,
) -> list[Result]:
    """Train and score each method on the same identity-disjoint splits. Features are extracted once.

    A method is a name, `HybridSettings`, or a scikit-learn transformer. A transformer or a bare learner's
    name is fitted on `features`: their name, or an array with one row per row of the dataset, in which
    case no image is opened. `open_set` also calibrates each trial's model, and scores it with strangers.
    """
    check_seed(seed)
    check_false_alarm(false_alarm)
    methods = list(methods) if isinstance(methods, list | tuple) else [methods]
    for method in methods:
        if isinstance(method, str) and method.lower() not in LEARNERS:
            canonical_name(method)
    dataset = read_dataset(data, protocol)
    protocol = choose_protocol(dataset, protocol, splits)
    runs = make_trials(dataset, protocol, trials, splits, seed)
    if not len(runs[0].train):
        raise InputError("The data has no train split. Add one, or use --protocol random.")
    extracted: Features
    if isinstance(features, str):
        planner = planner_for(dataset.subset(runs[0].train), backbone)
        plans = [_plan(method, planner, features) for method in methods]
        check_training_memory(plans, len(runs[0].train), len(dataset))
        images = survey(dataset, skip_unreadable)
        runs = make_trials(images.dataset, protocol, trials, splits, seed) if images.unreadable else runs
        extractors = [extractor for plan in plans for extractor in plan.extractors]
        extracted = extract(extractors, images.images, images.hashes.tolist())
    else:
        array = np.asarray(features, np.float32)
        if array.ndim != 2 or len(array) != len(dataset) or not np.isfinite(array).all():
            raise InputError(
                f"features must be finite, with one row for each of the {len(dataset)} images, not {array.shape}."
            )
        given = _Given(width=array.shape[1])
        plans, extracted = [_plan(method, Planner(1.0), given) for method in methods], {given: array}
        images = Survey.unopened(dataset)

    results = [Result(plan.name, protocol, images.dataset.describe(), [], rerank, by_track) for plan in plans]
    with task("Trials", len(runs) * len(plans)) as advance:
        for number, trial in enumerate(runs):
            fitter = Fitter(extracted, images.dataset, seed + number)
            validation = CrossValidation(fitter, trial.train, full=open_set)
            for plan, result in zip(plans, results, strict=True):
                started = time.perf_counter()
                model = fit_model(validation, plan, images.hashes)
                seconds = time.perf_counter() - started
                vectors = fitter.embed(model.encoder, trial.test)
                score, example = score_trial(
                    images, trial, vectors, Scoring(rerank, by_track, false_alarm), model.calibration
                )
                result.trials.append(replace(score, fit_seconds=seconds, weights=model.weights))
                result.example = result.example or example
                result.published = published_rank1(images.dataset, protocol, plan.name)
                log.info("Trial %d of %d, %s: rank-1 %.1f%%", number + 1, len(runs), result.label, 100 * score.cmc[0])
                advance()
    return results
