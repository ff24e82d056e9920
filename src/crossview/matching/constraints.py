"""What is certain before any picture is compared: which tracks show one individual, and which cannot."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from crossview.data.boxes import split_box
from crossview.data.dataset import Dataset, text_column
from crossview.data.labels import Codes, Rows, codes
from crossview.data.names import made_up_origin
from crossview.data.times import is_clock_time, is_instant, moment
from crossview.runtime.errors import InputError


class Sightings(NamedTuple):
    """When and in which photo each row was seen, as `group_vectors` takes it."""

    times: NDArray[np.float64]  # (n, 2) first and last second, or NaN
    clocks: NDArray[np.str_]  # (n,) the camera, or the video for seconds into one
    photos: NDArray[np.str_]  # (n,) the photo that the row was cut from, or ""


def sightings(dataset: Dataset, exif_timed: ArrayLike = False) -> Sightings:
    """Read them from a table's paths, cameras, tracks, times and spans.

    Equal times prove nothing for whole photos (`exif_timed` (n,), or with boxes): a burst takes several in a second.
    Nor do equal seconds into two videos. The names that `crops` makes up tell which photo or video a crop is from.
    """
    times, clocks, photos = np.full((len(dataset), 2), np.nan), [], []
    columns = (dataset.paths, dataset.cameras, dataset.tracks, dataset.times, dataset.spans)
    rows = zip(*(column.tolist() for column in columns), np.broadcast_to(exif_timed, len(dataset)), strict=True)
    for row, (path, camera, track, time, span, from_exif) in enumerate(rows):
        file, box = split_box(path)
        photos.append(file if box is not None else "" if span else made_up_origin(Path(file).stem))
        clocks.append(video if (video := made_up_origin(track)) and not is_clock_time(time) else camera)
        own_time = time if not photos[-1] and not from_exif and (camera or track) else ""
        if seconds := [moment(text) for text in (*span.split("/"), own_time) if text and (span or is_instant(text))]:
            times[row] = min(seconds), max(seconds)
    return Sightings(times, text_column(clocks), text_column(photos))


def connected(count: int, pairs: Rows) -> Codes:
    """(count,) codes from 0 up, equal where a chain of `pairs` (m, 2) connects two of the numbers below `count`."""
    graph = sparse.coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


@dataclass(frozen=True)
class Constraints:
    """Tracks with equal `joined` (n,) are one individual. Those with two `identities` or a common moment are not.

    A moment is anything that shows each individual at most once: a photo, an instant on one camera, or a pair that
    someone told apart. So a crowd takes one entry for each member, not for each pair.
    """

    joined: Codes
    identities: Codes  # (n,), -1 for none
    moments: sparse.csr_array  # (n, n_moments)

    @classmethod
    def of(cls, tracks: Codes, identities: Codes, seen: Sightings, must_link: Rows, cannot_link: Rows) -> Self:
        """For the `tracks` (n_rows,). The other arguments describe rows, and `identities` is -1 where unknown."""
        count, named = int(tracks.max()) + 1, np.flatnonzero(identities >= 0)
        named = named[np.argsort(identities[named], kind="stable")]
        same_name = np.stack([named[:-1], named[1:]], 1)[np.diff(identities[named]) == 0]
        joined = connected(count, tracks[np.concatenate([must_link, same_name])])
        names = np.full(count, -1)
        names[joined[tracks[named]]] = identities[named]
        if len(clashes := named[names[joined[tracks[named]]] != identities[named]]):
            raise InputError(f"must_link joins row {clashes[0]} to another identity. Drop a link, or change a name.")
        in_photo = np.flatnonzero(seen.photos != "")
        parts = [
            _incidence(count, tracks[in_photo], codes(seen.photos[in_photo])),
            _incidence(count, tracks[cannot_link.ravel()], np.arange(cannot_link.size) // 2),
            _incidence(count, *_instants(tracks, seen)),
        ]
        return cls(joined, names[joined], sparse.hstack(parts, "csr"))

    def of_groups(self, groups: Codes) -> Self:
        """The same for whole `groups` (n,), which must obey these constraints."""
        identities = np.full(groups.max() + 1, -1)
        np.maximum.at(identities, groups, self.identities)
        members = _incidence(len(identities), groups, np.arange(len(groups)))
        return type(self)(np.arange(len(identities)), identities, members @ self.moments)

    def subset(self, rows: Rows) -> Self:
        """The constraints among some of the tracks."""
        return type(self)(codes(self.joined[rows]), self.identities[rows], self.moments[rows])

    def moment_sets(self) -> list[set[int]]:
        """The moments of each track."""
        return [set(part.tolist()) for part in np.split(self.moments.indices, self.moments.indptr[1:-1])]

    def apart(self, rows: Rows) -> NDArray[np.bool_]:
        """(m, n) whether each of the tracks `rows` (m,) and each track are known to be two individuals."""
        met, named = (self.moments[rows] @ self.moments.T).toarray(), self.identities >= 0
        return (met | (named[rows, None] & named)) & (self.joined[rows, None] != self.joined)


def _incidence(count: int, rows: Rows, columns: Codes) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=(count, columns.max(initial=0) + 1))


def _instants(tracks: Codes, seen: Sightings) -> tuple[Codes, Codes]:
    """Tracks and the instants that they span, as two (m,) arrays. Tracks overlap in time if they share an instant."""
    timed = np.flatnonzero(np.isfinite(seen.times).all(1))
    if not len(timed):
        return timed, timed
    # Ranks put the clocks on one axis, each after the other.
    ranks = codes(np.repeat(codes(seen.clocks[timed]), 2), seen.times[timed].ravel()).reshape(-1, 2)
    stays = codes(tracks[timed], seen.clocks[timed])
    owners, first, last = np.zeros((3, stays.max() + 1), np.intp)
    owners[stays], first[:] = tracks[timed], ranks.max()
    np.minimum.at(first, stays, ranks.min(1))
    np.maximum.at(last, stays, ranks.max(1))
    # The only instants needed are those when the view is fullest: the last arrival before each departure.
    arrivals = np.unique(first)
    instants = np.unique(arrivals[np.searchsorted(arrivals, last, "right") - 1])
    begin = np.searchsorted(instants, first)
    lengths = np.searchsorted(instants, last, "right") - begin
    return np.repeat(owners, lengths), np.arange(lengths.sum()) + np.repeat(begin + lengths - lengths.cumsum(), lengths)
