"""One video file to its packed tracks. It needs no gallery, so it can run on another machine."""

import hashlib
import io
from collections.abc import Callable, Generator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsBytes
from weakref import WeakKeyDictionary

import numpy as np

from crossview.data.dataset import Dataset
from crossview.data.detections import Detections
from crossview.data.pictures.table import Pictures
from crossview.gallery.store.stretches import BOX, Stretch
from crossview.model.batch import Wanted, embed_batch
from crossview.model.model import Model
from crossview.video.detection.detector import Detector, usual_label
from crossview.video.footage import Footage
from crossview.video.frames import Frame, read_frames
from crossview.workflows.intake.schedule import Recording

if TYPE_CHECKING:
    from crossview.video.track import Track

_LENGTHS = ".lengths"
#: By label, for as long as the model is in use. Opening one takes up to a second, which is most of a search.
_default_detectors = WeakKeyDictionary[Model, dict[str | None, Detector]]()


@dataclass(frozen=True)
class Looking:
    """What to look for, and with which networks. The detector is opened only if it is needed."""

    model: Model
    detector_name: str | None
    label: str | None

    @cached_property
    def detector(self) -> Detector:
        kept = {} if self.detector_name else _default_detectors.setdefault(self.model, {})  # a file may change
        if self.label not in kept:
            kept[self.label] = Detector(self.detector_name, self.label, usual_label(self.model))
        return kept[self.label]

    @property
    def subject(self) -> str:
        """Such as "person" or "cat or dog"."""
        return (self.label or usual_label(self.model)).replace(",", " or ")

    @property
    def found_nobody(self) -> str:
        return f"The detector found no {self.subject} in it."

    @property
    def detection(self) -> str:
        """Equal for two runs that find the same boxes."""
        return f"{self.detector_name or ''} {self.subject}"


class Tracked(NamedTuple):
    """A file's tracks, each for `unpacked`; and why the file could not be read to its end, if it could not."""

    tracks: list[SupportsBytes]
    damage: str = ""


@dataclass(frozen=True)
class _Footage(Footage):
    """A video file, which may be in memory."""

    content: bytes | None

    def frames(self, description: str) -> Generator[Frame, None, None]:
        return read_frames(self.path, description, self.content)


def track_file(
    looking: Looking,
    recording: Recording,
    wanted: Wanted,
    keep: Callable[[bytes], SupportsBytes] = bytes,
    boxes: Detections | None = None,
) -> Tracked:
    """Each track is passed through `keep` as soon as it is over, so that it need not stay in memory.

    Given `boxes` are tracked in place of the detector's.
    """
    from crossview.video.following import DAMAGE, follow  # it imports SciPy, which a search with crops does without

    tracks, last_frames, path = [], set[int](), Path(recording.path)
    footage = _Footage(path, path.stem, {}, None, recording.content)
    try:
        for track in follow([footage], looking.detector if boxes is None else boxes, looking.model.embed):
            track = _after_the_handover(track) if track.keyframes["frame"][0] in last_frames else track
            last_frames.add(track.keyframes["frame"][-1])
            tracks.append(keep(_packed(_pictures(looking.model, track, recording.fingerprint, wanted))))
    except DAMAGE as error:
        return Tracked(tracks, str(error))
    return Tracked(tracks)


def _after_the_handover(track: "Track") -> "Track":
    """Without its first frame, in which another track ends. Sharing it would keep them from ever being linked."""
    samples = [one for one in track.samples if one.seconds > track.span[0]]
    return replace(track, keyframes=track.keyframes[1:], samples=samples) if samples else track


def _pictures(model: Model, track: "Track", recording: bytes, wanted: Wanted) -> Pictures:
    samples, boxes = track.samples, np.empty(len(track.keyframes), BOX)
    for name in ("frame", "seconds", "corners"):
        boxes[name] = track.keyframes[name]
    pixels, vectors = [one.pixels for one in samples], np.array([one.vector for one in samples])
    pictures = embed_batch(model, _blank(len(samples)), pixels, replace(wanted, is_known=None), vectors)
    stretches = Stretch.divide(recording, boxes, [one.seconds for one in samples])
    # Equal pixels in another frame or file are another sighting, and not the same picture given twice.
    places = (f"{own} {one.frame}".encode() + recording for own, one in zip(pictures.hashes, samples, strict=True))
    hashes = np.array([hashlib.sha256(place).hexdigest() for place in places], "U32")
    return replace(pictures, hashes=hashes, boxes=np.array(list(map(bytes, stretches)), object))


def _blank(count: int) -> Dataset:
    return Dataset.from_columns([""] * count)


def _packed(pictures: Pictures) -> bytes:
    """The array columns, without pickling."""
    arrays: dict[str, Any] = {}
    for name in (column.name for column in fields(pictures)):
        if isinstance(cells := getattr(pictures, name), np.ndarray):
            arrays[name] = cells
            if cells.dtype == object:
                arrays[name], arrays[name + _LENGTHS] = np.frombuffer(b"".join(cells), np.uint8), [*map(len, cells)]
    np.savez(packed := io.BytesIO(), **arrays)
    return packed.getvalue()


def unpacked(track: SupportsBytes, model: Model) -> Pictures:
    """A track's crops, still without paths or labels."""
    arrays = dict(np.load(io.BytesIO(bytes(track))))
    for name in [name for name in arrays if name + _LENGTHS in arrays]:
        cells = np.split(arrays[name], arrays.pop(name + _LENGTHS).cumsum()[:-1])
        arrays[name] = np.array([cell.tobytes() for cell in cells], object)
    return Pictures(_blank(len(arrays["rows"])), **arrays, fingerprint=model.fingerprint)
