"""Matching marks against those that a gallery stores."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.data.pictures.images import ImageLike
from crossview.data.reading import gather
from crossview.gallery.index.marks import stored_verifier
from crossview.gallery.search.queries import stored_query
from crossview.gallery.store.folder import Folder
from crossview.gallery.store.images import Record
from crossview.marks.pool import Pool
from crossview.matching.tracks import Tracks
from crossview.model.batch import embed_pictures
from crossview.runtime.progress import task


def matched_with(record: Record, pool: Pool, queries: Tracks, left_out: int | None) -> Tracks:
    """The queries with their leads over the `pool`."""
    verifier, leads = stored_verifier(record, pool), np.full(len(queries), None)
    with task("Matching marks", len(queries)) as advance:
        for row, marks in enumerate(queries.marks):
            leads[row] = verifier.leads(marks, [left_out or 0])
            advance()
    return replace(queries, leads=leads)


def shared_marks(folder: Folder, query: int | ImageLike, image_id: int) -> NDArray[Any]:
    """`Gallery.matching_marks`."""
    from crossview.marks.matching import matching_points

    def stored(number: int) -> bytes:
        with folder.read() as record:
            return record.marks([stored_query(folder, record, number).id])[0]

    if isinstance(query, int | np.integer):
        return matching_points(stored(int(query)), stored(image_id))
    return matching_points(embed_pictures(folder.model, *gather([query])).marks[0], stored(image_id))
