"""Tracked boxes in the MOTChallenge text format: frame, id, left, top, width, height, confidence, ..."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from crossview.runtime.errors import InputError
from crossview.runtime.files import atomic_path, read_text

UNTRACKED = -1
_FORM = "frame,id,left,top,width,height[,confidence,...]"
_LONGEST_LINE = 1000  # some trackers append a whole appearance vector
_CORNER_NAMES = {"x2", "xmax", "right", "bottom"}


@dataclass(frozen=True)
class Boxes:
    frames: NDArray[np.int64]
    ids: NDArray[np.int64]
    corners: NDArray[np.float64]  # left, top, right, bottom
    confidences: NDArray[np.float64]

    @classmethod
    def from_rows(cls, rows: list[list[float]] | NDArray[np.float64]) -> "Boxes":
        """Rows of frame, id, left, top, right, bottom, confidence; they are put in frame order."""
        table = np.array(rows, float).reshape(-1, 7)
        table = table[np.argsort(table[:, 0], kind="stable")]
        return cls(table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2:6], table[:, 6])

    def subset(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Boxes":
        return Boxes(self.frames[rows], self.ids[rows], self.corners[rows], self.confidences[rows])

    def in_frame(self, number: int) -> NDArray[np.intp]:
        return np.arange(*np.searchsorted(self.frames, [number, number + 1]))


def _cells(line: str) -> list[str]:
    separator = next((mark for mark in ";\t," if mark in line), " ")
    cells = [
        cell.strip() for cell in next(csv.reader([line[:_LONGEST_LINE]], delimiter=separator, skipinitialspace=True))
    ]
    # Other separators are used where the comma is the decimal mark.
    return cells if separator == "," else [cell.replace(",", ".") for cell in cells]


def read_tracks(file: Path) -> Boxes:
    """Lines above the first row of numbers are a title or a header."""
    if not file.is_file():
        raise InputError(f"There is no track file {file}. Check the path.")
    rows: list[list[float]] = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if not any(cells := _cells(line)) or line.lstrip().startswith("#"):
            continue
        if not rows and not (len(cells) > 1 and all(re.fullmatch(r"[-+]?\d[\d.e+]*", cell) for cell in cells[:2])):
            if _CORNER_NAMES & {re.sub(r"[\W_]", "", cell.lower()) for cell in cells}:
                raise InputError(f"{file}, line {number} names corners. Convert the boxes to {_FORM}.")
            continue
        try:
            frame, track, left, top, width, height = map(float, cells[:6])
            confidence = float(cells[6]) if len(cells) > 6 and cells[6] else 1.0
            if not (
                frame.is_integer() and track.is_integer() and math.isfinite(left + top + width + height + confidence)
            ):
                raise ValueError
        except ValueError:
            raise InputError(f"{file}, line {number} is not {_FORM}: {line[:80]!r}") from None
        if frame < 1:
            raise InputError(
                f"{file}, line {number} has frame {frame:.0f}, but MOTChallenge frames count from 1. Add 1 to each."
            )
        rows.append([frame, track, left, top, left + width, top + height, confidence])
    if not rows:
        raise InputError(f"{file} has no rows of {_FORM}.")
    boxes = Boxes.from_rows(rows)
    # In ground-truth files that column is a flag, and 0 marks a box to ignore.
    return boxes.subset(boxes.confidences != 0) if boxes.confidences.any() else boxes


def write_tracks(boxes: Boxes, file: Path) -> None:
    sizes = boxes.corners[:, 2:] - boxes.corners[:, :2]
    table = np.column_stack([boxes.frames, boxes.ids, boxes.corners[:, :2], sizes, boxes.confidences])
    with atomic_path(file) as temporary:
        np.savetxt(temporary, table, "%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,-1,-1,-1")
