"""`link` without tracks: IDF1, count and CPU time beside YOLOX-nano with ByteTrack; a moving camera; a still hour.

CROSSVIEW_DATA must hold pets09, mot/TUD-Stadtmitte, mot/MOT16-09, traps and nyala.
The peer needs `pip install trackers`. PEER_DETECTOR may name an ONNX file of YOLOX-nano, in place of the official one.
"""

import csv
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import av
import motmetrics
import numpy as np
from common import data, one_thread_times, row, run
from PIL import Image
from scipy.optimize import linear_sum_assignment

import crossview
from crossview.data.detections import Detections
from crossview.data.geometry import areas, around, clipped, overlaps
from crossview.data.pictures.images import read_image
from crossview.data.readers.mot import read_mot
from crossview.video.detection.detector import Detector
from crossview.video.following import follow
from crossview.video.footage import Footage
from crossview.video.frames import read_frames
from crossview.video.scenes import scene_boxes

MODELS = os.environ.get("LINK_MODELS", "person,person-fast").split(",")
#: Each clip's video and frame rate.
CLIPS = {"pets09": ("view001.avi", 10), "mot/TUD-Stadtmitte": ("video.mp4", 25), "mot/MOT16-09": ("video.mp4", 30)}
#: MOTChallenge's riders, static people, distractors and reflections. A box on them is neither right nor wrong.
NEUTRAL_CLASSES = (2, 7, 8, 12)


def truth_of(clip: str) -> tuple[Detections, Detections]:
    """The true boxes, with one id for someone who leaves and returns; and the neutral boxes."""
    truth, rows = read_mot(data(clip) / "gt.txt"), np.loadtxt(data(clip) / "gt.txt", delimiter=",")
    if (file := data(clip) / "people.csv").exists():
        with file.open() as lines:
            people = {int(line["track"]): ord(line["person"]) for line in csv.DictReader(lines)}
        truth = truth.with_columns(tracks=[people[track] for track in truth.tracks])
    rows = rows[(rows[:, 6] == 0) & np.isin(rows[:, 7], NEUTRAL_CLASSES)]
    neutral = Detections.of(np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]), frames=rows[:, 0])
    return truth, neutral.in_frame_order()


def idf1(truth: Detections, found: Detections) -> float:
    """By py-motmetrics. Boxes match if their intersection is at least half of their union."""
    accumulator = motmetrics.MOTAccumulator()
    for frame in np.union1d(truth.frames, found.frames):
        true, given = (boxes.subset(boxes.in_frame(frame)) for boxes in (truth, found))
        overlap = overlaps(true.corners, given.corners)
        accumulator.update(true.tracks, given.tracks, np.where(overlap >= 0.5, 1 - overlap, np.nan), frame)
    return float(motmetrics.metrics.create().compute(accumulator, metrics=["idf1"])["idf1"].iloc[0])


def scores(truth: Detections, neutral: Detections, found: Detections) -> tuple[float, int]:
    """IDF1 and the count, without the boxes that match neutral ones, or the ids that mostly do."""
    is_neutral = np.zeros(len(found), bool)
    for frame in np.unique(neutral.frames):
        rows, others = found.in_frame(frame), neutral.corners[neutral.in_frame(frame)]
        overlap = overlaps(found.corners[rows], np.vstack([others, truth.corners[truth.in_frame(frame)]]))
        ours, theirs = linear_sum_assignment(overlap * (overlap >= 0.5), maximize=True)
        is_neutral[rows[ours]] = (theirs < len(others)) & (overlap[ours, theirs] >= 0.5)
    mostly = [id_ for id_ in np.unique(found.tracks) if is_neutral[found.tracks == id_].mean() > 0.5]
    found = found.subset(~is_neutral & ~np.isin(found.tracks, mostly))
    return idf1(truth, found), len(set(found.tracks))


def linked(model: str, video: Path, _: float) -> Detections:
    with tempfile.TemporaryDirectory() as folder:
        crossview.link(model, video, out=Path(folder, "linked.txt"))
        return read_mot(Path(folder, "linked.txt"))


def peer(_: str, video: Path, fps: float) -> Detections:
    """YOLOX-nano on every frame, and Roboflow's ByteTrack with its defaults."""
    import supervision
    import trackers

    detector, tracker = (
        Detector(os.environ.get("PEER_DETECTOR", "yolox_nano")),
        trackers.ByteTrackTracker(frame_rate=fps),
    )
    tables = []
    for frame in read_frames(video, "ByteTrack"):
        found = detector(frame)
        tracked = tracker.update(supervision.Detections(found.corners, confidence=found.confidences))
        tables.append(
            Detections.of(tracked.xyxy, tracks=tracked.tracker_id if len(tracked) else 0, frames=frame.number)
        )
    boxes = Detections.join(tables)
    return boxes.subset(boxes.tracks >= 0)


def compare(cases: dict[str, tuple[Path, float, Detections, Detections]]) -> None:
    """Each case is a video, its rate, and its true and neutral boxes. Times are on one thread."""
    crossview.configure(1)
    methods: dict[str, Callable[[str, Path, float], Detections]] = {"peer": peer} | dict.fromkeys(MODELS, linked)
    totals = dict.fromkeys(methods, 0.0)
    row("Clip", "People", *(f"{name}: IDF1, count, CPU s" for name in methods))
    for clip, (video, fps, truth, neutral) in cases.items():
        cells = []
        for name, method in methods.items():
            started = time.process_time()
            found = method(name, video, fps)
            totals[name] += (seconds := time.process_time() - started)
            cells.append("{:.3f}, {}, {:.1f}".format(*scores(truth, neutral, found), seconds))
        row(clip, len(set(truth.tracks)), *cells)
    row("CPU time over the peer's", "", *(total / totals["peer"] for total in totals.values()))


def clips() -> None:
    import trackers  # noqa: F401 (importing is not timed)

    compare({clip: (data(clip) / name, fps, *truth_of(clip)) for clip, (name, fps) in CLIPS.items()})


def encode(file: Path, pictures: Iterable[np.ndarray], fps: int) -> Path:
    with av.open(file, "w") as container:
        stream = container.add_stream("libx264", fps, options={"preset": "veryfast"})
        for pixels in pictures:
            if not stream.codec_context.is_open:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return file


def filmed_by_hand(clip: str, file: Path) -> tuple[Path, float, Detections, Detections]:
    """The clip through a window that pans, zooms and shakes."""
    (name, fps), rng = CLIPS[clip], np.random.default_rng(0)
    whole = np.array(Footage.open(data(clip) / name).first_frame().size[::-1])
    shown, seconds = np.round(whole * 480 / whole[1] / 2).astype(int) * 2, np.arange(1000)[:, None] / fps
    sizes = whole * (0.75 + 0.08 * np.sin(seconds * 0.9))
    sway = 0.8 * np.sin(seconds * (1.3, 0.7)) + 0.15 * np.sin(seconds * (7, 11)) + rng.uniform(-0.05, 0.05, (1000, 2))
    windows = around(whole / 2 + sway * (whole - sizes) / 2, sizes)

    def view(boxes: Detections) -> Detections:
        corners = (boxes.corners - np.tile(windows[boxes.frames, :2], 2)) * np.tile(shown / sizes[boxes.frames], 2)
        return boxes.with_columns(corners=corners).subset(areas(clipped(corners, shown[::-1])) > areas(corners) / 2)

    pictures = (
        np.asarray(Image.fromarray(frame.pixels).resize(shown.tolist(), Image.BILINEAR, windows[frame.number].tolist()))
        for frame in read_frames(data(clip) / name, "Filming")
    )
    return encode(file, pictures, fps), fps, *map(view, truth_of(clip))


def moving() -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare({clip: filmed_by_hand(clip, Path(folder, f"{at}.mp4")) for at, clip in enumerate(CLIPS)})


def still() -> None:
    """An hour of one frame of pets09, people and all, with a camera's noise. Ten seconds are encoded, and repeated."""
    pixels, rng = Footage.open(data("pets09/view001.avi")).first_frame().pixels, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        noisy = ((pixels + rng.integers(-6, 7, pixels.shape)).clip(0, 255).astype(np.uint8) for _ in range(250))
        video = Path(folder, "hour.ts")
        video.write_bytes(
            encode(Path(folder, "part.ts"), noisy, 25).read_bytes() * int(os.environ.get("STILL_PARTS", 360))
        )

        def decode() -> None:
            with av.open(video) as container:
                container.streams.video[0].codec_context.thread_count = 1
                sum(1 for _ in container.decode(video=0))

        crossview.configure(1)
        detector, model = Detector(), crossview.load("person-fast")
        times = one_thread_times(decode, lambda: list(follow([Footage.open(video)], detector, model.embed)), repeats=1)
    row("Decoding, CPU s", "Tracking", "Ratio")
    row(*times, times[1] / times[0])


def photos() -> None:
    """Jaguars in whole camera-trap photos, and close-ups of nyala, which must stay whole."""
    detector, hits, others = Detector(label="animal"), [], 0
    with data("traps/boxes.csv").open() as file:
        for line in csv.DictReader(file):
            pixels = read_image(data("traps") / line["path"])
            left, top, width, height = (float(line[f"bbox_{name}"]) for name in "xywh")
            truth = np.array([[left, top, left + width, top + height]]) * (pixels.shape[1::-1] * 2)
            found = scene_boxes(pixels, detector, from_one_camera=True) or Detections.of()
            hits.append((overlaps(truth, found.corners) >= 0.5).any())
            others += len(found) - hits[-1]
    whole = [scene_boxes(read_image(file), detector) is None for file in sorted(data("nyala").rglob("*.jpg"))]
    row("Jaguars found", "Other boxes", "Nyala left whole")
    row(f"{sum(hits)} of {len(hits)}", others, f"{sum(whole)} of {len(whole)}")


if __name__ == "__main__":
    run(__doc__, clips, moving, still, photos)
