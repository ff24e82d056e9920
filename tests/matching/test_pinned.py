"""What verdicts, grouping, linking and review achieve, on real pictures and on generated vectors.

A change that is meant to alter a result changes its figure here.
"""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import crossview
from crossview.data.names import made_up_name
from crossview.matching.calibrating import calibrate

PEOPLE, WIDTH, HEIGHT, AT_ONCE = 100, 60, 160, 4
#: Everyone has two pictures from each of two cameras.
TRUTH, CAMERAS = np.arange(4 * PEOPLE) // 4, np.resize(list("aabb"), 4 * PEOPLE)

PINNED = {
    "generated": {
        "verdicts": {"found": 0.83, "false_alarms": 0.01, "called_new": 0.01, "unsure": 0.38},
        "track verdicts": {"found": 0.92, "false_alarms": 0.02, "called_new": 0.0, "unsure": 0.2},
        "grouping": {"f1": 1.0, "count": 100, "fewest": 99, "most": 101},
        "linking": {"f1": 1.0, "count": 40},
        "live linking": {"f1": 0.765, "count": 53},
        "review": {"f1": 1.0, "corrections": 20, "remaining": 0},
    },
    "real": {
        "verdicts": {"found": 0.8, "false_alarms": 0.05, "called_new": 0.05, "unsure": 0.11},
        "track verdicts": {"found": 0.84, "false_alarms": 0.06, "called_new": 0.02, "unsure": 0.07},
        "grouping": {"f1": 0.925, "count": 97, "fewest": 94, "most": 99},
        "linking": {"f1": 0.952, "count": 39},
        "live linking": {"f1": 0.851, "count": 40},
        "review": {"f1": 0.952, "corrections": 24, "remaining": 2},
    },
}


def generated_vectors(seed, length=128):
    """Pose changes a picture in a few directions that everyone shares, and each camera adds its background."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    poses, backgrounds = world.normal(size=(12, length)), world.normal(size=(2, length))
    looks = rng.normal(size=(PEOPLE, 40)) @ world.normal(size=(40, length)) / 40**0.5
    vectors = looks[TRUTH] + 0.75 * rng.normal(size=(len(TRUTH), length)) + 0.5 * backgrounds[(CAMERAS == "b") * 1]
    vectors += 0.25 * rng.normal(size=(len(TRUTH), len(poses))) @ poses
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture(scope="module", params=["generated", "real"])
def pile(request):
    """Its `model` has the `vectors` by heart, and knows each picture by the number that its colour spells."""
    if request.param == "real":
        request.getfixturevalue("person_networks")
        model = crossview.load("person-fast")
        files = sorted((request.getfixturevalue("real_data") / "cuhk01").rglob("*.png"))
        vectors = model.embed(files[: len(TRUTH)])
    else:
        vectors, calibration = (
            generated_vectors(1),
            calibrate([crossview.Sightings.of(generated_vectors(2), TRUTH, CAMERAS)]),
        )
        model = crossview.train(request.getfixturevalue("unseen"), crossview.XQDA(8), features="pixels")
        model = replace(model, dimensions=vectors.shape[1], calibration=calibration)
    model.embed = lambda crops: vectors[[256 * int(crop[0, 0, 0]) + int(crop[0, 0, 1]) for crop in crops]]
    return SimpleNamespace(name=request.param, model=model, vectors=vectors)


def check(pile, job, **figures):
    """Shares may be off by 0.01 and counts by 1%, since rounding differs between processors."""
    assert figures == pytest.approx(PINNED[pile.name][job], abs=0.01, rel=0.01)


def pair_f1(found, truth):
    ours, theirs = (np.triu(np.equal.outer(labels, labels), 1) for labels in (np.asarray(found), truth))
    return 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum())


@pytest.mark.parametrize("as_tracks", [False, True])
def test_verdicts(pile, as_tracks):
    enrolled, asked = (TRUTH < PEOPLE // 2) & (CAMERAS == "a"), CAMERAS == "b"
    judge = crossview.Judge(
        pile.model.calibration, crossview.Sightings.of(pile.vectors[enrolled], TRUTH[enrolled], "a")
    )
    verdicts = judge.decide(crossview.Queries.of(pile.vectors[asked], "b", groups=TRUTH[asked] if as_tracks else None))
    people, kinds = TRUTH[asked][:: 1 + as_tracks], np.array([one.verdict for one in verdicts])
    is_right, is_stranger = np.array([one.identity for one in verdicts]) == people.astype(str), people >= PEOPLE // 2
    check(
        pile,
        "track verdicts" if as_tracks else "verdicts",
        found=is_right[~is_stranger].mean(),
        false_alarms=(kinds[is_stranger] == "known").mean(),
        called_new=(kinds[~is_stranger] == "new").mean(),
        unsure=(kinds == "unsure").mean(),
    )


def test_grouping(pile):
    found = crossview.group_vectors(pile.vectors, pile.model.calibration, cameras=CAMERAS)
    check(pile, "grouping", f1=pair_f1(found.groups, TRUTH), count=found.count, fewest=found.fewest, most=found.most)


def passages(shown):
    """Each track's person, and the frames with their boxes and track ids.

    Forty people pass twice. `shown` (2, n_frames) says which of their four pictures each passage shows.
    """
    tracks = np.r_[np.arange(0, 80, 2), 2 * np.random.default_rng(0).permutation(40) + 1]
    boxes, frames = [[WIDTH * place, 0, WIDTH * (place + 1), HEIGHT] for place in range(AT_ONCE)], []
    for ids in tracks.reshape(-1, AT_ONCE):
        for number in shown[ids[0] % 2]:
            colours = np.uint8([[*divmod(picture, 256), 0] for picture in 4 * (ids // 2) + number])
            frames.append((np.tile(colours.repeat(WIDTH, 0), (HEIGHT, 1, 1)), boxes, ids.tolist()))
    return np.arange(len(tracks)) // 2, frames


def test_linking_with_hindsight(pile, tmp_path):
    (people, frames), lines = passages([[0, 2, 0], [1, 3, 1]]), []
    (tmp_path / "frames").mkdir()
    for number, (pixels, boxes, ids) in enumerate(frames, 1):
        Image.fromarray(pixels).save(tmp_path / "frames" / f"{number}.png")
        lines += [f"{number},{id_ + 1},{box[0] + 1},1,{WIDTH},{HEIGHT}" for box, id_ in zip(boxes, ids, strict=True)]
    (tmp_path / "tracks.txt").write_text("\n".join(lines))
    found = list(crossview.link(pile.model, tmp_path / "frames", tmp_path / "tracks.txt", fps=0.2).values())
    check(pile, "linking", f1=pair_f1(found, people), count=len(set(found)))


def test_live_linking(pile):
    (people, frames), linker, names = passages([[0, 1], [2, 3]]), crossview.Linker(pile.model), {}
    for number, (pixels, boxes, ids) in enumerate(frames):
        shown = linker.update(pixels, boxes, ids, channels="rgb", camera="ab"[ids[0] % 2], time=5.0 * number)
        names.update(zip(ids, shown, strict=True))
    found = [names[id_] for id_ in sorted(names)]
    check(pile, "live linking", f1=pair_f1(found, people), count=len(set(found)))


def test_review(pile, tmp_path):
    groups = crossview.group_vectors(pile.vectors, pile.model.calibration, cameras=CAMERAS).groups
    groups[::40] = np.roll(groups[::40], 1)  # ten pictures are misfiled
    labels = crossview.Dataset.from_columns(range(len(TRUTH)), [made_up_name(f"{g}", b"") for g in groups], CAMERAS)
    gallery = crossview.Gallery(tmp_path / "gallery", pile.model)
    gallery.add_vectors(pile.vectors, labels, fingerprint=pile.model.fingerprint)
    for _ in range(30):
        question = gallery.next_question()
        own, *others = (TRUTH[side.pictures[0].id - 1] for side in (question.subject, *question.candidates))
        gallery.answer(question, *(("same", others.index(own)) if own in others else ("different",)))
    names, progress = [entry.identity for entry in gallery.entries()], gallery.review_progress()
    check(pile, "review", f1=pair_f1(names, TRUTH), corrections=progress.corrections, remaining=progress.remaining)
