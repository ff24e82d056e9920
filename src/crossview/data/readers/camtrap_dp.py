"""Camtrap DP: a package whose table of observations refers to its table of media, by photo or by event."""

import os
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from crossview.data.files.listing import existing, is_image, is_video
from crossview.data.files.locating import locate
from crossview.data.names import is_placeholder
from crossview.data.readers.annotations import WHOLE, Annotations
from crossview.data.sides import side_in_remark
from crossview.data.tables.box_columns import corners_of
from crossview.data.tables.cells import cell_text, plain_number
from crossview.data.tables.rows import header_key, is_summary, open_table
from crossview.data.times import moment, standard_times
from crossview.runtime.errors import InputError

FORMAT = "Camtrap DP"
#: A row by the `header_key` of its columns, without its missing values.
Record = dict[str, str]
MAX_OBSERVATIONS_OF_A_PHOTO = 200
#: The deployment of photos without a camera.
NO_CAMERA = "unknown camera"
_MISSING = ("", "NA", "NaN", "nan")
_LIKE_MISSING = re.compile(rf"'*({'|'.join(filter(None, _MISSING))})")
_BOX = ("bboxx", "bboxy", "bboxwidth", "bboxheight")


def recognises(content: Any) -> bool:
    resources = content.get("resources") if isinstance(content, dict) else None
    return isinstance(resources, list) and any(
        isinstance(part, dict) and part.get("name") == "media" for part in resources
    )


def read(content: dict[str, Any], found: Annotations) -> None:
    """From datapackage.json. Nothing is downloaded."""
    paths = {part["name"]: part.get("path") for part in content["resources"]}
    media = _records(found, paths["media"], "filepath")
    observations = _records(found, paths["observations"], "observationtype") if paths.get("observations") else []
    for row, time in zip(media, standard_times([row.get("timestamp", "") for row in media]), strict=True):
        row["timestamp"] = time
    own, of_event = defaultdict(list), _by_event(media, [row for row in observations if "mediaid" not in row])
    for row in observations:
        own[row.get("mediaid")].append(row)
    known = {row["mediaid"] for row in media}
    found.left_out["observations of unlisted media"] += sum(len(own[key]) for key in own.keys() - known - {None})
    for row in media:
        file = _local(row["filepath"])
        if "://" in file and "filename" in row and not (is_image((file,)) or is_video((file,))):
            file = f"{file}/{row['filename']}"
        if not found.skips(not (is_image((file,)) or is_video((file,))), "files of other formats"):
            try:
                _add_photo(found, file, row, own[row["mediaid"]], of_event[row["mediaid"]])
            except InputError as error:
                raise InputError(f"An observation of the media file {row['mediaid']}:", error) from None


def package_of(observations: Path) -> dict[str, Any]:
    """The description of a package of which only this table was given. Its media.csv lies beside it."""
    return {"resources": [{"name": "media", "path": "media.csv"}, {"name": "observations", "path": observations.name}]}


def media_ids(package: Path) -> dict[str, str]:
    """The `mediaID` of each photo by its absolute path, if the folder has a media.csv."""
    if not (table := package / "media.csv").is_file():
        return {}
    media = [row for row in _records(Annotations(table, FORMAT), table.name, "mediaid") if "filepath" in row]
    files = map(os.path.abspath, locate([_local(row["filepath"]) for row in media], table))
    return {file: row.get("mediaid", "") for file, row in zip(files, media, strict=True)}


def escaped(text: str) -> str:
    """`text` for a cell: with an apostrophe before a name such as NA, which the standard takes for a missing value."""
    return f"'{text}" if _LIKE_MISSING.fullmatch(text) else text


def _unescaped(cell: str) -> str:
    return cell.removeprefix("'") if _LIKE_MISSING.fullmatch(cell) else cell


def _local(address: str) -> str:
    """The path that a file: URL names. Any other address stays."""
    if not address.startswith("file://"):
        return address
    return re.sub(r"^///(?=\w:)|^//(?=/)", "", unquote(address.removeprefix("file:"), errors="surrogateescape"))


def _records(found: Annotations, paths: str | list[str], needed: str) -> list[Record]:
    records = []
    for path in [paths] if isinstance(paths, str) else paths:
        if "://" in path or Path(path).is_absolute() or ".." in Path(path).parts:
            raise InputError(
                f"Its table {path[:200]} lies outside the package. Put it beside the file, and name it so."
            )
        found.companions.append(file := existing(found.source.parent / path))
        with open_table(file, lambda cells: needed in map(header_key, cells)) as table:
            if table.header is None:
                raise InputError(f"{file} has no column called {needed!r}.")
            keys = list(map(header_key, table.header))
            for _, cells in table.rows:
                if not is_summary(cells):
                    pairs = zip(keys, cells, strict=True)
                    records.append(
                        {key: _unescaped(cell.strip()) for key, cell in pairs if cell.strip() not in _MISSING}
                    )
    return records


def _by_event(media: list[Record], observations: list[Record]) -> dict[str, list[Record]]:
    """For each photo, the observations of the event in which it was taken. Before 1.0, events were sequences."""
    timed, of_sequence, result = defaultdict(list), defaultdict(list), defaultdict(list)
    for row in media if observations else ():
        of_sequence[row.get("sequenceid")].append(row["mediaid"])
        timed[row["deploymentid"]].append((moment(row["timestamp"]), row["mediaid"]))
    for photos in timed.values():
        photos.sort()
    for row in observations:
        if "sequenceid" in row:
            members = of_sequence[row["sequenceid"]]
        else:
            photos = timed[row["deploymentid"]]
            first = bisect_left(photos, moment(row["eventstart"]), key=lambda photo: photo[0])
            last = bisect_right(photos, moment(row["eventend"]), key=lambda photo: photo[0])
            members = [key for _, key in photos[first:last]]
        for key in members:
            result[key].append(row)
            if len(result[key]) > MAX_OBSERVATIONS_OF_A_PHOTO:
                limit = MAX_OBSERVATIONS_OF_A_PHOTO
                raise InputError(f"The photo {key} lies in over {limit} observations of events. Check their times.")
    return result


def _add_photo(found: Annotations, file: str, photo: Record, own: list[Record], of_event: list[Record]) -> None:
    boxes = [row for row in own if row.keys() & _BOX]
    rows = boxes or own or of_event or [{}]
    # What is said of the whole photo or event is about a subject only if there is no other.
    wider = [row for row in own if boxes and not row.keys() & _BOX] or of_event
    is_alone = len(rows) == 1 and len(wider) <= 1 and all(row.get("count", "1") == "1" for row in (*rows, *wider))
    for row in rows:
        named = wider[0] if is_alone and wider and "individualid" not in row else row
        identity = cell_text(named.get("individualid", ""))
        events = (source.get("eventid") or source.get("sequenceid") for source in (row, *wider, photo))
        found.add(
            file,
            corners_of([plain_number(row.get(key, "")) for key in _BOX]) if boxes else WHOLE,
            fractions=True,
            categories="|".join(row[key].lower() for key in ("observationtype", "scientificname") if key in row),
            identities="" if is_placeholder(identity) else identity,
            decided_by="model" if named.get("classificationmethod") == "machine" else "",
            cameras="" if photo.get("deploymentid") == NO_CAMERA else cell_text(photo.get("deploymentid", "")),
            times=photo["timestamp"],
            sides=side_in_remark(row.get("observationtags", "")),
            bursts=next(filter(None, events), "") if is_alone else "",
        )
