"""Any supported picture to the 8-bit RGB array that a viewer would show."""

import hashlib
import io
import os
from collections.abc import Iterable, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from crossview.data import cuhk03
from crossview.runtime.errors import InputError

Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # height, width
ImageLike = str | os.PathLike[str] | Image.Image | NDArray[Any] | IO[bytes]

MAX_PIXELS = 100_000_000
SUFFIXES = frozenset(
    [".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"]
)
TALL, _WIDEST = 1.75, 0.3  # height over width
#: Linear sRGB to XYZ, relative to the D65 white.
RGB_TO_XYZ = np.array(
    [[0.433953, 0.376219, 0.189828], [0.212671, 0.715160, 0.072169], [0.017758, 0.109477, 0.872765]], np.float32
)
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")
_TOO_LARGE = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels"


class UnreadableImageError(InputError):
    """A file that is missing, damaged, too large or not a picture."""


def read_image(image: ImageLike) -> Pixels:
    """Decode a path, an open binary file, a PIL image or a uint8 array to (height, width, 3)."""
    return np.asarray(_decode(image))


def read_resized(image: ImageLike, sizes: Sequence[Size]) -> list[Pixels]:
    """The same at each of these sizes, without a copy of the full picture."""
    decoded = _decode(image)
    return [resize(decoded, size) for size in sizes]


def _decode(image: ImageLike) -> Pixels | Image.Image:
    if isinstance(image, np.ndarray):
        return _from_array(image)
    if isinstance(image, Image.Image):
        return _from_pil(image)
    if not isinstance(image, str | os.PathLike) and not hasattr(image, "read"):
        raise InputError(f"Expected a path, a PIL image or a uint8 array, not {type(image).__name__}.")
    if isinstance(image, str) and cuhk03.is_member(image):
        return cuhk03.read_member(image)
    try:
        with Image.open(image, formats=_FORMATS) as opened:
            return _from_pil(opened)
    except FileNotFoundError:
        cause = "there is no such file"
    except UnidentifiedImageError:
        cause = "it is empty, damaged or not an image"
    except Image.DecompressionBombError:
        cause = _TOO_LARGE
    except (OSError, SyntaxError, ValueError, EOFError) as error:  # Pillow's decoders raise all four
        cause = str(error)
    raise UnreadableImageError(f"Cannot read {name_of(image, 'the image')}: {cause}.")


def name_of(image: ImageLike, otherwise: str) -> str:
    return os.fspath(image) if isinstance(image, str | os.PathLike) else str(getattr(image, "name", otherwise))


def _from_array(array: NDArray[Any]) -> Pixels | Image.Image:
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or channels not in (1, 3, 4) or not array.size:
        raise InputError(
            f"An image array must be uint8 RGB of shape (height, width, 3), not {array.dtype} {array.shape}."
        )
    if channels == 3:
        return array
    return _from_pil(Image.fromarray(array.reshape(array.shape[:2]) if channels == 1 else array))


def _from_pil(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise InputError(f"at {image.width}x{image.height}, {_TOO_LARGE}")
    image.load()
    if image.getexif():
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip deep grey, not scale it
        white = 1.0 if image.mode == "F" else 65535.0
        image = Image.fromarray(np.rint(np.clip(np.asarray(image) / white, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def resize(image: Pixels | Image.Image, size: Size) -> Pixels:
    """Antialiased bilinear resampling to (height, width)."""
    if isinstance(image, np.ndarray):
        if image.shape[:2] == tuple(size):
            return image
        image = Image.fromarray(image)
    return np.asarray(image.resize((size[1], size[0]), Image.Resampling.BILINEAR))


def shape_like(pedestrian: Size, aspect: float, multiple: int) -> Size:
    """`pedestrian` for tall crops; otherwise about that many pixels, at the crops' own height over width."""
    if aspect >= TALL:
        return pedestrian
    area, aspect = pedestrian[0] * pedestrian[1], max(aspect, _WIDEST)
    return round((area * aspect) ** 0.5 / multiple) * multiple, round((area / aspect) ** 0.5 / multiple) * multiple


def content_hash(pixels: Pixels) -> str:
    """Names the picture, whatever its file is called and however it is losslessly stored."""
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:32]


def as_sequence(images: ImageLike | Iterable[ImageLike]) -> Sequence[ImageLike]:
    """One image or many, as a sequence of images."""
    if isinstance(images, np.ndarray):
        is_one = images.dtype.kind not in "USO" and images.ndim in (2, 3)
        return [images] if is_one else list(images)
    if isinstance(images, str | os.PathLike | Image.Image) or hasattr(images, "read"):
        return [images]  # type: ignore[list-item]
    return list(images)


def jpeg_thumbnail(pixels: Pixels, side: int = 128) -> bytes:
    """At most `side` high and twice that wide, with no metadata."""
    image, out = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((2 * side, side))
    image.save(out, "JPEG", quality=85)
    return out.getvalue()
