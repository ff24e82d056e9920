"""`cluster`: list the pictures, decode and embed each once, group them into individuals, and report."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from crossview.data.dataset import Dataset, text_column
from crossview.data.labels import codes
from crossview.data.names import made_up_name
from crossview.data.pictures.table import Pictures
from crossview.data.reading import collect_images
from crossview.data.writing import write_manifest
from crossview.matching.calibration import check_false_alarm
from crossview.matching.counting import Count
from crossview.matching.grouping import Grouping, check_track_count, group_vectors
from crossview.matching.together import when_seen
from crossview.model.batch import Wanted, embed_pictures
from crossview.model.model import Model, as_model
from crossview.runtime import defaults
from crossview.runtime.files import StrPath
from crossview.runtime.messages import Hint
from crossview.runtime.outputs import check_outputs, sealed_kind
from crossview.runtime.progress import counted, log
from crossview.runtime.spool import Spool
from crossview.workflows.contact_sheet import STRIP_PICTURES, Section, Strip, table_and_sheet, write_sheet

_MANIFEST = sealed_kind("manifest of groups")
_SHEET = sealed_kind("contact sheet")
#: The sheet shows this many groups.
_STRIPS = 500
#: With fewer groups than about this, the cut comes from the calibration and not from the pile.
_ENOUGH_TO_ADAPT = 6


@dataclass(frozen=True, eq=False)
class Clusters(Dataset):
    """A `Dataset` as `cluster` returns it. The pile plausibly held from `fewest` to `most` individuals."""

    fewest: int = 0
    most: int = 0
    #: Whether the model cannot tell these individuals apart, so that the groups say little.
    weak: bool = False

    @property
    def headcount(self) -> Count:
        """The count with its range."""
        return Count(len(self.identity_names), self.fewest, self.most, self.weak)


def cluster(
    model: Model | StrPath,
    images: StrPath | Iterable[StrPath] | Dataset,
    out: StrPath | None = None,
    *,
    false_alarm: float = defaults.MERGE_RATE,
    layout: str | None = None,
    skip_unreadable: bool = False,
    overwrite: bool = False,
) -> Clusters:
    """The images with an identity each: one that a person gave to its group, or else a made-up one.

    A track stays together. Boxes of one photo stay apart, and so do tracks that one camera saw at the same moment.
    `out` gets a manifest, and the same name with `.html` a contact sheet. A higher `false_alarm` merges more.
    Folder names mean nothing unless `layout` states them, as in "camera/track".

    >>> groups = crossview.cluster(model, "unseen/", "groups.csv")
    >>> groups.identities.shape, groups.fewest <= len(groups.identity_names) <= groups.most
    ((60,), True)
    """
    check_false_alarm(false_alarm)
    model = as_model(model)
    outputs = table_and_sheet(out, _MANIFEST, _SHEET)
    dataset = collect_images(images, labels=False, layout=layout)
    check_outputs(outputs, dataset.files, overwrite)
    check_track_count(dataset.track_codes().max(initial=-1) + 1)
    with Spool() as spool:
        wanted = Wanted(thumbnails=bool(outputs), facts=False)
        pictures = embed_pictures(model, dataset, None, wanted, skip_unreadable, spool)
        result, grouping = _grouped(pictures, model, false_alarm)
        if outputs:
            check_outputs(outputs, overwrite=overwrite)  # someone may have edited them meanwhile
            write_manifest(result.subset(np.argsort(grouping.groups, kind="stable")), *outputs[0])
            _write_sheet(outputs[1][0], replace(pictures, dataset=result), grouping, result.headcount)
    return result


def _grouped(found: Pictures, model: Model, false_alarm: float) -> tuple[Clusters, Grouping]:
    dataset, vectors = found.dataset, found.vectors
    given, seen = np.where(dataset.guessed, "", dataset.identities), when_seen(dataset, found.exif_timed)
    grouping = group_vectors(
        vectors,
        model.calibration,
        cameras=dataset.cameras,
        tracks=_tracks(dataset),
        identities=given,
        marks=found.marks,
        false_alarm=false_alarm,
        **seen,
    )
    columns: dict[str, Any] = {column.name: getattr(dataset, column.name) for column in fields(Dataset)}
    columns |= {"identities": _group_names(grouping, found.hashes)[grouping.groups], "splits": np.full(len(given), "")}
    columns |= {"decided_by": np.where(given == "", "model", "person"), "layout": "clusters", "benchmark": None}
    fewest, most = grouping.fewest, grouping.most
    if model.calibration is None and grouping.count < _ENOUGH_TO_ADAPT:
        log.warning(
            "The model has no calibration, and these pictures show too few distinct groups to do without one, so the "
            "count is a guess. A ready model has one: person, person-fast or animal. %s",
            Hint("To calibrate this one", "calibrate", ("MODEL", "DATA")),
        )
        most = max(most, int(dataset.track_codes().max()) + 1)
    return Clusters(**columns, fewest=fewest, most=most, weak=grouping.weak), grouping


def _tracks(dataset: Dataset) -> np.ndarray:
    """(n,) track names that are local to their camera alone.

    A table's are also local to the identity. But naming one picture of a track must not take it out of the track, so
    only guessed identities tell tracks apart here, and only where one track name has several.
    """
    tracks, guessed = codes(dataset.cameras, dataset.tracks), dataset.guessed
    owners = np.where(guessed, codes(dataset.identities), -1)
    several = np.bincount(np.unique([tracks[guessed], owners[guessed]], axis=1)[0], minlength=len(tracks)) > 1
    return np.where(dataset.tracks == "", "", codes(tracks, np.where(several[tracks], owners, -1)).astype(str))


def _group_names(grouping: Grouping, hashes: np.ndarray) -> np.ndarray:
    """A name for each group. A made-up one is given by another run only to a group of exactly the same pictures."""
    order, digits = np.lexsort((hashes, grouping.groups)), max(len(str(grouping.count)), 3)
    members = np.split(hashes[order], np.cumsum(np.bincount(grouping.groups))[:-1])
    return text_column(
        [
            name or made_up_name(f"individual_{number:0{digits}}", "".join(pictures).encode())
            for number, (name, pictures) in enumerate(zip(grouping.identities.tolist(), members, strict=True), 1)
        ]
    )


def _write_sheet(path: Path, pictures: Pictures, grouping: Grouping, count: Count) -> None:
    groups, (pairs, likeness) = grouping.groups, grouping.near_misses()
    names, doubtful = pictures.dataset.identities[np.unique(groups, return_index=True)[1]], pairs[likeness > -1]

    def strip(group: int) -> Strip:
        vectors = pictures.vectors[rows := np.flatnonzero(groups == group)]
        rows = rows[np.argsort(np.square(vectors - vectors.mean(0)).sum(1))]
        shown = rows[np.linspace(0, len(rows) - 1, min(len(rows), STRIP_PICTURES)).astype(int)]
        return Strip(
            names[group], len(rows), shown.tolist(), alike=names[doubtful[doubtful[:, ::-1] == group]].tolist()
        )

    notes = [
        "Grouped by crossview, largest first. Within a group, the pictures run from the most typical to the least. In "
        "the manifest, correct the identity of a wrong picture, and set decided_by to person for those that are right.",
    ]
    section = Section("", [strip(group) for group in range(min(grouping.count, _STRIPS))], grouping.count)
    heading = f"{count} in {counted(len(groups), 'image')}"
    write_sheet(path, _SHEET, pictures, heading, notes, [section], advice=count.advice)
