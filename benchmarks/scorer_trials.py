"""Quick trials of the scorer on embedded data sets: searches with strangers, a pile, a season and a video."""

import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from unittest.mock import patch

import numpy as np
from common import data
from links import Replay
from tracking import CLIPS, linked, scores, truth_of

import crossview
from crossview.data.labels import codes
from crossview.data.names import made_up_name
from crossview.data.splits import choose_protocol, make_trials
from crossview.gallery.filing import identifying
from crossview.matching.grouping import group_tracks
from crossview.matching.linking import link_tracks
from crossview.matching.marked import matched_within
from crossview.matching.tracks import Tracks
from crossview.model.batch import embed_pictures
from crossview.runtime import defaults

#: Each set's ready model, and how many individuals a season has.
SETS = {
    "viper": ("person", 100),
    "cuhk01": ("person", 60),
    "cuhk03-pair1": ("person", 100),
    "mpdd": ("animal", 50),
    "zebra": ("animal", 35),
    "nyala": ("animal", 90),
}
ready = cache(crossview.load)


@cache
def embedded(name):
    """A row for each picture of the first trial's training identities. The two small herds are used whole."""
    dataset = crossview.read_dataset(data(name))
    if name not in ("zebra", "nyala"):
        dataset = dataset.subset(make_trials(dataset, choose_protocol(dataset), 1)[0].train)
    found = embed_pictures(ready(SETS[name][0]), dataset)
    labels = {"identities": dataset.identities, "cameras": dataset.cameras}
    return Tracks.of(found.vectors, facts=found.facts, marks=found.marks, **labels)


@dataclass(frozen=True)
class Draw:
    """Some individuals of a set, by a seed."""

    name: str
    seed: int

    @property
    def model(self):
        return ready(SETS[self.name][0])

    def pictures(self, individuals):
        everyone, rng = embedded(self.name), np.random.default_rng(self.seed)
        chosen = np.isin(everyone.identities, rng.permutation(np.unique(everyone.identities))[:individuals])
        return everyone[rng.permutation(np.flatnonzero(chosen))]

    def passages(self):
        """The pictures of a season, and each one's track. Only CUHK03 has tracks, and MPDD's cameras mean little."""
        pictures = self.pictures(SETS[self.name][1])
        if self.name == "mpdd":
            pictures = replace(pictures, cameras=np.full(len(pictures), ""))
        tracks = (
            codes(pictures.identities, pictures.cameras) if self.name == "cuhk03-pair1" else np.arange(len(pictures))
        )
        return pictures, np.random.default_rng(self.seed).permutation(tracks.max() + 1)[tracks]


def pair_f1(found, truth):
    both, ours, theirs = (
        sum(n * (n - 1) for n in Counter(own).values()) for own in (zip(found, truth, strict=True), found, truth)
    )
    return 2 * both / max(ours + theirs, 1)


def _unlabelled(pictures, tracks=None):
    return Tracks.of(pictures.vectors, groups=tracks, facts=pictures.facts, cameras=pictures.cameras)


def searches(draw, individuals=300):
    """Half of the individuals are enrolled, and all are searched for, from another camera if there is one."""
    pictures, rng = draw.pictures(individuals), np.random.default_rng(draw.seed)
    people = np.unique(pictures.identities)
    is_person = SETS[draw.name][0] == "person"
    is_query = pictures.cameras == min(pictures.cameras) if is_person else rng.random(len(pictures)) < 0.3
    gallery = pictures[~is_query & np.isin(pictures.identities, rng.permutation(people)[::2])]
    queries = pictures[np.flatnonzero(is_query)[:500]]
    verdicts = crossview.Judge(draw.model.calibration, gallery).decide(_unlabelled(queries))
    said, enrolled = np.array([one.verdict for one in verdicts]), np.isin(queries.identities, gallery.identities)
    is_right = np.array([one.candidate for one in verdicts]) == queries.identities
    return {
        "false alarms": (said[~enrolled] == "known").mean(),
        "enrolled new": (said[enrolled] == "new").mean(),
        "unsure": (said == "unsure").mean(),
        "Brier score": np.mean((np.array([one.probability for one in verdicts]) - is_right) ** 2),
    }


def pile(draw):
    """A season's pictures, grouped at once."""
    pictures, tracks = draw.passages()
    found = crossview.group_vectors(pictures.vectors, draw.model.calibration, cameras=pictures.cameras, tracks=tracks)
    return _grouping_figures(found, pictures.identities)


@cache
def _matched(draw):
    """Up to 120 of a season's pictures with the leads of their marks, and the truth. A few of them are named."""
    pictures = draw.passages()[0][: 120 // (1 + 3 * (draw.seed % 2))]
    names = np.where(np.arange(len(pictures)) < len(pictures) // 10, pictures.identities, "")
    table = matched_within(Tracks.of(pictures.vectors, identities=names, marks=[own[0] for own in pictures.marks]))
    return replace(table, marks=_unlabelled(pictures).marks), pictures.identities


def marked_pile(draw):
    """A first batch of animals, large or small by turns, grouped with their marks."""
    table, truth = _matched(draw)
    return _grouping_figures(group_tracks(table, draw.model.calibration), truth)


def _grouping_figures(found, truth):
    true = len(set(truth))
    return {
        "F1": pair_f1(found.groups.tolist(), truth.tolist()),
        "count error": abs(found.count / true - 1),
        "range holds": found.fewest <= true <= found.most,
    }


def _file(gallery, pictures, tracks, first_row):
    """What `identify --enrol` does, on vectors. Returns each picture's verdict."""
    table, rows = _unlabelled(pictures, tracks), codes(tracks)
    verdicts = [identifying.Identified("", "", "new")] * len(table)
    if first_row:
        verdicts = identifying.judged(gallery._finder, table, defaults.FALSE_ALARM)
    groups = identifying.grouped(table, verdicts, gallery._finder.learnt())
    names = [
        one.identity or (made_up_name(f"{first_row} {group}", b"") if group >= 0 else "")
        for one, group in zip(verdicts, groups, strict=True)
    ]
    labels = crossview.Dataset.from_columns(
        range(first_row, first_row + len(rows)), np.array(names)[rows], pictures.cameras, tracks.astype(str)
    )
    gallery.add_vectors(pictures.vectors, labels, fingerprint=gallery.model.fingerprint)
    return [verdicts[row].verdict for row in rows]


def review(gallery, truth, asked):
    """Answer truthfully until little is left. Each question's kind, chance of "same", and answer go into `asked`."""
    while not (progress := gallery.review_progress()).little_left and len(asked) < 400:
        question = gallery.next_question()
        own, *others = (truth[side.pictures[0].id - 1] for side in (question.subject, *question.candidates))
        gallery.answer(question, *(("same", others.index(own)) if own in others else ("different",)))
        asked.append((question.kind, sum(side.chance for side in question.candidates), own in others))
    return progress


def season(draw, asked=None, reviews=None):
    """Three batches, each filed and then reviewed. The model is not trained in between."""
    (pictures, tracks), truth, said = draw.passages(), [], Counter()
    asked, reviews = ([] if log is None else log for log in (asked, reviews))
    with tempfile.TemporaryDirectory() as folder:
        gallery = crossview.Gallery(f"{folder}/gallery", draw.model)
        for batch in range(3):
            rows = tracks % 3 == batch
            verdicts = _file(gallery, pictures[rows], tracks[rows], len(truth))
            said.update(zip(np.isin(pictures.identities[rows], truth).tolist(), verdicts, strict=True) if batch else ())
            truth += pictures.identities[rows].tolist()
            reviews.append((review(gallery, truth, asked), len(set(truth))))
        names = [entry.identity or entry.id for entry in gallery.entries()]
    (last, true), returning = reviews[-1], sum(count for (is_back, _), count in said.items() if is_back)
    return {
        "answers": len(asked),
        "F1": pair_f1(names, truth),
        "count error": abs(last.count / true - 1),
        "range holds": np.mean([one.fewest <= count <= one.most for one, count in reviews]),
        "range width": (last.most - last.fewest) / last.count,
        "weak": last.weak,
        "unsure": (said[True, "unsure"] + said[False, "unsure"]) / said.total(),
        "enrolled new": said[True, "new"] / max(returning, 1),
        "false alarms": said[False, "known"] / max(said.total() - returning, 1),
    }


@cache
def _followed(clip):
    """A clip's boxes, each with its track's row plus one, and the table of those tracks."""
    with patch("crossview.workflows.link.link_tracks", side_effect=lambda table, *_: np.arange(len(table))) as linker:
        boxes = linked("person", data(clip) / CLIPS[clip][0], 0)
    return boxes, linker.call_args.args[0]


def links(draw):
    """A clip's tracks, linked with hindsight."""
    (boxes, table), (truth, neutral) = _followed(draw.name), truth_of(draw.name)
    lasting = link_tracks(table, ready("person").calibration, defaults.FALSE_ALARM)
    f1, count = scores(truth, neutral, boxes.with_columns(tracks=lasting[boxes.tracks - 1]))
    return {"F1": f1, "count error": abs(count / len(set(truth.tracks)) - 1)}


def live(draw):
    """Thirty people pass each camera in turn, and are named as they come."""
    pictures, replay, names, truth = draw.pictures(30), Replay(crossview.Linker(draw.model)), [], []
    for camera in np.unique(pictures.cameras):
        for person in np.unique(pictures.identities):
            own = pictures.vectors[(pictures.identities == person) & (pictures.cameras == camera)]
            names.append(replay.passage(own, len(names), camera))
            truth.append(person)
    return {"F1": pair_f1(names, truth), "count error": abs(len(set(names)) / len(set(truth)) - 1)}
