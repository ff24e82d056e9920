"""The table that every layout is read into."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossview.data.boxes import split_box
from crossview.data.labels import Codes, track_codes
from crossview.runtime.progress import counted

COLUMNS = ("paths", "identities", "cameras", "tracks", "splits", "times", "spans")
#: What users call a split, and what it is used for. Validation images are training data.
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "val", "valid", "validation", "bounding_box_train"], "train"),
    **dict.fromkeys(["query", "queries", "probe"], "query"),
    **dict.fromkeys(["gallery", "bounding_box_test"], "gallery"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True, eq=False)
class Dataset:
    """One row per image. Every column is an array of text, and "" means unknown.

    `splits` holds "train", "query", "gallery" or "test". A track name is local to its camera and
    identity. `times` holds ISO 8601 moments, or seconds into a video, and `spans` the "first/last" moment
    of the row's track. A row without an identity in a gallery is a distractor: it matches nobody and is
    never trained on.
    """

    paths: NDArray[np.str_]
    identities: NDArray[np.str_]
    cameras: NDArray[np.str_]
    tracks: NDArray[np.str_]
    splits: NDArray[np.str_]
    times: NDArray[np.str_]
    spans: NDArray[np.str_]
    layout: str = "list of images"
    #: The published benchmark that this is, if any: "viper", "cuhk01", "cuhk03", "grid" or "market1501".
    benchmark: str | None = None
    #: (height, width) at which that benchmark's published figures were computed, if it has its own.
    image_size: tuple[int, int] | None = None
    #: The manifests and annotation files that the table was read from.
    sources: tuple[str, ...] = ()

    @classmethod
    def from_columns(
        cls,
        paths: ArrayLike,
        identities: ArrayLike | None = None,
        cameras: ArrayLike | None = None,
        tracks: ArrayLike | None = None,
        splits: ArrayLike | None = None,
        times: ArrayLike | None = None,
        spans: ArrayLike | None = None,
        **details: Any,
    ) -> Self:
        """Build a table from sequences of anything that prints; a missing column is unknown."""
        names = np.asarray(paths, dtype=str)
        columns: dict[str, Any] = {"paths": names}
        for name, values in zip(COLUMNS[1:], (identities, cameras, tracks, splits, times, spans), strict=True):
            columns[name] = np.full(len(names), "") if values is None else np.asarray(values, dtype=str)
            if columns[name].shape != names.shape:
                raise ValueError(f"There are {len(names)} paths but {columns[name].size} {name}.")
        return cls(**columns, **details)

    @classmethod
    def join(cls, tables: Sequence["Dataset"]) -> Self:
        columns = (np.concatenate([getattr(table, column) for table in tables]) for column in COLUMNS)
        return cls.from_columns(*columns, sources=tuple(file for table in tables for file in table.sources))

    def __len__(self) -> int:
        return len(self.paths)

    def subset(self, rows: Any) -> Self:
        """The rows that an index array, a mask or a slice selects."""
        return replace(self, **{name: getattr(self, name)[rows] for name in COLUMNS})

    def with_absolute_paths(self) -> Self:
        return replace(self, paths=np.array([os.path.abspath(path) for path in self.paths.tolist()], str))  # noqa: PTH100

    @property
    def files(self) -> Iterator[str]:
        """Every file that the table depends on, and that no output may replace."""
        yield from self.sources
        yield from (split_box(path)[0] for path in self.paths.tolist())

    def track_codes(self) -> Codes:
        """(n,) codes from 0 up, equal within a track. A row without a track is a track of its own."""
        return track_codes(self.identities, self.cameras, self.tracks)

    @property
    def identity_names(self) -> NDArray[np.str_]:
        return np.unique(self.identities[self.identities != ""])

    @property
    def camera_names(self) -> NDArray[np.str_]:
        return np.unique(self.cameras[self.cameras != ""])

    def training_rows(self) -> NDArray[np.intp]:
        """Every labelled image, or those of the train split where the data names one."""
        named = self.splits == "train"
        return np.flatnonzero((named if named.any() else self.splits == "") & (self.identities != ""))

    def describe(self) -> str:
        identities = counted(len(self.identity_names), "identity", "identities")
        cameras = counted(len(self.camera_names), "camera") if len(self.camera_names) else "no cameras"
        return f"{self.layout}: {counted(len(self), 'image')}, {identities}, {cameras}"
