"""Unlabelled crops grouped into individuals."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from crossview.data.dataset import Dataset
from crossview.data.images import jpeg_thumbnail, read_image
from crossview.data.labels import Codes, codes, codes_or_apart
from crossview.data.manifest import write_manifest
from crossview.data.reading import collect_images
from crossview.data.survey import survey
from crossview.data.times import moment
from crossview.evaluation.calibration import Calibration, check_false_alarm
from crossview.evaluation.distances import pool, squared_distances
from crossview.features.base import Vectors
from crossview.model.model import Model
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath, check_writable
from crossview.runtime.outputs import sealed_kind
from crossview.runtime.pages import data_url, write_page

MANIFEST, SHEET = sealed_kind("manifest of groups"), sealed_kind("contact sheet")
MAX_TRACKS = 20_000  # the linkage holds every pair
_SHEET_GROUPS, _SHEET_IMAGES = 500, 18
#: The far pairs of a pile are strangers, unless it shows one individual, which must not be cut to pieces.
_CROWD_SAMPLE, _STRANGER_QUANTILE, _MOST_TIGHTENING = 500, 0.9, 0.5
_NEVER = 1e30  # any average that includes this distance stays over every cut-off


def cluster(
    model: Model,
    images: StrPath | Iterable[StrPath] | Dataset,
    out: StrPath | None = None,
    *,
    false_alarm: float = defaults.MERGE_RATE,
    skip_unreadable: bool = False,
) -> Dataset:
    """The images with identities filled in, the largest group first.

    A track stays together, and two tracks that one camera saw at the same moment stay apart. `out` gets a
    manifest, and the same name with `.html` a contact sheet. A higher `false_alarm` merges more.
    """
    check_false_alarm(false_alarm)
    if model.calibration is None:
        raise InputError("Clustering needs a calibrated model. Run: crossview calibrate MODEL DATA")
    if out is not None and check_writable(out).suffix.lower() != ".csv":
        raise InputError(f"{out} will be a CSV manifest. End its name in .csv.")
    dataset = collect_images(images, labels=False)
    if (count := len(np.unique(_tracks(dataset)))) > MAX_TRACKS:
        raise InputError(
            f"Clustering takes up to {MAX_TRACKS:,} tracks or single images, not {count:,}. Split them by day or place."
        )
    dataset = survey(dataset, skip_unreadable).dataset
    tracks = _tracks(dataset)
    apart = _simultaneous(dataset, tracks)
    vectors = model.embed(dataset.paths)
    groups = group_tracks(vectors, tracks, model.calibration, false_alarm, apart)[tracks]
    groups = np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]
    digits = max(len(str(groups.max() + 1)), 3)
    names = np.array([f"individual_{group + 1:0{digits}}" for group in groups])
    dataset = replace(dataset, identities=names, splits=np.full(len(names), ""), layout="clusters", benchmark=None)
    if out is not None:
        write_manifest(dataset.subset(np.argsort(groups, kind="stable")), out, MANIFEST)
        _write_sheet(dataset, vectors, groups, Path(out).with_suffix(".html"))
    return dataset


def _tracks(dataset: Dataset) -> Codes:
    return codes(codes_or_apart(dataset.tracks, dataset.cameras, dataset.identities))


def _simultaneous(dataset: Dataset, tracks: Codes) -> NDArray[np.bool_]:
    """For each pair of tracks, whether one camera saw both at some moment."""
    count = tracks.max() + 1
    first, last, cameras = np.full(count, np.inf), np.full(count, -np.inf), np.zeros(count, np.intp)
    cameras[tracks] = codes(dataset.cameras)
    for track, name, time, span in zip(tracks, dataset.tracks, dataset.times, dataset.spans, strict=True):
        for text in filter(None, [*span.split("/"), time] if name else ()):
            first[track], last[track] = min(first[track], moment(text)), max(last[track], moment(text))
    return (cameras[:, None] == cameras) & (first[:, None] <= last) & (first <= last[:, None])


def group_tracks(
    vectors: Vectors,
    tracks: Codes,
    calibration: Calibration,
    false_alarm: float,
    apart: NDArray[np.bool_] | None = None,
) -> Codes:
    """Average linkage, cut where an individual has a `false_alarm` chance of lying that near any other.

    That distance depends on how many individuals there are, so the cut and the count are settled together.
    """
    pooled, spreads = pool(vectors, tracks)
    if (count := len(pooled)) == 1:
        return np.zeros(1, np.intp)
    # The calibration is for single images, so two tracks are as far apart as their images are on average.
    distances = squared_distances(pooled, pooled)
    distances += spreads
    distances += spreads[:, None]
    some = slice(None, None, -(-count // _CROWD_SAMPLE))
    calibration = calibration.tightened(
        squareform(distances[some, some], checks=False), _STRANGER_QUANTILE, _MOST_TIGHTENING
    )
    if apart is not None:
        distances[apart] = _NEVER
    tree = hierarchy.linkage(squareform(distances, checks=False), "average")
    while True:
        cutoff = calibration.pair_cutoff(false_alarm / max(count - 1, 1)).distance
        groups = hierarchy.fcluster(tree, cutoff, "distance")
        if groups.max() >= count:
            return codes(groups)
        count = int(groups.max())


def _write_sheet(dataset: Dataset, vectors: Vectors, groups: Codes, path: Path) -> None:
    shown = []
    for group in range(min(groups.max() + 1, _SHEET_GROUPS)):
        rows = np.flatnonzero(groups == group)
        rows = rows[np.argsort(np.square(vectors[rows] - vectors[rows].mean(0)).sum(1))]
        some = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SHEET_IMAGES)).astype(int)]
        images = [
            {"path": str(dataset.paths[row]), "caption": dataset.times[row] or Path(dataset.paths[row]).name}
            for row in some
        ]
        shown.append({"name": dataset.identities[rows[0]], "size": len(rows), "images": images})

    def picture(file: str) -> str:
        return data_url(jpeg_thumbnail(read_image(file)), "jpeg")

    write_page(
        path, SHEET, "contact_sheet.html", groups=shown, count=groups.max() + 1, total=len(groups), picture=picture
    )
