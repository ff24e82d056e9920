"""Unlabelled training images: each is given a guessed identity, so that every learner can use it."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from crossview.data.dataset import Dataset, text_column
from crossview.data.labels import Codes, Rows, codes, has_several, is_empty, thin_out, track_codes
from crossview.data.names import made_up_name
from crossview.matching.grouping import group_vectors
from crossview.matching.together import WhenSeen, moments_of, when_seen
from crossview.metric.self_training import SelfTrainedWhitening
from crossview.metric.shrunk import ShrunkWhitening
from crossview.metric.span import linear_span
from crossview.model.accuracy import LearntFrom
from crossview.runtime.errors import InputError
from crossview.runtime.floors import MIN_NORM
from crossview.runtime.progress import counted, log
from crossview.steps.base import Matrix
from crossview.training.examples import Examples
from crossview.training.fitting import fit_inputs
from crossview.training.recipe import BranchRecipe, Recipe, fit_chain

#: Weight of a pseudo-label seen by two cameras, beside 1 for a label. Pseudo-labels are the easy pairs.
_GUESS_ACROSS_CAMERAS = 0.4
#: Weight of a pseudo-label seen by one camera.
_WITHIN_ONE_VIEW = 0.2
#: The cap on the total of those: one camera's pairs show few of the changes that matter, however many there are.
_MOST_WITHIN_ONE_VIEW = 25
_MATCHING_LENGTH = 2048
#: The variance of a baseline's `matching_inputs`, beside 1 for its own.
_FURTHER_WEIGHT = 0.5
#: Their principal components that are kept.
_FURTHER_LENGTH = 512
#: Among strangers, grouping merges up to this share of the unlabelled groups by chance.
_CHANCE_MERGES = 0.1
#: A pile with fewer groups does not show how far apart strangers are, so look-alikes would be taken for one.
_ENOUGH_GROUPS = 15
#: Matching takes time in proportion to the square of this, and more images add little.
MAX_UNLABELLED = 10_000
WITHOUT_LABELS = "The methods person, person-fast, animal and fusion also learn without labels."


def usable_rows(recipe: Recipe, dataset: Dataset, seed: int) -> Rows:
    """The rows of training data that the recipe learns from. Of very many unlabelled ones, a few of each track."""
    labelled, unlabelled = np.flatnonzero(dataset.identities != ""), np.flatnonzero(dataset.identities == "")
    if recipe.baseline is None:
        if not len(labelled):
            raise InputError(f"{recipe.name} needs labelled images, and the data has none. {WITHOUT_LABELS}")
        if len(unlabelled):
            log.warning(
                "%s leaves out the %s. %s", recipe.name, counted(len(unlabelled), "unlabelled image"), WITHOUT_LABELS
            )
        return labelled
    tracks = dataset.subset(unlabelled).track_codes()
    kept = thin_out(tracks, np.arange(len(tracks)), MAX_UNLABELLED, np.random.default_rng(seed))
    return np.union1d(labelled, unlabelled[kept])


def with_guesses(baseline: BranchRecipe | None, examples: Examples) -> tuple[Examples, LearntFrom]:
    """The examples with an identity for each unlabelled row, or without those rows if there is no `baseline`."""
    labelled, unlabelled = examples.labelled, examples.identities == ""
    learnt_from = LearntFrom(len(set(labelled.identities)), len(labelled))
    if baseline is None or not unlabelled.any():
        return labelled if unlabelled.any() else examples, learnt_from
    guesses, given = _guess(baseline, examples)[unlabelled], examples.dataset.subset(examples.rows[unlabelled])
    names = examples.dataset.identities.astype(object)
    names[examples.rows[unlabelled]] = guesses
    dataset = replace(examples.dataset, identities=text_column(names.tolist()))
    return replace(examples, dataset=dataset, guessed=examples.dataset.identities == ""), replace(
        learnt_from,
        unlabelled_images=len(given),
        tracks=int((np.bincount(given.track_codes()) > 1).sum()),
        cameras=len(given.camera_names),
        groups=len(set(guesses)),
    )


def _guess(baseline: BranchRecipe, examples: Examples) -> NDArray[np.object_]:
    """(n,) a labelled identity, or a made-up one, for each row.

    Self-training finds each image's one best partner in another camera, and grouping then gathers the rest of an
    individual's images. The first does better with two images of each individual, and the second with many.
    """
    identities, cameras, tracks = examples.labels
    values = fit_inputs(baseline, examples)[1]
    extended = _with_matching_inputs(baseline, values, examples)
    matcher = SelfTrainedWhitening(_MATCHING_LENGTH, random_state=examples.seed).fit(extended, *examples.labels)
    firsts = np.unique(matcher.groups_, return_index=True)[1]
    pairs = np.empty((0, 2), np.intp) if examples.different is None else examples.different
    places = np.full(len(examples.dataset), -1)
    places[examples.rows] = np.arange(len(examples))
    apart = places[pairs][(places[pairs] >= 0).all(1)]
    refuted = matcher.groups_[apart[np.equal(*matcher.groups_[apart].T), 0]]
    dataset = examples.dataset.subset(examples.rows)
    seen = when_seen(dataset)
    refuted = np.union1d(refuted, _seen_twice_at_once(matcher.groups_, dataset.track_codes(), seen))
    matched = np.flatnonzero(~np.isin(matcher.groups_, refuted))
    grouped = partial(
        group_vectors,
        cameras=cameras,
        tracks=np.where(tracks == "", "", track_codes(identities, cameras, tracks).astype(str)),
        identities=np.where(identities == "", "", codes(identities).astype(str)),
        must_link=np.stack([matched, firsts[matcher.groups_[matched]]], 1),
        cannot_link=apart,
        **seen,
    )
    groups = grouped(matcher.transform(extended)).groups
    is_few, merges = groups.max() < _ENOUGH_GROUPS, int(matcher.groups_.max() - groups.max())
    if is_few and baseline.ready_calibration is not None:
        whitening = ShrunkWhitening(random_state=examples.seed).fit(values, matcher.groups_, cameras, tracks)
        calibrated = grouped(whitening.transform(values), baseline.ready_calibration).groups
        # The finer grouping wins, since a wrong merge teaches training to ignore what tells two individuals apart.
        groups = max(groups, calibrated, key=lambda found: int(found.max()))
    elif not matcher.n_matched_pairs_ and (is_few or merges < _CHANCE_MERGES * len(set(groups[identities == ""]))):
        # Not even the nearest neighbours could be trusted. So a few large groups are noise, and so are a few merges.
        groups = matcher.groups_
    names = np.array([made_up_name(f"guess {group}", b"") for group in range(groups.max() + 1)], object)
    names[groups[identities != ""]] = identities[identities != ""]
    return names[groups]


def _with_matching_inputs(baseline: BranchRecipe, values: Matrix, examples: Examples) -> Matrix:
    """The baseline's `values` (n, length), and beside them any further inputs that it has for matching."""
    if not baseline.matching_inputs:
        return values
    further = fit_chain(baseline.matching_inputs, examples.batch, examples)[1]
    further = linear_span(further, _FURTHER_LENGTH, examples.seed).coordinates
    scale = (_FURTHER_WEIGHT * float(values.var(0).sum()) / max(float(further.var(0).sum()), MIN_NORM)) ** 0.5
    return np.hstack([values, scale * further])


def _seen_twice_at_once(groups: Codes, tracks: Codes, seen: WhenSeen) -> Codes:
    """Those of the `groups` (n,) in which two of the `tracks` (n,) share a photo, or a moment on one clock."""
    rows, moments = moments_of(np.arange(len(tracks)), seen["times"], seen["clocks"], seen["photos"])
    meetings = codes(groups[rows], moments)
    return groups[rows[has_several(meetings, tracks[rows])[meetings]]]


def individuals(examples: Examples) -> float:
    """How many individuals there are to learn from, counted in labelled identities with two tracks or more."""
    dataset, people = examples.dataset.subset(examples.rows), codes(examples.identities)
    is_labelled = np.isin(examples.rows, examples.labelled.rows)
    labelled = has_several(people, dataset.track_codes(), is_labelled)
    guessed = has_several(people, dataset.cameras, ~is_empty(dataset.cameras)) & ~labelled
    others = (np.bincount(people) > 1) & ~labelled & ~guessed
    within_one_view = min(_WITHIN_ONE_VIEW * others.sum(), _MOST_WITHIN_ONE_VIEW)
    return float(labelled.sum() + _GUESS_ACROSS_CAMERAS * guessed.sum() + within_one_view)
