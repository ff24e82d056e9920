"""`annotate`: a video again, with the names that the gallery has now, or with all but one individual blurred."""

import colorsys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from anyascii import anyascii
from PIL import Image, ImageDraw, ImageFont

from crossview.data.files.listing import existing
from crossview.data.geometry import Floats, around, centres, overlaps, sides
from crossview.data.names import is_made_up
from crossview.data.pictures.images import Pixels, whole_pixels
from crossview.gallery.gallery import Gallery
from crossview.gallery.store.images import Entry
from crossview.gallery.store.stretches import Stretch
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath, atomic_path
from crossview.runtime.messages import Hint
from crossview.runtime.outputs import check_outputs
from crossview.video.detection.detector import Detector
from crossview.video.frames import Frame, read_frames
from crossview.video.writing import ANNOTATED_VIDEO, write_video
from crossview.workflows.intake.schedule import fingerprint
from crossview.workflows.options import refuse_unused

#: A blurred box is this much larger than the individual's, so that no head or hand shows.
_MARGIN = 1.3
#: Blurring leaves this many cells along a box's shorter side.
_CELLS = 3
#: A box that the detector finds is that of the individual to keep if it overlaps their stored box by this much.
_SAME_INDIVIDUAL = 0.3
#: What the detector found stays blurred for this many seconds, in case it misses them in some frames.
_HOLD_SECONDS = 0.3
#: The height of the text, as a share of the frame's.
_TEXT_HEIGHT = 1 / 36
_LEAST_TEXT_PIXELS = 10
#: Steps of the golden ratio keep the colours of those who were filed one after another far apart.
_HUE_STEP = 0.618


class _Shown(NamedTuple):
    identity: str
    corners: Floats


def annotate(
    gallery: Gallery | StrPath,
    video: StrPath,
    out: StrPath,
    *,
    only: str | None = None,
    detector: StrPath | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write a video that `identify` has filed to the MP4 file `out`, with boxes and names. Returns those names.

    With `only`, just that individual is named, and everyone else is blurred: those in the gallery, and any other people
    that `detector` finds, such as someone who was erased. Sound and metadata are not copied.
    """
    opened, source, target = gallery if isinstance(gallery, Gallery) else Gallery(gallery), existing(video), Path(out)
    if target.suffix.lower() != ".mp4":
        raise InputError(f"{out} will be an MP4 video. End its name in .mp4.")
    if source.is_dir():
        raise InputError(f"{video} is a folder. Give one video file.")
    check_outputs([(target, ANNOTATED_VIDEO)], [source, detector], overwrite)
    stretches = opened.recordings.stretches(recording := fingerprint(source))
    if not stretches and not opened.recordings.is_filed(recording):
        hint = Hint("To file it", "identify", (opened.folder, video), "--enrol --out who.csv")
        raise InputError(f"The gallery has nothing from {video}.", hint)
    names = {entry.identity for entry, _ in stretches if not entry.unusable} - {""}
    if only is None:
        refuse_unused("a video in which nobody is blurred", detector=detector)
    elif not only.strip() or not (names := names & {entry.identity for entry in opened.images(only)}):
        raise InputError(
            f"The gallery has no {only!r} in {video}.", Hint("To see the names", "gallery info", (opened.folder,))
        )
    blurring = None if only is None else _Blurring(Detector(detector), names)
    in_filing_order = sorted(opened.identities(), key=lambda one: one[2])  # the same for every video, and any name
    hues = {name: place * _HUE_STEP % 1 for place, (name, *_) in enumerate(in_filing_order)}

    def painted(frames: Iterator[Frame]) -> Iterator[Frame]:
        for frame, everyone in _with_boxes(frames, stretches):
            pixels = blurring(frame, everyone) if blurring else frame.pixels
            labelled = [one for one in everyone if one.identity in names or not blurring]
            yield Frame.of(_drawn(pixels, labelled, hues), frame.number, frame.seconds)

    with closing(read_frames(source, "Annotating")) as frames, atomic_path(target) as temporary:
        write_video(temporary, painted(frames))
    return sorted(names)


def _with_boxes(
    frames: Iterator[Frame], stretches: Sequence[tuple[Entry, Stretch]]
) -> Iterator[tuple[Frame, list[_Shown]]]:
    waiting, active = deque(sorted(stretches, key=lambda pair: pair[1].boxes["frame"][0])), []
    for frame in frames:
        while waiting and waiting[0][1].boxes["frame"][0] <= frame.number:
            active.append(waiting.popleft())
        active = [pair for pair in active if pair[1].boxes["frame"][-1] >= frame.number]
        # Two stretches of a track share one frame. An unusable crop proves no name.
        boxes = {entry.track or entry.id: ("" if entry.unusable else entry.identity, own) for entry, own in active}
        yield frame, [_Shown(name, np.array(own.corners_in(frame.number))) for name, own in boxes.values()]


class _Blurring:
    """Where someone else passes the individual to keep, both are blurred."""

    def __init__(self, detector: Detector, kept: set[str]) -> None:
        self._detector, self._kept = detector, kept
        self._recent = deque[tuple[float, Floats]]()

    def __call__(self, frame: Frame, everyone: Sequence[_Shown]) -> Pixels:
        own = np.reshape([one.corners for one in everyone if one.identity in self._kept], (-1, 4))
        self._recent.append((frame.seconds, self._detector(frame).corners))
        while self._recent[0][0] < frame.seconds - _HOLD_SECONDS:
            self._recent.popleft()
        image, others = (
            Image.fromarray(frame.pixels),
            [one.corners for one in everyone if one.identity not in self._kept],
        )
        found = self._recent[-1][1]
        found = found[overlaps(found, own).max(1, initial=0) < _SAME_INDIVIDUAL]
        self._recent[-1] = frame.seconds, found
        held = np.concatenate([boxes for _, boxes in self._recent])
        held = held[overlaps(held, own).max(1, initial=0) < _SAME_INDIVIDUAL]
        for corners in (*others, *held):
            left, top, right, bottom = box = whole_pixels(
                around(centres(corners), _MARGIN * sides(corners)), frame.size
            )
            if shorter := min(right - left, bottom - top):
                cells = image.crop(box).reduce(max(shorter // _CELLS, 1))
                image.paste(cells.resize((right - left, bottom - top), Image.Resampling.BILINEAR), box)
        return np.asarray(image)


def _drawn(pixels: Pixels, everyone: Sequence[_Shown], hues: dict[str, float]) -> Pixels:
    if not everyone:
        return pixels
    image, size = Image.fromarray(pixels), max(round(len(pixels) * _TEXT_HEIGHT), _LEAST_TEXT_PIXELS)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(size)
    for identity, corners in everyone:
        hue = hues.get(identity, 0)
        colour = tuple(round(255 * level) for level in colorsys.hsv_to_rgb(hue, 0.7 * bool(identity), 1))
        draw.rectangle(corners.tolist(), outline=colour, width=size // _LEAST_TEXT_PIXELS + 1)
        # Pillow's own font has only Latin letters.
        text = anyascii(identity.rpartition("~")[0] if is_made_up(identity) else identity) or "?"
        place = max(min(corners[0], image.width - draw.textlength(text, font)), 0), max(corners[1], 1.3 * size)
        draw.rectangle(draw.textbbox(place, text, font, "ld"), colour)
        draw.text(place, text, "black", font, "ld")
    return np.asarray(image)
