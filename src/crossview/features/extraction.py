"""Running several extractors over images, a batch at a time, with each image decoded only once."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.data.paths import file_of
from crossview.data.pictures.decoding import decode_each, report_unreadable
from crossview.data.pictures.images import ImageLike, Picture, content_hash, read_image
from crossview.features.base import Extractor, KernelExtractor
from crossview.features.cache import FeatureCache
from crossview.runtime.progress import task
from crossview.runtime.resources import batches, thread_map

#: Each extractor's output, of shape (n_images, extractor.length).
Features = dict[Extractor, NDArray[Any]]


@dataclass(frozen=True)
class Extracted:
    #: Positions, among the images given, of those that `features` describes.
    rows: list[int]
    features: Features
    #: One message for each image that could not be read.
    unreadable: list[str]


def extract_readable(
    extractors: Sequence[Extractor], images: Sequence[ImageLike], keep: Callable[[int, Picture], bool] | None = None
) -> Extracted:
    """Features of one batch, without its unreadable images.

    `keep(row, picture)` is called for each decoded image, which is left out if it returns False.
    """
    resized = {extractor.size: np.empty((len(images), *extractor.size, 3), np.uint8) for extractor in extractors}
    features: Features = {
        extractor: np.empty((len(images), extractor.length), extractor.dtype) for extractor in extractors
    }
    kernels = [extractor for extractor in features if isinstance(extractor, KernelExtractor)]
    kept = np.zeros(len(images), bool)

    def shrink(row: int, picture: Picture) -> None:
        if keep is None or keep(row, picture):
            kept[row] = True
            for size, pixels in resized.items():
                pixels[row] = picture.resized(size)

    def describe(rows: list[int]) -> None:
        # Decoding small files mostly holds the GIL, so one thread's kernels run while another decodes.
        for run in _consecutive([row for row in rows if kept[row]]):
            for extractor in kernels:
                extractor.describe(resized[extractor.size][run], features[extractor][run])

    unreadable = decode_each(images, shrink, describe)
    chosen = slice(None) if kept.all() else kept
    for extractor, values in features.items():
        computed = extractor in kernels or not kept.any()
        features[extractor] = values[chosen] if computed else extractor(resized[extractor.size][chosen])
    return Extracted(np.flatnonzero(kept).tolist(), features, list(unreadable.values()))


def _consecutive(rows: list[int]) -> list[slice]:
    runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
    return [slice(run[0], run[-1] + 1) for run in runs if len(run)]


def extract_batch(extractors: Sequence[Extractor], images: Sequence[ImageLike]) -> Features:
    """Features of one batch, all of which must be readable."""
    extracted = extract_readable(extractors, images)
    report_unreadable(extracted.unreadable, skip=False)
    return extracted.features


def _is_cached(extractor: Extractor) -> bool:
    return extractor.slow and FeatureCache().limit > 0


def extract(
    extractors: Sequence[Extractor], images: Sequence[ImageLike], hashes: Sequence[str] | None = None
) -> Features:
    """Each extractor's features (n_images, length). If content `hashes` are given, slow extractors use the cache."""
    out: Features = {extractor: np.empty((len(images), extractor.length), extractor.dtype) for extractor in extractors}
    cached = [extractor for extractor in out if hashes is not None and _is_cached(extractor)]
    direct, cache = [extractor for extractor in out if extractor not in cached], FeatureCache()
    with task("Extracting features", len(images)) as advance, ExitStack() as stack:
        if cached:
            stack.callback(cache.trim)
        for part in batches(len(images)):
            for extractor, vectors in (extract_batch(direct, images[part]) if direct else {}).items():
                out[extractor][part] = vectors
            for extractor in cached:
                assert hashes is not None
                _through_cache(cache, extractor, images[part], hashes[part], out[extractor][part])
            advance(part.stop - part.start)
    return out


def extract_unless_cached(extractors: Sequence[Extractor], images: Sequence[ImageLike]) -> Features:
    """`extract_batch`, with the features that a training has cached. Nothing is added to the cache."""
    if not (cached := list(filter(_is_cached, extractors))):
        return extract_batch(extractors, images)
    pixels = thread_map(read_image, images)
    cache, hashes = FeatureCache(), thread_map(content_hash, pixels)
    features = extract_batch([extractor for extractor in extractors if extractor not in cached], pixels)
    for extractor in cached:
        features[extractor] = np.empty((len(pixels), extractor.length), extractor.dtype)
        _fill(cache, extractor, pixels, hashes, features[extractor])
    return features


def _fill(
    cache: FeatureCache, extractor: Extractor, images: Sequence[ImageLike], hashes: Sequence[str], out: NDArray[Any]
) -> list[int]:
    """Fill `out` (n, length) from the cache, or else by extracting. Returns the rows that the cache lacked."""
    missing = []
    for row, image in enumerate(hashes):
        if (vector := cache.get(extractor, image)) is None:
            missing.append(row)
        else:
            out[row] = vector
    if missing:
        out[missing] = extract_batch([extractor], [images[row] for row in missing])[extractor]
    return missing


def _through_cache(
    cache: FeatureCache, extractor: Extractor, images: Sequence[ImageLike], hashes: Sequence[str], out: NDArray[Any]
) -> None:
    for row in (missing := _fill(cache, extractor, images, hashes, out)):
        cache.put(extractor, hashes[row], out[row])
    # A gallery erases an image's file and then its features, and may have done both since it was read.
    if erased := [hashes[row] for row in missing if _is_gone(images[row])]:
        cache.forget(erased)


def _is_gone(image: ImageLike) -> bool:
    path = image.name if isinstance(image, Picture) else image
    return isinstance(path, str) and not Path(file_of(path)).exists()
