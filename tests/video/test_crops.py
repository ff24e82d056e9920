from fractions import Fraction

import av
import numpy as np
import pytest

import crossview
from crossview import InputError
from crossview.data.images import read_image
from crossview.runtime import defaults
from crossview.video import crops as crops_module
from crossview.video.detection import Detector
from crossview.video.frames import read_frames
from crossview.video.selection import choose
from crossview.video.tracks import Boxes, read_tracks

FRAMES = 40


def write_video(path, rotation=0, stamps=None):
    """As shown: 160x96, with a red box that moves right, a still blue one, and the frame's number as a grey band."""
    with av.open(path, "w", options={"movflags": "faststart"} if path.suffix == ".mp4" else {}) as container:
        stream = container.add_stream("libx264", 10, options={"crf": "8", "bf": "0"})
        stream.width, stream.height = (96, 160) if rotation % 180 else (160, 96)
        stream.codec_context.time_base = Fraction(1, 1000)
        stream.set_display_rotation(rotation)
        for index in range(FRAMES):
            shown = np.random.default_rng(index).integers(100, 130, (96, 160, 3), np.uint8)
            shown[20:80, 10 + 2 * index : 30 + 2 * index], shown[20:80, 140:], shown[:16] = (
                (255, 0, 0),
                (0, 0, 255),
                6 * (index + 1),
            )
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(shown, -rotation // 90)), "rgb24")
            frame.pts, frame.time_base = stamps[index] if stamps else 100 * index, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_tracks(path, frames=FRAMES):
    rows = [
        f"{n},1,{8.1 + 2 * min(n, FRAMES)},20,19.8,60,0.9,-1,-1,-1\n{n},2,140,20,26,60,0.9\n{n},-1,0,0,9,9,0.3\n"
        for n in range(1, frames + 1)
    ]
    path.write_text("".join(rows))
    return path


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_crops_show_their_tracks_upright(tmp_path, rotation):
    crossview.crops(
        write_video(tmp_path / "door.mp4", rotation), tmp_path / "out", write_tracks(tmp_path / "t.txt"), per_track=3
    )
    rows = crossview.read_dataset(tmp_path / "out")
    assert (rows.tracks.tolist(), set(rows.cameras), set(rows.spans)) == (
        ["door-1"] * 3 + ["door-2"] * 3,
        {"door"},
        {"0.000/3.900"},
    )
    for path, colour in zip(rows.paths, [(255, 0, 0)] * 3 + [(0, 0, 255)] * 3, strict=True):
        assert read_image(path).shape == (60, 20, 3)
        np.testing.assert_allclose(read_image(path).mean((0, 1)), colour, atol=15)


def test_frames_count_from_one_and_times_follow_a_variable_rate(tmp_path):
    video = write_video(tmp_path / "v.mp4", stamps=[10 * index**2 for index in range(FRAMES)])
    (tmp_path / "t.txt").write_text("11,5,0,0,40,12\n")
    rows = crossview.crops(video, tmp_path / "out", tmp_path / "t.txt", start="2026-03-01 14:00")
    assert rows.times.tolist() == ["2026-03-01 14:00:01.000"]
    assert read_image(rows.paths[0]).mean() == pytest.approx(66, abs=2)


def test_videos_share_a_folder_and_a_rerun_replaces_only_its_own_rows(tmp_path):
    for name, count in (("a", 3), ("b", 3), ("a", 1)):
        crossview.crops(
            write_video(tmp_path / f"{name}.mp4"), tmp_path / "out", write_tracks(tmp_path / "t.txt"), per_track=count
        )
    assert sorted(crossview.read_dataset(tmp_path / "out").cameras) == ["a"] * 2 + ["b"] * 6
    assert len(list((tmp_path / "out").rglob("*.jpg"))) == 8


@pytest.mark.parametrize(
    ("name", "frames", "cause"),
    [("v.mp4", 40, "cut short"), ("v.mkv", 40, "cut short"), ("v.mp4", 90, "frame 90, but .* ends at 40")],
)
def test_a_short_video_is_named_and_finished_crops_are_kept(tmp_path, name, frames, cause):
    video = write_video(tmp_path / name)
    if frames == FRAMES:
        video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{cause}.*are kept"):
        crossview.crops(video, tmp_path / "out", write_tracks(tmp_path / "t.txt", frames))
    assert len(crossview.inspect(tmp_path / "out")["unreadable"]) == 0
    assert len(crossview.read_dataset(tmp_path / "out")) >= 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,1,900,500,80,200\n", "another video"),
        ("0,1,9,9,20,40\n", "count from 1"),
        ("1,-1,9,9,20,40\n", "detections"),
        ("1,1,9,9,20,40\n2,1,9,9\n", "line 2"),
        ("1,1,0.1,0.1,0.2,0.4\n", "fractions"),
        ("frame,id,x1,y1,x2,y2\n1,1,9,9,20,40\n", "corners"),
        ("nothing\n", "no rows"),
    ],
)
def test_a_faulty_track_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        crossview.crops(write_video(tmp_path / "v.mp4"), tmp_path / "out", tmp_path / "t.txt")


@pytest.mark.parametrize(
    "text",
    [
        "3,7,1.5,2,10,20,1\n",
        "3.0 7.0  1.5 2 10 20\r\n\r\n",
        "\ufeffTracks\nFrame;ID;X;Y;W;H\n3;7;1,5;2;10;20;;\n;;;\n",
        "3,7,1.5,2,10,20,1\n4,7,0,0,9,9,0\n",
    ],
)
def test_track_files_as_they_are_saved(tmp_path, text):
    (tmp_path / "t.txt").write_bytes(text.encode())
    boxes = read_tracks(tmp_path / "t.txt")
    assert (boxes.frames.tolist(), boxes.ids.tolist(), boxes.corners.tolist()) == ([3], [7], [[1.5, 2, 11.5, 22]])


def test_whole_unoccluded_boxes_are_preferred():
    rows = [
        [1, 1, -15, 10, 15, 70, 1],
        [2, 1, 40, 10, 70, 70, 1],
        [2, 2, 45, 10, 75, 70, 1],
        [3, 1, 80, 10, 108, 68, 1],
    ]
    assert choose(Boxes.from_rows(rows), (96, 160), 1).tolist() == [2, 3]


def test_without_tracks_detections_are_linked(tmp_path, monkeypatch):
    def by_colour(frame):
        places = [np.argwhere((frame[..., channel] > 200) & (frame[..., 1] < 60)) for channel in (0, 2)]
        return np.array([[*found.min(0)[::-1], *found.max(0)[::-1]] for found in places], float), np.array([0.99, 0.99])

    monkeypatch.setattr(crops_module, "Detector", lambda *_: by_colour)
    rows = crossview.crops(write_video(tmp_path / "v.mp4"), tmp_path / "out", rate=5)
    assert (
        len(
            {
                (track, read_image(path).mean((0, 1)).argmax())
                for track, path in zip(rows.tracks, rows.paths, strict=True)
            }
        )
        == 2
    )
    assert set(read_tracks(tmp_path / "out/v.tracks.txt").frames % 2) == {1}


def test_the_pretrained_detector_finds_a_person_and_only_then(real_data):
    detector = Detector(defaults.DETECTOR, "person")
    frames = read_frames(real_data / "video/one-by-one-person-detection.mp4", "")
    assert [int((detector(frame.pixels)[1] > 0.9).sum()) for frame in frames if frame.number in (1, 100)] == [0, 1]


def test_a_thousands_comma_does_not_shift_the_columns(tmp_path):
    (file := tmp_path / "tracks.csv").write_text('1,1,"1,011.5",21,30,60,1\n')
    with pytest.raises(crossview.InputError, match="line 1"):
        read_tracks(file)
