"""A folder of embedded images that stands alone: its model, its record and, when large, its index."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import ArrayLike

from crossview.data.dataset import Dataset
from crossview.data.images import ImageLike
from crossview.data.labels import codes_or_apart
from crossview.data.names import clean_name
from crossview.data.reading import gather
from crossview.data.survey import survey
from crossview.data.times import moment
from crossview.evaluation.distances import pool
from crossview.features.base import Vectors
from crossview.features.cache import FeatureCache
from crossview.gallery import record as records
from crossview.gallery.index import Index
from crossview.gallery.record import Entry, Filter, Record
from crossview.gallery.searching import MAX_TOP, Answer, Scope, Search
from crossview.matching.calibration import Calibration, check_false_alarm
from crossview.model.batch import EmbeddedBatch, embed_batch
from crossview.model.model import Model, load
from crossview.runtime import defaults
from crossview.runtime.errors import InputError, require
from crossview.runtime.files import StrPath, atomic_path
from crossview.runtime.progress import counted, log, task
from crossview.runtime.resources import batches

Images = ImageLike | Iterable[ImageLike] | Dataset

_MODEL, _RECORD, _LOCK = "gallery.model", "gallery.sqlite", "gallery.lock"


@dataclass(frozen=True)
class Added:
    added: int
    already_there: int


@dataclass(frozen=True)
class Removed:
    images: int
    #: How many of them trained the model, which only training again can undo.
    trained_the_model: int

    @property
    def caveat(self) -> str | None:
        if not self.trained_the_model:
            return None
        return (
            f"{self.trained_the_model} of those images trained the model, whose weights still derive from them. "
            "To undo that, train again without them and start a new gallery."
        )


class Gallery:
    """Open the gallery in `folder`, or create it there if a `model` is given.

    Any number of threads and processes may use one gallery at once.
    """

    def __init__(self, folder: StrPath, model: Model | StrPath | None = None) -> None:
        require("faiss", "gallery")
        self.folder = Path(folder)
        self._index, self._lock = Index(self.folder), FileLock(self.folder / _LOCK)
        self._model: tuple[int, Model] | None = None
        self._scope: tuple[object, Scope] | None = None
        given = model if model is None or isinstance(model, Model) else load(model)
        if not (self.folder / _RECORD).is_file():
            self._create(given)
        with self._read() as record:
            if given is not None:
                self._check_model(record, given.fingerprint)
        if given is not None and given.calibration != self.model.calibration:
            log.warning("The gallery keeps its own calibration. To change that, run: crossview calibrate GALLERY DATA")

    def _create(self, model: Model | None) -> None:
        if model is None:
            raise InputError(f"There is no gallery at {self.folder}. The first `gallery add` needs --model MODEL.")
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if others := [file for file in self.folder.iterdir() if not file.name.startswith((".", "gallery.", "index-"))]:
            raise InputError(f"{self.folder} is not a gallery, and holds {others[0].name}. Give a new or empty folder.")
        with self._lock:
            if not (self.folder / _RECORD).is_file():
                self._save(model)
                records.create(self.folder / _RECORD, model.fingerprint, model.dimensions)

    def _save(self, model: Model) -> None:
        with atomic_path(self.folder / _MODEL) as temporary:
            temporary.write_bytes(model.to_bytes())

    def _check_model(self, record: Record, fingerprint: str) -> None:
        if fingerprint != record.model:
            raise InputError(
                f"{self.folder} holds the vectors of another model, and the two cannot be compared. "
                "Use the gallery's own model, or start a new gallery."
            )

    def _read(self) -> AbstractContextManager[Record]:
        return records.transaction(self.folder / _RECORD)

    @contextmanager
    def _write(self) -> Iterator[Record]:
        with self._lock, records.transaction(self.folder / _RECORD, write=True) as record:
            yield record

    @property
    def model(self) -> Model:
        """Read again if it was recalibrated meanwhile."""
        changed = (self.folder / _MODEL).stat().st_mtime_ns
        if self._model is None or self._model[0] != changed:
            model = load(self.folder / _MODEL)
            with self._read() as record:
                self._check_model(record, model.fingerprint)
            self._model = changed, model
        return self._model[1]

    def __len__(self) -> int:
        with self._read() as record:
            return record.count()

    def add(
        self,
        images: Images,
        *,
        identity: str | None = None,
        camera: str | None = None,
        track: str | None = None,
        time: str | None = None,
        skip_unreadable: bool = False,
    ) -> Added:
        """Add files, folders, manifests or images in memory. The keywords replace the labels that those give.

        An image that is already stored is left as it is, so an interrupted add can simply be run again.
        """
        dataset, sources = gather(images, identities=identity, cameras=camera, tracks=track, times=time)
        known: dict[str, str] = {}
        if sources is None:
            found = survey(dataset, skip_unreadable)
            with self._read() as record:
                known = record.identities_of(found.hashes.tolist())
            _note_conflicts(found.dataset, found.hashes.tolist(), dict(known))
            dataset, total = found.dataset.subset(~np.isin(found.hashes, list(known))), len(found.hashes)
            dataset = dataset.with_absolute_paths()
            sources = dataset.paths.tolist()
        else:
            total = len(dataset)
        work = ((dataset.subset(part), embed_batch(self.model, sources[part])) for part in batches(len(dataset)))
        added = self.add_batches(dataset, work, skip_unreadable)
        return Added(added.added, added.already_there + total - len(dataset))

    def add_batches(
        self, dataset: Dataset, work: Iterable[tuple[Dataset, EmbeddedBatch]], skip_unreadable: bool = False
    ) -> Added:
        """Store each part of `dataset` as its embeddings arrive. They must come from this gallery's model."""
        for text in set(dataset.times.tolist()) - {""}:
            moment(text)
        added = readable = 0
        with task("Adding", len(dataset)) as advance:
            for part, batch in work:
                batch.report_unreadable(skip_unreadable)
                with self._write() as record:
                    added += record.insert(batch.hashes, part.subset(batch.rows), batch.vectors, batch.thumbnails)
                readable += len(part) - len(batch.unreadable)
                advance(len(part))
        self._tidy()
        if added and (unlabelled := int((dataset.identities == "").sum())):
            log.info("No identity is known for %s. --identity NAME gives one.", counted(unlabelled, "image"))
        return Added(added, readable - added)

    def add_vectors(self, vectors: ArrayLike, labels: Dataset, *, fingerprint: str) -> Added:
        """Store embeddings made elsewhere by the model with that fingerprint. They get no thumbnails."""
        with self._read() as record:
            self._check_model(record, fingerprint)
            rows = _checked(vectors, record.dimensions)
        if len(rows) != len(labels):
            raise InputError(f"There are {len(rows)} vectors for {len(labels)} paths.")

        def work() -> Iterator[tuple[Dataset, EmbeddedBatch]]:
            for part in batches(len(rows), 20_000):
                hashes = [hashlib.sha256(vector.data).hexdigest()[:32] for vector in rows[part]]
                yield (
                    labels.subset(part),
                    EmbeddedBatch(list(range(len(hashes))), hashes, rows[part], [b""] * len(hashes), []),
                )

        return self.add_batches(labels, work())

    def stored_hashes(self) -> dict[str, str]:
        """The content hash of what was added from each path."""
        with self._read() as record:
            return record.hashes_by_path()

    def remove(self, identity: str | None = None, *, ids: Sequence[int] = ()) -> Removed:
        """Erase an identity, or single images, from every byte of the folder and from the feature cache."""
        with self._write() as record:
            hashes = record.delete(None if identity is None else clean_name(identity), ids)
            FeatureCache().forget(hashes)
        self._tidy()  # also when nothing was found: this may be the rerun of an interrupted removal
        if not hashes:
            what = f"identity {identity!r}" if identity is not None else "such image"
            raise InputError(f"{self.folder} has no {what}. `crossview gallery info` lists the names.")
        return Removed(len(hashes), len(self.model.training_hashes.intersection(hashes)))

    def _tidy(self) -> None:
        """Finish any removal, then bring the index up to date. Safe to repeat after an interruption."""
        with self._lock:
            for leftover in self.folder.glob(".*.tmp*"):
                leftover.unlink()
            with self._read() as record:
                if record.scrubbed < record.removals:
                    self._index.discard()
                    record.vacuum()
            with self._read() as record:
                self._index.update(record)

    def reindex(self) -> None:
        """Rebuild the index from the record."""
        with self._lock:
            self._index.discard()
            self._tidy()

    def rename(self, old: str, new: str) -> int:
        """Returns how many images changed. Renaming to a name in use merges the two."""
        if not clean_name(new):
            raise InputError("The new name is empty.")
        with self._write() as record:
            if not (count := record.rename(clean_name(old), clean_name(new))):
                raise InputError(f"{self.folder} has no identity {old!r}.")
        return count

    def calibrate(self, data: StrPath | Dataset, **options: bool) -> Calibration:
        """Recalibrate the gallery's model, as `Model.calibrate` does. The stored vectors stay valid."""
        model = self.model
        calibration = model.calibrate(data, **options)
        with self._lock:
            self._save(model)
        return calibration

    def search(
        self,
        images: Images,
        top: int = defaults.TOP,
        *,
        as_track: bool = False,
        skip_unreadable: bool = False,
        **options: Any,
    ) -> list[Answer]:
        """One answer per image, or per track where the images name tracks. `as_track` pools them all into one.

        A track's distance to an image is the mean over its own images. `options` are those of `search_vectors`.
        """
        dataset, sources = gather(images, labels=False)
        if sources is None:
            dataset = survey(dataset, skip_unreadable).dataset
        vectors = self.model.embed(dataset.paths.tolist() if sources is None else sources)
        groups = (
            np.zeros(len(dataset), np.intp)
            if as_track
            else codes_or_apart(dataset.tracks, dataset.cameras, dataset.identities)
        )
        _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
        order = np.argsort(first)
        names, (means, spreads) = dataset.paths[first[order]].tolist(), pool(vectors, groups)
        return self.search_vectors(means[order], top, names=names, spreads=spreads[order], **options)

    def search_from(self, image_id: int, top: int = defaults.TOP, **options: Any) -> Answer:
        """Search with a stored image, which is left out of its own answer."""
        with self._read() as record:
            found = list(record.vectors(among=np.array([image_id])))
            if not found:
                raise InputError(f"{self.folder} has no image {image_id}.")
            name = record.entries_by_id([image_id])[image_id].path
        return self.search_vectors(found[0][1], top, names=[name], left_out=image_id, **options)[0]

    def search_vectors(
        self,
        vectors: ArrayLike,
        top: int = defaults.TOP,
        *,
        false_alarm: float = defaults.FALSE_ALARM,
        cameras: str | Sequence[str] = (),
        since: str | None = None,
        until: str | None = None,
        by_identity: bool = False,
        names: Sequence[str] | None = None,
        spreads: ArrayLike = 0.0,
        left_out: int | None = None,
    ) -> list[Answer]:
        """`false_alarm` is the share of strangers who get any match among the images that the filters let through.

        `by_identity` keeps only the nearest image of each identity. `spreads` are the variances of pooled queries.
        """
        check_false_alarm(false_alarm)
        if not 1 <= top <= MAX_TOP:
            raise InputError(f"top must be 1 to {MAX_TOP:,}, not {top}.")
        chosen = Filter(tuple(map(clean_name, [cameras] if isinstance(cameras, str) else cameras)), since, until)
        calibration = self.model.calibration
        with self._read() as record:
            queries = _checked(vectors, record.dimensions)
            state = record.revision, chosen, calibration
            if (known := self._scope) is None or known[0] != state:
                known = self._scope = state, Scope.of(record, chosen, calibration)
            scope = known[1]
            search = Search(record, self._index, scope, scope.cutoff(false_alarm), top, by_identity, left_out)
            return search.answers(list(names or map(str, range(len(queries)))), queries, np.full(len(queries), spreads))

    def info(self) -> dict[str, Any]:
        model = self.model
        with self._read() as record:
            names, cameras = record.counts("identity"), record.counts("camera")
            indexed = self._index.file(record) is not None
        images, unlabelled = sum(names.values()), names.pop("", 0)
        return {
            "images": images,
            "identities": len(names),
            "unlabelled": unlabelled,
            "cameras": {name: count for name, count in cameras.items() if name},
            "method": model.method,
            "dimensions": model.dimensions,
            "calibrated": model.calibration is not None,
            "search": "approximate" if indexed else "exact",
            "format_version": records.FORMAT_VERSION,
            "names": names,
        }

    def identities(self, containing: str = "", offset: int = 0, limit: int = -1) -> list[tuple[str, int, int]]:
        """(name, number of images, id of the first) in order of name. Unlabelled images go under ""."""
        with self._read() as record:
            return record.identities(containing, offset, limit)

    def images(self, identity: str, offset: int = 0, limit: int = -1) -> list[Entry]:
        with self._read() as record:
            return record.entries_of(clean_name(identity), offset, limit)

    def thumbnail(self, image_id: int) -> bytes | None:
        """A JPEG."""
        with self._read() as record:
            return record.thumbnail(image_id)


def _checked(vectors: ArrayLike, dimensions: int) -> Vectors:
    rows = np.ascontiguousarray(np.atleast_2d(vectors), np.float32)
    if rows.shape[1:] != (dimensions,) or not np.isfinite(rows).all():
        raise InputError(
            f"Expected finite vectors of length {dimensions} from the gallery's model, not of shape {rows.shape}."
        )
    return rows


def _note_conflicts(dataset: Dataset, hashes: list[str], owners: dict[str, str]) -> None:
    rows = zip(dataset.paths.tolist(), dataset.identities.tolist(), hashes, strict=True)
    if clashes := [
        (path, owners[image])
        for path, identity, image in rows
        if owners.setdefault(image, identity) != identity and identity
    ]:
        log.warning(
            "The identity given first stays for %s, such as %s (%r).", counted(len(clashes), "image"), *clashes[0]
        )
