"""A video's frames, one at a time, as a player shows them and with their own timestamps."""

import heapq
import io
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crossview.data.pictures.images import MAX_PIXELS, Pixels, Size, resize
from crossview.runtime.errors import InputError, require
from crossview.runtime.progress import counted, log, task
from crossview.runtime.resources import job_count

USUAL_FPS = 25.0
_SLACK_SECONDS = 1.0  # a container's stated duration is approximate
_RESTART_SECONDS = 0.5  # a timestamp that falls back by less is only out of order


class DamagedVideoError(InputError):
    """A video cannot be decoded, or not as far as it should. Any frames up to there were good."""


@dataclass(frozen=True)
class Frame:
    """One picture of a video. `number` counts from 1, as in MOTChallenge files, and `seconds` from 0."""

    number: int
    seconds: float
    convert: Callable[[], Pixels]
    #: Shown pixels per stored pixel, across and down. It is (1, 1) unless the video's pixels are not square.
    stretch: tuple[float, float] = (1.0, 1.0)

    @classmethod
    def of(cls, pixels: Pixels, number: int = 0, seconds: float = 0.0) -> "Frame":
        return cls(number, seconds, lambda: pixels)

    @cached_property
    def pixels(self) -> Pixels:
        """RGB of shape (height, width, 3). Converting costs more than decoding, so it waits until asked for."""
        return self.convert()

    @property
    def size(self) -> Size:
        return self.pixels.shape[0], self.pixels.shape[1]

    def resized(self, size: Size) -> Pixels:
        """RGB at this (height, width)."""
        return resize(self.pixels, size)

    def grey(self, size: Size) -> Pixels:
        """Brightness at this (height, width)."""
        return np.asarray(Image.fromarray(self.resized(size)).convert("L"))


@dataclass(frozen=True, kw_only=True)
class _DecodedFrame(Frame):
    """FFmpeg scales and converts in one step, which is several times as fast."""

    display: "_Display"
    decoded: Any

    @property
    def size(self) -> Size:
        return self.display.size

    def resized(self, size: Size) -> Pixels:
        return self.display.show(self.decoded, size)

    def grey(self, size: Size) -> Pixels:
        return self.display.show(self.decoded, size, "gray")


@dataclass(frozen=True)
class _Display:
    """How a player scales, turns and mirrors the stored pictures. The first frame decides for all."""

    width: int
    height: int
    pixel_aspect: float
    transposed: bool
    step_across: int
    step_down: int
    scalers: dict[tuple[Size | None, str], Any] = field(default_factory=dict)

    @classmethod
    def of(cls, decoded: Any, pixel_aspect: float) -> "_Display":
        width = max(round(decoded.width * pixel_aspect), 1)
        matrix = decoded.side_data.get("DISPLAYMATRIX")
        # The stored point (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[:5].tolist()
        transposed = abs(b) > abs(a)
        across, down = (c, b) if transposed else (a, d)
        return cls(width, decoded.height, pixel_aspect, transposed, -1 if across < 0 else 1, -1 if down < 0 else 1)

    @property
    def stretch(self) -> tuple[float, float]:
        return (1.0, self.pixel_aspect) if self.transposed else (self.pixel_aspect, 1.0)

    @property
    def size(self) -> Size:
        return (self.width, self.height) if self.transposed else (self.height, self.width)

    def show(self, decoded: Any, size: Size | None = None, form: str = "rgb24") -> Pixels:
        height, width = (size or self.size)[:: -1 if self.transposed else 1]
        # Setting a scaler up takes longer than using it, so each size keeps its own.
        scaler = self.scalers.setdefault((size, form), require("av", "video").video.reformatter.VideoReformatter())
        pixels = scaler.reformat(decoded, width, height, form, interpolation="AREA", threads=1).to_ndarray()
        if self.transposed:
            pixels = pixels.swapaxes(0, 1)
        return pixels[:: self.step_down, :: self.step_across].copy()


class _Clock:
    """Seconds since the first frame. They keep rising where joined recordings start their timestamps again."""

    def __init__(self, interval: float) -> None:
        self.interval, self.seconds = interval, -interval
        self._first_stamp, self._offset = np.inf, 0.0

    def advance(self, stamp: float | None) -> float:
        if stamp is None:
            self.seconds += self.interval
            return self.seconds
        if stamp <= self._first_stamp or stamp + self._offset < self.seconds - _RESTART_SECONDS:
            self._first_stamp, self._offset = stamp, self.seconds + self.interval - stamp
        self.seconds = max(stamp + self._offset, self.seconds, 0.0)
        return self.seconds


def read_frames(video: Path, description: str, content: bytes | None = None) -> Generator[Frame, None, None]:
    """Each frame in turn, under a progress bar called `description`. With `content`, the file is in memory.

    A frame that cannot be decoded is skipped with a note, and later frames keep their numbers. A video that is
    cut short raises `DamagedVideoError` after its last good frame.
    """
    with _open(video, content) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = job_count()
        clock = _Clock(1 / _rate(stream))
        display, number, good, ends = None, 0, 0, dict[int, float]()
        with task(description, stream.frames or None) as advance:
            for number, decoded in _decode(_video_packets(container, stream, ends), video):
                display = display or _Display.of(decoded, float(stream.sample_aspect_ratio or 1))
                seconds, convert = clock.advance(decoded.time), partial(display.show, decoded)
                yield _DecodedFrame(number, seconds, convert, display.stretch, display=display, decoded=decoded)
                good += 1
                advance()
        stated, reached = _stated_seconds(container, stream), clock.seconds + clock.interval
        if not stream.duration:  # the file's duration is that of its longest stream, which may be the sound
            reached = max([reached, *ends.values()])
        if not number or (reached + _SLACK_SECONDS < stated and not 0 < stream.frames <= number):
            raise DamagedVideoError(
                f"{video} is cut short: it ends at frame {number}, {max(clock.seconds, 0):.1f} s into {stated:.1f} s."
            )
        if good < number:
            log.warning("Skipped %s of %s, and read the other %d", counted(number - good, "damaged frame"), video, good)


def stated_frames(video: Path) -> int:
    """About how many frames the file says that it has, or 0."""
    with _open(video) as container:
        stream = container.streams.video[0]
        return int(stream.frames or round(_stated_seconds(container, stream) * _rate(stream)))


def read_header(video: Path, content: bytes | None = None) -> tuple[dict[str, str], float]:
    """The file's metadata, and about how many seconds long it is."""
    with _open(video, content) as container:
        stream = container.streams.video[0]
        return stream.metadata | container.metadata, _stated_seconds(container, stream)


def _rate(stream: Any) -> float:
    return float(stream.guessed_rate or stream.average_rate or USUAL_FPS)


def _open(video: Path, content: bytes | None = None) -> Any:
    av = require("av", "video")
    if content is None and not video.is_file():
        raise InputError(f"There is no video file {video}. Check the path.")
    try:
        # A playlist that poses as a video must not make FFmpeg fetch anything, nor an uploaded one read any file.
        source, allowed = (str(video.absolute()), "file") if content is None else (io.BytesIO(content), "none")
        container = av.open(source, options={"protocol_whitelist": allowed})
    except av.FFmpegError as error:
        raise DamagedVideoError(
            f"Cannot open {video}: it is cut short, damaged or not a video ({error.strerror}). Copy it again."
        ) from error
    stream = next(iter(container.streams.video), None)
    if stream is None or (codec := stream.codec_context) is None:
        cause = "has no picture that FFmpeg can decode. Convert it to H.264"
    elif codec.width * codec.height * max(stream.sample_aspect_ratio or 1, 1) > MAX_PIXELS:
        cause = f"has frames over the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down"
    else:
        return container
    container.close()
    raise DamagedVideoError(f"{video} {cause}.")


def _video_packets(container: Any, stream: Any, ends: dict[int, float]) -> Iterator[Any]:
    """The packets of `stream`. `ends` gets the second up to which each of the other streams was read."""
    start = max(container.start_time or 0, 0) / 1e6
    for packet in container.demux():
        if packet.stream.index == stream.index:
            yield packet
        elif packet.pts is not None:
            ends[packet.stream.index] = float((packet.pts + (packet.duration or 0)) * packet.time_base) - start


def _decode(packets: Iterator[Any], video: Path) -> Iterator[tuple[int, Any]]:
    """Each good frame with its number, which counts the damaged frames before it too."""
    av = require("av", "video")
    number, last_failed = 0, False
    lost: list[float] = []  # a heap of timestamps, since packets are not stored in the order in which they are shown
    try:
        for packet in packets:
            try:
                frames = packet.decode()
            except av.FFmpegError:
                heapq.heappush(lost, -np.inf if packet.pts is None else packet.pts)
                last_failed = True
                continue
            last_failed = last_failed and not packet.size
            for decoded in frames:
                while lost and (decoded.pts is None or lost[0] < decoded.pts):
                    heapq.heappop(lost)
                    number += 1
                number += 1
                yield number, decoded
    except av.FFmpegError:
        last_failed = True
    if last_failed:
        raise DamagedVideoError(f"{video} is cut short or damaged after frame {number}.")


def _stated_seconds(container: Any, stream: Any) -> float:
    if container.format.name == "avi":  # FFmpeg shortens the duration to fit the file, but keeps the header's count
        return float(stream.frames * stream.time_base)
    if stream.duration:
        return float(stream.duration * stream.time_base)
    # Matroska gives the time at which it ends, and its first timestamp need not be zero.
    return ((container.duration or 0) - max(container.start_time or 0, 0)) / 1e6
