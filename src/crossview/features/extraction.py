"""Images of any kind, through several extractors, decoded once and a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.data.images import ImageLike, Pixels, Size, read_resized
from crossview.features.base import Extractor, KernelExtractor
from crossview.features.cache import FeatureCache
from crossview.runtime.progress import task
from crossview.runtime.resources import thread_runs

Features = dict[Extractor, NDArray[Any]]

BATCH = 256


def batches(count: int, size: int = BATCH) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def extract_batch(extractors: Sequence[Extractor], images: Sequence[ImageLike]) -> Features:
    sizes = list({extractor.size for extractor in extractors})
    resized: dict[Size, Pixels] = {size: np.empty((len(images), *size, 3), np.uint8) for size in sizes}

    kernels = [extractor for extractor in extractors if isinstance(extractor, KernelExtractor)]
    done: Features = {extractor: np.empty((len(images), extractor.length), np.float32) for extractor in kernels}

    def load(run: slice) -> None:
        for row, image in enumerate(images[run], run.start):
            for size, pixels in zip(sizes, read_resized(image, sizes), strict=True):
                resized[size][row] = pixels
        # Decoding small files mostly holds the GIL, so one thread's kernels run while another decodes.
        for extractor in kernels:
            extractor.describe(resized[extractor.size][run], done[extractor][run])

    thread_runs(load, len(images))
    return done | {extractor: extractor(resized[extractor.size]) for extractor in extractors if extractor not in done}


def extract(
    extractors: Sequence[Extractor], images: Sequence[ImageLike], hashes: Sequence[str] | None = None
) -> Features:
    """With the images' content `hashes`, slow extractors go through the disk cache."""
    out: Features = {extractor: np.empty((len(images), extractor.length), extractor.dtype) for extractor in extractors}
    cache = FeatureCache()
    cached = [extractor for extractor in out if extractor.slow and hashes is not None and cache.limit > 0]
    direct = [extractor for extractor in out if extractor not in cached]
    with task("Extracting features", len(images)) as advance:
        for part in batches(len(images)):
            for extractor, vectors in (extract_batch(direct, images[part]) if direct else {}).items():
                out[extractor][part] = vectors
            for extractor in cached:
                assert hashes is not None
                _through_cache(cache, extractor, images[part], hashes[part], out[extractor][part])
            advance(part.stop - part.start)
    return out


def _through_cache(
    cache: FeatureCache, extractor: Extractor, images: Sequence[ImageLike], hashes: Sequence[str], out: NDArray[Any]
) -> None:
    missing = []
    for row, image in enumerate(hashes):
        if (vector := cache.get(extractor, image)) is None:
            missing.append(row)
        else:
            out[row] = vector
    if missing:
        out[missing] = extract_batch([extractor], [images[row] for row in missing])[extractor]
        for row in missing:
            cache.put(extractor, hashes[row], out[row])
        cache.trim()
