"""`identify`, `search` and `annotate` on videos and scenes, and what the gallery then answers."""

import csv
import json
import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from video_samples import BLUE, RED, encode

import crossview
from crossview.data.pictures import images
from crossview.data.pictures.images import MemoryFile
from crossview.data.pictures.stored_crops import encode_crop
from crossview.gallery.filing import identifying
from crossview.video.detection import detector
from crossview.video.frames import read_frames
from crossview.video.starts import start_of
from crossview.workflows.intake import reader
from crossview.workflows.intake.schedule import fingerprint

MORNING = "door_20260301_090000.mp4"


def scene(step=0, colours=(RED, BLUE), size=(96, 240)):
    """The first walks right, and the second left. Both are striped, so that blurring shows."""
    pixels = np.full((*size, 3), 115, np.uint8)
    for colour, left in zip(colours, (10 + step, 210 - step), strict=False):
        pixels[20:80, left : left + 20] = colour
        pixels[24:76:4, left + 3 : left + 17] = 190
    return pixels


def clip(path, steps=range(40), colours=(RED, BLUE), tags=None):
    """Ten frames a second."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pictures = [scene(step, colours) for step in steps]
    return encode(Path(path), pictures, prepare=lambda container, _: container.metadata.update(tags or {}))


def table(gallery, name):
    return list(csv.DictReader(gallery.export_table(name).decode("utf-8-sig").splitlines()))


@pytest.fixture
def site(model, tmp_path, monkeypatch, colour_detector):
    monkeypatch.chdir(tmp_path)
    return crossview.Gallery("site", model)


@pytest.fixture
def named(site):
    """With one video, in which Ruby and Sky are seen for four seconds."""
    site.identify(clip(MORNING), enrol=True)
    for name, is_left in (("Ruby", True), ("Sky", False)):
        site.relabel([one.id for one in site.entries() if is_left == (left_of(one.path) < 120)], name)
    return site


def left_of(path):
    return float(path.partition("#xywh=")[2].split(",")[0])


def count(gallery, name):
    with closing(sqlite3.connect(gallery.folder / "gallery.sqlite")) as database:
        return database.execute(f"SELECT count(*) FROM {name}").fetchone()[0]


@pytest.mark.parametrize(
    ("path", "tags", "time", "source"),
    [
        ("ch01_20260301090005.mp4", {"creation_time": "2026-04-04T10:00:00Z"}, "2026-03-01 09:00:05", "name"),
        ("RecM01_20260301_090000_091500_6D28.mp4", {}, "2026-03-01 09:00:00", "name"),
        ("Front Door 3-21-2026, 09.00.05.mp4", {}, "2026-03-21 09:00:05", "name"),
        ("Front Door 3-1-2026, 09.00.05.mp4", {}, "", ""),
        ("door-1772355600.mp4", {}, "2026-03-01 09:00:00", "name"),
        ("2026-03-01/001/dav/09/09.00.00-09.15.00[R].dav", {}, "2026-03-01 09:00:00", "name"),
        ("2026-03-01/21/yard/10.05.mp4", {}, "2026-03-01 21:10:05", "name"),
        ("2026/03/01/door_0900.mp4", {}, "2026-03-01 09:00", "name"),
        ("2026-03-01/IMG_0012.AVI", {}, "2026-03-01", "name"),
        ("2026-03-01/a.mp4", {"creation_time": "2026-03-01T08:00:00.000000Z"}, "2026-03-01 08:00:00", "metadata"),
        ("2026-03-05/a.mp4", {"creation_time": "2026-03-01T08:00:00.000000Z"}, "2026-03-01 08:00:00", "metadata"),
        ("a.mov", {"com.apple.quicktime.creationdate": "2026-03-01T09:00:00+0100"},
         "2026-03-01 09:00:00+01:00", "metadata"),
        ("a.mp4", {"creation_time": "1970-01-01T00:00:00Z", "date": "2026"}, "", ""),
    ],
)  # fmt: skip
def test_the_start_comes_from_the_name_or_the_metadata(path, tags, time, source):
    assert start_of(Path("/data", path), tags) == (time, source)


def test_one_command_files_a_mixed_folder_and_says_what_it_used(site, unseen, run):
    clip("in/door/a.mp4", tags={"creation_time": "2026-03-01T09:00:00Z"})
    clip("in/hall/20260302_100000.mp4", colours=[RED])
    clip("in/yard/b.mp4", colours=[])
    shutil.copy(unseen / "person_0100/cam_1/0.png", "in/hall/crop.png")
    for name, colours in (("two", (RED, BLUE)), ("none", ())):
        Image.fromarray(scene(0, colours, (240, 320))).save(f"in/hall/{name}.png")
    said = str(run("identify", "site", "in", "--layout", "camera", "--enrol", "--out", "who.csv"))
    for words in ("09:00:00 (from the metadata)", "10:00:00 (from the name)", "--start", "Took 2 pictures for whole"):
        assert words in said
    rows = list(csv.DictReader(Path("who.csv").read_text("utf-8-sig").splitlines()))
    assert [Path(row["path"]).name for row in rows if row["verdict"] == "empty"] == ["none.png", "b.mp4"]
    stills = [Path(one.path).name for one in site.entries() if ".png" in one.path]
    assert sorted(stills) == ["crop.png", "two.png#xywh=10,20,20,60", "two.png#xywh=210,20,20,60"]
    assert [(row["camera"], row["start"], row["end"], row["seconds"]) for row in table(site, "visits.csv")] == [
        *[("door", "2026-03-01 09:00:00.000", "2026-03-01 09:00:03.900", "3.9")] * 2,
        ("hall", "2026-03-02 10:00:00.000", "2026-03-02 10:00:03.900", "3.9"),
    ]
    site.undo()
    assert not len(site)


@pytest.mark.parametrize(
    ("names", "start", "tracks"),
    [
        ([MORNING, "door_20260301_090004.mp4"], None, 2),
        (["door/9.mp4", "door/10.mp4"], "2026-03-01 09:00", 2),
        (["door_20200101_000000.mp4", "door_20200101_000004.mp4"], "2026-03-01 09:00", 2),
        ([MORNING, "door_20260301_090104.mp4"], None, 4),
        ([MORNING, "hall_20260301_090004.mp4"], None, 4),
    ],
)
def test_consecutive_files_of_one_camera_continue_its_tracks(site, names, start, tracks):
    site.identify([clip(names[1], range(40, 80)), clip(names[0])], enrol=True, start=start)
    assert len({one.track for one in site.entries()}) == tracks
    assert [(visit.start, visit.seconds) for visit in site.visits()[:2]] == [
        ("2026-03-01 09:00:00.000", 7.9 if tracks == 2 else 3.9)
    ] * 2


def test_a_track_that_begins_in_the_frame_where_another_ends_is_not_seen_with_it(site):
    colours = [(RED,)] * 20 + [(RED, BLUE)] + [((115, 115, 115), BLUE)] * 19
    site.identify(encode(Path(MORNING), list(map(scene, range(40), colours))), enrol=True)
    assert [(one.start[17:], one.end[17:]) for one in site.visits()] == [("00.000", "02.000"), ("02.200", "03.900")]


def test_without_a_start_times_are_seconds_and_videos_stay_apart(site):
    site.identify([clip("door/1.mp4", colours=[RED]), clip("door/2.mp4", range(1, 41), [RED])], enrol=True)
    site.relabel([one.id for one in site.entries()], "Ruby")
    assert [(visit.start, visit.end) for visit in site.visits("Ruby")] == [("0.000", "3.900")] * 2
    assert table(site, "counts.csv") == []
    with pytest.raises(crossview.InputError, match="is no date"):
        site.identify("door", start="12")


def test_a_rerun_reads_nothing_again_unless_it_was_undone(site, colour_detector):
    first = site.identify([clip(MORNING), clip("empty.mp4", colours=[])], "who.csv", enrol=True)
    calls, moved = colour_detector.calls, shutil.move(MORNING, "moved.mp4")
    again = site.identify([moved, "empty.mp4"], "who.csv", enrol=True)
    assert colour_detector.calls == calls and len(site.history()) == 1 and again[-1].verdict == "empty"
    assert sorted((row.path, row.identity) for row in again) == sorted((row.path, row.identity) for row in first)
    site.undo()
    assert not site.visits()
    site.redo()
    site.identify(moved, enrol=True)
    assert len(site.visits()) == 2 and colour_detector.calls == calls
    site.undo()
    site.clear_history()
    site.identify(moved, enrol=True)
    assert len(site.visits()) == 2 and site.check().problems == ()


def interrupted(site, monkeypatch):
    """Returns the files that are tracked from then on."""
    clip("in/a_20260301_090000.mp4", range(2, 42))
    clip("in/b_20260301_100000.mp4", range(1, 41))
    tracked, track_file = [], reader.track_file

    def stopping(looking, recording, *others):
        tracked.append(recording.camera)
        if tracked == ["a", "b"]:
            raise KeyboardInterrupt
        return track_file(looking, recording, *others)

    monkeypatch.setattr(reader, "track_file", stopping)
    with pytest.raises(KeyboardInterrupt):
        site.identify("in", enrol=True)
    return tracked


def test_an_interrupted_run_resumes_with_the_same_result(site, model, monkeypatch):
    tracked = interrupted(site, monkeypatch)
    assert not len(site) and count(site, "tracked")
    rows = site.identify("in", enrol=True)
    assert tracked == ["a", "b", "b"] and not count(site, "tracked")
    assert rows == crossview.identify("other", "in", model=model, enrol=True)


def test_an_erasure_takes_the_tracks_that_wait(named, monkeypatch):
    interrupted(named, monkeypatch)
    named.remove("Ruby")
    assert not count(named, "tracked")


def test_a_long_job_is_filed_in_batches_that_one_undo_takes_back(site, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_TRACKS", 1)
    site.identify(clip(MORNING), enrol=True)
    assert len(site.visits()) == 2
    assert len(site) == site.undo().images and not len(site)


@pytest.mark.parametrize("start", ["2026-03-01 09:00", None])
def test_the_scorer_gets_the_ends_of_tracks_that_are_on_one_clock(site, monkeypatch, start):
    seen, group_tracks = [], identifying.group_tracks
    monkeypatch.setattr(
        identifying, "group_tracks", lambda tracks, *a, **k: seen.append(tracks) or group_tracks(tracks, *a, **k)
    )
    site.identify([clip("door/1.mp4", colours=[RED]), clip("door/2.mp4", range(40, 80), [RED])], start=start)
    expected = [[[10, 20, 30, 80], [89, 20, 109, 80]]] if start else np.full((2, 2, 4), np.nan)
    np.testing.assert_allclose(seen[0].boxes, expected, atol=1)


def test_a_damaged_video_stops_the_run_unless_it_is_skipped(site):
    Path("hall.mp4").write_bytes(b"not a video")
    with pytest.raises(crossview.InputError, match=r"hall\.mp4.*(\n.*)*--skip-unreadable"):
        site.identify([clip(MORNING), "hall.mp4"], enrol=True)
    site.identify([MORNING, "hall.mp4", shutil.copy(MORNING, "same.mp4")], enrol=True, skip_unreadable=True)
    assert len(site.visits()) == 2


def test_a_video_in_memory_is_the_same_recording_and_can_name_no_file(site):
    rows = site.identify([MemoryFile(clip(MORNING).read_bytes(), f"week/{MORNING}"), scene()[:, :40]], enrol=True)
    assert {(one.file, one.camera, one.seconds) for one in site.visits()} == {(str(Path("week", MORNING)), "door", 3.9)}
    assert [row.was_stored for row in site.identify(MORNING)] == [True] * (len(rows) - 1)
    with pytest.raises(crossview.InputError, match=r"Cannot open list\.mp4"):
        site.identify([MemoryFile(f"ffconcat version 1.0\nfile {MORNING}\n".encode(), "list.mp4")])


def test_corrections_carry_through_to_visits_paths_and_counts(named):
    named.identify(clip("hall_20260301_235958.mp4", colours=[RED]), enrol=True)
    named.relabel([one.id for one in named.entries() if one.camera == "hall"], "Ruby")
    (move,) = table(named, "paths.csv")
    assert [move[name] for name in ("identity", "from", "to", "seconds")] == ["Ruby", "door", "hall", "53994.1"]
    names = "day", "camera", "individuals", "new", "visits", "seconds"
    assert [[row[name] for name in names] for row in table(named, "counts.csv")] == [
        ["2026-03-01", "(all)", "2", "2", "3", "9.8"],
        ["2026-03-01", "door", "2", "2", "2", "7.8"],
        ["2026-03-01", "hall", "1", "1", "1", "2"],
        ["2026-03-02", "(all)", "1", "0", "1", "1.9"],
        ["2026-03-02", "hall", "1", "0", "1", "1.9"],
    ]
    named.split([one.id for one in named.images("Sky") if one.time > "2026-03-01 09:00:02"], "Tom")
    (before,), (after,) = named.visits("Sky"), named.visits("Tom")
    assert before.end == after.start and before.seconds + after.seconds == pytest.approx(3.9)
    assert after.position == before.seconds > 0


def test_photos_taken_within_a_minute_are_one_visit(site, unseen):
    for camera, time in enumerate(["09:00:00", "09:00:50", "09:02:00"], 1):
        site.add(
            unseen / f"person_0100/cam_{camera}/0.png", identity="Ann", camera="x", time=f"2026-03-01 {time}+01:00"
        )
    assert [(one.start[11:], one.seconds) for one in site.visits()] == [("09:00:00+01:00", 50), ("09:02:00+01:00", 0)]


def test_erasure_takes_the_boxes_and_a_rerun_brings_nobody_back(named):
    boxes = [one.boxes.tobytes()[:60] for entry, one in all_stretches(named) if entry.identity == "Ruby"]
    assert all(own in (named.folder / "gallery.sqlite").read_bytes() for own in boxes[:1])
    named.remove("Ruby")
    assert not any(own in (named.folder / "gallery.sqlite").read_bytes() for own in boxes)
    named.identify(MORNING, enrol=True)
    assert [visit.identity for visit in named.visits()] == ["Sky"]


def all_stretches(gallery):
    return gallery.recordings.stretches(fingerprint(Path(MORNING)))


def test_an_export_restores_the_boxes(named, model):
    named.export("out")
    (copy := crossview.Gallery("copy", model)).add("out")
    assert [vars(one) | {"image": 0} for one in copy.visits("Sky")] == [
        vars(one) | {"image": 0} for one in named.visits("Sky")
    ]
    for (_, one), (_, other) in zip(all_stretches(named), all_stretches(copy), strict=True):
        np.testing.assert_allclose(one.boxes["corners"], other.boxes["corners"], atol=0.06)
    Path("out/boxes.csv").write_text(Path("out/boxes.csv").read_text().replace("video-", "x"))
    with pytest.raises(crossview.InputError, match=r"boxes\.csv is not as"):
        copy.add("out")


def test_check_finds_damaged_boxes(named):
    with closing(sqlite3.connect(named.folder / "gallery.sqlite")) as database, database:
        database.execute("UPDATE boxes SET content = x'00' WHERE id = 2")
    assert named.check().problems == ("Damaged: boxes of images (id 2).",)
    assert named.check(repair=True).problems == ()


def test_a_search_answers_for_everyone_in_a_scene_and_lists_visits(named, run):
    Image.fromarray(scene(5, size=(240, 320))).save("snapshot.png")
    Image.fromarray(scene(5, (), (360, 640))).save("empty.png")
    upload = MemoryFile(Path("snapshot.png").read_bytes(), "snapshot.png")
    for query in ("snapshot.png", scene(5, size=(240, 320)), upload, clip("later.mp4", range(5, 45))):
        assert sorted(answer.results[0].identity for answer in named.search(query)) == ["Ruby", "Sky"]
    assert len(named.search("snapshot.png", scenes=False)) == 1
    with pytest.raises(crossview.InputError, match="several individuals"):
        named.search("snapshot.png", as_track=True)
    Path("crop.png").write_bytes(named.crop(named.images("Ruby")[0].id))
    said = str(run("search", "site", "crop.png", "empty.png", "--json", "found.json"))
    ruby, empty = json.loads(Path("found.json").read_text())
    assert [(one["file"], one["position"]) for one in ruby["visits"]] == [(str(Path(MORNING).absolute()), 0)]
    assert empty["verdict"] == "empty" and "1 visit of Ruby" in said and "found no person" in said


def test_a_box_in_a_large_turned_photo_is_in_its_upright_pixels(site):
    pixels = np.full((2000, 2800, 3), 128, np.uint8)
    pixels[400:1200, 600:920] = RED
    (tags := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save("large.jpg", exif=tags)
    (row,) = site.identify(["large.jpg"], scenes=True)
    assert [int(edge) for edge in row.path.partition("xywh=")[2].split(",")] == pytest.approx(
        [600, 400, 320, 800], abs=15
    )


def test_a_scene_is_decoded_once_and_the_detector_is_opened_once(site, colour_detector, monkeypatch):
    Image.fromarray(scene(size=(240, 320))).save("two.bmp")
    Path("broken.png").write_bytes(b"no picture")
    decoded, opened, from_pil = [], [], images._from_pil
    monkeypatch.setattr(images, "_from_pil", lambda image: decoded.append(image.size) or from_pil(image))
    monkeypatch.setattr(detector, "_open", lambda name: opened.append(name) or colour_detector)
    rows = site.identify(["broken.png", "two.bmp"], enrol=True, skip_unreadable=True)
    assert (len(rows), decoded) == (2, [(320, 240)])
    assert [answer.results[0].distance for answer in site.search("two.bmp")] == pytest.approx([0, 0], abs=1e-5)
    assert site.crop(rows[0].id) == encode_crop(images.read_image(rows[0].path)) and len(opened) == 1


def test_small_crops_and_rows_of_tables_need_no_detector(site, unseen, monkeypatch):
    Image.fromarray(scene(size=(240, 320))).save("listed.png")
    Image.fromarray(scene(colours=(), size=(256, 128))).save("tall.png")
    Path("list.csv").write_text("path\nlisted.png\n")
    assert len(site.identify("list.csv", scenes=True)) == 2
    monkeypatch.setattr(detector, "_open", pytest.fail)
    site = crossview.Gallery("site")  # the first one keeps its detector
    assert len(site.identify([unseen / "person_0100", "tall.png", "list.csv"])) == 5


def test_without_the_detectors_files_only_what_may_be_a_scene_is_refused(site, monkeypatch):
    def offline(_):
        raise crossview.InputError("Cannot download it.")

    monkeypatch.setattr(detector, "_open", offline)
    assert len(site.identify(scene(size=(900, 400)))) == 1
    with pytest.raises(crossview.InputError, match=r"Cannot download it.*--crops"):
        site.identify(scene(size=(480, 640)))


def test_a_close_up_stays_whole_even_if_the_detector_does_not_know_its_kind(site):
    close = np.full((600, 700, 3), 115, np.uint8)
    Image.fromarray(close[:, :400]).save("unknown.png")
    close[50:550, 100:600] = RED
    Image.fromarray(close).save("close.png")
    assert [Path(row.path).name for row in site.identify(["close.png", "unknown.png"]) if row.verdict == "new"] == [
        "close.png",
        "unknown.png",
    ]


def test_the_guide_to_people_in_video(site, model_file, unseen, run):
    clip("recordings/door/20260301_090000.mp4")
    shutil.copy(unseen / "person_0100/cam_1/0.png", "snapshot.jpg")
    page = (Path(__file__).parents[2] / "docs/guide-video.md").read_text()
    for line in re.findall(r"^crossview (?!serve)(.*)$", page, re.M):
        status, _, errors = run(*(model_file if word == "person" else word for word in shlex.split(line)))
        assert status == 0, errors
        site.relabel([1], "Ada")
    assert "Ada" in Path("results/visits.csv").read_text() and len(frames_of("ada.mp4")) == 40


def frames_of(video):
    return [(frame.seconds, frame.pixels.astype(int)) for frame in read_frames(Path(video), "")]


def test_annotate_draws_the_present_names_in_every_frame(named, run):
    run("gallery", "annotate", "site", MORNING, "--out", "named.mp4")
    named.rename("Ruby", "Łucja Wiśniewska")
    before = frames_of("named.mp4")
    assert crossview.annotate(named, MORNING, "named.mp4") == ["Sky", "Łucja Wiśniewska"]
    for (time, source), (own_time, old), (_, new) in zip(
        frames_of(MORNING), before, frames_of("named.mp4"), strict=True
    ):
        assert own_time == pytest.approx(time) and abs(old - source)[:20, 160:].max() > 60
        assert abs(new - old)[:20, :160].max() > 60 > abs(new - old)[:, 170:].max()
    for video, out, message in (
        (clip("other.mp4", range(5, 30)), "x.mp4", "has nothing from"),
        (MORNING, "other.mp4", "exists"),
    ):
        with pytest.raises(crossview.InputError, match=message):
            crossview.annotate(named, video, out)


@pytest.mark.parametrize("is_erased", [False, True])
def test_everyone_but_one_is_blurred_even_someone_who_was_erased(named, colour_detector, is_erased):
    if is_erased:
        named.remove("Sky")
    else:
        colour_detector.sure = 9  # so that it finds nobody
    crossview.annotate(named, MORNING, "ruby.mp4", only="Ruby")
    for step, (_, pixels) in enumerate(frames_of("ruby.mp4")):
        ruby, sky = (abs(np.diff(pixels[30:70, left] @ [0.3, 0.59, 0.11])).max() for left in (20 + step, 220 - step))
        assert sky < 10 < ruby
    with pytest.raises(crossview.InputError, match="has no 'Tom'"):
        crossview.annotate(named, MORNING, "tom.mp4", only="Tom")
