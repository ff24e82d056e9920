"""Marks as evidence for the scorer. They are matched once, and kept as the `leads` of a table of tracks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from crossview.data.labels import Rows
from crossview.marks.pool import Leads, Pool, Verifier, spread
from crossview.matching.normalising import Sets
from crossview.matching.tracks import Tracks
from crossview.runtime.progress import task

#: The lead that the best of many strangers reaches. Less is no evidence.
_STRANGERS_LEAD = 0.85
#: The log-likelihood ratio that each further unit of lead is worth.
_GAIN = 10.0
_MAX_RATIO = 15.0


def matched_within(tracks: Tracks) -> Tracks:
    """The tracks with their leads over each other, if they have marks."""
    if not any(tracks.marks):
        return tracks
    marks = dict(
        sorted(pair for own in zip(tracks.images, tracks.marks, strict=True) for pair in zip(*own, strict=True))
    )
    return with_leads(tracks, Verifier(Pool.of(marks.items()), marks.__getitem__), range(len(tracks)))


def with_leads(tracks: Tracks, verifier: Verifier, rows: Sequence[int]) -> Tracks:
    """The same for some `rows`, from a `verifier` of the tracks' pictures. A lead counts for both of its tracks."""
    owners = {image: row for row, own in enumerate(tracks.images) for image in own}
    leads = np.array([Leads() for _ in range(len(tracks))])
    with task("Matching marks", len(rows)) as advance:
        for row in rows:
            own = tracks.images[row]
            for image, lead in verifier.leads([*map(verifier.load, spread(own))], own).items():
                for one, other in ((row, owners[image]), (owners[image], row)):
                    first = tracks.images[other][0]
                    leads[one][first] = max(lead, leads[one].get(first, 0))
            advance()
    return replace(tracks, leads=leads)


def marks_ratios(first: Sets, second: Sets) -> sparse.csr_array:
    """(len(first), len(second)) log-likelihood ratios. The leads of `first` must be over the table of `second`."""
    (ours, rows), (theirs, columns) = _members(first), _members(second)
    used = np.unique(columns)
    tracks = {image: place for place, own in enumerate(second.table.images[used]) for image in own}
    strongest = {
        (place, tracks[image]): lead - _STRANGERS_LEAD
        for place, leads in enumerate(first.table.leads[rows])
        for image, lead in sorted((leads or {}).items(), key=lambda item: item[1])
        if lead > _STRANGERS_LEAD and image in tracks
    }
    places, others = np.array(list(strongest), np.intp).reshape(-1, 2).T
    squares = np.minimum(_GAIN * np.array(list(strongest.values())), _MAX_RATIO) ** 2
    links = sparse.csr_array((squares, (ours[places], others)), (len(first), len(used)))
    # Between the best pair and the mean of all: one chance match does not join two large groups.
    shares = sparse.csr_array(
        (second.sizes[theirs] ** -0.5, (np.searchsorted(used, columns), theirs)), (len(used), len(second))
    )
    return sparse.csr_array((links @ shares).multiply(first.sizes[:, None] ** -0.5)).sqrt()


def _members(sets: Sets) -> tuple[Rows, Rows]:
    """For each member of each set, that set and the member's row in the table."""
    owners = np.repeat(np.arange(len(sets)), sets.sizes)
    return owners, sets.members[np.arange(len(owners)) + (sets.starts - sets.sizes.cumsum() + sets.sizes)[owners]]
