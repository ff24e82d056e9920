"""Drawn people under cameras that disagree about light, background and sharpness."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from crossview.data.pictures.images import Pixels
from crossview.runtime.files import StrPath

HEIGHT, WIDTH = 128, 48
_OVERSAMPLING = 2
_ROOM_HEIGHT = 240
_ROOM_WIDTH = 432
_LANE_TOPS = (28, 104)
_SECONDS_TO_CROSS = 5.0
_SECONDS_APART = 1.4
# Few colours, so that many people dress alike and details must tell them apart.
_CLOTHES = [
    (35, 35, 42), (225, 225, 220), (125, 128, 132), (45, 65, 125), (165, 45, 45),
    (60, 115, 75), (190, 165, 120), (110, 150, 200), (205, 170, 60), (110, 70, 120),
]  # fmt: skip
_SKIN = [(238, 200, 170), (200, 150, 110), (140, 95, 65), (90, 60, 45)]
_HAIR = [(25, 22, 20), (85, 55, 30), (190, 160, 90), (160, 160, 160)]

Colour = tuple[int, ...]


def _pick(rng: np.random.Generator, palette: list[tuple[int, int, int]]) -> Colour:
    return tuple(np.clip(palette[rng.integers(len(palette))] + rng.normal(0, 14, 3), 0, 255).astype(int).tolist())


@dataclass(frozen=True)
class _Person:
    skin: Colour
    hair: Colour
    top: Colour
    trim: Colour
    legs: Colour
    shoes: Colour
    bag: Colour | None
    pattern: str
    half_width: float
    sleeve_end: float
    hem: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "_Person":
        top, trim, legs, shoes, bag = (_pick(rng, _CLOTHES) for _ in range(5))
        pattern = str(rng.choice(["plain", "stripes", "band", "zip"]))
        build = rng.uniform(8, 12), float(rng.choice([40, 64])), float(rng.choice([92, 120], p=[0.25, 0.75]))
        carried = bag if rng.random() < 0.4 else None
        return cls(_pick(rng, _SKIN), _pick(rng, _HAIR), top, trim, legs, shoes, carried, pattern, *build)


@dataclass(frozen=True)
class _Camera:
    gain: NDArray[np.float64]
    gamma: float
    blur: float
    wall: NDArray[np.float64]

    @classmethod
    def random(cls, rng: np.random.Generator) -> "_Camera":
        gain = rng.uniform(0.75, 1.15) * rng.uniform(0.8, 1.2, 3)
        return cls(gain, rng.uniform(0.7, 1.4), rng.uniform(0.3, 1.0), rng.uniform(70, 190, 3))

    def expose(self, canvas: Image.Image, brightness: float = 1.0) -> NDArray[np.float64]:
        """The levels that this camera records of an oversampled drawing, before noise."""
        small = canvas.reduce(_OVERSAMPLING).filter(ImageFilter.GaussianBlur(self.blur))
        return 255 * (self.gain * brightness * ((np.arange(256) / 255) ** self.gamma)[np.asarray(small)])


class _Pose(NamedTuple):
    centre: float
    top: float
    scale: float
    half_width: float
    stride: float
    #: -1 or 1: where a bag hangs.
    side: int


def _draw(canvas: Image.Image, person: _Person, pose: _Pose, shows_face: bool) -> None:
    draw, (centre, top, scale, half, stride, side) = ImageDraw.Draw(canvas), pose

    def box(left: float, upper: float, right: float, lower: float, colour: Colour, radius: float = 2) -> None:
        xs = sorted((centre + x * scale) * _OVERSAMPLING for x in (left, right))
        ys = [(top + y * scale) * _OVERSAMPLING for y in (upper, lower)]
        draw.rounded_rectangle([round(xs[0]), round(ys[0]), round(xs[1]), round(ys[1])], radius * _OVERSAMPLING, colour)

    for sign in (-1, 1):
        inner, outer = sign * (0.5 + stride), sign * (half - 1 + stride)
        box(inner + sign, 64, outer - sign, 120, person.skin)
        box(inner, 62, outer, person.hem, person.legs)
        box(inner, 118, outer + sign, 125, person.shoes)
        box(sign * half, 26, sign * (half + 4), 70, person.skin)
        box(sign * (half - 1), 23, sign * (half + 4.5), person.sleeve_end, person.top)
    box(-half, 60, half, 74, person.legs)
    box(-half, 21, half, 66, person.top, 4)
    if person.pattern == "stripes":
        for y in range(27, 62, 8):
            box(-half, y, half, y + 3, person.trim, 0)
    elif person.pattern == "band":
        box(-half, 35, half, 46, person.trim, 0)
    elif person.pattern == "zip":
        box(-2.5, 22, 2.5, 66, person.trim, 0)
    box(-6.5, 2, 6.5, 17, person.hair, 6)
    box(-5, 8, 5, 21, person.skin if shows_face else person.hair, 4)
    if person.bag:
        box(side * (half - 3), 52, side * (half + 7), 72, person.bag)


def _photograph(person: _Person, camera: _Camera, rng: np.random.Generator) -> Pixels:
    clutter = np.clip(camera.wall + rng.normal(0, 28, (6, 3, 1)) + rng.normal(0, 12, (6, 3, 3)), 0, 255)
    canvas = Image.fromarray(clutter.astype(np.uint8)).resize((WIDTH * _OVERSAMPLING, HEIGHT * _OVERSAMPLING))
    centre, top, scale = WIDTH / 2 + rng.normal(0, 2.5), rng.uniform(-2, 7), rng.uniform(0.88, 1.0)
    half, stride, side = person.half_width * rng.uniform(0.75, 1.1), rng.uniform(0, 4), rng.choice([-1, 1])
    _draw(canvas, person, _Pose(centre, top, scale, half, stride, side), shows_face=rng.random() < 0.6)
    levels = camera.expose(canvas, rng.uniform(0.85, 1.15))
    return np.clip(levels + rng.normal(0, 4, levels.shape), 0, 255).astype(np.uint8)


def _room(camera: _Camera, rng: np.random.Generator) -> Image.Image:
    """A wall of panels above a floor of tiles."""
    cells = camera.wall + rng.normal(0, 6, (2, 12, 1)) + rng.normal(0, 2, (2, 12, 3)) + [[[15]], [[-15]]]
    size = _ROOM_WIDTH * _OVERSAMPLING, _ROOM_HEIGHT * _OVERSAMPLING
    return Image.fromarray(np.clip(cells, 0, 255).astype(np.uint8)).resize(size, Image.Resampling.NEAREST)


def film_people(people: Sequence[int], camera: int, fps: float) -> Iterator[tuple[Pixels, list[list[float]]]]:
    """Frames in which `people` cross a room in turn, each with the corners of those who are wholly in view.

    The numbers stand for the same people and cameras as in `write_people`. They walk in two lanes, in both directions.
    """
    view = _Camera.random(rng := np.random.default_rng([0, 0, camera - 1]))
    room, persons = _room(view, rng), [_Person.random(np.random.default_rng([0, 1, number])) for number in people]
    for seconds in np.arange(0, _SECONDS_APART * (len(people) - 1) + _SECONDS_TO_CROSS, 1 / fps):
        canvas, boxes = room.copy(), []
        for turn in sorted(range(len(people)), key=lambda turn: turn % 2):  # the far lane first
            if 0 <= (walked := (seconds - turn * _SECONDS_APART) / _SECONDS_TO_CROSS) <= 1:
                person, lane = persons[turn], turn % 2
                centre, top = abs(lane - walked) * (_ROOM_WIDTH + WIDTH) - WIDTH / 2, _LANE_TOPS[lane]
                pose = _Pose(centre, top + 2, 0.95, person.half_width, 2 + 2 * np.sin(10 * seconds), 2 * lane - 1)
                _draw(canvas, person, pose, shows_face=True)
                if WIDTH / 2 <= centre <= _ROOM_WIDTH - WIDTH / 2:
                    boxes.append([centre - WIDTH / 2, top, centre + WIDTH / 2, top + HEIGHT])
        yield np.minimum(view.expose(canvas), 255).astype(np.uint8), boxes


def draw_strangers(count: int) -> list[Pixels]:
    """Always the same pictures, each of another person under another camera."""
    rng = np.random.default_rng(0)
    return [_photograph(_Person.random(rng), _Camera.random(rng), rng) for _ in range(count)]


def write_people(
    folder: StrPath, people: Iterable[int] = range(200), cameras: int = 3, shots: int = 1, seed: int = 0
) -> Path:
    """Write `folder/person_N/cam_N/N.png`. A seed fixes the cameras, and the person that each number stands for."""
    views = [_Camera.random(np.random.default_rng([seed, 0, number])) for number in range(cameras)]
    for number in people:
        rng = np.random.default_rng([seed, 1, number])
        person = _Person.random(rng)
        for index, camera in enumerate(views, 1):
            place = Path(folder, f"person_{number:04}", f"cam_{index}")
            place.mkdir(parents=True, exist_ok=True)
            for shot in range(shots):
                Image.fromarray(_photograph(person, camera, rng)).save(place / f"{shot}.png", compress_level=1)
    return Path(folder)
