"""Reading and changing the rows of a gallery's record, inside one transaction."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossview.features.base import Vectors
from crossview.gallery.database import LISTED, connect

Ids = NDArray[np.int64]
NameColumn = Literal["identity", "camera"]

_BLOCK = 8192
_ENTRY_COLUMNS = "id, path, identity, camera, track, time"


@dataclass(frozen=True)
class Entry:
    """One stored image. Unknown labels are ""."""

    id: int
    path: str
    identity: str
    camera: str
    track: str
    time: str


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
        yield Record(connection)
        connection.execute("COMMIT")


class Record:
    """The images, labels and vectors of a gallery. Names are compared exactly as they are stored."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection, self.run = connection, connection.execute
        state = self.run("SELECT model, dimensions, revision, removals, scrubbed FROM state").fetchone()
        if state is None:
            raise sqlite3.DatabaseError("it names no model")
        #: `model` is a fingerprint. `revision` counts changes, `removals` the removals, and `scrubbed` the
        #: removals whose traces are gone from the files.
        self.model, self.dimensions, self.revision, self.removals, self.scrubbed = state

    def mark_changed(self, removal: bool = False) -> None:
        """Tell readers that what they have cached is out of date. Call it once per change of images."""
        self.run("UPDATE state SET revision = revision + 1, removals = removals + ?", (removal,))
        self.revision, self.removals = self.revision + 1, self.removals + removal

    def insert(self, image_hash: str, fields: Mapping[str, Any], vector: Vectors, thumbnail: bytes) -> None:
        """Store one image. `fields` has its path, identity, camera, track, time and moment."""
        image_id = self.run(
            "INSERT INTO images (hash, path, identity, camera, track, time, moment) "
            "VALUES (:hash, :path, :identity, :camera, :track, :time, :moment)",
            {"hash": image_hash, **fields},
        ).lastrowid
        self.run("INSERT INTO vectors (id, vector) VALUES (?, ?)", (image_id, vector.astype("<f4").tobytes()))
        if thumbnail:
            self.run("INSERT INTO thumbnails (id, jpeg) VALUES (?, ?)", (image_id, thumbnail))

    def update(self, image_id: int, fields: Mapping[str, Any]) -> None:
        """Set some of the fields that `insert` takes."""
        assignments = ", ".join(f"{column} = :{column}" for column in fields)
        self.run(f"UPDATE images SET {assignments} WHERE id = :id", {"id": image_id, **fields})

    def delete(self, identities: Sequence[str], ids: Sequence[int]) -> list[str]:
        """Delete the images with any of these identities or ids, and return their hashes."""
        chosen = f"FROM images WHERE identity IN {LISTED} OR id IN {LISTED}"
        values = json.dumps(identities), json.dumps(ids)
        hashes = [image_hash for (image_hash,) in self.run(f"SELECT hash {chosen}", values)]
        self.run(f"DELETE {chosen}", values)
        self.mark_changed(removal=True)
        return hashes

    def rename(self, old: Sequence[str], new: str) -> int:
        """Returns how many images changed."""
        self.mark_changed()
        return self.run(f"UPDATE images SET identity = ? WHERE identity IN {LISTED}", (new, json.dumps(old))).rowcount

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

    def known_hashes(self, hashes: Sequence[str]) -> list[str]:
        """Those of the hashes that are stored."""
        return [found for (found,) in self.run(f"SELECT hash FROM images WHERE hash IN {LISTED}", [json.dumps(hashes)])]

    def hashes_at(self, paths: Sequence[str]) -> list[str]:
        """The hashes of the images that were added from these paths."""
        return [found for (found,) in self.run(f"SELECT hash FROM images WHERE path IN {LISTED}", [json.dumps(paths)])]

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
        """(name, number of images, id of the first image) in order of name."""
        return self.run(
            "SELECT identity, count(*), min(id) FROM images WHERE instr(lower(identity), lower(?)) "
            "GROUP BY identity ORDER BY identity LIMIT ? OFFSET ?",
            (containing, limit, offset),
        ).fetchall()

    def thumbnail(self, image_id: int) -> bytes | None:
        row = self.run("SELECT jpeg FROM thumbnails WHERE id = ?", (image_id,)).fetchone()
        return row and row[0]

    def _entries(self, where: str, values: Sequence[Any]) -> list[Entry]:
        return [Entry(*row) for row in self.run(f"SELECT {_ENTRY_COLUMNS} FROM images WHERE {where}", values)]

    def entries_of(self, identities: Sequence[str], offset: int, limit: int) -> list[Entry]:
        where = f"identity IN {LISTED} ORDER BY id LIMIT ? OFFSET ?"
        return self._entries(where, (json.dumps(identities), limit, offset))

    def entries_by_id(self, ids: Sequence[int]) -> dict[int, Entry]:
        return {entry.id: entry for entry in self._entries(f"id IN {LISTED}", [json.dumps(ids)])}

    def entry_with_hash(self, image_hash: str) -> Entry | None:
        return next(iter(self._entries("hash = ?", [image_hash])), None)

    def ids(self, where: str = "1", values: Sequence[Any] = ()) -> Ids:
        """The ids of the images that meet an SQL condition, rising."""
        return _integers(self.run(f"SELECT id FROM images WHERE {where} ORDER BY id", values))

    def last_id(self) -> int:
        return self.run("SELECT coalesce(max(id), 0) FROM images").fetchone()[0]

    def count(self, after: int = 0) -> int:
        """The number of images with an id above `after`."""
        return self.run("SELECT count(*) FROM images WHERE id > ?", (after,)).fetchone()[0]

    def images_per_individual(self, where: str, values: Sequence[Any]) -> Ids:
        """Among the images that meet an SQL condition, how many each individual has.

        Without an identity each track is one individual, keyed as in `Dataset.track_codes`, and so is each other image.
        """
        return _integers(
            self.run(
                f"SELECT count(*) FROM images WHERE identity > '' AND {where} GROUP BY identity UNION ALL "
                f"SELECT count(*) FROM images WHERE identity = '' AND {where} "
                "GROUP BY camera, track, CASE track WHEN '' THEN id END",
                [*values, *values],
            )
        )

    def one_image_per_identity(self, count: int) -> Ids:
        """The id of the first image of each of the first `count` identities."""
        return _integers(self.run("SELECT min(id) FROM images WHERE identity > '' GROUP BY identity LIMIT ?", (count,)))

    def vectors(self, after: int = 0, among: Ids | None = None) -> Iterator[tuple[Ids, Vectors]]:
        """Blocks of ids (n,) and vectors (n, dimensions), by rising id: those above `after`, and in `among`."""
        if among is None:
            cursor = self.run("SELECT id, vector FROM vectors WHERE id > ? ORDER BY id", (after,))
        else:
            listed = json.dumps(among[among > after].tolist())
            cursor = self.run(f"SELECT id, vector FROM vectors WHERE id IN {LISTED} ORDER BY id", (listed,))
        while rows := cursor.fetchmany(max(min(_BLOCK, 2**24 // self.dimensions), 1)):
            ids, blobs = zip(*rows, strict=True)
            try:
                block = np.frombuffer(b"".join(blobs), "<f4").reshape(len(ids), self.dimensions)
            except (TypeError, ValueError) as error:
                raise sqlite3.DatabaseError("a vector has the wrong length") from error
            yield np.array(ids, np.int64), block


def _integers(rows: Iterable[tuple[int]]) -> Ids:
    return np.fromiter((number for (number,) in rows), np.int64)
