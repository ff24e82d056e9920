"""A few good crops of each track, with a manifest."""

import re
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from PIL import Image

from crossview.data.dataset import Dataset
from crossview.data.images import Size, crop
from crossview.data.manifest import FOLDER_MANIFEST, read_manifest, write_manifest
from crossview.data.times import moment, seconds_text
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath, atomic_path, check_writable
from crossview.runtime.outputs import sealed_kind
from crossview.runtime.progress import log
from crossview.video import selection
from crossview.video.detection import Detector, Linker
from crossview.video.frames import DamagedVideoError, read_frames
from crossview.video.tracks import UNTRACKED, Boxes, read_tracks, write_tracks

MANIFEST = sealed_kind("manifest of crops")
_MOST_OUTSIDE = 0.2  # the share of boxes that may lie mostly outside the frame


def crops(
    video: StrPath,
    out: StrPath,
    tracks: StrPath | None = None,
    *,
    camera: str | None = None,
    start: str | None = None,
    per_track: int = defaults.CROPS_PER_TRACK,
    detector: str = defaults.DETECTOR,
    label: str = defaults.DETECTOR_LABEL,
    rate: float = defaults.DETECTOR_RATE,
) -> Dataset:
    """Write crops and `manifest.csv` to the folder `out`, and return this video's rows.

    `tracks` is a MOTChallenge file; without it, `detector` looks for `label` in `rate` frames a second.
    Each track is its own identity until `cluster` or a person says otherwise. `camera` defaults to the
    video's name. Times are seconds into the video, or moments if `start` says when it began. Several
    videos with different names or cameras can share a folder. If the video or the tracks prove faulty,
    the crops up to there are kept, and listed, before the error is raised.
    """
    video, folder = Path(video), Path(out)
    if per_track < 1 or not rate > 0:
        raise InputError("The crops per track and the frames per second must be positive.")
    source = video.stem if camera in (None, video.stem) else f"{camera}_{video.stem}"
    writer = _Writer(
        folder, re.sub(r"[^\w-]", "_", source), camera or video.stem, None if start is None else moment(start)
    )
    with closing(read_frames(video, "Opening")) as frames:
        size: Size = next(frames).pixels.shape[:2]
    if tracks is not None:
        boxes = _tracked(read_tracks(Path(tracks)), size, tracks, video)
    earlier = writer.earlier_rows()
    damage: InputError | None = None
    if tracks is None:
        boxes, damage = _detect(video, Detector(detector, label), rate)
        write_tracks(boxes, folder / f"{writer.name}.tracks.txt")
        if not len(boxes.frames):
            raise damage or InputError(f"Found no {label} in {video}.")
    try:
        last = writer.cut(video, boxes, boxes.subset(selection.choose(boxes, size, per_track)))
        if last < boxes.frames[-1]:
            damage = InputError(
                f"{tracks} goes on to frame {boxes.frames[-1]}, but {video} ends at {last}. Is it for another video?"
            )
    except DamagedVideoError as error:
        damage = error
    finally:
        dataset = writer.finish(earlier)
    if damage is not None:
        raise type(damage)(f"{damage} The {len(dataset)} crops up to there are kept in {folder}.")
    if not len(dataset):
        raise InputError(
            f"Every box in {tracks} is under {selection.MIN_SIDE} pixels. Boxes must be in pixels, not fractions."
        )
    return dataset


def _tracked(boxes: Boxes, size: Size, file: StrPath, video: Path) -> Boxes:
    outside = selection.areas(selection.visible_corners(boxes, size)) < selection.areas(boxes.corners) / 4
    if outside.mean() > _MOST_OUTSIDE:
        raise InputError(
            f"{outside.mean():.0%} of the boxes in {file} lie outside the {size[1]}x{size[0]} frames of {video}. "
            "It seems to be the track file of another video, or of a resized copy."
        )
    if (untracked := boxes.ids == UNTRACKED).all():
        raise InputError(
            f"Every row of {file} has id -1: these are detections. Run a tracker on them, or leave out --tracks."
        )
    if untracked.any():
        log.info("Left out %d untracked rows (id -1)", untracked.sum())
    return boxes.subset(~untracked)


def _detect(video: Path, detector: Detector, rate: float) -> tuple[Boxes, InputError | None]:
    linker, done = Linker(rate), -1
    try:
        for frame in read_frames(video, "Detecting"):
            if (tick := int(frame.seconds * rate + 1e-6)) > done:
                linker.add(frame.number, *detector(frame.pixels))
                done = tick
    except DamagedVideoError as error:
        return linker.boxes, error
    return linker.boxes, None


@dataclass
class _Writer:
    folder: Path
    name: str
    camera: str
    origin: float | None
    #: (path, track id, seconds) of each crop, and each track's first and last second.
    rows: list[tuple[str, int, float]] = field(default_factory=list)
    spans: dict[int, tuple[float, float]] = field(default_factory=dict)

    def earlier_rows(self) -> Dataset:
        """Those of other videos. Rows of this one are replaced, unless somebody has relabelled them."""
        manifest = check_writable(self.folder / FOLDER_MANIFEST)
        rows = read_manifest(manifest, need_identities=False) if manifest.exists() else Dataset.from_columns([])
        own = np.array([Path(path).parent == self.folder / self.name for path in rows.paths], bool)
        if (rows.identities[own] != rows.tracks[own]).any():
            raise InputError(
                f"{manifest} has edited identities for this video, which would be lost. Choose another --out."
            )
        return rows.subset(~own)

    def cut(self, video: Path, boxes: Boxes, chosen: Boxes) -> int:
        """Returns the number of the last frame read."""
        for frame in read_frames(video, "Cropping"):
            for track in boxes.ids[boxes.in_frame(frame.number)].tolist():
                self.spans[track] = self.spans.get(track, (frame.seconds,))[0], frame.seconds
            if len(rows := chosen.in_frame(frame.number)):
                pixels = frame.pixels
                for row in rows:
                    path = self.folder / self.name / f"track{chosen.ids[row]:04}_frame{frame.number:06}.jpg"
                    with atomic_path(path) as temporary:
                        Image.fromarray(crop(pixels, chosen.corners[row])).save(
                            temporary, "JPEG", quality=95, subsampling=0
                        )
                    self.rows.append((str(path), int(chosen.ids[row]), frame.seconds))
        return frame.number

    def _time(self, seconds: float) -> str:
        if self.origin is None:
            return seconds_text(seconds)
        return datetime.fromtimestamp(self.origin + seconds, UTC).replace(tzinfo=None).isoformat(" ", "milliseconds")

    def finish(self, earlier: Dataset) -> Dataset:
        rows = sorted(self.rows, key=lambda row: row[1:])
        tracks = [f"{self.name}-{track}" for _, track, _ in rows]
        dataset = Dataset.from_columns(
            [path for path, _, _ in rows],
            identities=tracks,
            cameras=[self.camera] * len(rows),
            tracks=tracks,
            times=[self._time(seconds) for _, _, seconds in rows],
            spans=["/".join(map(self._time, self.spans[track])) for _, track, _ in rows],
        )
        if rows:
            write_manifest(Dataset.join([earlier, dataset]), self.folder / FOLDER_MANIFEST, MANIFEST)
            # Crops from an earlier run with other settings would otherwise linger, unlisted.
            for file in set((self.folder / self.name).glob("track*_frame*.jpg")) - set(map(Path, dataset.paths)):
                file.unlink()
        return dataset
