"""Small PNG files that hold nothing but RGB pixels, as a gallery's crops do. Pillow takes thrice as long."""

import struct
from contextlib import suppress
from typing import IO

import kornia_rs
import numpy as np
from numpy.typing import NDArray

SIGNATURE = b"\x89PNG\r\n\x1a\n"
#: The signature and the chunk IHDR: its length and name, the width and height, the pixel format, and its checksum.
_HEADER = struct.Struct(">8s8xII5s4x")
#: A chunk's length and name. Its content and a checksum follow.
_CHUNK = struct.Struct(">I4s")
_CHECKSUM_BYTES = 4
_EIGHT_BIT_RGB = bytes([8, 2, 0, 0, 0])
_MAX_SIDE = 512
_MAX_BYTES = 2**20


def encode(pixels: NDArray[np.uint8]) -> bytes:
    """RGB (height, width, 3), with light compression."""
    return kornia_rs.image.Image.fromarray(np.ascontiguousarray(pixels)).encode("png", compress_level=1)


def decode(file: IO[bytes]) -> NDArray[np.uint8] | None:
    """The pixels (height, width, 3), or None for any other file and for a damaged one."""
    with suppress(Exception):  # the decoder raises no more specific class
        file.seek(0)
        signature, width, height, pixel_format = _HEADER.unpack(header := file.read(_HEADER.size))
        if (signature, pixel_format) == (SIGNATURE, _EIGHT_BIT_RGB) and max(width, height) <= _MAX_SIDE:
            content, place = header + file.read(_MAX_BYTES), _HEADER.size
            while (chunk := _CHUNK.unpack_from(content, place))[1] == b"IDAT":
                place += _CHUNK.size + chunk[0] + _CHECKSUM_BYTES
            if chunk[1] == b"IEND":
                return kornia_rs.io.decode_image_png_u8(content, (height, width), "rgb")
    return None
