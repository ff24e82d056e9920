"""Looking at every image before long work starts."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.data.dataset import Dataset
from crossview.data.images import TALL, UnreadableImageError, content_hash, read_image
from crossview.data.reading import read_dataset
from crossview.data.splits import choose_protocol
from crossview.runtime.files import StrPath
from crossview.runtime.progress import log, task
from crossview.runtime.resources import thread_map

_NAMED = 20
_BATCH = 512
_ASPECT_SAMPLE = 200


@dataclass(frozen=True)
class Survey:
    """The readable rows of a table, with each image's content hash."""

    dataset: Dataset
    hashes: NDArray[np.str_]
    unreadable: tuple[str, ...] = ()

    def subset(self, rows: NDArray[np.intp]) -> "Survey":
        return Survey(self.dataset.subset(rows), self.hashes[rows])


def _look(path: str) -> tuple[str, int, int] | str:
    try:
        pixels = read_image(path)
    except UnreadableImageError as error:
        return str(error)
    return content_hash(pixels), pixels.shape[0], pixels.shape[1]


def survey(dataset: Dataset, skip_unreadable: bool = False) -> Survey:
    """Unreadable images are named in an error, or with `skip_unreadable` dropped with their labels."""
    images = _survey(dataset, skip_unreadable)
    for problem in images.unreadable:
        log.warning("Skipped. %s", problem)
    return images


def _survey(dataset: Dataset, skip_unreadable: bool) -> Survey:
    seen = []
    with task("Checking images", len(dataset)) as advance:
        for start in range(0, len(dataset), _BATCH):
            paths = dataset.paths[start : start + _BATCH].tolist()
            seen += thread_map(_look, paths)
            advance(len(paths))
    problems = tuple(result for result in seen if isinstance(result, str))
    good = [result for result in seen if not isinstance(result, str)]
    if problems and not (skip_unreadable and good):
        more = [f"... and {len(problems) - _NAMED} more."] if len(problems) > _NAMED else []
        fix = "Replace or remove them, or pass --skip-unreadable." if good else "No image could be read."
        raise UnreadableImageError("\n".join([*problems[:_NAMED], *more, fix]))
    return Survey(
        dataset.subset(np.array([not isinstance(result, str) for result in seen], bool)),
        np.array([result[0] for result in good], str),
        problems,
    )


def usual_aspect(dataset: Dataset) -> float:
    """The median height over width of an even sample of the images."""
    seen = thread_map(_look, dataset.paths[:: len(dataset) // _ASPECT_SAMPLE + 1].tolist())
    return float(np.median([result[1] / result[2] for result in seen if not isinstance(result, str)] or [TALL]))


def inspect(data: StrPath | Dataset, protocol: str | None = None) -> dict[str, Any]:
    """What crossview makes of some data, and what in it deserves a look before training."""
    dataset = read_dataset(data, protocol)
    images = _survey(dataset, skip_unreadable=True)
    people, sizes = np.unique(dataset.identities[dataset.identities != ""], return_counts=True)
    owners: dict[str, dict[str, str]] = {}
    for image, identity, path in zip(images.hashes, images.dataset.identities, images.dataset.paths, strict=True):
        owners.setdefault(image, {}).setdefault(identity, str(path))
    return {
        "layout": dataset.layout,
        "images": len(dataset),
        "identities": len(people),
        "cameras": {name: count for name, count in sorted(Counter(dataset.cameras.tolist()).items()) if name},
        "splits": {name: count for name, count in sorted(Counter(dataset.splits.tolist()).items()) if name},
        "distractors": int((dataset.identities == "").sum()),
        "images_per_identity": [int(value) for value in np.percentile(sizes, [0, 50, 100])] if len(sizes) else [],
        "one_image_identities": people[sizes == 1].tolist(),
        "copies": len(images.hashes) - len(owners),
        "copies_under_two_identities": [list(paths.values()) for paths in owners.values() if len(paths) > 1],
        "unreadable": list(images.unreadable),
        "protocol": choose_protocol(dataset, protocol),
    }
