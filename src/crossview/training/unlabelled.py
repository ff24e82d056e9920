"""Unlabelled training images: each is given a guessed identity, so that every learner can use it."""

from dataclasses import replace

import numpy as np

from crossview.data.dataset import Dataset, text_column
from crossview.data.labels import Rows, codes, has_several, is_empty, thin_out
from crossview.data.names import made_up_name
from crossview.metric.self_training import SelfTrainedWhitening
from crossview.model.accuracy import LearntFrom
from crossview.runtime.errors import InputError
from crossview.runtime.progress import counted, log
from crossview.training.examples import Examples
from crossview.training.fitting import fit_inputs
from crossview.training.recipe import BranchRecipe, Recipe

#: What a guessed individual teaches, beside a labelled one: if it is seen by two cameras; and if not. Guesses are
#: the easy pairs, and one camera's pairs show few of the changes that matter, however many of them there are.
_GUESS_ACROSS_CAMERAS, _WITHIN_ONE_VIEW, _MOST_WITHIN_ONE_VIEW = 0.4, 0.1, 20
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
    matcher = SelfTrainedWhitening(random_state=examples.seed)
    matcher.fit(fit_inputs(baseline, examples)[1], *examples.labels)
    rows, names = examples.rows[unlabelled], examples.dataset.identities.astype(object)
    names[rows] = [made_up_name(f"guess {group}", b"") for group in matcher.groups_[unlabelled]]
    dataset = replace(examples.dataset, identities=text_column(names.tolist()))
    given = examples.dataset.subset(rows)
    return replace(examples, dataset=dataset, guessed=examples.dataset.identities == ""), replace(
        learnt_from,
        unlabelled_images=len(rows),
        tracks=int((np.bincount(given.track_codes()) > 1).sum()),
        cameras=len(given.camera_names),
        matches=matcher.n_matched_pairs_,
    )


def individuals(examples: Examples) -> float:
    """How many individuals there are to learn from, counted in labelled identities with two tracks or more."""
    dataset, people = examples.dataset.subset(examples.rows), codes(examples.identities)
    is_labelled = np.isin(examples.rows, examples.labelled.rows)
    labelled = has_several(people, dataset.track_codes(), is_labelled)
    guessed = has_several(people, dataset.cameras, ~is_labelled & ~is_empty(dataset.cameras))
    others = (np.bincount(people) > 1) & ~labelled & ~guessed
    within_one_view = min(_WITHIN_ONE_VIEW * others.sum(), _MOST_WITHIN_ONE_VIEW)
    return float(labelled.sum() + _GUESS_ACROSS_CAMERAS * guessed.sum() + within_one_view)
