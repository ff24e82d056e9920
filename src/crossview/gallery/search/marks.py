"""Matching marks against those that a gallery stores."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.data.pictures.images import ImageLike
from crossview.data.reading import gather
from crossview.gallery.search.queries import stored_query
from crossview.gallery.store.folder import Folder
from crossview.gallery.store.images import Ids, Record
from crossview.marks.matching import matching_points
from crossview.marks.pool import Pool, Verifier
from crossview.matching.marked import with_leads
from crossview.matching.tracks import Tracks
from crossview.model.batch import embed_pictures
from crossview.runtime.progress import task

#: Review searches for the marks of this many of the newest tracks, among all, so that it starts soon.
_MAX_REVIEWED = 1000


def stored_pool(record: Record, among: Ids) -> Pool:
    """Those of the images that have marks."""
    return Pool.of(record.sketches(among))


def _verifier(record: Record, pool: Pool) -> Verifier:
    return Verifier(pool, lambda image_id: record.marks([image_id])[0])


def matched_with(record: Record, pool: Pool, queries: Tracks, left_out: int | None) -> Tracks:
    """The queries with their leads over the `pool`."""
    verifier, leads = _verifier(record, pool), np.full(len(queries), None)
    with task("Matching marks", len(queries)) as advance:
        for row, marks in enumerate(queries.marks):
            leads[row] = verifier.leads(marks, [left_out or 0])
            advance()
    return replace(queries, leads=leads)


def matched_among(record: Record, tracks: Tracks, ids: Ids) -> Tracks:
    """Stored `tracks`, oldest first, whose images have these `ids`, with their leads over each other."""
    return with_leads(tracks, _verifier(record, stored_pool(record, ids)), range(len(tracks))[-_MAX_REVIEWED:])


def shared_marks(folder: Folder, query: int | ImageLike, image_id: int) -> NDArray[Any]:
    """`Gallery.matching_marks`."""

    def stored(number: int) -> bytes:
        with folder.read() as record:
            return record.marks([stored_query(folder, record, number).id])[0]

    if isinstance(query, int | np.integer):
        return matching_points(stored(int(query)), stored(image_id))
    return matching_points(embed_pictures(folder.model, *gather([query])).marks[0], stored(image_id))
