"""The matches among the marks of a gallery's own pictures, which are found once and stored."""

from collections import defaultdict

import numpy as np

from crossview.gallery.store.folder import Folder
from crossview.gallery.store.images import Ids, Record, track_key
from crossview.marks.pool import Pool, Verifier
from crossview.matching.marked import match_tracks, with_leads
from crossview.matching.tracks import Tracks
from crossview.model.model import Model
from crossview.runtime.progress import task
from crossview.runtime.resources import batches

#: How each of a picture's leads is stored.
_LEAD = np.dtype([("id", "<i8"), ("lead", "<f4")])
#: The tracks that are matched in one transaction.
_BATCH_TRACKS = 256


def stored_pool(record: Record, among: Ids, model: Model) -> Pool:
    """Those of the images that have marks."""
    return Pool.of(record.parts("sketches", among), model.marks_tuning)


def stored_verifier(record: Record, pool: Pool) -> Verifier:
    return Verifier(pool, lambda image_id: record.marks([image_id])[0])


def match_new(folder: Folder) -> None:
    """Match the pictures that never were against all others, and store their leads. The caller holds the lock."""
    with folder.read() as record:
        if not (entries := record.unmatched()):
            return
        pool = stored_pool(record, record.ids(), folder.model_of(record))
    tracks = defaultdict[object, list[int]](list)
    for entry in entries:
        tracks[track_key(entry)].append(entry.id)
    members = list(tracks.values())
    with task("Matching marks", len(members)) as advance:
        for part in batches(len(members), _BATCH_TRACKS):
            with folder.read() as record:
                found = list(match_tracks(stored_verifier(record, pool), members[part], advance))
            with folder.write() as record:
                for image_id, leads in found:
                    record.set_part("leads", image_id, np.array([*leads.items()], _LEAD).tobytes())
                record.mark_changed()


def matched_among(record: Record, tracks: Tracks, ids: Ids) -> Tracks:
    """Stored `tracks`, whose images have these `ids`, with their stored leads over each other."""
    stored = record.parts("leads", ids)
    return with_leads(tracks, ((image, dict(np.frombuffer(own, _LEAD).tolist())) for image, own in stored))
