"""Simple facts of a picture, by which a verdict tells a night, dark or blurred picture from an ordinary one."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageFilter

from crossview.data.pictures.decoding import decode_each
from crossview.data.pictures.images import ImageLike, Picture, Pixels, resize

#: The columns of an array of facts.
FACTS = ("colour", "brightness", "contrast", "sharpness")
#: (n_images, len(FACTS)), with NaN where a picture was not at hand.
Facts = NDArray[np.float32]

#: Smaller than a gallery's thumbnail, so that the thumbnail and its original have nearly the same facts.
_SIZE = (96, 48)
_COLOUR_CELL = 4  # colour is averaged over cells of this side, which removes sensor and JPEG noise
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_ONE_LEVEL = 1 / 255
#: Multiplying by these averages the cells, several times as fast as `mean` does.
_CELLS_DOWN = np.eye(_SIZE[0] // _COLOUR_CELL, dtype=np.float32).repeat(_COLOUR_CELL, 1) / (255 * _COLOUR_CELL**2)
_CELLS_ACROSS = np.kron(np.eye(_SIZE[1] // _COLOUR_CELL).repeat(_COLOUR_CELL, 0), np.eye(3)).astype(np.float32)
#: A picture has no colour under this. Daylight crops of people in grey clothes still have about twice as much.
_NO_COLOUR = 0.002
#: Two pictures are of different kinds if their brightness or their sharpness differs by more than this factor.
_KIND_FACTOR = 2.0
#: The facts of a daylight picture that is in focus.
ORDINARY = (0.03, 0.4, 0.2, 0.45)
_MAX_KINDS = 6
#: The pictures that are tried as the centre of a kind.
_KIND_CANDIDATES = 100


def picture_facts(pixels: Pixels) -> NDArray[np.float32]:
    """The `FACTS` (4,) of one uint8 RGB picture (height, width, 3). All but sharpness are fractions of full scale.

    Colour is the deviation of the chroma that brightness does not explain, so a tinted infrared picture has none.
    Sharpness is the strength of fine detail relative to that of edges.
    """
    small = resize(pixels, _SIZE).astype(np.float32)
    luma = (small.reshape(-1, 3) @ (_LUMA / 255)).reshape(_SIZE)
    cells = (_CELLS_DOWN @ small.reshape(_SIZE[0], -1) @ _CELLS_ACROSS).reshape(-1, 3)
    cells -= cells.mean(0)
    light = cells @ _LUMA
    chroma = cells - light[:, None] * (light @ cells / (light @ light + _ONE_LEVEL**2))
    slopes = luma[1:] - luma[:-1]
    detail, edges = np.abs(slopes[1:] - slopes[:-1]).mean(), np.abs(luma[4:] - luma[:-4]).mean()
    brightness = luma.mean()
    facts = _root_mean_square(chroma), brightness, _root_mean_square(luma - brightness), detail / (edges + _ONE_LEVEL)
    return np.array(facts, np.float32)


def _root_mean_square(values: NDArray[np.floating]) -> float:
    return float(np.vdot(values, values) / values.size) ** 0.5


def unknown_facts(count: int) -> Facts:
    """Facts for `count` pictures that are not at hand."""
    return np.full((count, len(FACTS)), np.nan, np.float32)


def facts_of(images: Sequence[ImageLike]) -> Facts:
    """The `picture_facts` (n, 4) of files or pictures. Those of an unreadable one are unknown."""
    facts = unknown_facts(len(images))

    def measure(row: int, picture: Picture) -> None:
        facts[row] = picture_facts(picture.reduced())

    decode_each(images, measure)
    return facts


def _far_apart(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.maximum(first, second) + _ONE_LEVEL > _KIND_FACTOR * (np.minimum(first, second) + _ONE_LEVEL)


def _has_no_colour(facts: Facts) -> NDArray[np.bool_]:
    # Dimming a picture dims its colour too.
    return facts[..., 0] < _NO_COLOUR * np.minimum(facts[..., 1] / ORDINARY[1], 1)


def alike(first: ArrayLike, second: ArrayLike) -> NDArray[np.bool_]:
    """Whether pictures with these facts (..., 4) are of one kind. They broadcast, and unknown facts fit any kind."""
    one, other = np.asarray(first, np.float32), np.asarray(second, np.float32)
    differ = (
        (_has_no_colour(one) != _has_no_colour(other))
        | _far_apart(one[..., 1], other[..., 1])
        | _far_apart(one[..., 3], other[..., 3])
    )
    return ~differ | np.isnan(one[..., 0]) | np.isnan(other[..., 0])


def common_kinds(facts: Facts) -> Facts:
    """(n_kinds, 4) the typical facts of each kind among these `facts` (n, 4), commonest first. There is always one."""
    known, kinds = facts[~np.isnan(facts[:, 0])], list[NDArray[np.float32]]()
    while len(known) and len(kinds) < _MAX_KINDS:
        members = alike(known[:: -(-len(known) // _KIND_CANDIDATES), None], known)
        commonest = members[members.sum(1).argmax()]
        kinds.append(np.quantile(known[commonest], 0.5, 0, method="lower"))
        known = known[~commonest]
    return np.array(kinds if kinds else [ORDINARY], np.float32)


def kind_name(facts: ArrayLike) -> str:
    """A few words for the kind of picture with these facts (4,), such as "dark, colourless"."""
    own = np.asarray(facts, np.float32)
    _, brightness, _, sharpness = own / ORDINARY
    found = {
        "dark": brightness < _KIND_FACTOR**-0.5,
        "bright": brightness > _KIND_FACTOR**0.5,
        "blurred": sharpness < _KIND_FACTOR**-0.5,
        "very sharp": sharpness > _KIND_FACTOR**0.5,
        "colourless": _has_no_colour(own),
    }
    return ", ".join(name for name, is_so in found.items() if is_so) or "ordinary colour"


def _grey(pixels: Pixels) -> Pixels:
    return np.asarray(Image.fromarray(pixels).convert("L").convert("RGB"))


def _dark(pixels: Pixels) -> Pixels:
    return (pixels * 0.3).astype(np.uint8)


def _blurred(pixels: Pixels) -> Pixels:
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(len(pixels) / 64)))


#: Ways to make another kind of picture from an ordinary one, to calibrate and to score verdicts on.
ALTERATIONS = {"grey": _grey, "dark": _dark, "blurred": _blurred}
