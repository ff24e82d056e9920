"""Writing frames as H.264 in an MP4 file."""

from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import numpy as np

from crossview.runtime.errors import InputError, require
from crossview.runtime.outputs import Kind
from crossview.runtime.resources import job_count
from crossview.video.frames import USUAL_FPS, Frame, read_header

_COMMENT = "Annotated by crossview"
_TICKS_PER_SECOND = 90_000
_QUALITY = {"crf": "21", "preset": "veryfast"}


def _is_annotated(file: Path) -> bool:
    with suppress(InputError):
        return read_header(file)[0].get("comment") == _COMMENT
    return False


ANNOTATED_VIDEO = Kind("annotated video", _is_annotated)


def write_video(file: Path, frames: Iterable[Frame]) -> None:
    """The frames are all of one size, and keep their times."""
    av, tick, head = require("av", "video"), -1, list(islice(frames := iter(frames), 2))
    interval = head[-1].seconds - head[0].seconds or 1 / USUAL_FPS  # the rate only gives the last frame its length
    with av.open(str(file), "w", "mp4") as container:
        container.metadata["comment"] = _COMMENT
        stream = container.add_stream("libx264", max(round(1 / interval), 1), options=_QUALITY)
        codec = stream.codec_context
        codec.thread_count, codec.time_base = job_count(), Fraction(1, _TICKS_PER_SECOND)
        for frame in chain(head, frames):
            pixels = np.pad(
                frame.pixels, [(0, side % 2) for side in frame.size] + [(0, 0)], "edge"
            )  # H.264 needs even sides
            if tick < 0:
                codec.height, codec.width = pixels.shape[:2]
            picture = av.VideoFrame.from_ndarray(pixels, "rgb24")
            picture.pts = tick = max(round(frame.seconds * _TICKS_PER_SECOND), tick + 1)
            picture.time_base = codec.time_base
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
