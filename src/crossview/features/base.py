"""What every feature extractor offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from crossview.data.images import Pixels, Size
from crossview.runtime.errors import InputError
from crossview.runtime.resources import thread_runs

Vectors = NDArray[np.float32]

PEDESTRIAN_SIZE = (128, 48)
MIN_SIDE, MAX_SIDE = 20, 1024


@dataclass(frozen=True)
class Extractor(ABC):
    """A fixed map from images of one size to vectors. Its fields are its whole state, and fit in JSON."""

    name: ClassVar[str]
    #: Slower than reading its output from disk, and so worth caching.
    slow: ClassVar[bool] = False
    dtype: ClassVar[type] = np.float32
    size: Size = PEDESTRIAN_SIZE

    def __post_init__(self) -> None:
        if len(self.size) != 2 or not all(MIN_SIDE <= side <= MAX_SIDE for side in self.size):
            raise InputError(f"size must be (height, width), each {MIN_SIDE} to {MAX_SIDE}, not {self.size}.")
        object.__setattr__(self, "size", (int(self.size[0]), int(self.size[1])))

    @property
    @abstractmethod
    def length(self) -> int:
        """Values per image."""

    @property
    def block_lengths(self) -> tuple[int, ...]:
        """Parts of the vector to centre and normalise apart before learning; none if it is used as it is."""
        return ()

    @abstractmethod
    def __call__(self, images: Pixels) -> NDArray[Any]:
        """(n, height, width, 3) to (n, length)."""


@dataclass(frozen=True)
class KernelExtractor(Extractor):
    """An extractor whose compiled kernels fill one row per image, on the calling thread and without the GIL."""

    @abstractmethod
    def describe(self, images: Pixels, out: Vectors) -> None: ...

    def __call__(self, images: Pixels) -> Vectors:
        # One array type for every caller, so that Numba compiles and caches one signature.
        images = np.require(images, np.uint8, ["C", "W"])
        out = np.empty((len(images), self.length), np.float32)
        thread_runs(lambda run: self.describe(images[run], out[run]), len(images))
        return out


@dataclass(frozen=True)
class RawPixels(Extractor):
    """The resized image itself: the input of the hybrid, and a baseline for the learners."""

    name = "pixels"
    dtype = np.uint8

    @property
    def length(self) -> int:
        return self.size[0] * self.size[1] * 3

    def __call__(self, images: Pixels) -> Pixels:
        return images.reshape(len(images), self.length)
