"""Reading and changing the rows of a gallery's record, inside one transaction."""

import json
import secrets
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossview.features.base import Vectors
from crossview.gallery import schema
from crossview.gallery.database import LISTED, connect
from crossview.matching.conditions import Facts, unknown_facts
from crossview.runtime.errors import InputError

Ids = NDArray[np.int64]
NameColumn = Literal["identity", "camera"]

_BLOCK = 2048
_ENTRY_COLUMNS = "id, path, identity, camera, track, time, span, photo, decided_by, waiting, unusable"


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


class IndexFile(NamedTuple):
    """The index that was built from this record: it holds the images up to `last_id`, as of `removals` removals."""

    removals: int
    last_id: int
    checksum: int

    @property
    def name(self) -> str:
        return f"index-{self.removals}-{self.last_id}.faiss"


@contextmanager
def transaction(file: Path, write: bool = False) -> Iterator["Record"]:
    """A consistent view of the record. With `write`, all of its changes reach the disk or none does."""
    with connect(file) as connection:
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version == 1 and write:
            schema.convert_to_format_2(connection)
            version = 2
        elif version == 1:
            schema.view_as_format_2(connection)
        yield Record(connection, file, version)
        connection.execute("COMMIT")


class Record:
    """The images, labels and vectors of a gallery. Names are compared exactly as they are stored."""

    def __init__(self, connection: sqlite3.Connection, file: Path, format_version: int) -> None:
        self.connection, self.run = connection, connection.execute
        self.file, self.format_version = file, format_version
        columns = "model, dimensions, revision, removals, scrubbed, vectors_stamp, migrating"
        if (state := self.run(f"SELECT {columns} FROM state").fetchone()) is None:
            raise sqlite3.DatabaseError("it names no model")
        #: `model` is a fingerprint. `revision` counts changes, `removals` the removals, and `scrubbed` the
        #: removals whose traces are gone from the files.
        self.model, self.dimensions, self.revision, self.removals, self.scrubbed = state[:5]
        #: A random number that changes with the vectors; and the highest id that `migration` has yet to see.
        self.vectors_stamp, self.migrating = state[5:]

    def damaged(self, problem: str) -> InputError:
        """The error for damage to single rows."""
        return InputError(
            f"The gallery is damaged: {problem}. Run: crossview gallery check {self.file.parent} --repair"
        )

    def mark_changed(self, removal: bool = False, vectors: bool = False) -> None:
        """Tell readers that what they have cached is out of date. Call it once per change of images."""
        self.run("UPDATE state SET revision = revision + 1, removals = removals + ?", (removal,))
        self.revision, self.removals = self.revision + 1, self.removals + removal
        if removal or vectors:
            self.vectors_stamp = secrets.randbits(63)
            self.run("UPDATE state SET vectors_stamp = ?", (self.vectors_stamp,))

    def set_model(self, fingerprint: str, dimensions: int) -> None:
        """Name the model of the vectors, which have just been replaced. That outdates any index."""
        self.run("UPDATE state SET model = ?, dimensions = ?", (fingerprint, dimensions))
        self.run("DROP TABLE IF EXISTS index_file")
        self.model, self.dimensions = fingerprint, dimensions
        self.mark_changed(vectors=True)

    def insert_row(self, table: str, **values: Any) -> int:
        """Add a row with its checksum, and return its id."""
        return self.run(_insert_statement(table), values).lastrowid or 0

    def update_row(self, table: str, row_id: int, values: Mapping[str, Any]) -> None:
        """Set some columns of a row. A damaged row keeps a wrong checksum, so that `check` still finds it."""
        old = schema.CHECKED[table]
        new = ", ".join(f":{column}" if column in values else column for column in old.split(", "))
        assignments = "".join(f"{column} = :{column}, " for column in values)
        checksum = f"CASE WHEN checksum = checksum({old}) THEN checksum({new}) ELSE -1 END"
        self.run(f"UPDATE {table} SET {assignments}checksum = {checksum} WHERE id = :id", {"id": row_id, **values})

    def checked_rows(self, table: str, where: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        """The `schema.CHECKED` columns of the rows that meet an SQL condition. Damaged rows are an error."""
        rows = self.run(f"SELECT {schema.CHECKED[table]}, checksum FROM {table} WHERE {where}", values).fetchall()
        if any(row[-1] not in (None, schema.checksum(*row[:-1])) for row in rows):  # format 1 has no checksums
            raise self.damaged(f"its {table.replace('_', ' ')} do not match their checksums")
        return [row[:-1] for row in rows]

    def insert(self, fields: Mapping[str, Any], vector: Vectors, thumbnail: bytes, crop: bytes) -> int:
        """Store one image, and return its id. `fields` has the columns of `schema.CHECKED["images"]`."""
        image_id = self.insert_row("images", **_storable(fields))
        self.set_vector(image_id, vector)
        if thumbnail:
            self.set_thumbnail(image_id, thumbnail)
        if crop:
            self.set_crop(image_id, crop)
        return image_id

    def _set_blob(self, table: str, image_id: int, content: bytes) -> None:
        values = image_id, content, schema.checksum(image_id, content)
        self.run(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)", values)

    def set_vector(self, image_id: int, vector: Vectors, table: str = "vectors") -> None:
        self._set_blob(table, image_id, vector.astype("<f4").tobytes())

    def set_thumbnail(self, image_id: int, jpeg: bytes) -> None:
        self._set_blob("thumbnails", image_id, jpeg)

    def set_crop(self, image_id: int, content: bytes) -> None:
        self._set_blob("crops", image_id, content)

    def update(self, image_id: int, fields: Mapping[str, Any]) -> None:
        """Set some of the fields that `insert` takes."""
        self.update_row("images", image_id, _storable(fields))

    def fields(self, image_id: int, names: Iterable[str]) -> dict[str, Any]:
        """The present values of some of those fields."""
        row = self.run(f"SELECT {', '.join(names := list(names))} FROM images WHERE id = ?", (image_id,)).fetchone()
        return dict(zip(names, row, strict=True))

    def delete(self, ids: Sequence[int]) -> None:
        """Delete images, with every row that refers to them."""
        self.run(f"DELETE FROM images WHERE id IN {LISTED}", [json.dumps(ids)])
        self.mark_changed(removal=True)

    @cached_property
    def index_file(self) -> IndexFile | None:
        """The index that belongs to this record, if one was built since the last removal."""
        if not self.run("SELECT 1 FROM sqlite_master WHERE name = 'index_file'").fetchone():
            return None
        query = "SELECT removals, last_id, checksum FROM index_file WHERE removals = ?"
        row = self.run(query, (self.removals,)).fetchone()
        return row and IndexFile(*row)

    def set_index_file(self, file: IndexFile) -> None:
        self.run("CREATE TABLE IF NOT EXISTS index_file (removals INTEGER, last_id INTEGER, checksum INTEGER)")
        self.run("DELETE FROM index_file")
        self.run("INSERT INTO index_file (removals, last_id, checksum) VALUES (?, ?, ?)", file)
        self.index_file = file

    def hashes(self, ids: Sequence[int]) -> dict[int, str]:
        """By id, the content hashes of the pictures as they were given."""
        return dict(self.run(f"SELECT id, hash FROM images WHERE id IN {LISTED}", [json.dumps(ids)]))

    def complete_hashes(self, column: Literal["hash", "path"], values: Sequence[str]) -> list[str]:
        """The hashes of the images that have one of these values, and a crop. The others are worth reading again."""
        query = f"SELECT hash FROM images JOIN crops USING (id) WHERE {column} IN {LISTED}"
        return [found for (found,) in self.run(query, [json.dumps(values)])]

    def reused_paths(self, after: int) -> list[str]:
        """The paths of images with an id above `after` that an earlier image has too."""
        query = "SELECT DISTINCT path FROM images WHERE +id <= ? AND path IN (SELECT path FROM images WHERE id > ?)"
        return [path for (path,) in self.run(query, (after, after))]

    def has_name(self, column: NameColumn, name: str) -> bool:
        query = f"SELECT 1 FROM images WHERE {column} IN {LISTED} LIMIT 1"  # JSON also takes text that is not UTF-8
        return bool(self.run(query, [json.dumps([name])]).fetchone())

    def names(self, column: NameColumn) -> list[str]:
        """The names in use, in order."""
        return sorted(name for (name,) in self.run(f"SELECT DISTINCT {column} FROM images") if name)

    def counts(self, column: NameColumn) -> dict[str, int]:
        """The number of images under each name, "" included, in order of name."""
        return dict(self.run(f"SELECT {column}, count(*) FROM images GROUP BY {column} ORDER BY {column}"))

    def identities(self, containing: str, offset: int, limit: int) -> list[tuple[str, int, int]]:
        """(name, number of images, id of the first image) in order of name. `containing` ignores case and accents."""
        self.connection.create_function("folded", 1, _folded, deterministic=True)
        return self.run(
            "SELECT identity, count(*), min(id) FROM images GROUP BY identity "
            "HAVING :text = '' OR instr(folded(min(identity)), :text) ORDER BY identity LIMIT :limit OFFSET :offset",
            {"text": _folded(containing), "limit": limit, "offset": offset},
        ).fetchall()

    def thumbnail(self, image_id: int) -> bytes | None:
        return next((jpeg for _, jpeg in self.checked_rows("thumbnails", "id = ?", [image_id])), None)

    def crop(self, image_id: int) -> bytes | None:
        return next((content for _, content in self.checked_rows("crops", "id = ?", [image_id])), None)

    def picture(self, image_id: int) -> bytes | None:
        """The best stored copy of an image: its crop, or else its thumbnail."""
        return self.crop(image_id) or self.thumbnail(image_id)

    def facts(self, ids: Sequence[int] | Ids) -> Facts:
        """(len(ids), len(FACTS)) the `picture_facts` of these images, with NaN where they are not known."""
        wanted, facts = np.asarray(ids).tolist(), unknown_facts(len(ids))
        query = f"SELECT id, facts FROM images WHERE length(facts) = ? AND id IN {LISTED}"
        stored = dict(self.run(query, [4 * facts.shape[1], json.dumps(wanted)]))
        rows = [row for row, image_id in enumerate(wanted) if image_id in stored]
        facts[rows] = np.frombuffer(b"".join(stored[wanted[row]] for row in rows), "<f4").reshape(-1, facts.shape[1])
        return facts

    def entries(self, where: str = "1 ORDER BY id", values: Sequence[Any] = ()) -> list[Entry]:
        """The images that meet an SQL condition."""
        rows = self.run(f"SELECT {_ENTRY_COLUMNS} FROM images WHERE {where}", values)
        return [
            Entry(*labels, span=span, photo=photo, decided_by=decided_by, waiting=bool(waits), unusable=bool(unusable))
            for *labels, span, photo, decided_by, waits, unusable in rows
        ]

    def entries_of(self, identities: Sequence[str], offset: int = 0, limit: int = -1) -> list[Entry]:
        where = f"identity IN {LISTED} ORDER BY id LIMIT ? OFFSET ?"
        return self.entries(where, (json.dumps(identities), limit, offset))

    def entries_by_id(self, ids: Sequence[int]) -> dict[int, Entry]:
        return {entry.id: entry for entry in self.entries(f"id IN {LISTED}", [json.dumps(ids)])}

    def entry_with_hash(self, image_hash: str) -> Entry | None:
        return next(iter(self.entries("hash = ?", [image_hash])), None)

    def ids(self, where: str = "1", values: Sequence[Any] = ()) -> Ids:
        """The ids of the images that meet an SQL condition, rising."""
        return _integers(self.run(f"SELECT id FROM images WHERE {where} ORDER BY id", values))

    def last_id(self) -> int:
        return self.run("SELECT coalesce(max(id), 0) FROM images").fetchone()[0]

    def count(self, after: int = 0) -> int:
        """The number of images with an id above `after`."""
        return self.run("SELECT count(*) FROM images WHERE id > ?", (after,)).fetchone()[0]

    def count_exceeds(self, limit: int) -> bool:
        """Whether there are more images than that. It is quicker than counting them all."""
        return bool(self.run("SELECT 1 FROM images LIMIT 1 OFFSET ?", (limit,)).fetchone())

    def individuals(self, where: str, values: Sequence[Any]) -> tuple[Ids, Ids, NDArray[np.bool_]]:
        """Among the images that meet an SQL condition: each individual's first id, count, and whether it is named.

        Without an identity each track is one individual, keyed as in `Dataset.track_codes`, and so is each other image.
        """
        rows = self.run(
            f"SELECT min(id), count(*), 1 FROM images WHERE identity > '' AND {where} GROUP BY identity UNION ALL "
            f"SELECT min(id), count(*), 0 FROM images WHERE identity = '' AND {where} "
            "GROUP BY camera, track, CASE track WHEN '' THEN id END",
            [*values, *values],
        )
        firsts, counts, named = np.fromiter(rows, np.dtype((np.int64, 3))).T
        return firsts, counts, named > 0

    def vectors(self, after: int = 0, among: Ids | None = None) -> Iterator[tuple[Ids, Vectors]]:
        """Blocks of ids (n,) and vectors (n, dimensions), by rising id: those above `after`, and in `among`."""
        if among is None:
            cursor = self.run("SELECT id, vector, checksum FROM vectors WHERE id > ? ORDER BY id", (after,))
        else:
            listed = json.dumps(among[among > after].tolist())
            cursor = self.run(f"SELECT id, vector, checksum FROM vectors WHERE id IN {LISTED} ORDER BY id", (listed,))
        while rows := cursor.fetchmany(max(min(_BLOCK, 2**24 // self.dimensions), 1)):
            ids, blobs, checksums = zip(*rows, strict=True)
            if self.format_version > 1 and checksums != tuple(map(schema.checksum, ids, blobs)):
                raise self.damaged("its vectors do not match their checksums")
            try:
                block = np.frombuffer(b"".join(blobs), "<f4").reshape(len(ids), self.dimensions)
            except (TypeError, ValueError) as error:
                raise sqlite3.DatabaseError("a vector has the wrong length") from error
            yield np.array(ids, np.int64), block


def _folded(text: str) -> str:
    return "".join(mark for mark in unicodedata.normalize("NFKD", text).casefold() if not unicodedata.combining(mark))


@cache
def _insert_statement(table: str) -> str:
    columns = schema.CHECKED[table]
    values = ", ".join(f":{column}" for column in columns.split(", "))
    return f"INSERT INTO {table} ({columns}, checksum) VALUES ({values}, checksum({values}))"


def _storable(fields: Mapping[str, Any]) -> dict[str, Any]:
    facts = fields.get("facts")
    return {**fields, "facts": facts.astype("<f4").tobytes()} if isinstance(facts, np.ndarray) else {**fields}


def _integers(rows: Iterable[tuple[int]]) -> Ids:
    return np.fromiter((number for (number,) in rows), np.int64)
