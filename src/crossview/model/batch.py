"""A batch of images made ready for storing: the unit of work of a gallery add, on this machine or a worker."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from crossview.data.images import ImageLike, UnreadableImageError, content_hash, jpeg_thumbnail, read_image, resize
from crossview.features.base import Vectors
from crossview.model.model import Model
from crossview.runtime.progress import log
from crossview.runtime.resources import thread_map


@dataclass(frozen=True)
class EmbeddedBatch:
    #: Positions, among the images given, of those that were embedded. The other fields follow them.
    rows: list[int]
    hashes: list[str]
    vectors: Vectors
    thumbnails: list[bytes]
    #: One message for each image that could not be read.
    unreadable: list[str]

    def report_unreadable(self, skip: bool) -> None:
        if self.unreadable and not skip:
            raise UnreadableImageError(
                "\n".join([*self.unreadable, "Replace or remove them, or pass --skip-unreadable."])
            )
        for problem in self.unreadable:
            log.warning("Skipped. %s", problem)


def embed_batch(
    model: Model, images: Sequence[ImageLike], known: Collection[str] = (), thumbnails: bool = True
) -> EmbeddedBatch:
    """Each image is decoded once, so its hash, vector and thumbnail agree. `known` hashes are passed over."""
    extractors = model.encoder.extractors
    sizes, unreadable = {extractor.size for extractor in extractors}, list[str]()

    def load(row: int) -> tuple[int, str, bytes, dict[tuple[int, int], np.ndarray]] | None:
        try:
            pixels = read_image(images[row])
        except UnreadableImageError as error:
            unreadable.append(str(error))
            return None
        if (image := content_hash(pixels)) in known:
            return None
        return (
            row,
            image,
            jpeg_thumbnail(pixels) if thumbnails else b"",
            {size: resize(pixels, size) for size in sizes},
        )

    if not (loaded := [item for item in thread_map(load, range(len(images))) if item]):
        return EmbeddedBatch([], [], np.empty((0, model.dimensions), np.float32), [], unreadable)
    rows, hashes, pictures, resized = map(list, zip(*loaded, strict=True))
    features = {
        extractor: extractor(np.stack([image[extractor.size] for image in resized])) for extractor in extractors
    }
    return EmbeddedBatch(rows, hashes, model.encoder.from_features(features), pictures, unreadable)
