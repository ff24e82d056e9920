"""The bytes in which a picture's marks are stored. See docs/formats.md."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

#: The two kinds of mark.
KEYPOINTS = 0
GRID = 1
DIMENSIONS = 48
#: Marks begin with a sketch of this many 64-bit codes. See `sketches`.
SKETCH_CODES = 256
SKETCH_BYTES = 8 * SKETCH_CODES
#: Then comes one of these for each mark. `frame` is on the scaled body, and `place` in fractions of the picture.
MARK = np.dtype([("kind", "u1"), ("frame", "<f2", 4), ("place", "<f2", 2), ("descriptor", "i1", DIMENSIONS)])
#: The length of a stored descriptor.
LENGTH = 127


@cache
def shipped(name: Literal["means", "projections", "words"]) -> NDArray[np.float32]:
    """Each kind's whitening, and the keypoints' visual words, as `benchmarks/marks_whitening.py` writes them."""
    with (files("crossview.marks") / "whitening.npz").open("rb") as file, np.load(file) as stored:
        return np.asarray(stored[name], np.float32)


@dataclass(frozen=True)
class Marks:
    """One kind of a picture's marks: `frames` (n, 4), `places` (n, 2) and unit `descriptors` (n, dimensions)."""

    frames: NDArray[np.float32]
    places: NDArray[np.float16]
    descriptors: NDArray[np.float32]

    @classmethod
    def of(cls, table: NDArray[Any]) -> Self:
        """From rows of `MARK`."""
        return cls(table["frame"].astype(np.float32), table["place"], table["descriptor"] * np.float32(1 / LENGTH))

    @classmethod
    def read(cls, content: bytes, kind: int) -> Self:
        table = np.frombuffer(memoryview(content)[SKETCH_BYTES:], MARK)
        return cls.of(table[slice(*np.searchsorted(table["kind"], [kind, kind + 1]))])
