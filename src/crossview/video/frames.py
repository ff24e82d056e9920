"""A video's frames, one at a time, upright and with their own timestamps."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crossview.data.images import Pixels
from crossview.runtime.errors import InputError, require
from crossview.runtime.progress import task
from crossview.runtime.resources import job_count

_SLACK_SECONDS = 1.0  # a container's stated duration is approximate


class DamagedVideoError(InputError):
    """Decoding stopped before the end. The frames up to there were good."""


@dataclass(frozen=True)
class Frame:
    number: int  # from 1, as in MOTChallenge files
    seconds: float
    decoded: Any

    @property
    def pixels(self) -> Pixels:
        """Turned as a player shows it. Converting costs more than decoding, so it waits until asked for."""
        return np.ascontiguousarray(
            np.rot90(self.decoded.to_ndarray(format="rgb24"), round(self.decoded.rotation / 90))
        )


def read_frames(video: Path, description: str) -> Generator[Frame, None, None]:
    av = require("av", "video")
    if not video.is_file():
        raise InputError(f"There is no video file {video}. Check the path.")
    try:
        # A playlist that poses as a video must not make FFmpeg fetch anything.
        container = av.open(str(video.absolute()), options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        raise InputError(
            f"Cannot open {video}: it is cut short, damaged or not a video ({error.strerror}). Copy it again."
        ) from error
    with container:
        if not container.streams.video:
            raise InputError(f"{video} has no picture, only sound or data.")
        stream = container.streams.video[0]
        stream.thread_count, number, seconds, origin = job_count(), 0, 0.0, None
        interval = 1 / float(stream.average_rate or 25)
        with task(description, stream.frames or None) as advance:
            try:
                for number, decoded in enumerate(container.decode(stream), 1):
                    stamp = (number - 1) * interval if decoded.time is None else decoded.time
                    origin = stamp if origin is None else origin
                    seconds = stamp - origin
                    yield Frame(number, seconds, decoded)
                    advance()
            except av.FFmpegError as error:
                raise DamagedVideoError(
                    f"{video} is cut short or damaged after frame {number} ({error.strerror})."
                ) from error
        stated = (
            float(stream.duration * stream.time_base) if stream.duration else (container.duration or 0) / av.time_base
        )
        only_stream = len(container.streams) == 1  # otherwise the container's duration may be the sound's
        short = number < stream.frames if stream.frames else only_stream
        if not number or (short and seconds + interval + _SLACK_SECONDS < stated):
            raise DamagedVideoError(
                f"{video} is cut short: it ends at frame {number}, {seconds:.1f} s into {stated:.1f} s."
            )
