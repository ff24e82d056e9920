"""What `label` selects among a detector's classes, or in a track file's class column."""

import numpy as np
from numpy.typing import NDArray

from crossview.runtime.errors import InputError
from crossview.runtime.files import read_text
from crossview.runtime.progress import log
from crossview.video.track_files import CLASS, NOT_GIVEN, VISIBILITY, WORLD_Z, TrackTable

ANIMALS = ("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe")
#: Class numbers where a file does not name them: COCO's as YOLO counts them, and those of MOTChallenge's ground truth.
_COCO = {"person": 0, "bicycle": 1, "car": 2, "motorcycle": 3, "bus": 5, "truck": 7} | {
    name: number for number, name in enumerate(ANIMALS, 14)
}
_MOT = {"person": 1, "car": 3, "bicycle": 4, "motorcycle": 5}
_SYNONYMS = {"person": ("pedestrian", "people", "human"), "animal": ANIMALS}


def class_numbers(label: str, numbers: dict[str, int]) -> list[int]:
    """The classes that `label` lists, between commas, given the number of each lower-case name. It may be none."""
    parts = [part.strip() for part in label.lower().split(",")]
    names = {name for part in parts for name in (part, *_SYNONYMS.get(part, ()))}
    return sorted({numbers[name] for name in names & numbers.keys()})


def rows_of_class(
    table: TrackTable, kept: NDArray[np.bool_], label: str | None, ground_truth: bool
) -> NDArray[np.bool_]:
    """The mask `kept`, narrowed to the class that `label` names or numbers. Rows without classes all stay."""
    classes = table.values[:, CLASS]
    # MOTChallenge's own ten columns end in a place in the world, not in a class.
    has_place = (table.values[:, [VISIBILITY, WORLD_Z]] != NOT_GIVEN).all()
    if has_place or not ((classes >= 0) & (classes == np.rint(classes))).all():
        return kept
    numbers = table.class_numbers or _listed_beside(table) or (_MOT if ground_truth else _COCO)
    names = {number: f"{number} ({name})" for name, number in numbers.items()}
    present = np.unique(classes[kept])
    listing = ", ".join(names.get(number, f"{number:.0f}") for number in present[:20].tolist())
    if label is None:
        if len(present) > 1:
            log.warning("%s has the classes %s. Give --label to keep only one.", table.file, listing)
        return kept
    by_number = {f"{number:.0f}": number for number in present.tolist()}
    wanted = kept & np.isin(classes, class_numbers(label, by_number | numbers))
    if not wanted.any():
        raise InputError(
            f"{table.file} has no box of the class {label!r}, only of {listing}. "
            "Give --label one of these numbers, or leave it out."
        )
    return wanted


def _listed_beside(table: TrackTable) -> dict[str, int]:
    """CVAT's labels.txt counts from 1, and YOLO's classes.txt from 0."""
    name, first = ("classes.txt", 0) if table.file.is_dir() else ("labels.txt", 1)
    for file in (table.file / name, table.file.parent / name):
        if file != table.file and file.is_file():
            lines = filter(None, map(str.strip, read_text(file).lower().splitlines()))
            return {line: number for number, line in enumerate(lines, first)}
    return {}
