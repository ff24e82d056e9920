"""The marks of pictures, on the bodies that a model's backbone has found."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crossview.data.pictures.decoding import decode_each, report_unreadable
from crossview.data.pictures.images import ImageLike, Picture
from crossview.data.pictures.stored_crops import detail_of
from crossview.features.extraction import Features
from crossview.marks.body import Body, Floats, levels_of
from crossview.model.encoder import Encoder
from crossview.runtime.progress import task
from crossview.runtime.resources import batches, thread_map


def foregrounds(encoder: Encoder, features: Features) -> Floats:
    """(n, rows, columns) where the animals are. The encoder must have marks."""
    assert encoder.body_finder
    return encoder.body_finder.foregrounds(features[encoder.body_finder])


def marks_on(levels: Sequence[Image.Image], foregrounds: Floats) -> NDArray[np.object_]:
    """(n,) bytes, from each picture's `levels_of`."""
    from crossview.marks.describing import describe

    return np.array(
        thread_map(lambda row: describe(Body.of(levels[row], foregrounds[row])), range(len(levels))), object
    )


def marks_of(images: Sequence[ImageLike], foregrounds: Floats) -> NDArray[np.object_]:
    """The same for pictures that are still to be decoded."""
    marks, levels = np.full(len(images), b"", object), dict[int, Image.Image]()

    def keep(row: int, picture: Picture) -> None:
        levels[row] = levels_of(detail_of(picture.reduced().pixels))

    with task("Describing marks", len(images)) as advance:
        for part in batches(len(images)):
            report_unreadable(list(decode_each(images[part], keep).values()), skip=False)
            marks[part] = marks_on([levels[row] for row in range(len(marks[part]))], foregrounds[part])
            advance(len(marks[part]))
    return marks
