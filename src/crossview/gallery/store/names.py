"""Matching the names that users give to the names in a record.

A gallery may hold names that `clean_name` would change or refuse, and twins that differ only by case: a migration
and a redo both keep names as they were.
"""

import re
from collections.abc import Collection, Iterable

from crossview.data.names import clean_name, made_up_name, refuse_case_twins, visible_form
from crossview.gallery.store.images import NameColumn, Record
from crossview.runtime.errors import InputError
from crossview.runtime.messages import Hint
from crossview.runtime.progress import counted

_MOST_LISTED = 10
_MOST_NAMED = 3
_NUMBERED = re.compile(r"individual_([0-9]{1,9})~")


def listed(names: Iterable[str]) -> str:
    """The first few names, quoted, for a message."""
    quoted = list(map(repr, names))
    more = len(quoted) - _MOST_LISTED
    return ", ".join(quoted[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def images_of(count: int, identities: Iterable[str]) -> str:
    """Such as "3 images of 'Ada'", or "60 images of 20 individuals"."""
    names = sorted(set(identities) - {""})
    whose = listed(names) if len(names) <= _MOST_NAMED else counted(len(names), "individual")
    return counted(count, "image") + (f" of {whose}" if names else "")


def names_in_use(record: Record, column: NameColumn, with_undone: bool = False) -> dict[str, str]:
    """Each stored name, with its cleaned form."""
    return {name: visible_form(name) for name in record.names(column, with_undone)}


def stored_as(text: str, in_use: dict[str, str]) -> list[str]:
    """The stored names that `text` stands for: all that look the same, unless it spells out an odd one exactly."""
    if in_use.get(text, text) != text:
        return [text]
    name = text if text in in_use else clean_name(text)
    return [stored for stored, cleaned in in_use.items() if name and cleaned == name]


def lookalikes(text: str, in_use: dict[str, str]) -> list[str]:
    """The stored names that differ from `text` at most by case and invisible characters."""
    folded = visible_form(text).casefold()
    return [stored for stored, cleaned in in_use.items() if cleaned.casefold() == folded]


def existing_identity(identity: str, in_use: dict[str, str]) -> list[str]:
    """`stored_as` for an identity that must exist."""
    if found := stored_as(identity, in_use):
        return found
    # An annotated video shows a made-up name without its suffix.
    similar = lookalikes(identity, in_use) or [name for name in in_use if name.startswith(f"{identity}~")]
    hint = f"Did you mean {listed(similar)}?" if similar else Hint("To see the names", "gallery info", ("GALLERY",))
    raise InputError(f"The gallery has no identity {identity!r}, so nothing was changed.", hint)


def spellings(names: Collection[str], in_use: dict[str, str], column: NameColumn) -> dict[str, str]:
    """How to store each cleaned name so that it joins its namesake. A twin by case of a name in use is refused."""
    known = {cleaned: stored for stored, cleaned in in_use.items()} | {name: name for name in in_use}
    refuse_case_twins([name for name in names if name not in known], in_use.values(), column)
    return {name: known.get(name, name) for name in names}


def new_names(record: Record, contents: Iterable[bytes]) -> list[str]:
    """A made-up name for each new individual, whose pictures one of the `contents` identifies.

    They are numbered on from the highest number in use. The suffix keeps them from any name that is no longer in use.
    """
    query = "SELECT DISTINCT identity FROM images WHERE identity GLOB 'individual_*'"
    found = (_NUMBERED.match(name) for (name,) in record.run(query))
    last = max((int(match[1]) for match in found if match), default=0)
    return [made_up_name(f"individual_{number:03}", content) for number, content in enumerate(contents, last + 1)]
