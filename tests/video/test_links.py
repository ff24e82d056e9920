"""`Linker`, `link` and the manual's example, on drawn people."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from video_samples import ColourNetwork, encode

import crossview
from crossview.data.pictures.images import read_image
from crossview.data.readers.mot import read_mot
from crossview.data.synthetic import write_people
from crossview.video.detection import detector

SHOTS = 12
#: Each passage's track id, person, first frame and place. It lasts for `SHOTS` frames, at 5 a second.
PASSAGES = [(50, 101, 1, 10), (40, 102, 1, 150), (30, 103, 31, 10), (20, 101, 31, 150), (10, 102, 61, 10)]
LASTING = {40: 1, 50: 2, 20: 2, 30: 3, 10: 1}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Frames (n, height, width, 3), and for each the boxes by track id."""
    folder = write_people(tmp_path_factory.mktemp("walkers"), (101, 102, 103), cameras=1, shots=2 * SHOTS)
    frames, boxes = np.full((72, 144, 256, 3), 120, np.uint8), [{} for _ in range(72)]
    for track, person, first, place in PASSAGES:
        for step in range(SHOTS):
            shot, left = read_image(folder / f"person_0{person}/cam_1/{step + SHOTS * (first > 1)}.png"), place + step
            frames[first - 1 + step, 8:136, left : left + 48] = shot
            boxes[first - 1 + step][track] = [left, 8, left + 48, 136]
    return frames, boxes


@pytest.fixture(scope="module")
def files(scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    rows = [f"{n},{id_},{box[0]},8,48,128,0.9\n" for n, shown in enumerate(scene[1], 1) for id_, box in shown.items()]
    (folder / "tracks.txt").write_text("".join(rows))
    return encode(folder / "hall.mp4", scene[0], rate=5), folder / "tracks.txt"


def last_names(linker, scene, **options):
    names = {}
    for number, (frame, shown) in enumerate(zip(*scene, strict=True)):
        found = linker.update(frame, list(shown.values()), list(shown), channels="rgb", time=number / 5, **options)
        assert len(set(found)) == len(shown)
        names.update(zip(shown, found, strict=True))
    return names


def test_those_who_come_back_get_their_names_again_in_any_camera(model, scene):
    names = last_names(linker := crossview.Linker(model), scene, camera="door")
    assert len(set(names.values())) == len({(names[track], LASTING[track]) for track in LASTING}) == 3
    assert last_names(linker, scene, camera="hall") == names


def test_a_long_track_has_few_crops_embedded_and_bgr_is_undone(model, scene, monkeypatch):
    embedded, embed = [], model.embed
    monkeypatch.setattr(model, "embed", lambda crops: embedded.extend(crops) or embed(crops))
    linker, frame = crossview.Linker(model, per_track=5), scene[0][0]
    for _ in range(300):
        linker.update(frame[..., ::-1], [[10, 8, 58, 136]], np.array([1.0]), channels="bgr")
    assert len(embedded) == 5
    np.testing.assert_array_equal(embedded[0], frame[8:136, 10:58])


def test_a_gallery_names_those_it_knows_until_they_are_removed(model, gallery, scene):
    gallery.remove("person_0103")
    gallery.rename("person_0110", "individual_7")
    names = last_names(linker := crossview.Linker(model, gallery), scene)
    assert [names[track] for track in (50, 20, 40, 10)] == ["person_0101"] * 2 + ["person_0102"] * 2
    assert int(re.match(r"individual_(\d+)~", names[30])[1]) > 7
    gallery.remove("person_0101")
    assert linker.forget("person_0101") == 2
    assert "person_0101" not in last_names(linker, scene).values()


def test_twins_do_not_share_a_gallerys_name(model, gallery, unseen):
    frame = np.tile(read_image(unseen / "person_0100/cam_1/0.png"), (1, 2, 1))
    names = crossview.Linker(model, gallery).update(frame, [[0, 0, 48, 128], [48, 0, 96, 128]], "ab", channels="rgb")
    assert names.count("person_0100") == 1 and len(set(names)) == 2


def test_untracked_and_unusable_boxes_do_not_stop_the_loop(model, scene):
    linker, frame = crossview.Linker(model), scene[0][0]
    boxes = [[10, 8, 58, 136]] * 3 + [[300, 0, 340, 90]]
    *untracked, name = linker.update(frame, boxes, [-1, -1, None, 4], channels="rgb")
    assert untracked == [None] * 3 and name.startswith("individual_1~")
    assert linker.update(frame, [[300, 0, 298, 90]], [4], channels="rgb") == [name]
    assert linker.update(frame, np.empty((0, 4)), None, channels="rgb") == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"track_ids": [1]}, "1 track ids for 2 boxes"),
        ({"track_ids": [1, 1]}, "Two boxes of one frame have the track id 1"),
        ({"track_ids": [[1], [2]]}, "flat list"),
        ({"boxes": [[10, 8, 48, 128], [150, 8, 48, 128]]}, "Convert widths"),
        ({"boxes": [[0.1, 0.1, 0.3, 0.9]] * 2}, "fractions"),
        ({"boxes": [[10, 8, 58, 136, 0.9]] * 2}, "shape"),
        ({"time": "12:04"}, "number of seconds"),
        ({"time": np.nan}, "number of seconds"),
    ],
)
def test_a_bad_update_is_refused_and_changes_nothing(model, scene, change, message):
    linker, good = crossview.Linker(model), {"boxes": list(scene[1][0].values()), "track_ids": [1, 2]}
    with pytest.raises(crossview.InputError, match=message):
        linker.update(scene[0][0], channels="rgb", **good | change)
    names = linker.update(scene[0][0], channels="rgb", **good)
    assert [name.partition("~")[0] for name in names] == ["individual_1", "individual_2"]


def test_made_up_names_are_stored_as_guesses_and_differ_between_runs(model, scene, tmp_path):
    gallery = crossview.Gallery(tmp_path / "gallery", model)
    for frame in scene[0][[0, 30]]:
        (name,) = crossview.Linker(model).update(frame, [[10, 8, 58, 136]], [1], channels="rgb")
        gallery.add([frame[8:136, 10:58]], identity=name)
    assert len(gallery.identities()) == 2
    assert {entry.decided_by for entry in gallery.entries()} == {"model"}


def test_a_linker_refuses_what_it_cannot_use(model, gallery):
    other = replace(model)
    other.fingerprint = "0" * 32
    for arguments, message in (
        ((replace(model, calibration=None),), "no calibration"),
        ((other, gallery), "another model"),
        ((model, "doors"), "an open gallery"),
    ):
        with pytest.raises(crossview.InputError, match=message):
            crossview.Linker(*arguments)


def test_the_manuals_example_with_norfair(model, scene, monkeypatch):
    pytest.importorskip("norfair")
    (example,) = re.findall(r"```python\n(.*?norfair.*?)```", _manual().partition("## Lasting ids")[2], re.S)
    monkeypatch.setattr(crossview, "load", lambda _: model)
    shown, drawn = iter(scene[1]), []
    exec(
        example,
        {
            "video": ((number / 5, frame[..., ::-1]) for number, frame in enumerate(scene[0])),
            "detect": lambda _: np.reshape(list(next(shown).values()), (-1, 4)),
            "draw": lambda _, boxes, names: drawn.append(
                dict(zip((box[0] < 100 for box in boxes), names, strict=True))
            ),
        },
    )
    first, second, third = drawn[11], drawn[41], drawn[71]  # by whether the box is on the left
    assert second[False] == first[True] != first[False] == third[True]
    assert second[True] not in first.values()


def _manual():
    return (Path(__file__).parents[2] / "docs/guide-pipeline.md").read_text()


def test_the_command_writes_the_same_boxes_with_lasting_ids(run, model_file, files, tmp_path):
    (video, tracks), out = files, tmp_path / "linked.txt"
    assert run("link", model_file, video, "--tracks", tracks, "--out", out)[:2] == (
        0,
        f"Wrote {out}: 5 tracks of 3 individuals\n",
    )
    given = read_mot(tracks)
    expected = given.with_columns(tracks=np.array([LASTING[id_] for id_ in given.tracks])).in_frame_order()
    for name, column in vars(read_mot(out)).items():
        np.testing.assert_array_equal(column, getattr(expected, name))


@pytest.fixture
def finding_people(monkeypatch):
    """Makes the detector find the drawn people by the even grey around them."""

    class Network(ColourNetwork):
        def __call__(self, pixels):
            columns = np.r_[0, np.abs(pixels[8:136].astype(int) - 120).mean((0, 2)) > 6, 0]
            corners = [[left, 8, right, 136] for left, right in np.flatnonzero(np.diff(columns)).reshape(-1, 2)]
            return np.reshape(corners, (-1, 4)), np.ones((len(corners), 1))

    monkeypatch.setattr(detector, "_open", lambda _: Network())


def test_link_finds_the_tracks_itself(run, model_file, files, finding_people, tmp_path):
    status, shown, _ = run("link", model_file, files[0], "--out", tmp_path / "linked.txt")
    assert (status, shown.split(": ")[1]) == (0, "5 tracks of 3 individuals\n")
    given, found = (read_mot(file) for file in (files[1], tmp_path / "linked.txt"))
    given, found = (boxes.subset(np.lexsort((boxes.corners[:, 0], boxes.frames))) for boxes in (given, found))
    np.testing.assert_allclose(found.corners, given.corners, atol=3)
    assert len(set(zip(found.tracks, map(LASTING.get, given.tracks), strict=True))) == 3


def test_a_linker_detects_for_itself(model, scene, finding_people):
    linker, last = crossview.Linker(model), {}
    for number, (frame, shown) in enumerate(zip(*scene, strict=True)):
        boxes, names = linker.detect(frame, channels="rgb", time=number / 5)
        np.testing.assert_allclose(boxes, np.reshape(list(shown.values()), (-1, 4)), atol=3)
        last.update(zip(shown, names, strict=True))
    assert len(set(last.values())) == len({(last[track], LASTING[track]) for track in LASTING}) == 3


def test_only_an_unedited_earlier_output_is_replaced(model, files, tmp_path):
    out = tmp_path / "linked.txt"
    for _ in range(2):
        crossview.link(model, *files, out, per_track=1)
    out.write_text(edited := out.read_text().replace("\n2,1,", "\n2,9,"))
    with pytest.raises(crossview.InputError, match="--overwrite"):
        crossview.link(model, *files, out)
    with pytest.raises(crossview.InputError, match="also an input"):
        crossview.link(model, *files, files[1], overwrite=True)
    assert out.read_text() == edited
    assert crossview.link(model, *files, out, overwrite=True) == LASTING


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,1,10,8,48,128\n99,1,10,8,48,128", "ends at 72"),
        ("1,1,0.1,0.1,0.2,0.8", "not fractions"),
        ("".join(f"{n},{n},10,8,48,128\n" for n in range(1, 20_002)), "over the limit of 20,000"),
    ],
    ids=["too long", "fractions", "too many"],
)
def test_tracks_that_cannot_be_linked_write_nothing(model, files, tmp_path, rows, message):
    (tracks := tmp_path / "tracks.txt").write_text(rows)
    with pytest.raises(crossview.InputError, match=message):
        crossview.link(model, files[0], tracks, tmp_path / "linked.txt")
    assert list(tmp_path.iterdir()) == [tracks]
