"""What was given, sorted into pictures and videos. Nothing is decoded yet."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from crossview.data.dataset import Dataset
from crossview.data.files.listing import is_video
from crossview.data.paths import file_of
from crossview.data.pictures.images import ImageLike, MemoryFile, as_sequence
from crossview.data.reading import collect_images, gather
from crossview.data.tables.columns import StatedColumns
from crossview.gallery.search.queries import Images
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath, real_path
from crossview.runtime.progress import unlogged


@dataclass(frozen=True)
class Sources:
    pictures: Dataset
    #: The pictures themselves, if they were given in memory.
    in_memory: Sequence[ImageLike] | None
    #: (n,) the pictures that no table lists, so that nothing says whether they are crops.
    is_loose: NDArray[np.bool_]
    videos: Dataset
    #: By name, the content of the videos that were given in memory.
    videos_in_memory: dict[str, bytes] = field(default_factory=dict)

    @property
    def files(self) -> list[str]:
        """Those that no output may replace."""
        return [*self.pictures.files, *self.videos.files]

    def with_absolute_paths(self) -> "Sources":
        if self.in_memory is not None:
            return self
        return replace(self, pictures=self.pictures.with_absolute_paths(), videos=self.videos.with_absolute_paths())


def list_sources(
    images: Images,
    camera: str | None = None,
    layout: str | None = None,
    columns: StatedColumns = None,
    image_folder: StrPath | None = None,
    side: str | None = None,
) -> Sources:
    """`camera` took them all, and all show that `side`. Otherwise those come from tables and folders.

    Identities come only from tables, or a stated layout.
    """
    given = images if isinstance(images, Dataset) else as_sequence(images)
    if isinstance(given, Dataset) or not all(isinstance(item, str | os.PathLike) for item in given):
        dataset, in_memory = gather(given, cameras=camera, sides=side)
        if in_memory is not None:
            return _from_memory(dataset, in_memory)
        is_loose = np.zeros(len(dataset), bool)
    else:
        paths = cast(Sequence[StrPath], given)
        dataset = collect_images(paths, layout is not None, layout, columns=columns, images=image_folder, videos=True)
        dataset = gather(dataset, cameras=camera, sides=side)[0]
        if layout is None and (dataset.cameras == "").any():
            dataset = _with_folders_cameras(dataset, paths)
        is_loose = _are_loose(dataset, paths)
    in_video = np.array([is_video((file_of(path),)) for path in dataset.paths.tolist()], bool)
    pictures = dataset.subset(~in_video) if in_video.any() else dataset
    return Sources(pictures, None, is_loose[~in_video], dataset.subset(in_video))


def _from_memory(dataset: Dataset, items: Sequence[ImageLike]) -> Sources:
    videos = {row: item for row, item in enumerate(items) if isinstance(item, MemoryFile) and is_video((item.name,))}
    if len(contents := {item.name: item.getvalue() for item in videos.values()}) < len(videos):
        raise InputError("Two of the videos have the same name. Rename one.")
    in_video, stills = (
        np.isin(np.arange(len(items)), list(videos)),
        [one for row, one in enumerate(items) if row not in videos],
    )
    return Sources(dataset.subset(~in_video), stills, np.ones(len(stills), bool), dataset.subset(in_video), contents)


def _with_folders_cameras(dataset: Dataset, sources: Sequence[StrPath]) -> Dataset:
    cameras: dict[str, str] = {}
    for folder in filter(os.path.isdir, sources):
        with suppress(InputError), unlogged():  # folders of queries need not have any layout
            labelled = collect_images(folder, videos=True)
            cameras.update(zip(labelled.paths.tolist(), labelled.cameras.tolist(), strict=True))
    pairs = zip(dataset.paths.tolist(), dataset.cameras.tolist(), strict=True)
    return replace(dataset, cameras=np.array([own or cameras.get(path, "") for path, own in pairs], str))


def _are_loose(dataset: Dataset, sources: Sequence[StrPath]) -> NDArray[np.bool_]:
    """The rows that come from a source that neither is nor holds a table."""
    if not dataset.sources:
        return np.ones(len(dataset), bool)
    described = {place for table in map(real_path, dataset.sources) for place in (table, *table.parents)}
    plain = [os.path.abspath(source) for source in sources if real_path(source) not in described]  # noqa: PTH100
    files, folders = set(plain), tuple(place + os.sep for place in filter(os.path.isdir, plain))
    paths = map(os.path.abspath, dataset.paths.tolist())
    return np.array([path in files or path.startswith(folders) for path in paths], bool)
