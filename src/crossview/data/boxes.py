"""Boxes in whole photos.

A row that is a box has a path such as `photo.jpg#xywh=229,70,48,128`: left, top, width and height in pixels of the
upright photo, or in percent of its size after `xywh=percent:`. This is the W3C's syntax for media fragments.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

_MARK = "#xywh="
_FRAGMENT = re.compile(r"(percent:)?" + ",".join([r"(-?\d+(?:\.\d+)?)"] * 4))

Corners = tuple[int, int, int, int]  # left, top, right, bottom


def clipped_corners(corners: Sequence[float], height: int, width: int) -> Corners:
    """(left, top, right, bottom) rounded to pixels and limited to a picture of this size. It may be empty."""
    left, top, right, bottom = (
        min(max(math.floor(edge + 0.5), 0), side) for edge, side in zip(corners, (width, height) * 2, strict=True)
    )
    return left, top, max(right, left), max(bottom, top)


@dataclass(frozen=True)
class Box:
    left: float
    top: float
    width: float
    height: float
    #: The four values are fractions of the photo's width and height, not pixels.
    fractions: bool = False

    def corners(self, height: int, width: int) -> Corners:
        """The pixels that it covers in a photo of this size."""
        across, down = (width, height) if self.fractions else (1, 1)
        edges = self.left * across, self.top * down, (self.left + self.width) * across, (self.top + self.height) * down
        return clipped_corners(edges, height, width)


def boxed_path(photo: str, box: Sequence[float], fractions: bool = False) -> str:
    """The path of the finite `box` (left, top, width, height) in `photo`."""
    values = (f"{value * (100 if fractions else 1):.4f}".rstrip("0").rstrip(".") for value in box)
    return f"{photo}{_MARK}{'percent:' * fractions}{','.join(values)}"


def split_box(path: str) -> tuple[str, Box | None]:
    """The photo's path and the box; or the path as it is and None."""
    photo, _, fragment = path.rpartition(_MARK)
    if not photo or not (found := _FRAGMENT.fullmatch(fragment)):
        return path, None
    left, top, width, height = (round(float(text) / (100 if found[1] else 1), 6) for text in found.groups()[1:])
    return photo, Box(left, top, width, height, bool(found[1]))
