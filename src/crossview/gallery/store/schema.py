"""The tables of a gallery's database, and the checksums of their rows. See docs/formats.md.

To store more, append a column or a table here. `migration` adds it to older galleries, and `check` verifies it.
A table whose id is `_OF_IMAGE` holds a part of each image, which is undone, redone and erased with that image.
"""

import zlib

from crossview.gallery.store.stretches import RECORDING_BYTES

FORMAT_VERSION = 3

_OWN_ID = "INTEGER PRIMARY KEY AUTOINCREMENT"
_OF_IMAGE = "INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE"
_IMAGE = "INTEGER NOT NULL REFERENCES images ON DELETE CASCADE"
_CHANGE = "INTEGER NOT NULL REFERENCES history ON DELETE CASCADE"
_TEXT = "TEXT NOT NULL DEFAULT ''"
_NUMBER = "INTEGER NOT NULL DEFAULT 0"
_CHECKSUM = {"checksum": "INTEGER"}

#: Each table's columns, with their types. A checksum covers the columns before it, in this order.
TABLES = {
    "state": {
        "model": _TEXT,
        **dict.fromkeys(["dimensions", "revision", "removals", "scrubbed", "vectors_stamp", "migrating"], _NUMBER),
    },
    "index_file": dict.fromkeys(["removals", "last_id", "checksum"], _NUMBER),
    "images": {
        "id": _OWN_ID,
        "hash": "TEXT NOT NULL UNIQUE",
        **dict.fromkeys(["path", "identity", "camera", "track", "time"], _TEXT),
        "moment": "REAL",
        **dict.fromkeys(["span", "photo", "decided_by"], _TEXT),
        **dict.fromkeys(["waiting", "unusable"], _NUMBER),
        "facts": "BLOB",
        "candidate": "INTEGER",  # for an image that was filed as unsure, the id of the image that it was nearest to
        "side": _TEXT,
        "side_guessed": "INTEGER",
        **_CHECKSUM,
    },
    "vectors": {"id": _OF_IMAGE, "vector": "BLOB NOT NULL", **_CHECKSUM},
    "thumbnails": {"id": _OF_IMAGE, "jpeg": "BLOB NOT NULL", **_CHECKSUM},
    "crops": {"id": _OF_IMAGE, "content": "BLOB NOT NULL", **_CHECKSUM},
    "marks": {"id": _OF_IMAGE, "content": "BLOB NOT NULL", **_CHECKSUM},
    "sketches": {"id": _OF_IMAGE, "content": "BLOB NOT NULL", **_CHECKSUM},  # the start of the marks, for a quick scan
    "leads": {"id": _OF_IMAGE, "content": "BLOB NOT NULL", **_CHECKSUM},  # the images whose marks matched its own
    "boxes": {"id": _OF_IMAGE, "content": "BLOB NOT NULL", **_CHECKSUM},  # a `Stretch`, for a crop from a video
    "recordings": {"id": _OWN_ID, "recording": "BLOB", "detector": _TEXT, "tracks": _NUMBER, **_CHECKSUM},
    "tracked": {"id": _OWN_ID, "recording": "BLOB", "settings": _TEXT, "content": "BLOB", **_CHECKSUM},
    "answers": {"id": _OWN_ID, "first": _IMAGE, "second": _IMAGE, "answer": _TEXT, "change": _NUMBER, **_CHECKSUM},
    "history": {
        "id": _OWN_ID,
        **dict.fromkeys(["kind", "description", "time", "earlier_model", "later_model"], _TEXT),
        "images": _NUMBER,
        "undone": _NUMBER,
        "position": _NUMBER,  # highest for the change that was last made, undone or redone
        **_CHECKSUM,
    },
    "added_ids": {"id": _OWN_ID, "change": _CHANGE, "first": _NUMBER, "last": _NUMBER, **_CHECKSUM},
    "replaced_labels": {"id": _OWN_ID, "change": _CHANGE, "image": _NUMBER, "labels": _TEXT, **_CHECKSUM},
}
PARTS = tuple(table for table, columns in TABLES.items() if columns.get("id") == _OF_IMAGE)

# What an undo takes out waits in tables of the same shape, where no search or export sees it.
TABLES["undone_images"] = TABLES["images"] | {"id": "INTEGER PRIMARY KEY"}
TABLES |= {f"undone_{part}": TABLES[part] | {"id": _OF_IMAGE.replace("images", "undone_images")} for part in PARTS}
TABLES["undone_vectors"]["model"] = _TEXT  # the gallery's model may change before they come back
TABLES["undone_answers"] = TABLES["answers"] | {"id": "INTEGER PRIMARY KEY", "first": _NUMBER, "second": _NUMBER}

RECORDING_OF_BOXES = f"substr(content, 1, {RECORDING_BYTES})"
INDEXES = {
    "by_identity": "images (identity)",
    "by_path": "images (path)",
    "unusable_images": "images (id) WHERE unusable",
    "boxes_by_recording": f"boxes ({RECORDING_OF_BOXES})",
    "undone_by_recording": f"undone_boxes ({RECORDING_OF_BOXES})",
    "filed_recordings": "recordings (recording)",
    "tracked_by_recording": "tracked (recording)",
    "answers_by_first": "answers (first)",
    "answers_by_second": "answers (second)",
    "added_by_change": "added_ids (change)",
    "replaced_by_change": "replaced_labels (change)",
    "replaced_by_image": "replaced_labels (image)",
}


def _covered(table: str) -> list[str]:
    """A row's own id is not known until it is inserted, so only the id of a part's image is covered."""
    columns = list(TABLES[table])
    return columns[0 if table.removeprefix("undone_") in PARTS else 1 : columns.index("checksum")]


#: The columns that each table's checksum covers.
CHECKED = {table: _covered(table) for table, columns in TABLES.items() if {"id", "checksum"} <= columns.keys()}


def definition(table: str) -> str:
    """What follows the table's name in CREATE TABLE."""
    return f"({', '.join(f'{name} {kind}' for name, kind in TABLES[table].items())})"


def checksum(*values: object) -> int:
    """The CRC-32 of a row's values, as SQLite returns them."""
    total = 0
    for value in values:
        total = zlib.crc32(value if isinstance(value, bytes) else f"{value}\0".encode(), total)
    return total


def renewed_checksum(old: list[str], new: list[str]) -> str:
    """SQL for the checksum of a row whose values change. A damaged row gets a wrong one, so that `check` finds it."""
    return f"CASE WHEN checksum = checksum({', '.join(old)}) THEN checksum({', '.join(new)}) ELSE -1 END"
