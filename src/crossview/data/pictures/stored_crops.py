"""The copy of a picture that a gallery keeps, from which any model can embed it again."""

import io
import math

import kornia_rs
import numpy as np
from PIL import Image

from crossview.data.pictures.images import Pixels

#: A picture of up to this many pixels is kept exactly.
_MAX_LOSSLESS_PIXELS = 256 * 256
#: A larger one is shrunk no further than covers this (height, width): person networks take 256x128, DINOv2 224x224.
_LEAST_SIZE = (256, 224)
_MAX_PIXELS = 4 * _MAX_LOSSLESS_PIXELS  # only a picture over four times as long as wide comes to this
#: For marks, a picture keeps up to this many pixels.
_DETAIL_PIXELS = 640 * 640
_JPEG_QUALITY = 95
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def detail_of(pixels: Pixels) -> Pixels:
    """A picture (height, width, 3) with no more detail than its marks need."""
    height, width = pixels.shape[:2]
    if (scale := math.sqrt(_DETAIL_PIXELS / (height * width))) >= 1:
        return pixels
    size = max(int(width * scale), 1), max(int(height * scale), 1)
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS))


def encode_crop(pixels: Pixels, detail: bool = False) -> bytes:
    """A PNG of a small picture (height, width, 3), or a fine JPEG of a large one. Neither has any metadata.

    With `detail`, it keeps enough for marks, and for a person to compare them.
    """
    if (area := pixels.shape[0] * pixels.shape[1]) <= _MAX_LOSSLESS_PIXELS:
        # This encoder is four times as fast as zlib's quickest setting.
        return kornia_rs.image.Image.fromarray(np.ascontiguousarray(pixels)).encode("png", compress_level=1)
    image, out = Image.fromarray(detail_of(pixels) if detail else pixels), io.BytesIO()
    scale = min(max(_LEAST_SIZE[0] / image.height, _LEAST_SIZE[1] / image.width), math.sqrt(_MAX_PIXELS / area), 1)
    size = image.size if detail else (max(round(image.width * scale), 1), max(round(image.height * scale), 1))
    image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3).save(out, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return out.getvalue()


def crop_suffix(content: bytes) -> str:
    """The file suffix that suits a stored crop."""
    return ".png" if content.startswith(_PNG_SIGNATURE) else ".jpg"
