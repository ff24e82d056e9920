"""The files of a gallery: creating them, noticing damage, and telling them from a user's own files."""

import os
import re
import secrets
import shutil
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from crossview.gallery.store import connection, history
from crossview.gallery.store.images import Record
from crossview.model.model import Model, as_model, is_ready_name, load
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath, atomic_path, remove_leftovers, when_unused
from crossview.runtime.messages import Hint
from crossview.runtime.outputs import GALLERY_LOCK, GALLERY_MODEL, GALLERY_RECORD
from crossview.runtime.progress import log
from crossview.runtime.registry import READY_MODELS

_PRIVATE = 0o600
#: A writer that waits tries this often, so that it gets in between the batches of a long job.
_POLL_SECONDS = 0.005
_INDEX = re.compile(r"index-(0|[1-9][0-9]*)-[1-9][0-9]*\.faiss")
_KEPT_MODEL = re.compile(r"model-[0-9a-f]{32}\.model")
_PART = re.compile(rf"gallery\.(model|sqlite|sqlite-journal)|{_INDEX.pattern}|{_KEPT_MODEL.pattern}")
#: A folder of crops that are lent to a training run.
_LOAN = re.compile(r"\.crops-[0-9a-f]{16}")
#: The file in it that the run keeps locked while it lives.
LOAN_LOCK = ".lock"
#: The temporary files that a killed crossview 0.1 left. They may show someone who is erased.
_SCRATCH = re.compile(rf"\.({_PART.pattern})\.[0-9a-f]{{8}}\.tmp(-journal)?")


class OtherModelError(InputError):
    """Vectors are not from the gallery's model, which may have been upgraded since they were made."""


class StaleError(InputError):
    """An action was based on a state of the gallery that has changed since. Nothing was done."""


class WritersLock:
    """The lock on which a gallery's writers take turns. A thread may take it again while it holds it."""

    def __init__(self, gallery: Path) -> None:
        self._gallery, self.file_lock = gallery, FileLock(gallery / GALLERY_LOCK)

    def __enter__(self) -> Self:
        try:
            self.file_lock.acquire(connection.QUIET_WAIT_SECONDS, _POLL_SECONDS)
        except Timeout:
            connection.announce_wait(self._gallery)
            self.file_lock.acquire(poll_interval=_POLL_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        self.file_lock.release()


def _ready_name(model: Model | StrPath | None) -> str:
    """The name of a ready model, be it loaded or not; or "" for any other."""
    if isinstance(model, Model):
        return model.method if model.method in READY_MODELS and not (model.training_hashes or model.learnt_from) else ""
    return str(model).lower() if model is not None and is_ready_name(model) else ""


def file_stamp(file: Path) -> tuple[int, ...]:
    """Changes whenever the file is written or replaced."""
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Folder:
    """A gallery's folder. With a `model`, a new gallery is created, and a lost copy of that model is restored."""

    def __init__(self, path: Path, model: Model | None) -> None:
        self.path, self.model_file, self.record_file = path, path / GALLERY_MODEL, path / GALLERY_RECORD
        self.lock = WritersLock(path)
        self._open = threading.local()
        self._loaded: tuple[object, Model] | None = None
        if not self.record_file.is_file():
            self._create(model)
        if model is not None:
            self._accept(model)
            return
        with self.read():
            if not self.model_file.is_file():
                raise self._model_error("is missing")

    @classmethod
    def open(cls, path: Path, model: Model | StrPath | None) -> Self:
        """A gallery that began with a ready model keeps it, though a later release may define that name otherwise."""
        if name := _ready_name(model):
            with suppress(InputError):
                own = (folder := cls(path, None)).model
                if _ready_name(own) == name and own.fingerprint != getattr(model, "fingerprint", None):
                    return folder
        return cls(path, None if model is None else as_model(model))

    def _create(self, model: Model | None) -> None:
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise InputError(
                f"{self.path} is a file or a broken link, and a gallery is a folder. Give the gallery's folder."
            )
        names = sorted(file.name for file in self.path.glob("*"))
        # The record is written first, so any other part without it means that it was lost.
        if any(map(_PART.fullmatch, names)) and not self.record_file.is_file():
            raise connection.missing_record(self.record_file)
        if model is None:
            raise InputError(
                f"There is no gallery at {self.path}.",
                Hint("To begin one", "gallery add", (self.path, "IMAGES..."), "--model MODEL"),
            )
        if others := [name for name in names if not name.startswith((".", "gallery.", "index-"))]:
            raise InputError(f"{self.path} is not a gallery, and holds {others[0]}. Give a new or empty folder.")
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        (self.path / GALLERY_LOCK).touch(_PRIVATE)
        with self.lock:
            if not self.record_file.is_file():
                self._start(model)

    def _start(self, model: Model) -> None:
        with self.replacing(self.record_file) as temporary:
            connection.create(temporary, model.fingerprint, model.dimensions)
        self.save_model(model)

    def _accept(self, model: Model) -> None:
        """Check that `model` is this gallery's, and put it in place of a missing or damaged copy."""
        if not self.model_file.exists():
            with self.lock:
                with self.read() as record:
                    never_used = record.revision == 0
                if never_used and not self.model_file.exists():  # the creation was interrupted
                    self._start(model)
        with self.read() as record:
            self.check_fingerprint(record, model.fingerprint)
        try:
            own = self.model
        except InputError:
            self._restore(model)
            return
        if own.calibration != model.calibration:
            log.warning("The gallery keeps its own calibration. To change that, run: crossview calibrate GALLERY DATA")

    def _restore(self, model: Model) -> None:
        with self.lock:
            with suppress(InputError):  # an intact model that was saved over the gallery's may be the only copy
                if (other := load(self.model_file).fingerprint) == model.fingerprint:
                    return
                kept = self.model_file.replace(self.path / f"other-{other[:12]}.model")
                log.warning("%s was another model, which is now at %s.", self.model_file, kept)
            self.save_model(model)
        log.warning(
            "Restored %s. If you had recalibrated the gallery, run `crossview calibrate` again.", self.model_file
        )

    def _model_error(self, problem: str) -> InputError:
        return InputError(
            f"The gallery is damaged: {self.model_file} {problem}. Its images are safe.",
            Hint("To restore the model that it was made with", "gallery reindex", (self.path,), "--model MODEL"),
        )

    def check_fingerprint(self, record: Record, fingerprint: str) -> None:
        """Refuse any model but the one that made the record's vectors."""
        if fingerprint != record.model:
            raise OtherModelError(
                f"{self.path} holds the vectors of another model, and the two cannot be compared. "
                "Use the gallery's own model.",
                Hint("To change that", "gallery upgrade", (self.path,), "--model MODEL"),
            )

    def _kept_file(self, fingerprint: str) -> Path:
        return self.path / f"model-{fingerprint[:32]}.model"

    @property
    def model(self) -> Model:
        """The gallery's model. It is read again when it has changed."""
        with self.read() as record:
            return self.model_of(record)

    def model_of(self, record: Record) -> Model:
        """The model that made the vectors of `record`. No upgrade can commit while that is open.

        Just after an upgrade's commit, the new model is still in the file that is named after it.
        """
        kept = self._kept_file(record.model)
        with suppress(InputError, FileNotFoundError):  # it can be moved to its usual place at any moment
            return self._load(kept, record.model)
        if not self.model_file.is_file():
            raise self._model_error("is missing")
        try:
            return self._load(self.model_file, record.model)
        except InputError as error:
            raise self._model_error(str(error)) from error

    def _load(self, file: Path, fingerprint: str) -> Model:
        stamp = file_stamp(file), fingerprint
        if (loaded := self._loaded) is None or loaded[0] != stamp:
            try:
                model = load(file)
            except InputError as error:
                raise InputError(f"cannot be loaded ({str(error).rstrip('.')})") from error
            if model.fingerprint != fingerprint:
                raise InputError("is another model than the one that made its vectors")
            loaded = self._loaded = stamp, model
        return loaded[1]

    def kept_model(self, fingerprint: str) -> Model:
        """A model that the history names."""
        file = self._kept_file(fingerprint)
        with suppress(InputError):
            if (model := load(file)).fingerprint == fingerprint:
                return model
        raise InputError(
            f"The earlier model, {file}, is missing or damaged. Restore that file from a backup.",
            Hint("To go back to a copy of the model instead", "gallery upgrade", (self.path,), "--model MODEL"),
        )

    def keep_models(self, *models: Model) -> None:
        """Save models under their own names, so that either can be found whether or not an upgrade commits."""
        for model in models:
            with self.replacing(self._kept_file(model.fingerprint)) as temporary:
                temporary.write_bytes(model.to_bytes())

    def settle_models(self) -> None:
        """Move the model to its usual place, and delete those that undo cannot need. The caller holds the lock."""
        if not (files := [file for file in self.path.iterdir() if _KEPT_MODEL.fullmatch(file.name)]):
            return
        with self.read() as record:
            own, needed = self._kept_file(record.model), set(map(self._kept_file, history.kept_models(record)))
        for file in files:
            if file == own:
                file.replace(self.model_file)
            elif file not in needed:
                file.unlink()

    def save_model(self, model: Model) -> None:
        """Replace the stored copy of the gallery's own model, say to recalibrate it."""
        with self.lock:
            with self.read() as record:
                self.check_fingerprint(record, model.fingerprint)
            self.settle_models()
            with self.replacing(self.model_file) as temporary:
                temporary.write_bytes(model.to_bytes())

    @property
    def in_transaction(self) -> bool:
        """Whether this thread is reading or changing the record."""
        return getattr(self._open, "record", None) is not None

    @contextmanager
    def read(self) -> Iterator[Record]:
        """A consistent view of the record. Inside another transaction of this thread, it is that one."""
        if self.in_transaction:
            yield self._open.record  # a second connection would wait for a writer that is waiting for the first
        else:
            with self._transaction(write=False) as record:
                yield record

    @contextmanager
    def write(self) -> Iterator[Record]:
        """A transaction that changes the record, under the writers' lock."""
        if self.in_transaction:
            raise RuntimeError("A gallery cannot begin a change while this thread is reading it or making another.")
        with self.lock, self._transaction(write=True) as record:
            yield record

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[Record]:
        with Record.begin(self.record_file, write) as record:
            self._open.record = record
            try:
                yield record
            finally:
                self._open.record = None

    @contextmanager
    def replacing(self, file: Path) -> Iterator[Path]:
        """`atomic_path` for a part of the gallery. A new part is as private, or as shared, as the record."""
        record = self.record_file.stat() if self.record_file.exists() else None
        with atomic_path(file, stat.S_IMODE(record.st_mode) if record else _PRIVATE) as temporary:
            if record and sys.platform != "win32":
                with suppress(OSError):  # the user need not be in that group
                    os.chown(temporary, -1, record.st_gid)
            yield temporary

    def delete_indexes(self, keep: str | None = None) -> None:
        """Delete every index but the one named `keep`. The caller holds the lock."""
        for file in self.path.iterdir():
            if _INDEX.fullmatch(file.name) and file.name != keep:
                when_unused(partial(file.unlink, missing_ok=True))

    def delete_leftovers(self) -> None:
        """Delete what killed runs left behind. The caller holds the lock."""
        remove_leftovers(self.path)
        self.settle_models()
        for file in self.path.iterdir():
            if _SCRATCH.fullmatch(file.name):
                file.unlink(missing_ok=True)
        for loan in self.loans():
            with suppress(Timeout):
                with FileLock(loan / LOAN_LOCK).acquire(blocking=False):
                    pass
                shutil.rmtree(loan, ignore_errors=True)

    def loans(self) -> list[Path]:
        """The folders of crops that are lent to training runs, and of uploads that are being read."""
        return [path for path in self.path.iterdir() if _LOAN.fullmatch(path.name) and path.is_dir()]

    @contextmanager
    def private_folder(self) -> Iterator[Path]:
        """An empty folder for such files, until the block ends. If the process is killed, it is a leftover."""
        with self.lock:
            self.delete_leftovers()
            (place := self.path / f".crops-{secrets.token_hex(8)}").mkdir(0o700)
            (held := FileLock(place / LOAN_LOCK)).acquire()
        try:
            yield place
        finally:
            held.release()
            shutil.rmtree(place, ignore_errors=True)

    def foreign_files(self) -> tuple[str, ...]:
        """The names in the folder that are no part of the gallery. The caller holds the lock."""
        names = sorted(file.name for file in self.path.iterdir())
        return tuple(
            name for name in names if not (name == GALLERY_LOCK or _PART.fullmatch(name) or _LOAN.fullmatch(name))
        )
