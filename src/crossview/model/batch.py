"""From a table of images to `Pictures` with vectors, a batch at a time. Each picture is decoded once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from PIL import Image

from crossview.data.dataset import Dataset
from crossview.data.pictures.decoding import batches_by_photo, none_readable, report_unreadable
from crossview.data.pictures.images import ImageLike, Picture, Pixels, content_hash, jpeg_thumbnail
from crossview.data.pictures.stored_crops import detail_of, encode_crop
from crossview.data.pictures.survey import refuse_cut_short, unreadable_among
from crossview.data.pictures.table import Pictures
from crossview.features.base import Vectors
from crossview.features.extraction import extract_readable
from crossview.marks.body import levels_of
from crossview.matching.conditions import FACTS_SIZE, picture_facts, unknown_facts
from crossview.model.encoder import Encoder
from crossview.model.marking import foregrounds, marks_on
from crossview.runtime.progress import task
from crossview.runtime.spool import Spool


class Embedder(Protocol):
    """What is needed of a `Model`."""

    encoder: Encoder
    dimensions: int

    @property
    def fingerprint(self) -> str: ...


@dataclass(frozen=True)
class Wanted:
    """What a job wants of each picture, beside its hash, time and vector."""

    thumbnails: bool = False
    crops: bool = False
    facts: bool = True
    #: If the model has any.
    marks: bool = True
    #: Given a picture's path and hash, whether it needs no vector, facts or crop. Several threads call it.
    is_known: Callable[[str, str], bool] | None = None


_VECTORS = Wanted()


def embed_batch(
    model: Embedder,
    dataset: Dataset,
    images: Sequence[ImageLike] | None = None,
    wanted: Wanted = _VECTORS,
    vectors: Vectors | None = None,
) -> Pictures:
    """One batch. The pictures are the `images` if those are given, and otherwise at the dataset's paths.

    `vectors` (n, dimensions) are theirs, if the model has embedded them already.
    """
    count, paths = len(dataset), dataset.paths.tolist()
    hashes, times, facts = [""] * count, [""] * count, unknown_facts(count)
    (thumbnails, crops), small_copies = np.full((2, count), b"", object), dict[int, Pixels]()
    has_marks, levels = model.encoder.has_marks and wanted.marks, dict[int, Image.Image]()
    vectors = None if has_marks else vectors  # the body is found in the same pass as the vector

    def look(row: int, picture: Picture) -> bool:
        hashes[row], times[row] = content_hash(picture), picture.time
        is_new = not (wanted.is_known and wanted.is_known(paths[row], hashes[row]))
        if is_new or wanted.thumbnails:
            reduced = picture.reduced()
            thumbnails[row] = jpeg_thumbnail(reduced.pixels) if wanted.thumbnails else b""
        if is_new:
            crops[row] = encode_crop(reduced.pixels, has_marks) if wanted.crops else b""
            if wanted.facts:
                small_copies[row] = reduced.resized(FACTS_SIZE)
            if has_marks:
                levels[row] = levels_of(detail_of(reduced.pixels))
        return is_new and vectors is None

    found = extract_readable(model.encoder.extractors, paths if images is None else images, look)
    facts[list(small_copies)] = picture_facts(list(small_copies.values()))
    is_embedded = np.isin(np.arange(count), found.rows) | (vectors is not None)
    vectors = np.zeros((count, model.dimensions), np.float32) if vectors is None else vectors
    if found.rows:
        vectors[is_embedded] = model.encoder.from_features(found.features)
    columns = {"vectors": vectors, "facts": facts, "thumbnails": thumbnails, "crops": crops, "is_embedded": is_embedded}
    if has_marks:
        columns["marks"] = np.full(count, b"", object)
        columns["marks"][found.rows] = marks_on(
            [levels[row] for row in found.rows], foregrounds(model.encoder, found.features)
        )
    return Pictures.decoded(
        dataset, hashes, times, **columns, fingerprint=model.fingerprint, unreadable=tuple(found.unreadable)
    )


def embed_batches(
    model: Embedder,
    dataset: Dataset,
    images: Sequence[ImageLike] | None = None,
    wanted: Wanted = _VECTORS,
    skip_unreadable: bool = False,
) -> Iterator[Pictures]:
    """The same for any number of rows. Unreadable pictures are all named in one error, unless they are skipped."""
    model.encoder.check_installed()
    sources = dataset.paths.tolist() if images is None else images
    parts, readable, problem = batches_by_photo(sources), 0, ""
    if len(parts) > 1 and images is None and not skip_unreadable:
        refuse_cut_short(dataset.paths.tolist())
    with task("Embedding", len(dataset)) as advance:
        for number, rows in enumerate(parts):
            batch = embed_batch(model, dataset.subset(rows), [sources[row] for row in rows], wanted)
            problems = list(batch.unreadable)
            if problems and not skip_unreadable:
                problems += unreadable_among([sources[row] for later in parts[number + 1 :] for row in later])
            report_unreadable(problems, skip_unreadable)
            readable, problem = readable + len(batch), problem or next(iter(problems), "")
            yield replace(batch, rows=np.array(rows, np.intp)[batch.rows], unreadable=())
            advance(len(rows))
    if images is None and problem and not readable:
        raise none_readable(problem)


def embed_pictures(
    model: Embedder,
    dataset: Dataset,
    images: Sequence[ImageLike] | None = None,
    wanted: Wanted = _VECTORS,
    skip_unreadable: bool = False,
    spool: Spool | None = None,
) -> Pictures:
    """The same as one table. Its thumbnails, crops and marks lie in the `spool`, and not in memory."""
    parts = embed_batches(model, dataset, images, wanted, skip_unreadable)
    return Pictures.join([batch if spool is None else spooled(batch, spool) for batch in parts])


def spooled(pictures: Pictures, spool: Spool) -> Pictures:
    """The same table, whose columns of bytes have been moved to the `spool`."""
    for column in (pictures.thumbnails, pictures.crops, pictures.marks, pictures.boxes):
        column[:] = [content and spool.keep(content) for content in column]
    return pictures
