"""From whatever a user points at to a `Dataset`."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, cast

import numpy as np

from crossview.data import descriptions
from crossview.data.bursts import with_cameras_own_bursts
from crossview.data.dataset import Dataset, clean_column
from crossview.data.files.listing import Parts, existing, is_image, is_video, list_files
from crossview.data.folders.file_names import cameras_in_names, identities_in_names
from crossview.data.folders.labelling import Folder, shared_layout, with_folder_labels
from crossview.data.folders.layouts import parse_layout, some
from crossview.data.paths import file_of
from crossview.data.pictures.images import ImageLike, as_sequence, name_of
from crossview.data.readers import cuhk03, formats
from crossview.data.readers.benchmarks import find_benchmarks
from crossview.data.readers.lists import find_list_sets
from crossview.data.readers.manifest import folder_manifest
from crossview.data.sides import side_name
from crossview.data.tables.columns import StatedColumns, parse_columns
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.messages import Hint
from crossview.runtime.progress import counted, log

_CAMTRAP_DP_FILES = ("datapackage.json", "observations.csv")
_UNSUPPORTED = (".jxl", ".cr2", ".cr3", ".nef", ".arw", ".dng")
_OLD_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_TABLE_SUFFIXES = (*formats.SUFFIXES, *_OLD_SPREADSHEETS, ".mat")
_WITH_CATEGORIES = re.compile(rf"(.*(?:{'|'.join(map(re.escape, formats.SUFFIXES))}))#(.+)", re.IGNORECASE)


class UnlabelledError(InputError):
    """The images carry no identities at all."""


def read_dataset(
    source: StrPath | Dataset,
    protocol: str | None = None,
    layout: str | None = None,
    *,
    need_identities: bool = True,
    columns: StatedColumns = None,
    images: StrPath | None = None,
) -> Dataset:
    """Read labelled images from a folder, a benchmark, a table or an annotation file, and log what was understood.

    `layout` says what a folder's levels mean, such as "date/identity". `columns` says what a table's columns hold, such
    as "path=File,camera=Station", and `images` is the folder of its photos. `protocol` matters to CUHK03 alone, where
    it chooses between the labelled and the detected boxes. Raises `UnlabelledError` if no image has an identity, unless
    `need_identities` is False. "results.json#animal" reads one category of a table or an annotation file.

    >>> data = crossview.read_dataset("people/")
    >>> data.paths.shape, len(data.identity_names), len(data.camera_names)
    ((120,), 40, 3)
    """
    if isinstance(source, Dataset):
        return source
    boxes = "detected" if protocol and "detected" in protocol else "labeled"
    reader, path = (
        _Reader(layout, parse_columns(columns), _folder_of(images), cuhk03_boxes=boxes),
        _existing_source(source),
    )
    dataset = reader.folders([path])[path] if _is_folder(path) else reader.file(path, need_identities)
    is_labelled = (dataset.identities != "").any()
    if need_identities and not is_labelled:
        raise _no_identities(path, dataset)
    log.info("Read %s as %s", source, dataset.describe())
    if not is_labelled:
        log.warning("No image has an identity. Any that you know go in a folder per individual, or in a manifest.")
    return dataset


def confirmed_only(dataset: Dataset) -> Dataset:
    """For training: the rows that the model named are unlabelled. They keep their tracks."""
    if not dataset.guessed.any():
        return dataset
    log.info("%s They count as unlabelled.", _about_guesses(dataset))
    return dataset.without_identities(dataset.guessed)


def read_truth(source: StrPath | Dataset, protocol: str | None = None) -> Dataset:
    """`read_dataset` for measuring a model: the rows that a model named are left out, as they could be anyone."""
    dataset = read_dataset(source, protocol)
    if not dataset.guessed.any():
        return dataset
    if not (dataset.decided_by == "person").any():
        raise UnlabelledError(f"{_about_guesses(dataset)} Nothing can be measured against guesses.")
    log.warning("%s They are left out.", _about_guesses(dataset))
    return dataset.subset(~dataset.guessed)


def _about_guesses(dataset: Dataset) -> str:
    return (
        f"The identities of {counted(int(dataset.guessed.sum()), 'image')} are the model's guesses. "
        "To confirm one, write 'person' in its decided_by column, or review it in a gallery."
    )


def collect_images(
    sources: StrPath | Iterable[StrPath] | Dataset,
    labels: bool = True,
    layout: str | None = None,
    *,
    columns: StatedColumns = None,
    images: StrPath | None = None,
    videos: bool = False,
) -> Dataset:
    """Images, folders, tables and annotation files as one table, labelled where they give labels.

    `layout`, `columns` and `images` are as for `read_dataset`. With `labels=False` and no `layout`, tags and the names
    of folders and files are ignored. Videos, and boxes in videos, are counted and left out unless `videos` is set.

    >>> len(crossview.collect_images(["unseen/", "people/person_0000/cam_1/0.png"], labels=False))
    61
    """
    if isinstance(sources, Dataset):
        return sources
    paths = [_existing_source(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    if not paths:
        raise InputError("No images were given.")
    reader = _Reader(layout, parse_columns(columns), _folder_of(images), labels, videos)
    folders, tables = reader.folders(list(filter(_is_folder, paths)), any(map(is_table, paths))), []
    for is_loose, run in groupby(paths, lambda path: path not in folders and not is_table(path)):
        if is_loose:
            tables.append(reader.loose_files(list(map(str, run))))
            continue
        for path in run:  # where folders are given too, the layout is theirs
            table = folders[path] if path in folders else replace(reader, layout=None if folders else layout).file(path)
            if table.layout != Dataset.layout:
                log.info("Read %s as %s", path, table.describe())
            tables.append(table)
    if len(tables) == 1:
        return tables[0]
    dataset = Dataset.join(tables)
    dataset.check_names()
    return dataset


def gather(
    images: ImageLike | Iterable[ImageLike] | Dataset, labels: bool = True, **given: str | None
) -> tuple[Dataset, Sequence[ImageLike] | None]:
    """A table of paths or of images in memory, and in the second case the images. `given` fills whole columns."""
    items = None if isinstance(images, Dataset) else as_sequence(images)
    if isinstance(images, Dataset):
        dataset = images
    elif items is not None and not all(isinstance(item, str | os.PathLike) for item in items):
        dataset = Dataset.from_columns([name_of(item, f"image {row}") for row, item in enumerate(items)])
    else:
        use_labels = labels and given.get("identities") is None
        dataset, items = collect_images(cast(Sequence[StrPath], items), use_labels), None
    side_name(given.get("sides") or "")  # a column may mean something else by a side, but this cannot
    columns: dict[str, Any] = {
        name: np.repeat(clean_column(name, [text]), len(dataset)) for name, text in given.items() if text is not None
    }
    if "identities" in columns:
        dataset = dataset.with_identities(columns.pop("identities"))
    return replace(dataset, **columns), items


def is_table(path: Path) -> bool:
    """Whether the name is that of a file that lists images or boxes."""
    return _split_categories(path)[0].suffix.lower() in _TABLE_SUFFIXES


@dataclass(frozen=True)
class _Reader:
    """Reads sources in the way that the user stated."""

    layout: str | None
    columns: Mapping[str, str]
    images: Path | None
    #: Whether tags and the names of folders and files give labels unasked.
    labels: bool = True
    videos: bool = False
    cuhk03_boxes: str = "labeled"

    def file(self, path: Path, need_identities: bool = False) -> Dataset:
        file, categories = _split_categories(path)
        if file.suffix.lower() == ".mat":
            return cuhk03.read(file, self.cuhk03_boxes)
        layout = self.layout if self.layout and parse_layout(self.layout) else None
        found = formats.read_annotations(file, self.columns, self.images, need_identities and not layout)
        dataset = with_cameras_own_bursts(self._without_videos(found.dataset(categories, self.images), file))
        return with_folder_labels(dataset, self.images or file.parent, layout) if layout else dataset

    def loose_files(self, paths: list[str]) -> Dataset:
        """Pictures that are named one by one, as a shell's * does."""
        if not self.labels:
            return Dataset.from_columns(paths)
        names = [Path(path).name for path in paths]
        tagged = descriptions.tagged_files(paths, self.columns)
        return tagged or Dataset.from_columns(paths, identities_in_names(names), cameras_in_names(names))

    def folders(self, roots: list[Path], beside_a_table: bool = False) -> dict[Path, Dataset]:
        """The names of folders count last, and are judged together: each of the `roots` may be one individual's."""
        read = {root: self._described(root) for root in roots}
        layout = self.layout or (None if self.labels else "none")
        are_bare = bool(roots) and all(isinstance(one, Folder) for one in read.values())
        if self.columns and are_bare and not (layout or beside_a_table):
            raise InputError(
                f"No table or tag in {roots[0]} has the stated columns: {some(self.columns.values())}. "
                "Check the spelling, or give the table in place of the folder."
            )
        layout = layout or shared_layout([folder for folder in read.values() if isinstance(folder, Folder)])
        tables = {root: one.labelled(layout) if isinstance(one, Folder) else one for root, one in read.items()}
        for root, table in tables.items():
            table.check_names(root)
        return {root: with_cameras_own_bursts(self._without_videos(table, root)) for root, table in tables.items()}

    def _described(self, root: Path) -> Dataset | Folder:
        """What describes a folder's pictures, in the order in which it counts; or else the bare folder."""
        if self.layout is None and os.path.lexists(manifest := folder_manifest(root)):
            return self.file(existing(manifest))
        files = list_files(root)
        if not any(is_image(parts) or is_video(parts) for parts in files):
            for name in _CAMTRAP_DP_FILES:
                if (name,) in files:  # a package whose photos lie elsewhere
                    return self.file(root / name)
        infers = self.layout is None and self.labels
        if infers and (published := self._published(root, files)):
            return published
        folder = Folder(root, self._pictures(root, files))
        dataset = descriptions.labels_beside_photos(folder, files, self.columns)
        if self.layout is not None:
            return with_folder_labels(dataset, root, self.layout) if dataset else folder
        dataset = dataset or descriptions.described(folder, files, self.columns, self.labels)
        if infers and (dataset := dataset or descriptions.tagged(folder, files, self.columns)):
            dataset = descriptions.fill_from_folders_or_ask(dataset, folder)
        return dataset or (folder.labelled_by_file_names() if infers else None) or folder

    def _published(self, root: Path, files: list[Parts]) -> Dataset | None:
        stores = [root.joinpath(*parts) for parts in files if parts[-1] == cuhk03.FILE_NAME]
        found = [cuhk03.read(file, self.cuhk03_boxes) for file in stores]
        found = found or find_list_sets(root, files) or find_benchmarks(root, list(filter(is_image, files)))
        if len(found) > 1:
            names = ", ".join(dataset.layout for dataset in found)
            raise InputError(f"{root} holds several data sets ({names}). Give the folder of one.")
        return found[0] if found else None

    def _pictures(self, root: Path, files: list[Parts]) -> list[Parts]:
        if others := [parts[-1] for parts in files if parts[-1].lower().endswith(_UNSUPPORTED)]:
            log.warning("Left out %s of a format that is not read, such as %s", counted(len(others), "file"), others[0])
        if not self.videos and (clips := list(filter(is_video, files))):
            log.warning("Left out %s in %s. %s", counted(len(clips), "video"), root, _to_crop(root))
        if not (pictures := [parts for parts in files if is_image(parts) or (self.videos and is_video(parts))]):
            tables = [path for parts in files if is_table(path := root.joinpath(*parts))]
            advice = f"If {tables[0]} lists them, give it in place of the folder." if tables else None
            raise InputError(f"{root} holds no images (JPEG, PNG, BMP, WebP or TIFF).", advice)
        return pictures

    def _without_videos(self, dataset: Dataset, source: Path) -> Dataset:
        if self.videos or not dataset.sources:
            return dataset
        in_video = np.array([is_video((file_of(path),)) for path in dataset.paths.tolist()])
        if in_video.all():
            raise InputError(f"{source} lists only videos.", _to_crop(source))
        if in_video.any():
            log.warning(
                "Left out %s of %s for videos. %s", counted(int(in_video.sum()), "row"), source, _to_crop(source)
            )
        return dataset.subset(~in_video) if in_video.any() else dataset


def _to_crop(source: Path) -> Hint:
    return Hint("To cut pictures from videos", "crops", (source,), "--out crops")


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (a box's path may be too long for Path)


def _folder_of(images: StrPath | None) -> Path | None:
    if images is not None and not existing(images).is_dir():
        raise InputError(f"{images} is not a folder. Give the folder in which the table's photos lie.")
    return None if images is None else existing(images)


def _split_categories(path: Path) -> tuple[Path, str | None]:
    """The file and the categories of "results.json#animal". A file that really has such a name wins."""
    found = _WITH_CATEGORIES.fullmatch(str(path))
    return (Path(found[1]), found[2]) if found and not os.path.lexists(path) else (path, None)


def _existing_source(source: StrPath) -> Path:
    """The path, with any box or categories after it."""
    path = Path(source).expanduser()
    file, categories = _split_categories(path)
    existing(file_of(os.fspath(source if categories is None else file)))
    return path


def _no_identities(path: Path, dataset: Dataset) -> UnlabelledError:
    if dataset.sources:
        return UnlabelledError(
            f"The images of {path} have no identities; a class or a species is none.",
            "Name them in a manifest's identity column.",
            Hint("Or, to group them", "cluster", ("MODEL", path), "--out groups.csv"),
        )
    causes = {"camera/image": ": its folders are cameras", Dataset.layout: "", "*/image": ": it holds just one folder"}
    return UnlabelledError(
        f"The images in {path} have no identities{causes.get(dataset.layout, f': its folders are {dataset.layout}')}.",
        "Put each individual in a folder of its own, or list paths and identities in a manifest.",
        Hint("To state what the folders mean", option="--layout LAYOUT"),
    )
