"""Reading one picture as the 8-bit RGB array that a viewer would show, and simple operations on such arrays."""

import hashlib
import io
import math
import os
import stat
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import kornia_rs
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, UnidentifiedImageError

from crossview.data.detections import Detections
from crossview.data.named_times import date_in_file_name
from crossview.data.paths import detections_of, file_of
from crossview.data.pictures import exif, hdf5
from crossview.data.pictures.colour import to_srgb
from crossview.runtime.errors import InputError, MissingExtraError, require
from crossview.runtime.resources import batches

Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # height, width

MAX_PIXELS, MAX_SIDE = 100_000_000, 65_535
_HEIC_SUFFIXES = (".heic", ".heif", ".hif")
SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "jpg jpeg jpe jfif png bmp webp tif tiff gif ppm pgm avif".split()  # noqa: SIM905
).union(_HEIC_SUFFIXES)
TALL, _WIDEST = 1.75, 0.3  # height over width
_REDUCED_SIDE = 512  # twice that of the crop that a gallery stores
_HASHED_PIXELS = 2**18
_THUMBNAIL_QUALITY = 85
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1")
_TOO_LARGE = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels, or {MAX_SIDE:,} pixels a side"

# crossview has its own limit on size, and ignores damaged EXIF. Appending lets the caller's own filters come first.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, append=True)
warnings.filterwarnings("ignore", ".*EXIF", module="PIL", append=True)


class UnreadableImageError(InputError):
    """A file that is missing, damaged, too large or not a picture."""


@dataclass(frozen=True)
class Picture:
    """A decoded picture, upright and in sRGB. It stays in Pillow's form until an array is asked for."""

    content: Pixels | Image.Image
    #: When it was taken according to its EXIF, or else its file's name, as ISO 8601; or "".
    time: str = ""
    #: Its path, if it is kept so that its file need not be decoded again.
    name: str = ""

    @property
    def size(self) -> Size:
        """(height, width)."""
        return self.content.size[::-1] if isinstance(self.content, Image.Image) else self.content.shape[:2]

    @cached_property
    def pixels(self) -> Pixels:
        """(height, width, 3)."""
        return np.asarray(self.content)

    def resized(self, size: Size) -> Pixels:
        """`resize` of it, without a needless conversion."""
        return self.pixels if self.size == tuple(size) else resize(self.content, size)

    def reduced(self, side: int = _REDUCED_SIDE) -> "Picture":
        """It shrunk by a whole factor that keeps both sides at least `side`. Small copies start from this."""
        factor = min(self.size) // side
        return Picture(_as_pil(self.content).reduce(factor)) if factor > 1 else self

    def cut(self, boxes: Detections, row: int, name: str) -> "Picture":
        """The part inside one of the `boxes`, turned as that is. `name` is for the error if the box misses it."""
        if math.isnan(boxes.corners[row, 0]):
            return self
        image = _as_pil(self.content)
        exact = boxes.pixel_corners(row, (image.height, image.width))
        left, top, right, bottom = corners = whole_pixels(exact, (image.height, image.width))
        if left == right or top == bottom:
            raise UnreadableImageError(
                f"Cannot read {name}: the box covers no pixel of the {image.width}x{image.height} photo."
            )
        return Picture(
            _turned_part(image, exact, angle) if (angle := boxes.angles[row]) else image.crop(corners), self.time
        )


ImageLike = str | os.PathLike[str] | Image.Image | NDArray[Any] | IO[bytes] | Picture


def _turned_part(image: Image.Image, corners: NDArray[np.float64], degrees: float) -> Image.Image:
    """What a box covers once it is turned clockwise about its centre. Whatever lies outside the picture is black."""
    cos, sin = (round(ratio(math.radians(degrees)), 9) for ratio in (math.cos, math.sin))  # exact at right angles
    sides = np.clip(np.rint(corners[2:] - corners[:2]), 1, math.hypot(*image.size)).astype(int)
    x, y = (corners[:2] + corners[2:]) / 2 - np.array([[cos, -sin], [sin, cos]]) @ sides / 2
    return image.transform(
        sides.tolist(), Image.Transform.AFFINE, (cos, -sin, x, sin, cos, y), Image.Resampling.BICUBIC
    )


def _as_pil(image: Pixels | Image.Image) -> Image.Image:
    return image if isinstance(image, Image.Image) else Image.fromarray(image)


class MemoryFile(io.BytesIO):
    """A picture's file in memory. Only its `box`, one row, is read if it has one. `time` is its last resort."""

    def __init__(self, content: bytes, name: str, box: Detections | None = None, time: str = "") -> None:
        super().__init__(content)
        self.name, self.box, self.time = name, box, time


def places_of(images: Sequence[ImageLike]) -> Detections:
    """The file and box of each image that is a path. Any other has no file, and is whole."""
    return detections_of([os.fspath(image) if isinstance(image, str | os.PathLike) else "" for image in images])


def read_image(image: ImageLike) -> Pixels:
    """Decode a path, a box's path, an open binary file, a PIL image or a uint8 array to (height, width, 3)."""
    if not isinstance(image, str | os.PathLike) or file_of(path := os.fspath(image)) == path:
        return decode(image).pixels
    return decode(file_of(path)).cut(detections_of([path]), 0, path).pixels


def decode(image: ImageLike) -> Picture:
    """Decode a whole picture. Raises `UnreadableImageError` for a file that is not one."""
    if isinstance(image, Picture):
        return image
    if isinstance(image, np.ndarray):
        return _from_array(image)
    if isinstance(image, Image.Image):
        return _from_pil(image)
    if not isinstance(image, str | os.PathLike) and not hasattr(image, "read"):
        raise InputError(f"Expected a path, a PIL image or a uint8 array, not {type(image).__name__}.")
    if isinstance(image, str) and hdf5.is_member(image):
        return Picture(hdf5.read_member(image))
    with _opened(image) as opened:
        picture = _from_pil(opened)
    time_in_name = date_in_file_name(name_of(image, ""))
    if isinstance(image, MemoryFile):
        picture = Picture(picture.content, picture.time or time_in_name or image.time)
        return picture.cut(image.box, 0, image.name) if image.box else picture
    return Picture(picture.content, picture.time or time_in_name)


def image_size(path: str) -> Size:
    """The (height, width) of a picture or box, without decoding where the header or the box tells."""
    place = detections_of([path])
    if place.is_box[0] and not place.fractions[0]:
        size = MAX_SIDE, MAX_SIDE
    else:
        size = hdf5.read_member(path).shape[:2] if hdf5.is_member(path) else size_and_orientation(place.files[0])[0]
    if not place.is_box[0]:
        return size
    left, top, right, bottom = whole_pixels(place.pixel_corners(0, size), size)
    return bottom - top, right - left


def size_and_orientation(file: str) -> tuple[Size, int]:
    """The upright (height, width) and EXIF's orientation, from the file's header."""
    with _opened(file) as opened:
        turn = exif.TURNS.get(orientation := exif.orientation(opened))
        return opened.size if turn and turn.swaps_axes else opened.size[::-1], orientation


def trigger_and_time(file: str) -> tuple[str, str]:
    """`exif.trigger_and_time` from the file's header. One that cannot be read is reported when it is decoded."""
    with suppress(UnreadableImageError), _opened(file) as opened:
        return exif.trigger_and_time(opened)
    return "", ""


def position(file: str) -> tuple[float, float] | None:
    """`exif.position` from the file's header, or None if that cannot be read."""
    with suppress(UnreadableImageError), _opened(file) as opened:
        return exif.position(opened)
    return None


@contextmanager
def _opened(image: str | os.PathLike[str] | IO[bytes]) -> Iterator[Image.Image]:
    """The file in Pillow, with every failure to open or decode it explained."""
    try:
        if not isinstance(image, str | os.PathLike):
            yield _open(image)
        elif stat.S_ISREG(os.stat(image).st_mode):  # noqa: PTH116
            with open(image, "rb") as file:  # noqa: PTH123
                yield _open(file)
        else:
            raise ValueError("it is not an ordinary file")  # reading a pipe could wait for ever
        return
    except FileNotFoundError:
        cause = "there is no such file"
    except UnidentifiedImageError:
        cause = "it is empty, damaged or not an image"
    except Image.DecompressionBombError:
        cause = _TOO_LARGE
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, MissingExtraError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().rstrip(".")
    raise UnreadableImageError(f"Cannot read {name_of(image, 'the image')}: {cause}.")


def _open(file: IO[bytes]) -> Image.Image:
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        if not file.seekable() or file.seek(0) or file.read(12)[8:] not in _HEIC_BRANDS:
            raise
    file.seek(0)
    return require("pillow_heif", "heic").HeifImageFile(file)


def name_of(image: ImageLike, otherwise: str) -> str:
    return os.fspath(image) if isinstance(image, str | os.PathLike) else str(getattr(image, "name", otherwise))


def _from_array(array: NDArray[Any]) -> Picture:
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or channels not in (1, 3, 4) or not array.size:
        raise InputError(
            f"An image array must be uint8 RGB of shape (height, width, 3), not {array.dtype} {array.shape}."
        )
    if channels == 3:
        return Picture(array)
    return _from_pil(Image.fromarray(array.reshape(array.shape[:2]) if channels == 1 else array))


def _from_pil(image: Image.Image) -> Picture:
    if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise InputError(f"at {image.width}x{image.height}, {_TOO_LARGE}")
    image.load()
    turn, time = exif.TURNS.get(exif.orientation(image)), exif.time_taken(image)
    image = to_srgb(image)
    return Picture(image.transpose(turn.method) if turn else image, time)


def whole_pixels(corners: ArrayLike, size: Size) -> tuple[int, int, int, int]:
    """(left, top, right, bottom) rounded to pixels and limited to a picture of this size. It may be empty."""
    edges = zip(np.asarray(corners).tolist(), size[::-1] * 2, strict=True)
    left, top, right, bottom = (min(max(math.floor(edge + 0.5), 0), side) for edge, side in edges)
    return left, top, max(right, left), max(bottom, top)


def crop(frame: Pixels, box: ArrayLike) -> Pixels:
    """The part of (left, top, right, bottom) that lies inside the frame, which may be empty."""
    left, top, right, bottom = whole_pixels(box, frame.shape[:2])
    return frame[top:bottom, left:right]


def resize(image: Pixels | Image.Image, size: Size) -> Pixels:
    """Antialiased bilinear resampling to (height, width)."""
    if isinstance(image, np.ndarray) and image.shape[:2] == tuple(size):
        return image
    return np.asarray(_as_pil(image).resize((size[1], size[0]), Image.Resampling.BILINEAR))


def shape_like(pedestrian: Size, aspect: float, multiple: int) -> Size:
    """`pedestrian` for tall crops; otherwise about that many pixels, at the crops' own height over width."""
    if aspect >= TALL:
        return pedestrian
    area, aspect = pedestrian[0] * pedestrian[1], max(aspect, _WIDEST)
    return round((area * aspect) ** 0.5 / multiple) * multiple, round((area / aspect) ** 0.5 / multiple) * multiple


def content_hash(image: Pixels | Picture) -> str:
    """A hash of the pixels, so the same whatever the file is called and however it is losslessly stored."""
    picture = image if isinstance(image, Picture) else Picture(image)
    (height, width), digest = picture.size, hashlib.sha256(repr((*picture.size, 3)).encode())
    if isinstance(picture.content, np.ndarray) or height * width <= _HASHED_PIXELS:
        digest.update(np.ascontiguousarray(picture.pixels).data)
    else:  # in strips, since making an array of a whole photo takes longer than hashing it
        for rows in batches(height, _HASHED_PIXELS // width):
            digest.update(picture.content.crop((0, rows.start, width, rows.stop)).tobytes())
    return digest.hexdigest()[:32]


def as_sequence(images: ImageLike | Iterable[ImageLike]) -> Sequence[ImageLike]:
    """One image or many, as a sequence of images."""
    if isinstance(images, np.ndarray):
        is_one = images.dtype.kind not in "USO" and images.ndim in (2, 3)
        return [images] if is_one else list(images)
    if isinstance(images, str | os.PathLike | Image.Image | Picture) or hasattr(images, "read"):
        return [images]  # type: ignore[list-item]
    return list(images)


def jpeg_thumbnail(pixels: Pixels, side: int = 128) -> bytes:
    """At most `side` high and twice that wide, with no metadata."""
    if pixels.shape[0] > side or pixels.shape[1] > 2 * side:
        (image := Image.fromarray(pixels)).thumbnail((2 * side, side))
        pixels = np.asarray(image)
    return kornia_rs.io.encode_image_jpegturbo(np.ascontiguousarray(pixels), _THUMBNAIL_QUALITY)
