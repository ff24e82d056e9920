"""The SQLite file that is a gallery's record. Everything else in the folder can be rebuilt or copied."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from crossview.data.dataset import Dataset
from crossview.data.times import moment
from crossview.features.base import Vectors
from crossview.runtime.errors import InputError
from crossview.runtime.files import atomic_path

Ids = NDArray[np.int64]

FORMAT_VERSION = 1
_WAIT_SECONDS = 900  # for another process's write, of which the longest is a large gallery's VACUUM
_BLOCK = 8192
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE state (
    model TEXT NOT NULL, dimensions INTEGER NOT NULL,
    revision INTEGER NOT NULL, removals INTEGER NOT NULL, scrubbed INTEGER NOT NULL
);
CREATE TABLE images (
    id INTEGER PRIMARY KEY AUTOINCREMENT, hash TEXT NOT NULL UNIQUE, path TEXT NOT NULL,
    identity TEXT NOT NULL, camera TEXT NOT NULL, track TEXT NOT NULL, time TEXT NOT NULL, moment REAL
);
CREATE INDEX by_identity ON images (identity);
CREATE TABLE vectors (id INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE, vector BLOB NOT NULL);
CREATE TABLE thumbnails (id INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE, jpeg BLOB NOT NULL);
"""
#: A list of any length as one JSON parameter.
_LISTED = "(SELECT value FROM json_each(?))"
#: Without an identity, a track is one individual, and otherwise each image is.
_INDIVIDUAL = "camera, track, CASE track WHEN '' THEN id END"


@dataclass(frozen=True)
class Entry:
    """One stored image. Unknown labels are ""."""

    id: int
    path: str
    identity: str
    camera: str
    track: str
    time: str


@dataclass(frozen=True)
class Filter:
    """Images without a time are left out by either bound."""

    cameras: tuple[str, ...] = ()
    since: str | None = None
    until: str | None = None

    def __bool__(self) -> bool:
        return self != Filter()

    def sql(self) -> tuple[str, list[Any]]:
        terms: dict[str, Any] = {}
        if self.cameras:
            terms[f"camera IN {_LISTED}"] = json.dumps(self.cameras)
        if self.since is not None:
            terms["moment >= ?"] = moment(self.since)
        if self.until is not None:
            terms["moment <= ?"] = moment(self.until, end_of_day=True)
        return " AND ".join(terms) or "1", list(terms.values())


def create(file: Path, fingerprint: str, dimensions: int) -> None:
    with _explained(file), atomic_path(file) as temporary, closing(sqlite3.connect(temporary)) as connection:
        connection.executescript(_SCHEMA)
        connection.execute("INSERT INTO state VALUES (?, ?, 0, 0, 0)", (fingerprint, dimensions))
        connection.commit()


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(
            f"Cannot use {file}: {error}. Nothing already stored is lost. Free the disk or the file, and run again."
        ) from error
    except sqlite3.DatabaseError as error:
        raise InputError(f"{file} is damaged ({error}). Restore it from a backup.") from error


@contextmanager
def transaction(file: Path, write: bool = False) -> Iterator["Record"]:
    """A consistent view. With `write`, all of its changes reach the disk or none does."""
    address = f"{file.absolute().as_uri()}?mode=rw"
    with (
        _explained(file),
        closing(sqlite3.connect(address, _WAIT_SECONDS, isolation_level=None, uri=True)) as connection,
    ):
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
            raise InputError(
                f"{file} has format version {version}, and this crossview reads {FORMAT_VERSION}. Upgrade crossview."
            )
        # The default rollback journal is deleted at each commit; a write-ahead log would keep erased rows.
        connection.executescript("PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA")
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield Record(connection)
        if connection.in_transaction:
            connection.execute("COMMIT")


class Record:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.run = connection.execute
        #: `revision` counts changes, `removals` the removals, and `scrubbed` those whose traces are gone.
        self.model, self.dimensions, self.revision, self.removals, self.scrubbed = self.run(
            "SELECT * FROM state"
        ).fetchone()

    def _changed(self, removal: bool = False) -> None:
        self.run("UPDATE state SET revision = revision + 1, removals = removals + ?", (removal,))

    def insert(self, hashes: Sequence[str], labels: Dataset, vectors: Vectors, thumbnails: Sequence[bytes]) -> int:
        """Returns how many of the hashes were new."""
        columns = (labels.paths, labels.identities, labels.cameras, labels.tracks, labels.times)
        # SQLite takes only valid Unicode, which a file name need not be.
        texts = ([text.encode(errors="replace").decode() for text in column.tolist()] for column in columns)
        rows, added = zip(*texts, strict=True), 0
        for image, row, vector, thumbnail in zip(hashes, rows, vectors, thumbnails, strict=True):
            if self.run("SELECT 1 FROM images WHERE hash = ?", (image,)).fetchone():
                continue
            when = moment(row[4]) if row[4] else None
            number = self.run("INSERT INTO images VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", (image, *row, when)).lastrowid
            self.run("INSERT INTO vectors VALUES (?, ?)", (number, vector.astype("<f4").tobytes()))
            if thumbnail:
                self.run("INSERT INTO thumbnails VALUES (?, ?)", (number, thumbnail))
            added += 1
        if added:
            self._changed()
        return added

    def delete(self, identity: str | None, ids: Sequence[int]) -> list[str]:
        """Returns the hashes of the images that went."""
        chosen = f"FROM images WHERE identity = ? OR id IN {_LISTED}", (identity, json.dumps(list(ids)))
        if hashes := [row[0] for row in self.run(f"SELECT hash {chosen[0]}", chosen[1])]:
            self.run(f"DELETE {chosen[0]}", chosen[1])
            self._changed(removal=True)
        return hashes

    def vacuum(self) -> None:
        """Rewrite the file, since moved rows can leave copies in the unused parts of pages. Ends the transaction."""
        self.run("COMMIT")
        self.run("VACUUM")
        self.run("UPDATE state SET scrubbed = ?", (self.removals,))

    def rename(self, old: str, new: str) -> int:
        self._changed()
        return self.run("UPDATE images SET identity = ? WHERE identity = ?", (new, old)).rowcount

    def identities_of(self, hashes: Sequence[str]) -> dict[str, str]:
        """For those of the hashes that are stored."""
        return dict(self.run(f"SELECT hash, identity FROM images WHERE hash IN {_LISTED}", (json.dumps(list(hashes)),)))

    def hashes_by_path(self) -> dict[str, str]:
        return dict(self.run("SELECT path, hash FROM images"))

    def counts(self, column: Literal["identity", "camera"]) -> dict[str, int]:
        return dict(self.run(f"SELECT {column}, count(*) FROM images GROUP BY 1 ORDER BY 1"))

    def identities(self, containing: str, offset: int, limit: int) -> list[tuple[str, int, int]]:
        query = "SELECT identity, count(*), min(id) FROM images WHERE instr(lower(identity), lower(?))"
        return self.run(f"{query} GROUP BY 1 ORDER BY 1 LIMIT ? OFFSET ?", (containing, limit, offset)).fetchall()

    def thumbnail(self, image_id: int) -> bytes | None:
        row = self.run("SELECT jpeg FROM thumbnails WHERE id = ?", (image_id,)).fetchone()
        return row and row[0]

    def _entries(self, where: str, values: Sequence[Any]) -> list[Entry]:
        return [
            Entry(*row)
            for row in self.run(f"SELECT id, path, identity, camera, track, time FROM images WHERE {where}", values)
        ]

    def entries_of(self, identity: str, offset: int, limit: int) -> list[Entry]:
        return self._entries("identity = ? ORDER BY id LIMIT ? OFFSET ?", (identity, limit, offset))

    def entries_by_id(self, ids: Sequence[int]) -> dict[int, Entry]:
        return {entry.id: entry for entry in self._entries(f"id IN {_LISTED}", [json.dumps(list(ids))])}

    def ids(self, chosen: Filter) -> Ids:
        where, values = chosen.sql()
        return np.fromiter(
            (row[0] for row in self.run(f"SELECT id FROM images WHERE {where} ORDER BY id", values)), np.int64
        )

    def count(self, after: int = 0) -> int:
        return self.run("SELECT count(*) FROM images WHERE id > ?", (after,)).fetchone()[0]

    def images_per_individual(self, chosen: Filter) -> Ids:
        where, values = chosen.sql()
        sizes = self.run(
            f"SELECT count(*) FROM images WHERE identity > '' AND {where} GROUP BY identity UNION ALL "
            f"SELECT count(*) FROM images WHERE identity = '' AND {where} GROUP BY {_INDIVIDUAL}",
            values * 2,
        )
        return np.fromiter((row[0] for row in sizes), np.int64)

    def strangers(self, count: int) -> Ids:
        """The first image of each of the first `count` identities."""
        rows = self.run("SELECT min(id) FROM images WHERE identity > '' GROUP BY identity LIMIT ?", (count,))
        return np.fromiter((row[0] for row in rows), np.int64)

    def vectors(self, after: int = 0, among: Ids | None = None) -> Iterator[tuple[Ids, Vectors]]:
        """In blocks, by rising id."""
        if among is None:
            cursor = self.run("SELECT id, vector FROM vectors WHERE id > ? ORDER BY id", (after,))
        else:
            listed = json.dumps(among[among > after].tolist())
            cursor = self.run(f"SELECT id, vector FROM vectors WHERE id IN {_LISTED} ORDER BY id", (listed,))
        while rows := cursor.fetchmany(max(min(_BLOCK, 2**24 // self.dimensions), 1)):
            ids, blobs = zip(*rows, strict=True)
            yield np.array(ids, np.int64), np.frombuffer(b"".join(blobs), "<f4").reshape(len(ids), -1)
