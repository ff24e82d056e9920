"""The table that a job writes, and the page of pictures beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crossview.data.pictures.table import Pictures
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.outputs import Kind
from crossview.runtime.pages import data_url, write_page
from crossview.runtime.text import printable

STRIP_PICTURES = 18


@dataclass(frozen=True)
class Strip:
    """The pictures of one individual."""

    name: str
    #: How many pictures it has.
    size: int
    #: Up to `STRIP_PICTURES` of them, as rows of the table of pictures.
    rows: Sequence[int]
    #: A thumbnail from the gallery, for comparison.
    stored: bytes | None = None
    #: The names of other strips that may show the same individual.
    alike: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    """The first few `strips` of a kind, of which there are `total`."""

    heading: str
    strips: Sequence[Strip]
    total: int


def table_and_sheet(out: StrPath | None, table: Kind, sheet: Kind) -> list[tuple[Path, Kind]]:
    """The two outputs for `out`, as `check_outputs` takes them."""
    if out is None:
        return []
    if Path(out).suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"{out} will be a table. End its name in .csv or .xlsx.")
    return [(Path(out), table), (Path(out).with_suffix(".html"), sheet)]


def write_sheet(
    path: Path,
    kind: Kind,
    pictures: Pictures,
    heading: str,
    notes: Sequence[str],
    sections: Sequence[Section],
    *,
    advice: str = "",
    chances: Sequence[str] = (),
) -> None:
    """`pictures` must have thumbnails. The `advice` stands out, and any `chances` are words for each picture."""

    def card(row: int) -> dict[str, str]:
        file = str(pictures.dataset.paths[row])
        caption = printable(pictures.dataset.times[row] or Path(file).name)
        return {
            "path": printable(file),
            "caption": caption,
            "camera": printable(pictures.dataset.cameras[row]),
            "chance": chances[row] if chances else "",
            "source": data_url(bytes(pictures.thumbnails[row]), "jpeg"),
        }

    names = [strip.name for section in sections for strip in section.strips]
    values = {"heading": heading, "notes": notes, "sections": sections, "card": card, "data_url": data_url}
    anchors = {name: place for place, name in enumerate(names)}
    write_page(path, kind, "contact_sheet.html", anchors=anchors, advice=advice, **values)
