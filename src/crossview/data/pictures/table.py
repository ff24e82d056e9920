"""The one table of pictures: the readable rows of a `Dataset`, and whatever a job got from decoding them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crossview.data.dataset import Dataset, text_column
from crossview.data.labels import Rows
from crossview.data.pictures.images import ImageLike, Picture, Pixels


def _absent() -> Any:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Pictures:
    """Columns are (n,) unless they say otherwise. Those that a job did not ask for are empty."""

    #: Its missing times are filled in from EXIF.
    dataset: Dataset
    #: Each row's number in the table that was read.
    rows: Rows
    #: Each picture's `content_hash`.
    hashes: NDArray[np.str_]
    #: Whether the row's time is that of its own EXIF.
    exif_timed: NDArray[np.bool_]
    #: (n, 32, 12, 3) small copies by which near-copies are found.
    miniatures: Pixels = field(default_factory=_absent)
    #: False for a picture that was passed over as known. It has no vector, facts or crop.
    is_embedded: NDArray[np.bool_] = field(default_factory=_absent)
    #: (n, dimensions).
    vectors: NDArray[np.float32] = field(default_factory=_absent)
    #: (n, 4) each picture's `picture_facts`.
    facts: NDArray[np.float32] = field(default_factory=_absent)
    #: `bytes(item)` is the picture's `jpeg_thumbnail`.
    thumbnails: NDArray[np.object_] = field(default_factory=_absent)
    #: `bytes(item)` is its `encode_crop`.
    crops: NDArray[np.object_] = field(default_factory=_absent)
    #: `bytes(item)` is its marks. The column is empty if the model has none.
    marks: NDArray[np.object_] = field(default_factory=_absent)
    #: `bytes(item)` is the stretch of its track that a crop from a video stands for, and otherwise empty.
    boxes: NDArray[np.object_] = field(default_factory=_absent)
    #: That of the model that made the vectors.
    fingerprint: str = ""
    #: Boxes and small pictures, by path, for a job that goes through its pictures again.
    kept: dict[str, Picture] = field(default_factory=dict, repr=False)
    #: One message for each picture that was left out.
    unreadable: tuple[str, ...] = ()

    @classmethod
    def decoded(cls, dataset: Dataset, hashes: Sequence[str], exif_times: Sequence[str], **others: Any) -> Self:
        """From a value for each row of `dataset`. Rows without a hash were unreadable, and are left out."""
        times = [
            exif if exif and own in ("", exif.partition(" ")[0]) else own  # it has nothing, or only the date
            for own, exif in zip(dataset.times.tolist(), exif_times, strict=True)
        ]
        exif_timed = np.array([time == exif != "" for time, exif in zip(times, exif_times, strict=True)], bool)
        timed = replace(dataset, times=text_column(times)) if exif_timed.any() else dataset
        table = cls(timed, np.arange(len(dataset)), np.array(hashes, "U32"), exif_timed, **others)
        return table if all(hashes) else table.subset(table.hashes != "")

    @classmethod
    def unopened(cls, dataset: Dataset) -> Self:
        """For a table whose pictures are not at hand. Paths stand in for hashes."""
        return cls(dataset, np.arange(len(dataset)), dataset.paths, np.zeros(len(dataset), bool))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """One or more parts of one table, in the order of their `rows`."""
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts if len(part)] or [getattr(parts[0], name)])
            for name in _COLUMNS
        }
        first, joined = parts[0].dataset, Dataset.join([part.dataset for part in parts])
        whole = replace(
            parts[0],
            dataset=replace(joined, layout=first.layout, image_size=first.image_size, sources=first.sources),
            **columns,
        )
        return whole if (np.diff(whole.rows) >= 0).all() else whole.subset(np.argsort(whole.rows, kind="stable"))

    @classmethod
    def chain(cls, tables: Sequence[Self]) -> Self:
        """One or more tables one after the other, with their rows numbered anew."""
        ends = np.cumsum([len(table) for table in tables])
        return cls.join(
            [replace(one, rows=np.arange(end - len(one), end)) for one, end in zip(tables, ends, strict=True)]
        )

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, rows: Any) -> Self:
        """The rows that an index array, a mask or a slice selects."""
        columns = {name: column[rows] for name in _COLUMNS if len(column := getattr(self, name))}
        return replace(self, dataset=self.dataset.subset(rows), **columns)

    @property
    def is_opened(self) -> bool:
        """False for a table from `unopened`."""
        return not np.array_equal(self.hashes, self.dataset.paths)

    @property
    def images(self) -> list[ImageLike]:
        """What to read again for each row: its path, or its picture if that is kept."""
        return [self.kept.get(path, path) for path in self.dataset.paths.tolist()]


_COLUMNS = [one.name for one in fields(Pictures) if one.name not in ("dataset", "fingerprint", "kept", "unreadable")]
