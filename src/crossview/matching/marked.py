"""Marks as evidence for the scorer. They are matched once, and kept as the `leads` of a table of tracks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Rows
from crossview.marks.pool import UNLIKE, Leads, Pool, Verifier, spread
from crossview.matching.normalising import Sets
from crossview.matching.scenes import FEW_INDIVIDUALS
from crossview.matching.sides import opposite
from crossview.matching.thresholds import MAX_RATIO
from crossview.matching.tracks import Tracks
from crossview.runtime.progress import task

if TYPE_CHECKING:
    from scipy import sparse

#: The lead that the best of many strangers reaches, unless known strangers reach more. Less is no evidence.
STRANGERS_LEAD = 0.75
#: That is this many times the median of the best stranger's lead, taken as if a few more tracks had no lead.
_OVER_MEDIAN = 1.2
#: The log-likelihood ratio of twice the strangers' lead.
_GAIN = 8.5
#: A few of one individual's pairs are `UNLIKE` by their pose. In a herd, more than this share are.
_HERD_SHARE = 0.3


def matched_within(tracks: Tracks) -> Tracks:
    """The tracks with their leads over each other, if they have marks."""
    if not any(tracks.marks):
        return tracks
    marks = dict(
        sorted(pair for own in zip(tracks.images, tracks.marks, strict=True) for pair in zip(*own, strict=True))
    )
    verifier = Verifier(Pool.of(marks.items()), marks.__getitem__)
    with task("Matching marks", len(tracks)) as advance:
        return with_leads(tracks, match_tracks(verifier, tracks.images, advance))


def match_tracks(
    verifier: Verifier, tracks: Iterable[Sequence[int]], advance: Callable[[], object]
) -> Iterator[tuple[int, Leads]]:
    """For each picture of the `tracks`, its id and the leads that are worth keeping. A few of a track are matched."""
    for own in tracks:
        for image in own:
            marks, kept = bytes(verifier.load(image)) if image in spread(own) else b"", Leads()
            for other, lead, is_unlike in verifier.verify(marks, own) if marks else ():
                if (is_high := lead > STRANGERS_LEAD / _OVER_MEDIAN) or is_unlike:
                    kept[other] = lead if is_high else UNLIKE
            yield image, kept
        advance()


def with_leads(tracks: Tracks, found: Iterable[tuple[int, Leads]]) -> Tracks:
    """The tracks with the leads that were `found` for their pictures. A lead counts for both of its tracks."""
    owners = {image: row for row, own in enumerate(tracks.images) for image in own}
    leads = np.array([Leads() for _ in range(len(tracks))])
    for image, own in found:
        for other, lead in own.items():
            if (row := owners[image]) != (column := owners.get(other, row)):
                for one, first in ((row, tracks.images[column][0]), (column, tracks.images[row][0])):
                    leads[one][first] = max(lead, leads[one].get(first, UNLIKE))
    return replace(tracks, leads=leads)


def _among(tracks: Tracks, rows: Rows) -> NDArray[np.float64]:
    """(m, m) the leads of the `rows` over each other. Queries come after a gallery, whose ids they may repeat."""
    places = {tracks.images[rows[place]][0]: place for place in np.argsort(-rows)}
    leads = np.zeros((len(rows), len(rows)))
    for row, own in zip(leads, tracks.leads[rows], strict=True):
        for image in places.keys() & (own or ()):
            row[places[image]] = own[image]
    return leads


def told_apart(tracks: Tracks, rows: Rows) -> NDArray[np.bool_]:
    """(m, m) the pairs among the `rows` whose marks show two individuals. There are none unless it is a small herd."""
    if not any(tracks.leads[rows]):
        return np.zeros((len(rows), len(rows)), bool)
    sides = tracks.sides[rows]
    unlike = (_among(tracks, rows) == UNLIKE) & ~opposite(sides[:, None], sides)
    return np.asarray(unlike & (unlike.sum() > _HERD_SHARE * len(rows) * (len(rows) - 1)))


def strangers_lead(tracks: Tracks, rows: Rows, apart: NDArray[np.bool_]) -> float:
    """The lead from which marks are evidence here, given the known strangers `apart` (m, m) among the `rows`."""
    best = (_among(tracks, rows) * apart).max(1, initial=0)[apart.any(1)]
    return max(_OVER_MEDIAN * float(np.median(np.r_[best, np.zeros(FEW_INDIVIDUALS)])), STRANGERS_LEAD)


def marks_ratios(first: Sets, second: Sets, least: float = STRANGERS_LEAD) -> "sparse.csr_array":
    """(len(first), len(second)) log-likelihood ratios of the leads over `least`, which `first` has over `second`."""
    from scipy import sparse  # it would add a fifth to the start of every command on a gallery

    (ours, rows), (theirs, columns) = _members(first), _members(second)
    used = np.unique(columns)
    tracks = {image: place for place, own in enumerate(second.table.images[used]) for image in own}
    strongest = {
        (place, tracks[image]): lead / least - 1
        for place, leads in enumerate(first.table.leads[rows])
        for image, lead in sorted((leads or {}).items(), key=lambda item: item[1])
        if lead > least and image in tracks
    }
    places, others = np.array(list(strongest), np.intp).reshape(-1, 2).T
    squares = np.minimum(_GAIN * np.array(list(strongest.values())), MAX_RATIO) ** 2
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
