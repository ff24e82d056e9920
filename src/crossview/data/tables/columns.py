"""Which column of a table holds what: as the user states it, else as a tool's preset does, else by its usual names."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Self

from crossview.data.files.listing import is_image
from crossview.data.tables.box_columns import CENTRE, CORNERS, SIZE, BoxColumns
from crossview.data.tables.presets import PRESETS, Preset
from crossview.data.tables.rows import header_key
from crossview.runtime.errors import InputError
from crossview.runtime.messages import Hint, Message

#: The usual names of each role, as `header_key` gives them. The first that a table has counts.
HEADERS: dict[str, tuple[str, ...]] = {
    "path": ("path", "filepath", "imagepath", "file", "filename", "image", "imgpath", "imagefile", "imagename", "img"),
    "folder": ("relativepath", "directory", "folder"),
    "identity": ("identity", "individual", "personid", "pid", "individualid", "animalid", "identityid"),
    "camera": ("camera", "cameraid", "camid", "cam", "station", "stationid", "deploymentid"),
    "track": ("track", "trackid"),
    "side": ("side", "viewpoint", "flank"),
    "burst": ("burst", "seqid", "sequenceid", "eventid"),
    "split": ("split",),
    "time": ("time", "timestamp", "datetime", "datetimeoriginal"),
    "date": ("date",),
    "span": ("span",),
    "decided_by": ("decidedby",),
    "cut_from": ("cutfrom",),
    "category": ("species", "scientificname", "category", "class", "label"),
    "deleted": (),
    "remarks": (),
    # These matter only beside a box.
    "rotation": ("rotation",),
    "theta": ("theta",),
    "frame": ("frame",),
    "width": ("imagewidth", "imgwidth", "width"),
    "height": ("imageheight", "imgheight", "height"),
}
_OF_A_BOX = ("rotation", "theta", "frame", "width", "height")
#: A plain `bbox` has the form that the names of its columns show.
_BOX_FORMS = {"bbox": None, "bbox_ltwh": SIZE, "bbox_xyxy": CORNERS, "bbox_cxcywh": CENTRE}


#: What a table's columns hold, in any form that `parse_columns` takes.
StatedColumns = str | Sequence[str] | Mapping[str, str] | None


def parse_columns(columns: StatedColumns) -> dict[str, str]:
    """From "path=File,camera=Station", a list of such texts, or a mapping like it."""
    if isinstance(columns, Mapping):
        pairs = list(columns.items())
    else:
        texts = [columns] if isinstance(columns, str) else columns or []
        parts = (part.partition("=") for text in texts for part in re.split(r",(?=[\w ]+=)", text.strip(", ")))
        pairs = [(role if is_pair else f"{role}=?", name) for role, is_pair, name in parts]
    stated = dict[str, str]()
    for role, name in ((role.strip().lower(), str(name).strip()) for role, name in pairs):
        if stated.setdefault(role, name) != name:
            raise InputError(f"The column for {role} is stated twice, as {stated[role]!r} and {name!r}. Keep one.")
    if unknown := stated.keys() - HEADERS.keys() - _BOX_FORMS.keys():
        raise InputError(
            f"Cannot read {min(unknown)!r} among the columns. Write them like path=File,camera=Station. "
            f"The roles are {', '.join([*HEADERS, *_BOX_FORMS])}."
        )
    return stated


@dataclass(frozen=True)
class Columns:
    """The positions of a table's columns by their role. Several, as in `path=Directory+FileName`, are joined."""

    positions: dict[str, tuple[int, ...]]
    boxes: BoxColumns | None
    preset: Preset | None
    #: For names with `*`, as in `path=Photo*`: the positions of those columns for each number that the header has.
    repeats: list[tuple[int, ...]]
    #: Names that the user stated, and that the header lacks.
    missing: list[str]

    @classmethod
    def find(cls, header: Sequence[str], stated: Mapping[str, str]) -> Self:
        keys = list(map(header_key, header))
        preset = next((tool for tool in PRESETS if {*map(header_key, tool.marks.split(","))} <= {*keys}), None)
        names = (parse_columns(preset.columns) if preset else {}) | dict(stated)
        first = next((number for number in (0, 1) if _named(names.get("path", ""), keys, number)), 0)
        positions = {role: _named(text, keys, first) for role, text in names.items()}
        missing = [name for text in stated.values() for name in _lacking(text, keys, first)]
        starred = [names[role] for role in positions if "*" in names[role] and positions[role]]
        repeats = (tuple(at for text in starred for at in _named(text, keys, n) or (-1,)) for n in count(first))
        if "key" in keys and "photo" in keys:  # a gallery's export
            positions.setdefault("cut_from", (keys.index("photo"),))
        boxes = None if stated.get("bbox") == "" else _boxes(positions, keys)
        taken = {position for found in positions.values() for position in found} | {*(boxes.positions if boxes else ())}
        for role, usual in HEADERS.items():
            free = [keys.index(name) for name in usual if name in keys and keys.index(name) not in taken]
            if not positions.get(role) and names.get(role) != "" and (boxes or role not in _OF_A_BOX):
                positions[role] = tuple(free[:1])
        path = positions.get("path", ())
        if "folder" not in stated and (len(path) != 1 or "path" in keys[path[0]]):  # only a bare name needs its folder
            positions["folder"] = ()
        positions = {role: found for role, found in positions.items() if found and role in HEADERS}
        return cls(positions, boxes, preset, list(takewhile(lambda at: at and at[0] >= 0, repeats)), missing)

    @property
    def used(self) -> set[int]:
        """Every position that is read."""
        return {at for found in (*self.positions.values(), *self.repeats) for at in found} | {
            *(self.boxes.positions if self.boxes else ())
        }


def header_score(cells: list[str], stated: Mapping[str, str]) -> int:
    """For `open_table`. A row that names an image is no header, whatever else it holds."""
    if any(is_image((cell.strip(),)) and "." in cell for cell in cells):
        return 0
    columns = Columns.find(cells, stated)
    return len(columns.positions) if "path" in columns.positions else 0


def checked_columns(file: Path, header: list[str], stated: Mapping[str, str]) -> Columns:
    """The columns of the header that `open_table` chose."""
    columns, keys = Columns.find(header, stated), list(map(header_key, header))
    if columns.missing:
        names = ", ".join(name.strip()[:40] for name in header[:60])
        raise InputError(f"{file} has no column called {columns.missing[0]!r}. It has: {names}.")
    if columns.boxes and len(columns.boxes.positions) not in (1, 4):
        raise InputError("A box is one column, or four like bbox=X+Y+Width+Height.")
    for position in columns.used - {-1}:
        if keys.count(keys[position]) > 1:
            raise InputError(f"{file} has two columns called {header[position]!r}. Remove or rename one.")
    return columns


def _named(text: str, keys: list[str], number: int) -> tuple[int, ...]:
    """The positions of the first alternative of `text` that the header has, wholly or in part."""
    for alternative in (text, *text.split("|")):
        for names in ([alternative], alternative.split("+")):
            wanted = [header_key(name.replace("*", str(number))) for name in names]
            if found := tuple(keys.index(key) for key in wanted if key and key in keys):
                return found
    return ()


def _lacking(text: str, keys: list[str], number: int) -> list[str]:
    return (
        []
        if header_key(text) in keys
        else [name for name in text.split("+") if name and not _named(name, keys, number)]
    )


def _boxes(positions: dict[str, tuple[int, ...]], keys: list[str]) -> BoxColumns | None:
    for role, form in reversed(_BOX_FORMS.items()):
        if found := positions.get(role):
            shown = BoxColumns.find([keys[position] for position in found])
            return BoxColumns(found, form or (shown.form if shown else SIZE))
    return BoxColumns.find(keys)


def suggestion(header: Sequence[str], rows: Sequence[Sequence[str]], columns: Columns) -> Message | None:
    """What to pass for a table that lacks a known path or identity column, judging by its first `rows`."""
    used = columns.used - {at for at in columns.positions.get("category", ()) if "species" not in header[at].lower()}
    free = {at: name.strip(" #") for at, name in enumerate(header) if at not in used and header_key(name)}
    cells = {at: [row[at].strip() for row in rows if at < len(row) and row[at].strip()] for at in free}
    photos = [at for at in free if any("." in cell and is_image((cell,)) for cell in cells[at])]
    folders = [at for at in free if at not in photos and _are_folders(cells[at])]
    # Individuals recur, and there are more of them than of stations or species. Times and measures are no names.
    others = [at for at in free if cells[at] and at not in photos + folders]
    names = [at for at in others if not re.search(r"\d[:./,]\d|\d-\d\d-", cells[at][0])]
    names.sort(key=lambda at: (len(set(cells[at])) < len(cells[at]), len(set(cells[at]))), reverse=True)
    roles = {"path": photos, "identity": names}
    choice = {role: free[found[0]] for role, found in roles.items() if found and role not in columns.positions}
    if not choice or "path" not in {*choice, *columns.positions}:
        return None
    if "path" in choice and folders and not _are_folders(cells[photos[0]]):
        choice["path"] = f"{free[folders[0]]}+{choice['path']}"
    purpose = " and ".join(
        f"{name!r} names the {'photos' if role == 'path' else 'individuals'}" for role, name in choice.items()
    )
    option = shlex.quote(",".join(f"{role}={name}" for role, name in choice.items()))
    listed = ", ".join(name[:40] for name in list(free.values())[:30])
    return Message(f"Its other columns are: {listed}.", Hint(f"If {purpose}", option=f"--columns {option}"))


def _are_folders(cells: list[str]) -> bool:
    """Whether they are paths with folders in them. A slash between digits is a date's."""
    return bool(cells) and all(re.search(r"\\|(?<!\d)/|/(?!\d)", cell) for cell in cells)
