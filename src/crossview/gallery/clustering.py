"""Unlabelled crops grouped into individuals."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from crossview.data.dataset import Dataset
from crossview.data.decoding import decode_each
from crossview.data.images import Picture, jpeg_thumbnail
from crossview.data.labels import Codes
from crossview.data.manifest import write_manifest
from crossview.data.names import made_up_name
from crossview.data.reading import collect_images
from crossview.data.survey import Survey, survey
from crossview.features.base import Vectors
from crossview.matching.calibration import check_false_alarm
from crossview.matching.grouping import MAX_TRACKS, group_tracks, seen_together
from crossview.model.model import Model, as_model
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.outputs import check_outputs, sealed_kind
from crossview.runtime.pages import data_url, write_page

MANIFEST, SHEET = sealed_kind("manifest of groups"), sealed_kind("contact sheet")
_SHEET_GROUPS, _SHEET_IMAGES = 500, 18


def cluster(
    model: Model | StrPath,
    images: StrPath | Iterable[StrPath] | Dataset,
    out: StrPath | None = None,
    *,
    false_alarm: float = defaults.MERGE_RATE,
    skip_unreadable: bool = False,
    overwrite: bool = False,
) -> Dataset:
    """The images with made-up identities filled in, numbered from the largest group down.

    A track stays together. Boxes of one photo stay apart, and so do tracks that one camera saw at the same moment.
    `out` gets a manifest, and the same name with `.html` a contact sheet. A higher `false_alarm` merges more.

    >>> groups = crossview.cluster(model, "unseen/", "groups.csv")
    >>> groups.identities.shape
    (60,)
    """
    check_false_alarm(false_alarm)
    model = as_model(model)
    if model.calibration is None:
        raise InputError("Clustering needs a calibrated model. Run: crossview calibrate MODEL DATA")
    if out is not None and Path(out).suffix.lower() != ".csv":
        raise InputError(f"{out} will be a CSV manifest. End its name in .csv.")
    dataset = collect_images(images, labels=False)
    outputs = [] if out is None else [(Path(out), MANIFEST), (Path(out).with_suffix(".html"), SHEET)]
    check_outputs(outputs, dataset.files, overwrite)
    if (count := dataset.track_codes().max() + 1) > MAX_TRACKS:
        raise InputError(
            f"Clustering takes up to {MAX_TRACKS:,} tracks or single images, not {count:,}. Split them by day or place."
        )
    found = survey(dataset, skip_unreadable)
    tracks, vectors = found.dataset.track_codes(), model.embed(found.images)
    apart = seen_together(found.dataset, tracks, found.exif_timed)
    groups = group_tracks(vectors, tracks, model.calibration, false_alarm, apart)[tracks]
    groups = np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]
    names, no_splits = _group_names(groups, found.hashes)[groups], np.full(len(groups), "")
    dataset = replace(found.dataset, identities=names, splits=no_splits, layout="clusters", benchmark=None)
    if outputs:
        check_outputs(outputs, overwrite=overwrite)  # someone may have edited them meanwhile
        write_manifest(dataset.subset(np.argsort(groups, kind="stable")), outputs[0][0], MANIFEST)
        _write_sheet(replace(found, dataset=dataset), vectors, groups, outputs[1][0])
    return dataset


def _group_names(groups: Codes, hashes: np.ndarray) -> np.ndarray:
    """A name for each group, which another run gives only to a group of exactly the same pictures."""
    order, digits = np.lexsort((hashes, groups)), max(len(str(groups.max() + 1)), 3)
    members = np.split(hashes[order], np.cumsum(np.bincount(groups))[:-1])
    return np.array(
        [made_up_name(f"individual_{n:0{digits}}", "".join(pictures).encode()) for n, pictures in enumerate(members, 1)]
    )


def _write_sheet(images: Survey, vectors: Vectors, groups: Codes, path: Path) -> None:
    dataset, shown = images.dataset, []
    for group in range(min(groups.max() + 1, _SHEET_GROUPS)):
        rows = np.flatnonzero(groups == group)
        rows = rows[np.argsort(np.square(vectors[rows] - vectors[rows].mean(0)).sum(1))]
        shown.append(rows[np.linspace(0, len(rows) - 1, min(len(rows), _SHEET_IMAGES)).astype(int)])
    sample, cards = np.concatenate(shown), dict[int, dict[str, str]]()

    def draw(index: int, picture: Picture) -> None:
        file = dataset.paths[row := sample[index]]
        thumbnail = data_url(jpeg_thumbnail(picture.pixels), "jpeg")
        cards[row] = {"path": file, "caption": dataset.times[row] or Path(file).name, "thumbnail": thumbnail}

    decode_each(images.subset(sample).images, draw)
    sections = [
        {"name": dataset.identities[rows[0]], "size": size, "images": [cards[row] for row in rows if row in cards]}
        for rows, size in zip(shown, np.bincount(groups), strict=False)
    ]
    write_page(path, SHEET, "contact_sheet.html", groups=sections, count=groups.max() + 1, total=len(groups))
