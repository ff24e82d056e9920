"""From whatever a user points at to a `Dataset`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from crossview.data import cuhk03, manifest
from crossview.data.benchmarks import find_benchmarks
from crossview.data.dataset import Dataset
from crossview.data.folders import UnlabelledError, read_folders
from crossview.data.images import ImageLike, as_sequence, name_of
from crossview.data.listing import Parts, is_image, join, list_files
from crossview.data.names import clean_name
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.progress import counted, log

_UNSUPPORTED = (".heic", ".heif", ".avif", ".jxl", ".cr2", ".nef", ".dng")


def read_dataset(source: StrPath | Dataset, protocol: str | None = None, layout: str | None = None) -> Dataset:
    """Read labelled images from a folder, a benchmark or a manifest, and log what was understood.

    `protocol` matters to CUHK03 alone, where it chooses between the labelled and the detected boxes.
    """
    if isinstance(source, Dataset):
        return source
    dataset = _read(_existing(source), "detected" if protocol and "detected" in protocol else "labeled")
    log.info("Read %s as %s", source, dataset.describe())
    return dataset


def collect_images(
    sources: StrPath | Iterable[StrPath] | Dataset, labels: bool = True, layout: str | None = None
) -> Dataset:
    """Files, folders and manifests as one table, labelled where the layout gives labels.

    With `labels=False` a folder without a manifest is every image under it, whatever its layout.
    """
    if isinstance(sources, Dataset):
        return sources
    paths = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not paths:
        raise InputError("No images were given.")
    tables = [_collect(_existing(path), labels) for path in paths]
    return tables[0] if len(tables) == 1 else Dataset.join(tables)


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
        dataset, items = (
            collect_images(cast(Sequence[StrPath], items), labels and given.get("identities") is None),
            None,
        )
    columns: dict[str, Any] = {
        name: np.full(len(dataset), clean_name(str(text))) for name, text in given.items() if text is not None
    }
    return replace(dataset, **columns), items


def _existing(source: StrPath) -> Path:
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    return path


def _read(path: Path, boxes: str, need_identities: bool = True) -> Dataset:
    if path.is_file():
        if path.suffix.lower() == ".mat":
            return cuhk03.read(path, boxes)
        if path.suffix.lower() not in manifest.SUFFIXES:
            raise InputError(f"{path} is not a folder or a CSV manifest. From a spreadsheet, save as 'CSV UTF-8'.")
        return manifest.read_manifest(path, need_identities)
    files = list_files(path)
    if (manifest.FOLDER_MANIFEST,) in files:
        return manifest.read_manifest(path / manifest.FOLDER_MANIFEST, need_identities)
    found = [cuhk03.read(path.joinpath(*parts), boxes) for parts in files if parts[-1] == cuhk03.FILE_NAME]
    found = found or find_benchmarks(path, images := _images(path, files))
    if len(found) > 1:
        names = ", ".join(dataset.layout for dataset in found)
        raise InputError(f"{path} holds several data sets ({names}). Give the folder of one.")
    return found[0] if found else read_folders(path, images)


def _images(folder: Path, files: list[Parts]) -> list[Parts]:
    if others := [parts for parts in files if parts[-1].lower().endswith(_UNSUPPORTED)]:
        log.warning("Left out %s of a format that is not read, such as %s", counted(len(others), "file"), others[0][-1])
    if not (images := [parts for parts in files if is_image(parts)]):
        raise InputError(f"{folder} holds no images (JPEG, PNG, BMP, WebP or TIFF).")
    return images


def _collect(path: Path, labels: bool) -> Dataset:
    if path.is_file() and path.suffix.lower() not in (*manifest.SUFFIXES, ".mat"):
        return Dataset.from_columns([str(path)])
    if labels or path.is_file() or (path / manifest.FOLDER_MANIFEST).is_file():
        try:
            dataset = _read(path, "labeled", need_identities=False)
        except UnlabelledError:
            pass
        else:
            log.info("Read %s as %s", path, dataset.describe())
            return dataset
    return Dataset.from_columns(join(path, _images(path, list_files(path))))
