"""Simple facts of a picture, by which a verdict tells a night, dark or blurred picture from an ordinary one."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageFilter

from crossview.data.pictures.decoding import decode_each
from crossview.data.pictures.images import ImageLike, Picture, Pixels, resize
from crossview.runtime.resources import batches

#: The columns of an array of facts.
FACTS = ("colour", "brightness", "contrast", "sharpness")
#: (n_images, len(FACTS)), with NaN where a picture was not at hand.
Facts = NDArray[np.float32]

#: Smaller than a gallery's thumbnail, so that the thumbnail and its original have nearly the same facts.
FACTS_SIZE = (96, 48)
_COLOUR_CELL = 4  # colour is averaged over cells of this side, which removes sensor and JPEG noise
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_ONE_LEVEL = 1 / 255
#: Multiplying a row of cells by this averages them, several times as fast as `mean` does.
_CELL_MEANS = np.kron(np.eye(FACTS_SIZE[1] // _COLOUR_CELL).repeat(_COLOUR_CELL, 0), np.eye(3)).astype(np.float32)
_CELL_MEANS /= 255 * _COLOUR_CELL**2
_AT_ONCE = 8  # pictures that stay in the processor's cache
#: A picture has no colour under this. Daylight crops of people in grey clothes still have about twice as much.
_NO_COLOUR = 0.002
#: Two pictures are of different kinds if their brightness or their sharpness differs by more than this factor.
_KIND_FACTOR = 2.0
#: The facts of a daylight picture that is in focus.
ORDINARY = (0.03, 0.4, 0.2, 0.45)
_MAX_KINDS = 6
#: The pictures that are tried as the centre of a kind.
_KIND_CANDIDATES = 100


def picture_facts(pictures: Sequence[Pixels]) -> Facts:
    """The `FACTS` (n, 4) of uint8 RGB pictures (height, width, 3). All but sharpness are fractions of full scale.

    Colour is the deviation of the chroma that brightness does not explain, so a tinted infrared picture has none.
    Sharpness is the strength of fine detail relative to that of edges.
    """
    facts = unknown_facts(len(pictures))
    for part in batches(len(pictures), _AT_ONCE):
        small = np.array([resize(pixels, FACTS_SIZE) for pixels in pictures[part]], np.float32)
        luma = (small.reshape(-1, 3) @ (_LUMA / 255)).reshape(-1, *FACTS_SIZE)
        rows_of_cells = small.reshape(-1, _COLOUR_CELL, 3 * FACTS_SIZE[1]).sum(1)
        cells = (rows_of_cells @ _CELL_MEANS).reshape(len(small), -1, 3).transpose(0, 2, 1).copy()
        cells -= cells.mean(2, keepdims=True)
        light = (_LUMA @ cells)[:, None]
        chroma = cells - light * (np.vecdot(light, cells) / (np.vecdot(light, light) + _ONE_LEVEL**2))[..., None]
        detail, edges = (np.abs(steps).mean((1, 2)) for steps in (np.diff(luma, 2, 1), luma[:, 4:] - luma[:, :-4]))
        facts[part] = np.c_[chroma.std((1, 2)), luma.mean((1, 2)), luma.std((1, 2)), detail / (edges + _ONE_LEVEL)]
    return facts


def unknown_facts(count: int) -> Facts:
    """Facts for `count` pictures that are not at hand."""
    return np.full((count, len(FACTS)), np.nan, np.float32)


def facts_of(images: Sequence[ImageLike]) -> Facts:
    """The `picture_facts` (n, 4) of files or pictures. Those of an unreadable one are unknown."""
    facts, small_copies = unknown_facts(len(images)), dict[int, Pixels]()

    def shrink(row: int, picture: Picture) -> None:
        small_copies[row] = picture.reduced().resized(FACTS_SIZE)

    for part in batches(len(images)):
        decode_each(images[part], shrink)
        facts[part][list(small_copies)] = picture_facts(list(small_copies.values()))
        small_copies.clear()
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
