"""`crops`: from a video, a folder of photos or a table of boxes to crops and their manifest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from crossview.data.dataset import Dataset
from crossview.data.detections import Detections
from crossview.data.files.listing import is_image, is_video
from crossview.data.names import clean_name
from crossview.data.pictures.decoding import report_unreadable
from crossview.data.reading import collect_images, is_table
from crossview.data.tables.columns import StatedColumns
from crossview.data.times import moment
from crossview.model.model import Model, as_model
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.messages import Hint
from crossview.runtime.progress import counted, log
from crossview.video import selection
from crossview.video.cameras import camera_of
from crossview.video.detection.detector import Detector
from crossview.video.following import follow, nobody_in
from crossview.video.footage import Footage, digest, is_sequence
from crossview.video.frames import DamagedVideoError
from crossview.video.given_boxes import are_tracked, given_boxes
from crossview.workflows.cropping.photos import crop_photos, has_boxes, outside_of
from crossview.workflows.cropping.videos import VideoCrops
from crossview.workflows.options import refuse_unused


def crops(
    video: StrPath | Dataset,
    out: StrPath,
    tracks: StrPath | None = None,
    *,
    camera: str | None = None,
    start: str | None = None,
    per_track: int = defaults.CROPS_PER_TRACK,
    detector: StrPath | None = None,
    model: Model | StrPath | None = None,
    label: str | None = None,
    rate: float | None = None,
    box_format: str | None = None,
    stride: int | None = None,
    fps: float | None = None,
    layout: str | None = None,
    columns: StatedColumns = None,
    images: StrPath | None = None,
    skip_unreadable: bool = False,
    overwrite: bool = False,
) -> Dataset:
    """Write crops and `manifest.csv` to the folder `out`, and return this run's rows.

    `video` is a video file, a folder of its frames, a folder of photos and clips, or a table of boxes in those.

    In a video, `detector` looks for `label` (people by default) in `rate` frames a second, and `model` helps to tell
    who is who: by default "person-fast", or "animal". Or `tracks` gives the boxes, as a MOTChallenge file or a folder
    of YOLO labels, with or without ids. Then `label` keeps one of its classes, `box_format` is "xywh", "xyxy" or
    "cxcywh", and a `stride` of 5 says that it numbers only every fifth frame.

    Up to `per_track` crops of each track are kept, and each track is its own identity.
    `camera` defaults to the video's name or folder. Times are seconds into the video, or clock times if `start` says
    when it began. A folder counts as frames if it has `tracks`, `fps` or a seqinfo.ini.

    In photos, `detector` looks for `label` (people and animals by default), and times come from EXIF. `layout` says
    what the names of their folders mean. A table's boxes are cut as they are, and keep their labels. In a JSON or XML
    file, `label` chooses categories. `columns` and `images` are as for `read_dataset`.

    Several runs can share `out`, and running again replaces only the same video's or photos' crops. A folder with
    other images, or with a manifest, crop or track file that a person edited, needs `overwrite`. If an input proves
    damaged, the crops up to there are kept and listed before the error is raised.

    >>> from pathlib import Path
    >>> rows = ["path,identity,left,top,width,height", "unseen/person_0100/cam_1/0.png,ann,4,8,40,100"]
    >>> _ = Path("boxes.csv").write_text("\\n".join(rows))
    >>> crossview.crops("boxes.csv", "crops/").identities.tolist()
    ['ann']
    """
    selection.check_per_track(per_track)
    folder, camera = Path(out).expanduser(), camera and clean_name(camera)
    following = _Following(model, rate, per_track)
    source = video if isinstance(video, Dataset) else Path(video).expanduser()
    if isinstance(source, Dataset) or _is_photos(source, tracks is not None or fps is not None):
        refuse_unused("photos", tracks=tracks, start=start, box_format=box_format, stride=stride, fps=fps)
        if label and isinstance(source, Path) and source.suffix.lower() in (".json", ".xml"):
            source, label = Path(f"{source}#{label}"), None
        # A table of boxes in the folder is used, unless the user asks for a detector.
        wants_detector = isinstance(source, Path) and source.is_dir() and (detector or label)
        layout = layout or ("none" if wants_detector else None)
        table = collect_images(source, layout is not None, layout, columns=columns, images=images, videos=True)
        table = _photo_table(table, source, folder, camera)
        if has_boxes(table):
            refuse_unused("a table of boxes", label=label, detector=detector)
            return crop_photos(table, folder, None, skip_unreadable, overwrite)
        make_detector = cache(partial(Detector, detector, label, defaults.PHOTO_LABEL))
        return _crop_pile(table, folder, make_detector, following, skip_unreadable, overwrite)
    refuse_unused("a video", layout=layout, columns=columns, images=images)
    if start is not None:
        moment(start)  # a slip is refused before the work
    footage = Footage.open(source, fps)
    if not camera:
        camera = clean_name(footage.name) if footage.pictures else camera_of(source)
        log.info("The camera is %s. %s", camera, Hint("If that is wrong", option="--camera"))
    finder: Detector | Detections
    if tracks is None:
        refuse_unused("a video without --tracks", box_format=box_format, stride=stride)
        footage.first_frame()  # before any download
        finder, inputs = Detector(detector, label, defaults.VIDEO_LABEL), []
    else:
        refuse_unused("a video with --tracks", detector=detector)
        finder, footage = given_boxes(file := Path(tracks).expanduser(), footage, label, box_format, stride)
        inputs = [file]
    cutting = VideoCrops(footage, folder, camera, start, inputs, overwrite)
    if isinstance(finder, Detections) and are_tracked(finder):
        return cutting.of_given(finder, per_track)
    if not len(rows := following.crop(cutting, finder, label or defaults.VIDEO_LABEL)):
        raise nobody_in(footage, finder)
    return rows


@dataclass
class _Following:
    """The settings of the built-in tracking."""

    model: Model | StrPath | None
    rate: float | None
    per_track: int

    def crop(self, cutting: VideoCrops, finder: Detector | Detections, label: str) -> Dataset:
        self.model = as_model(self.model or ("person-fast" if label.lower() == "person" else "animal"))
        found = follow([cutting.footage], finder, self.model.embed, rate=self.rate, per_track=self.per_track)
        boxes_from = finder.name if isinstance(finder, Detector) else digest(cutting.inputs)
        return cutting.of_followed(found, (boxes_from, label, self.rate, self.model.fingerprint, version("crossview")))


def _crop_pile(
    table: Dataset,
    out: Path,
    make_detector: Callable[[], Detector],
    following: _Following,
    skip_unreadable: bool,
    overwrite: bool,
) -> Dataset:
    """Detect in whole photos, and track in the clips among them."""
    is_clip = np.array([is_video((Path(path).name,)) for path in table.paths.tolist()], bool)
    photos, clips, problems = table.subset(~is_clip), table.subset(is_clip), list[str]()
    parts = [crop_photos(photos, out, make_detector, skip_unreadable, overwrite)] if len(photos) else []
    label = make_detector().label
    what = label.replace(",", " or ")
    for row, path in enumerate(map(Path, clips.paths)):
        camera, identity = clips.cameras[row] or camera_of(path), clips.identities[row]
        cutting = VideoCrops(Footage.open(path), out, camera, None, [], overwrite, identity, clips.decided_by[row])
        try:
            parts.append(following.crop(cutting, make_detector(), label))
        except DamagedVideoError as error:
            problems.append(str(error))
        else:
            if not len(parts[-1]):
                log.warning("Found no %s in %s", what, path)
    report_unreadable(problems, skip_unreadable)
    if not len(rows := Dataset.join(parts)):
        raise InputError(f"Found no {what} in {counted(len(table), 'file')}.")
    return rows


def _is_photos(source: Path, as_frames: bool) -> bool:
    if source.is_dir():
        return not (as_frames or is_sequence(source))
    # A GIF is read as a video.
    return is_table(source) or (is_image((source.name,)) and source.suffix.lower() != ".gif")


def _photo_table(table: Dataset, source: Path | Dataset, out: Path, camera: str | None) -> Dataset:
    if isinstance(source, Path) and source.is_dir():
        table = outside_of(table, source, out)
    return replace(table, cameras=np.full(len(table), camera)) if camera else table
