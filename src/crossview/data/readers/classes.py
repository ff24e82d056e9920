"""What `label` selects among a detector's classes, or among those in a tracker's output."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from crossview.runtime.errors import InputError
from crossview.runtime.files import read_text
from crossview.runtime.messages import Hint
from crossview.runtime.progress import log

_COCO_NAMES = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,stop sign,parking meter,"
    "bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe"
)
#: COCO's people, vehicles and animals, as YOLO numbers them.
COCO = {name: number for number, name in enumerate(_COCO_NAMES.split(","))}
MOT_CHALLENGE = {"person": 1, "car": 3, "bicycle": 4, "motorcycle": 5}
_SYNONYMS = {"person": ("pedestrian", "people", "human"), "animal": tuple(COCO)[COCO["bird"] :]}


def class_numbers(label: str, numbers: dict[str, int]) -> list[int]:
    """The classes that `label` lists, between commas, given the number of each lower-case name. It may be none."""
    parts = [part.strip() for part in label.lower().split(",")]
    names = {name for part in parts for name in (part, *_SYNONYMS.get(part, ()))}
    return sorted({numbers[name] for name in names & numbers.keys()})


def of_class(classes: NDArray[np.number], label: str | None, numbers: dict[str, int], file: Path) -> NDArray[np.bool_]:
    """(n,) which of the `classes` (n,) in `file` the `label` names or numbers. Without one, all."""
    names = {number: f"{number} ({name})" for name, number in numbers.items()}
    present = np.unique(classes).astype(int).tolist()
    listing = ", ".join(names.get(number, str(number)) for number in present[:20])
    if label is None:
        if len(present) > 1:
            log.warning("%s has the classes %s. %s", file, listing, Hint("To keep only one", option="--label"))
        return np.ones(len(classes), bool)
    wanted = np.isin(classes, class_numbers(label, {str(number): number for number in present} | numbers))
    if not wanted.any():
        raise InputError(
            f"{file} has no box of the class {label!r}, only of {listing}.",
            Hint("To keep one of these", option=f"--label {present[0]}"),
        )
    return wanted


def listed_beside(source: Path) -> dict[str, int]:
    """The classes named beside a tracker's output. CVAT's labels.txt counts from 1, and YOLO's classes.txt from 0."""
    name, first = ("classes.txt", 0) if source.is_dir() else ("labels.txt", 1)
    for file in (source / name, source.parent / name):
        if file != source and file.is_file():
            lines = filter(None, map(str.strip, read_text(file).lower().splitlines()))
            return {line: number for number, line in enumerate(lines, first)}
    return {}
