"""Reading and writing the stored images: their labels, vectors and pictures."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from crossview.data.name_search import contains, folded
from crossview.features.base import Vectors
from crossview.gallery.store import schema
from crossview.gallery.store.connection import LISTED
from crossview.gallery.store.transaction import Transaction
from crossview.marks.layout import SKETCH_BYTES
from crossview.matching.conditions import Facts, unknown_facts

Ids = NDArray[np.int64]
NameColumn = Literal["identity", "camera"]

#: The most vectors that are read at a time.
_BLOCK = 2048
_ENTRY_COLUMNS = (
    "id, path, identity, camera, track, time, span, photo, decided_by, side, waiting, unusable, side_guessed"
)

#: A complete image has its crop, so it is not worth reading again. A filed one needs no verdict.
State = Literal["complete", "filed"]
_STATES = {
    "complete": "EXISTS (SELECT 1 FROM crops WHERE crops.id = images.id)",
    "filed": "(identity > '' OR waiting OR unusable)",
}


@dataclass(frozen=True)
class Entry:
    """One stored image. Unknown labels are ""."""

    id: int
    path: str
    identity: str
    camera: str
    track: str
    time: str
    _: KW_ONLY
    #: The "first/last" time of its track.
    span: str = ""
    #: Equal for the boxes of one photo, and "" for an image that is not known to be one.
    photo: str = ""
    #: Who decided its identity: "person" or "model". It is "" without an identity.
    decided_by: str = ""
    #: Whether it was filed as unsure, and waits for review.
    waiting: bool = False
    #: An unusable image stays in the gallery, but is not searched, counted as a sighting or learnt from.
    unusable: bool = False
    #: "left", "right" or "other".
    side: str = ""
    #: Whether `fill_sides` chose the side, and no person has since.
    side_guessed: bool = False


def image_table(with_undone: bool) -> str:
    """SQL for the table of images, with or without those that an undo took out."""
    select = f"SELECT {', '.join(schema.TABLES['images'])} FROM"
    return f"({select} images UNION ALL {select} undone_images)" if with_undone else "images"


def track_key(entry: Entry) -> object:
    """Equal for the images of one track under one identity. An image without a track is a track of its own."""
    return (entry.identity, entry.camera, entry.track) if entry.track else entry.id


class Record(Transaction):
    """A gallery's images, during one transaction. Names are compared exactly as they are stored.

    Images that an undo took out are seen only by the methods that are called `with_undone`.
    Methods that take an SQL condition are for this package alone.
    """

    def insert(self, fields: Mapping[str, Any], vector: Vectors, thumbnail: bytes, crop: bytes) -> int:
        """Store one image, and return its id. `fields` has the columns of `schema.CHECKED["images"]`."""
        image_id = self.insert_row("images", **_storable(fields))
        self.set_vector(image_id, vector)
        if thumbnail:
            self.set_part("thumbnails", image_id, thumbnail)
        if crop:
            self.set_part("crops", image_id, crop)
        return image_id

    def set_part(self, part: str, image_id: int, content: bytes, table: str = "") -> None:
        """Store one of an image's `schema.PARTS`, in its own table or in another of the same shape."""
        values = image_id, content, schema.checksum(image_id, content)
        self.run(f"INSERT OR REPLACE INTO {table or part} ({', '.join(schema.TABLES[part])}) VALUES (?, ?, ?)", values)

    def set_marks(self, image_id: int, marks: bytes, undone: bool = False) -> None:
        for part, content in (("marks", marks), ("sketches", marks[:SKETCH_BYTES])):
            self.set_part(part, image_id, content, f"undone_{part}" if undone else part)

    def marks(self, ids: Sequence[int]) -> list[bytes]:
        """Each image's marks, which are empty if it has none."""
        return [self.part("marks", image_id) or b"" for image_id in ids]

    def unmatched(self) -> list[Entry]:
        """The images that have marks, but no leads yet."""
        return self.entries_where("id IN (SELECT id FROM sketches EXCEPT SELECT id FROM leads) ORDER BY id")

    def count_matched(self) -> int:
        return self.run("SELECT count(*) FROM leads").fetchone()[0]

    def parts(self, table: str, among: Ids) -> Iterator[tuple[int, bytes]]:
        """The id and that one of the `schema.PARTS` of each of these images that has it, by rising id."""
        for block in np.array_split(among, len(among) // _BLOCK + 1):
            rows = self.checked_rows(table, f"id IN {LISTED} ORDER BY id", [json.dumps(block.tolist())])
            yield from (row[1:] for row in rows)

    def set_vector(self, image_id: int, vector: Vectors, table: str = "") -> None:
        self.set_part("vectors", image_id, vector.astype("<f4").tobytes(), table)

    def update(self, image_id: int, fields: Mapping[str, Any]) -> None:
        """Set some of the fields that `insert` takes."""
        self.update_row("images", image_id, _storable(fields))

    def delete(self, ids: Sequence[int]) -> None:
        """Delete images, undone ones too, with every row that refers to them."""
        for table in ("images", "undone_images"):
            self.run(f"DELETE FROM {table} WHERE id IN {LISTED}", [json.dumps(ids)])
        self.mark_changed(removal=True)

    def hashes(self, ids: Sequence[int], with_undone: bool = False) -> dict[int, str]:
        """By id, the content hashes of the pictures as they were given."""
        query = f"SELECT id, hash FROM {image_table(with_undone)} WHERE id IN {LISTED}"
        return dict(self.run(query, [json.dumps(ids)]))

    def hashes_that_are(
        self, state: State, values: Sequence[str] | None = None, column: Literal["hash", "path"] = "hash"
    ) -> list[str]:
        """The hashes of the images in that state, or of those among them that have one of these `values`."""
        query = f"SELECT hash FROM images WHERE {_STATES[state]}"
        rows = (
            self.run(query) if values is None else self.run(f"{query} AND {column} IN {LISTED}", [json.dumps(values)])
        )
        return [found for (found,) in rows]

    def reused_paths(self, after: int) -> list[str]:
        """The paths of images with an id above `after` that an earlier image has too."""
        query = "SELECT DISTINCT path FROM images WHERE +id <= ? AND path IN (SELECT path FROM images WHERE id > ?)"
        return [path for (path,) in self.run(query, (after, after))]

    def has_name(self, column: NameColumn, name: str) -> bool:
        query = f"SELECT 1 FROM images WHERE {column} IN {LISTED} LIMIT 1"  # JSON also takes text that is not UTF-8
        return bool(self.run(query, [json.dumps([name])]).fetchone())

    def names(self, column: NameColumn, with_undone: bool = False) -> list[str]:
        """The names in use, in order."""
        return sorted(name for (name,) in self.run(f"SELECT DISTINCT {column} FROM {image_table(with_undone)}") if name)

    def counts(self, column: NameColumn) -> dict[str, int]:
        """The number of images under each name, "" included, in order of name."""
        return dict(self.run(f"SELECT {column}, count(*) FROM images GROUP BY {column} ORDER BY {column}"))

    def identities(self, containing: str, offset: int, limit: int) -> list[tuple[str, int, int]]:
        """(name, number of images, id of the first image) by name, made-up names last. Case and accents are ignored."""
        self.connection.create_function("folded", 1, folded, deterministic=True)
        self.connection.create_function("name_contains", 2, contains, deterministic=True)
        return self.run(
            "SELECT identity, count(*), min(id) FROM images GROUP BY identity "
            "HAVING :text = '' OR name_contains(min(identity), :text) "
            "ORDER BY identity GLOB :made_up, folded(min(identity)), identity LIMIT :limit OFFSET :offset",
            {"text": containing, "made_up": "?*~" + "[0-9a-f]" * 10, "limit": limit, "offset": offset},
        ).fetchall()

    def part(self, table: str, image_id: int) -> bytes | None:
        """One of an image's `schema.PARTS`, or None if it has none."""
        return next((row[-1] for row in self.checked_rows(table, "id = ?", [image_id])), None)

    def picture(self, image_id: int, with_undone: bool = False) -> bytes | None:
        """The best stored copy of an image: its crop, or else its thumbnail."""
        tables = ["crops", "thumbnails", *(["undone_crops", "undone_thumbnails"] if with_undone else [])]
        return next(filter(None, (self.part(table, image_id) for table in tables)), None)

    def facts(self, ids: Sequence[int] | Ids) -> Facts:
        """(len(ids), len(FACTS)) the `picture_facts` of these images, with NaN where they are not known."""
        wanted, facts = np.asarray(ids).tolist(), unknown_facts(len(ids))
        query = f"SELECT id, facts FROM images WHERE length(facts) = ? AND id IN {LISTED}"
        stored = dict(self.run(query, [4 * facts.shape[1], json.dumps(wanted)]))
        rows = [row for row, image_id in enumerate(wanted) if image_id in stored]
        facts[rows] = np.frombuffer(b"".join(stored[wanted[row]] for row in rows), "<f4").reshape(-1, facts.shape[1])
        return facts

    def entries(self) -> list[Entry]:
        """All images, in the order of adding."""
        return self.entries_where("1 ORDER BY id")

    def usable_entries(self) -> list[Entry]:
        return self.entries_where("NOT unusable ORDER BY id")

    def entries_where(self, where: str, values: Sequence[Any] = (), with_undone: bool = False) -> list[Entry]:
        """The images that meet an SQL condition."""
        rows = self.run(f"SELECT {_ENTRY_COLUMNS} FROM {image_table(with_undone)} WHERE {where}", values)
        return [
            Entry(
                *labels,
                span=span,
                photo=photo,
                decided_by=by,
                side=side,
                waiting=bool(waits),
                unusable=bool(unused),
                side_guessed=bool(guessed),
            )
            for *labels, span, photo, by, side, waits, unused, guessed in rows
        ]

    def entries_of(
        self, identities: Sequence[str], offset: int = 0, limit: int = -1, with_undone: bool = False
    ) -> list[Entry]:
        where = f"identity IN {LISTED} ORDER BY id LIMIT ? OFFSET ?"
        return self.entries_where(where, (json.dumps(identities), limit, offset), with_undone)

    def entries_by_id(self, ids: Sequence[int], with_undone: bool = False) -> dict[int, Entry]:
        return {entry.id: entry for entry in self.entries_where(f"id IN {LISTED}", [json.dumps(ids)], with_undone)}

    def unsure_about(self, ids: Sequence[int]) -> list[Entry]:
        """The images without an identity, undone ones too, that were filed with one of these as their candidate."""
        return self.entries_where(f"identity = '' AND candidate IN {LISTED}", [json.dumps(ids)], with_undone=True)

    def tracks(self, besides: Sequence[str]) -> set[tuple[str, str]]:
        """The camera and name of each track, undone ones too, without the images that have these hashes."""
        query = f"SELECT DISTINCT camera, track FROM {image_table(True)} WHERE track > '' AND hash NOT IN {LISTED}"
        return set(self.run(query, [json.dumps(besides)]))

    def has_named(self) -> bool:
        """Whether any usable image has an identity."""
        return bool(self.run("SELECT 1 FROM images WHERE identity > '' AND NOT unusable LIMIT 1").fetchone())

    def waiting_ids(self) -> Ids:
        return self.ids_where("identity = '' AND waiting")

    def named_ids(self) -> Ids:
        """The usable images that have an identity."""
        return self.ids_where("identity > '' AND NOT unusable")

    def entry_with_hash(self, image_hash: str) -> Entry | None:
        return next(iter(self.entries_where("hash = ?", [image_hash])), None)

    def confirmed_ids(self, identity: str) -> Ids:
        """The usable images to which a person gave this identity."""
        return self.ids_where("identity = ? AND decided_by = 'person' AND NOT unusable", [identity])

    def unusable_ids(self) -> Ids:
        return self.ids_where("unusable")

    def ids_without_crops(self) -> Ids:
        return self.ids_where("id NOT IN (SELECT id FROM crops)")

    def ids_at(self, paths: Sequence[str]) -> list[int]:
        """The images that have one of these stored paths."""
        return self.ids_where(f"path IN {LISTED}", [json.dumps(paths)]).tolist()

    def ids_under(self, prefix: str) -> list[int]:
        """The images whose stored path begins with `prefix`."""
        return self.ids_where("path > ? AND path < ?", [prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1)]).tolist()

    def ids(self) -> Ids:
        """All ids, rising."""
        return self.ids_where("1")

    def ids_where(self, where: str, values: Sequence[Any] = ()) -> Ids:
        """The ids of the images that meet an SQL condition, rising."""
        return np.fromiter(
            (row[0] for row in self.run(f"SELECT id FROM images WHERE {where} ORDER BY id", values)), np.int64
        )

    def last_id(self) -> int:
        return self.run("SELECT coalesce(max(id), 0) FROM images").fetchone()[0]

    def count(self, after: int = 0) -> int:
        """The number of images with an id above `after`."""
        return self.run("SELECT count(*) FROM images WHERE id > ?", (after,)).fetchone()[0]

    def count_exceeds(self, limit: int, only_usable: bool = False) -> bool:
        """Whether there are more images than that. It is quicker than counting them all."""
        where = "NOT unusable" if only_usable else "1"
        return bool(self.run(f"SELECT 1 FROM images WHERE {where} LIMIT 1 OFFSET ?", (limit,)).fetchone())

    def count_unnamed(self) -> int:
        """The number of usable images without an identity."""
        return self.run("SELECT count(*) FROM images WHERE identity = '' AND NOT unusable").fetchone()[0]

    def count_states(self) -> dict[str, int]:
        """How many images are confirmed, waiting and unusable."""
        totals = self.run("SELECT total(decided_by = 'person'), total(waiting), total(unusable) FROM images").fetchone()
        return dict(zip(("confirmed", "waiting", "unusable"), map(int, totals), strict=True))

    def usable_checksums(self) -> Ids:
        """(n, 2) the id of each usable image, rising, and a number that changes with its labels."""
        query = "SELECT group_concat(id || ' ' || coalesce(checksum, 0), ' ') FROM images WHERE NOT unusable"
        rows = np.fromstring(self.run(query).fetchone()[0] or "", np.int64, sep=" ").reshape(-1, 2)
        return rows[np.argsort(rows[:, 0], kind="stable")]

    def vectors(self, after: int = 0, among: Ids | None = None) -> Iterator[tuple[Ids, Vectors]]:
        """Blocks of ids (n,) and vectors (n, dimensions), by rising id: those above `after`, and in `among`."""
        if among is None:
            cursor = self.run("SELECT id, vector, checksum FROM vectors WHERE id > ? ORDER BY id", (after,))
        else:
            listed = json.dumps(among[among > after].tolist())
            cursor = self.run(f"SELECT id, vector, checksum FROM vectors WHERE id IN {LISTED} ORDER BY id", (listed,))
        while rows := cursor.fetchmany(max(min(_BLOCK, 2**24 // self.dimensions), 1)):
            ids, blobs, checksums = zip(*rows, strict=True)
            if checksums != tuple(map(schema.checksum, ids, blobs)):
                raise self.damaged("its vectors do not match their checksums")
            try:
                block = np.frombuffer(b"".join(blobs), "<f4").reshape(len(ids), self.dimensions)
            except (TypeError, ValueError) as error:
                raise sqlite3.DatabaseError("a vector has the wrong length") from error
            yield np.array(ids, np.int64), block


def _storable(fields: Mapping[str, Any]) -> dict[str, Any]:
    facts = fields.get("facts")
    return {**fields, "facts": facts.astype("<f4").tobytes()} if isinstance(facts, np.ndarray) else {**fields}
