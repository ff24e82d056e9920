"""Copies and near-copies of a picture, which would flatter a score or teach a wrong pair."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from crossview.data.labels import Codes, Rows, codes, codes_or_apart
from crossview.data.pictures.images import Pixels
from crossview.data.pictures.table import Pictures
from crossview.runtime.messages import Hint
from crossview.runtime.progress import counted, log
from crossview.runtime.resources import batches

#: Two miniatures are near-copies if one minus their correlation is under this. Shifting a crop by two pixels
#: gives about 0.1, and one person under two cameras at least 0.2.
_NEAR = 0.15
#: Where even strangers look alike, as against one background, the limit falls to this share of their median.
_SHARE_OF_STRANGERS = 0.25
_STRANGER_SAMPLE, _BLOCK_ROWS = 200, 1024


def conflicting_rows(images: Pictures) -> list[Rows]:
    """For each picture that is filed under two identities or more, its labelled rows."""
    labelled = np.flatnonzero(images.dataset.identities != "")
    pictures = codes(images.hashes[labelled])
    filings = np.unique(codes(pictures, images.dataset.identities[labelled]), return_index=True)[1]
    disputed = np.bincount(pictures[filings])[pictures] > 1
    return [labelled[disputed][rows] for rows in _members(pictures[disputed])]


def without_conflicts(images: Pictures) -> NDArray[np.bool_]:
    """(n,) False for pictures that are filed under two identities, since neither can be trusted. It logs them."""
    trusted, conflicts = np.ones(len(images.dataset), bool), conflicting_rows(images)
    if conflicts:
        trusted[np.concatenate(conflicts)] = False
        first = images.dataset.subset(conflicts[0][:4])
        log.warning(
            "Left out %s filed under two identities, such as %s. %s",
            counted(len(conflicts), "picture"),
            " and ".join(f"{path} ({name})" for path, name in zip(first.paths, first.identities, strict=True)),
            Hint("To list them", "inspect", ("DATA",)),
        )
    return trusted


def near_copy_codes(images: Pictures, across_cameras: bool = False) -> Codes:
    """(n,) equal codes for one identity's copies and near-copies, such as the frames of a burst.

    Near-copies are looked for within each camera unless `across_cameras`, and only if the survey has miniatures.
    """
    dataset, count = images.dataset, len(images.dataset)
    people = codes_or_apart(dataset.identities)
    copies = codes(images.hashes, people)
    links = [np.stack([np.arange(count), np.unique(copies, return_index=True)[1][copies]])]
    if images.miniatures.size:
        limit = _limit(images.miniatures, people)
        for rows in _members(people if across_cameras else codes(people, dataset.cameras)):
            patterns = _patterns(images.miniatures[rows])
            for part in batches(len(rows), _BLOCK_ROWS):
                links.append(rows[_spanning_links(1 - patterns[part] @ patterns.T < limit, part.start)])
    return _components(np.hstack(links), count)


def _members(groups: Codes) -> list[Rows]:
    """The rows of each group that has two or more."""
    order = np.argsort(groups, kind="stable")
    return [rows for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(rows) > 1]


def _patterns(miniatures: Pixels) -> NDArray[np.float32]:
    """Unit vectors whose products are correlations, which a change of exposure leaves alone."""
    values = miniatures.astype(np.float32)
    values = (values - values.mean((1, 2), keepdims=True)).reshape(len(values), -1)
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1)


def _limit(miniatures: Pixels, people: Codes) -> float:
    some = slice(None, None, len(people) // _STRANGER_SAMPLE + 1)
    patterns = _patterns(miniatures[some])
    apart = (1 - patterns @ patterns.T)[people[some, None] != people[some]]
    return min(_NEAR, _SHARE_OF_STRANGERS * float(np.median(apart))) if len(apart) else _NEAR


def _components(links: Rows, count: int) -> Codes:
    graph = sparse.coo_array((np.ones(links.shape[1], bool), tuple(links)), (count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def _spanning_links(near: NDArray[np.bool_], first_row: int) -> Rows:
    """(2, k) links that join the same images as `near` does. A long still video would otherwise list every pair."""
    links = np.stack(np.nonzero(near)) + np.array([[first_row], [0]])
    if links.shape[1] <= _BLOCK_ROWS:
        return links
    groups = _components(links, near.shape[1])
    return np.stack([np.arange(len(groups)), np.unique(groups, return_index=True)[1][groups]])
