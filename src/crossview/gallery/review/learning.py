"""Training a model on a gallery's own pictures, and deciding whether it is better than the gallery's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.data.dataset import Dataset
from crossview.data.labels import Codes, Rows, codes, thin_out, track_codes
from crossview.data.pictures.survey import survey
from crossview.evaluation.distances import squared_distances
from crossview.evaluation.retrieval import Rules, score_rows
from crossview.evaluation.scores import Scores
from crossview.features.base import Vectors
from crossview.features.extraction import extract
from crossview.gallery.editing.upgrading import upgrade
from crossview.gallery.search.scope import Scope
from crossview.gallery.store import history
from crossview.gallery.store.filters import Filter
from crossview.gallery.store.folder import Folder
from crossview.gallery.store.images import Record
from crossview.gallery.store.lending import LentCrops, check_still_there, lend_crops
from crossview.matching.constraints import Constraints
from crossview.matching.scorer import Scorer
from crossview.matching.tracks import Tracks
from crossview.model.model import Model
from crossview.runtime.errors import InputError
from crossview.runtime.messages import Hint, Message
from crossview.runtime.progress import counted

#: A comparison needs held-out pictures of this many individuals.
MIN_HELD_OUT = 8
#: The most confirmed pictures, and others, that take part; and the share of an individual's tracks that is held out.
_MAX_COMPARED, _HELD_OUT_SHARE = 2000, 1 / 4


@dataclass(frozen=True)
class Trained:
    """What `Gallery.train` did. `summary` says it in words."""

    switched: bool
    summary: str
    #: How many confirmed pictures were held out, and each model's mAP on them, or None without a comparison.
    held_out: int = 0
    old_score: float | None = None
    new_score: float | None = None


@dataclass(frozen=True)
class _Comparison:
    """Some `rows` of the lent crops. Those that are `held_out` (len(rows),) are looked for among all of them."""

    rows: Rows
    held_out: NDArray[np.bool_]
    rules: Rules
    cameras: NDArray[np.str_]

    def by_distance(self, vectors: Vectors) -> Scores:
        """For the rows' `vectors` (len(rows), dimensions), ranked as a search ranks them."""
        return self._ranked(lambda some: squared_distances(vectors[some], vectors))

    def by_scorer(self, model: Model, vectors: Vectors) -> Scores:
        """The same, ranked by the scores that verdicts and questions use."""
        table = Tracks.of(vectors, cameras=self.cameras)
        known = Constraints.of(table)
        scorer = Scorer.fit(table, model.calibration, known.strangers_among, known.identities >= 0, fewest=MIN_HELD_OUT)
        singles = scorer.normaliser.singles(table)
        return self._ranked(lambda some: -scorer.normaliser.between(singles[some], singles))

    def _ranked(self, distances: Callable[[Rows], NDArray[Any]]) -> Scores:
        return score_rows(distances, self.rules, np.flatnonzero(self.held_out), np.arange(len(self.rows)))


def _tracks(lent: LentCrops) -> NDArray[np.intp]:
    """(n,) a track is whole here, however few of its pictures are confirmed."""
    return track_codes([entry.identity for entry in lent.entries], lent.dataset.cameras, lent.dataset.tracks)


def _held_out_tracks(people: Codes, tracks: Codes, trained: Codes, rng: np.random.Generator) -> list[Codes]:
    """Some of the confirmed `tracks` (n,) of each of the `people` (n,) that has several, leaving pairs to learn from.

    None of them `trained` the old model. The list is empty if they are too few for a comparison.
    """
    of_pairs, of_more, several = list[Codes](), list[Codes](), 0
    for person in np.flatnonzero(np.bincount(people) > 1):
        own = np.unique(tracks[people == person])
        several += len(own) > 1
        if len(own) > 1 and len(unseen := np.setdiff1d(own, trained)):
            chosen = rng.permutation(unseen)[: max(round(_HELD_OUT_SHARE * len(own)), 1)]
            (of_pairs if len(own) == 2 else of_more).append(chosen)
    # Holding out one of two tracks takes an individual's only pair, so half of those stay whole if they can be spared.
    taken = rng.permutation(len(of_pairs))[: max(len(of_pairs) // 2, MIN_HELD_OUT - len(of_more))]
    held = of_more + [of_pairs[number] for number in taken]
    return held if len(held) >= MIN_HELD_OUT and len(taken) < several else []


def _comparison(lent: LentCrops, is_trained: NDArray[np.bool_]) -> _Comparison | None:
    """The pictures on which to compare the models, or None if too few are confirmed."""
    tracks, rng = _tracks(lent), np.random.default_rng(0)
    rows = np.flatnonzero(lent.dataset.identities != "")
    rows = rows[thin_out(codes(lent.dataset.identities[rows]), tracks[rows], _MAX_COMPARED, rng)]
    if not (held := _held_out_tracks(codes(lent.dataset.identities[rows]), tracks[rows], tracks[is_trained], rng)):
        return None
    is_held, names = np.isin(tracks, np.concatenate(held)), np.array([entry.identity for entry in lent.entries])
    is_confirmed = lent.dataset.identities != ""
    # Other individuals' pictures make the search as hard as a real one. They count only as wrong answers.
    others = np.flatnonzero(~is_confirmed & (names != "") & ~np.isin(names, names[is_held]))
    rows = np.union1d(rows, rng.permutation(others)[:_MAX_COMPARED])
    rules = Rules.of(lent.dataset.identities[rows], tracks[rows])
    return _Comparison(rows, is_held[rows], rules, lent.dataset.cameras[rows])


def _told_apart(record: Record, lent: LentCrops, rows: Rows) -> list[tuple[str, str]]:
    """The paths of the pairs among these rows on which the latest answer is "different"."""
    paths = {lent.entries[row].id: str(lent.dataset.paths[row]) for row in rows}
    latest = {(first, second): answer for first, second, answer in history.answers(record) if answer != "skipped"}
    pairs = [pair for pair, answer in latest.items() if answer == "different" and {*pair} <= paths.keys()]
    return [(paths[first], paths[second]) for first, second in pairs]


def _embed(model: Model, dataset: Dataset) -> Vectors:
    """Through the feature cache, where the upgrade and the next training will find the features."""
    images = survey(dataset)
    return model.encoder.from_features(extract(model.encoder.extractors, images.images, images.hashes.tolist()))


def _own_method(model: Model) -> str:
    from crossview.training.methods import check_method

    try:
        check_method(model.method)
    except InputError:
        raise InputError(
            f"The gallery's model was made as {model.method!r}.", Hint("To say how to train", option="--method M")
        ) from None
    return model.method


def train_on(folder: Folder, method: Any, force: bool, options: dict[str, Any]) -> Trained:
    """`Gallery.train`, for the gallery whose files are `folder`."""
    from crossview.training.methods import check_method, fallback_note
    from crossview.training.train import train

    check_method(method := _own_method(folder.model) if method is None else method)
    with lend_crops(folder, None) as lent:
        ids = [entry.id for entry in lent.entries]
        with folder.read() as record:
            check_still_there(record, lent.entries)
            trained, hashes = folder.model_of(record).training_hashes, record.hashes(ids)
        comparison = _comparison(lent, np.array([hashes[number] in trained for number in ids], bool))
        rows, tracks = np.arange(len(ids)), _tracks(lent)
        with folder.read() as record:  # writers wait for a reader, so the work above lies outside
            check_still_there(record, lent.entries)
            old = folder.model_of(record)
            if comparison is not None:
                rows = rows[~np.isin(tracks, tracks[comparison.rows[comparison.held_out]])]
                before = np.concatenate([block for _, block in record.vectors(among=np.array(ids)[comparison.rows])])
            judge = Scope.of(record, Filter(), old).judge
            different = _told_apart(record, lent, rows)
        if comparison is None and not force:
            return Trained(False, _TOO_FEW)
        new = train(lent.dataset.subset(rows), method, different=different, **options)
        embedded = dict[int, Vectors]()
        if comparison is None:
            done = Trained(True, f"The new model is in use. It learnt from {new.learnt_from}, and was not compared.")
        else:
            after = _embed(new, lent.dataset.subset(comparison.rows))
            done = _verdict(comparison, old, new, before, after, force)
            embedded = {ids[row]: vector for row, vector in zip(comparison.rows, after, strict=True)}
    if done.switched:
        if new.calibration and (learnt := judge.learnt) and learnt.separation:
            # The scorer cannot learn from pictures that trained the model, so it is handed what they had taught.
            new.calibration = replace(new.calibration, separation=learnt.separation)
        upgrade(folder, new, check=lambda record: check_still_there(record, lent.entries), embedded=embedded)
    # The log has the note too, but the page shows only the summary.
    return replace(done, summary=Message(done.summary, fallback_note(method)))


_TOO_FEW = Message(
    "The model stays, since a new one could not be compared with it. That needs more than "
    f"{MIN_HELD_OUT} individuals with two confirmed pictures, one of which has not trained the model. "
    "Review or name more of them.",
    Hint("To train without a comparison", option="--force"),
)


def _helps_verdicts(comparison: _Comparison, old: Model, new: Model, before: Vectors, after: Vectors) -> bool:
    """Whether the new model learnt from enough confirmed pairs, or else gains a standard error under the scorer.

    Without pairs it has only adapted to the pictures, which the scorer does anyway. Switching has a price, too: the
    scorer cannot learn from pictures that trained the model.
    """
    if (learnt := new.learnt_from) is None or learnt.labelled_images - learnt.identities >= MIN_HELD_OUT:
        return True
    gains = comparison.by_scorer(new, after).precisions - comparison.by_scorer(old, before).precisions
    return bool(gains.mean() >= gains.std(ddof=1) / len(gains) ** 0.5)


def _verdict(comparison: _Comparison, old: Model, new: Model, before: Vectors, after: Vectors, force: bool) -> Trained:
    old_score, new_score = (comparison.by_distance(vectors).mean_ap for vectors in (before, after))
    held_out = int(comparison.held_out.sum())
    is_better = new_score > old_score and _helps_verdicts(comparison, old, new, before, after)
    loses_verdicts = new.calibration is None and old.calibration is not None
    switched = force or (is_better and not loses_verdicts)
    sentences = [
        f"It learnt from {new.learnt_from}.",
        f"On {counted(held_out, 'held-out picture')}, mAP is {new_score:.1%} for the new model and {old_score:.1%} "
        "for the old.",
        *["Verdicts would gain no more than by chance."] * (new_score > old_score and not is_better),
        *["The new one had too few labels to learn to tell strangers."] * loses_verdicts,
        "The gallery now uses the new model." if switched else "The gallery keeps the old model.",
    ]
    return Trained(switched, " ".join(sentences), held_out, old_score, new_score)
