"""Small synthetic videos and track files."""

from fractions import Fraction

import av
import numpy as np
from scipy import ndimage

import crossview

FRAMES = 40
RED, BLUE = (255, 0, 0), (0, 0, 255)


def encode(path, pictures, rate=10, stamps=None, prepare=None, codec="libx264", options=None, sound=0):
    """`stamps` are milliseconds, and `sound` seconds. `prepare` may change the container and the stream first."""
    with av.open(path, "w", options={"movflags": "faststart"} if path.suffix == ".mp4" else {}) as container:
        stream = container.add_stream(
            codec, rate, options={"crf": "8", "bf": "0", "preset": "veryfast", **(options or {})}
        )
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        if stamps:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(container, stream)
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts, audio = 8000, 0, container.add_stream("aac", 8000, layout="mono")
            container.mux(audio.encode(silence) + audio.encode())
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts, frame.time_base = (stamps[index], Fraction(1, 1000)) if stamps else (index, Fraction(1, rate))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def scenes(seed=0):
    """160x96, with a red box that moves right, a still blue one, and six times the frame's number as a grey band."""
    pictures = np.random.default_rng(seed).integers(100, 130, (FRAMES, 96, 160, 3), np.uint8)
    for index, shown in enumerate(pictures):
        shown[20:80, 10 + 2 * index : 30 + 2 * index], shown[20:80, 140:], shown[:16] = RED, BLUE, 6 * (index + 1)
    return pictures


def write_video(path, seed=0, **settings):
    path.parent.mkdir(exist_ok=True)
    return encode(path, scenes(seed), **settings)


def write_tracks(path, frames=FRAMES):
    """The red box as track 1, the blue one as track 2, and an untracked row."""
    rows = [
        f"{n},1,{8.1 + 2 * min(n, FRAMES)},20,19.8,60,0.9,-1,-1,-1\n{n},2,140,20,26,60,0.9\n{n},-1,0,0,9,9,0.3\n"
        for n in range(1, frames + 1)
    ]
    path.write_text("".join(rows))
    return path


class ColourNetwork:
    """Stands in for a detector's network: a box around each patch of a strong colour."""

    sure, rate, exclusive, calls = 0.5, 5.0, True, 0

    def __init__(self):
        self.classes = {"person": 0}

    def input_size(self, size, zoom):
        return size

    def __call__(self, pixels):
        self.calls += 1
        strong = np.where((pixels.max(2) > 200) & (pixels.min(2) < 60), pixels.argmax(2) + 1, 0)
        patches = [found for colour in (1, 2, 3) for found in ndimage.find_objects(ndimage.label(strong == colour)[0])]
        corners = np.reshape([[across.start, down.start, across.stop, down.stop] for down, across in patches], (-1, 4))
        return corners, np.full((len(corners), 1), 0.99)


def mean_colours(crops):
    """Stands in for a model's `embed`."""
    return np.array([crop.mean((0, 1)) / 255 for crop in crops], np.float32)


def assert_seen_in_two_pairs(seen):
    """Of four rows, 0 and 1 stay apart however alike they are, and so do 2 and 3. The two pairs can be joined."""
    groups = crossview.group_vectors(np.ones((4, 8)), **seen).groups
    assert groups[0] != groups[1] and groups[2] != groups[3]
    groups = crossview.group_vectors(np.eye(8)[[0, 1, 0, 1]], **seen).groups
    assert groups[0] == groups[2] != groups[1] == groups[3]
