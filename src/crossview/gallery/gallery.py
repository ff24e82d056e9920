"""A gallery: a folder of embedded images that can be searched, added to and erased from."""

import hashlib
import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crossview.data.dataset import Dataset
from crossview.data.images import ImageLike
from crossview.data.reading import gather
from crossview.data.survey import survey
from crossview.evaluation.distances import pool
from crossview.features.base import Vectors
from crossview.features.cache import FeatureCache
from crossview.gallery import editing
from crossview.gallery.adding import Added, Addition, stored_path
from crossview.gallery.database import FORMAT_VERSION
from crossview.gallery.editing import Removed
from crossview.gallery.filters import Filter
from crossview.gallery.folder import Folder, file_stamp
from crossview.gallery.index import Index
from crossview.gallery.names import names_in_use, stored_as
from crossview.gallery.record import Entry, Record
from crossview.gallery.searching import MAX_TOP, Answer, Scope, Search
from crossview.matching.calibration import Calibration, check_false_alarm
from crossview.model.batch import EmbeddedBatch
from crossview.model.model import Model, as_model, is_ready_name
from crossview.runtime import defaults
from crossview.runtime.errors import InputError, require
from crossview.runtime.files import StrPath
from crossview.runtime.progress import counted, log
from crossview.runtime.resources import batches

Images = ImageLike | Iterable[ImageLike] | Dataset

_VECTORS_AT_A_TIME = 20_000
_MANY_QUERIES = 10


class Gallery:
    """Open the gallery in `folder`. With a `model`, create it if need be, or restore its lost copy of that model.

    Any number of threads and processes may use one gallery at once.

    >>> gallery = crossview.Gallery("doors", model)
    >>> gallery.add("unseen/").added
    60
    >>> (answer,) = gallery.search("unseen/person_0100/cam_1/0.png", top=3)
    >>> answer.results[0].identity
    'person_0100'
    """

    def __init__(self, folder: StrPath, model: Model | StrPath | None = None) -> None:
        require("faiss", "gallery")
        self.folder = Path(folder)
        self._files = Folder(self.folder, None if model is None or self._began_as(model) else as_model(model))
        self._index = Index(self._files)
        self._scope: tuple[object, Scope] | None = None

    def _began_as(self, name: Model | StrPath) -> bool:
        """Whether the gallery holds the ready model of this name, which a later release may define otherwise."""
        if isinstance(name, Model) or not is_ready_name(name):
            return False
        try:
            own = Folder(self.folder, None).model
        except InputError:
            return False
        return own.method == str(name).lower() and not own.training_hashes

    def _read(self) -> AbstractContextManager[Record]:
        return self._files.read()

    @property
    def model(self) -> Model:
        """The gallery's own model. It is read again if it was recalibrated meanwhile."""
        return self._files.model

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

        An image that is already stored only gains the labels that it lacks, and its new path if its file has moved.
        So an interrupted add can simply be run again.
        """
        dataset, in_memory = gather(images, identities=identity, cameras=camera, tracks=track, times=time)
        addition = Addition(self._files, dataset, self.model)
        if in_memory is None:
            addition.store_files(survey(dataset.with_absolute_paths(), skip_unreadable))
        else:
            addition.store_images(dataset, in_memory, skip_unreadable)
        self._tidy()
        return addition.report()

    def add_batches(
        self, dataset: Dataset, work: Iterable[tuple[Dataset, EmbeddedBatch]], skip_unreadable: bool = False
    ) -> Added:
        """Store each part of `dataset` as its embeddings arrive. They must come from this gallery's model."""
        addition = Addition(self._files, dataset, self.model)
        addition.store_batches(work, len(dataset), skip_unreadable)
        self._tidy()
        return addition.report()

    def add_vectors(self, vectors: ArrayLike, labels: Dataset, *, fingerprint: str) -> Added:
        """Store `vectors` (n, dimensions), made elsewhere by the model with that fingerprint, without thumbnails."""
        with self._read() as record:
            self._files.check_fingerprint(record, fingerprint)
            rows = _checked(vectors, record.dimensions)
        if len(rows) != len(labels):
            raise InputError(f"There are {len(rows)} vectors for {len(labels)} paths.")

        def work() -> Iterator[tuple[Dataset, EmbeddedBatch]]:
            for part in batches(len(rows), _VECTORS_AT_A_TIME):
                hashes = [hashlib.sha256(vector.data).hexdigest()[:32] for vector in rows[part]]
                batch = EmbeddedBatch(list(range(len(hashes))), hashes, rows[part], [b""] * len(hashes), [])
                yield labels.subset(part), batch

        return self.add_batches(labels, work())

    def hashes_at(self, paths: Sequence[str]) -> list[str]:
        """The content hashes of the images that were added from these absolute paths."""
        with self._read() as record:
            return record.hashes_at(list(map(stored_path, paths)))

    def remove(self, identity: str | None = None, *, ids: Iterable[int] = ()) -> Removed:
        """Erase an identity, or single images, from every byte of the gallery and from the feature cache.

        If the identity or any of the ids is not there, nothing is removed.
        """
        trained_on = self.model.training_hashes
        with self._files.lock:
            try:
                with self._files.write() as record:
                    hashes, similar = editing.delete(record, identity, list(map(operator.index, ids)))
                    FeatureCache().forget(hashes)
            except InputError:
                self._scrub()  # this may be the rerun of an interrupted removal
                raise
            self._tidy()
            return Removed(len(hashes), len(trained_on.intersection(hashes)), self._files.foreign_files(), similar)

    def _scrub(self) -> None:
        """Delete the traces of removed images from the files. The caller holds the lock."""
        self._files.delete_leftovers()
        with self._read() as record:
            is_clean = record.scrubbed == record.removals
        if not is_clean:
            self._index.discard()
            self._files.vacuum()

    def _tidy(self) -> None:
        """Finish any removal, then bring the index up to date. Safe to repeat after an interruption."""
        with self._files.lock:
            self._scrub()
            self._index.update()

    def reindex(self) -> None:
        """Rebuild the index from the record."""
        with self._files.lock:
            self._index.discard()
            self._tidy()

    def rename(self, old: str, new: str) -> int:
        """Rename an identity, and return how many images changed. Renaming to a name in use merges the two."""
        with self._files.write() as record:
            return editing.rename(record, old, new)

    def calibrate(self, data: StrPath | Dataset, **options: bool) -> Calibration:
        """Recalibrate the gallery's model, as `Model.calibrate` does. The stored vectors stay valid."""
        model = self.model
        calibration = model.calibrate(data, **options)
        self._files.save_model(model)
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
        if len(dataset) > _MANY_QUERIES:  # refuse a bad filter before the long work of embedding
            self.search_vectors(np.empty((0, self.model.dimensions)), top, **options)
        if sources is None:
            found = survey(dataset, skip_unreadable)
            dataset, sources = found.dataset, found.images
        groups = np.zeros(len(dataset), np.intp) if as_track else dataset.track_codes()
        _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
        order = np.argsort(first)
        names, (means, spreads) = dataset.paths[first[order]].tolist(), pool(self.model.embed(sources), groups)
        return self.search_vectors(means[order], top, names=names, spreads=spreads[order], **options)

    def search_from(self, image_id: int, top: int = defaults.TOP, **options: Any) -> Answer:
        """Search with a stored image, which is left out of its own answer."""
        image_id = operator.index(image_id)
        with self._read() as record:
            if not (entry := record.entries_by_id([image_id]).get(image_id)):
                raise InputError(f"{self.folder} has no image {image_id}.")
            ((_, vectors),) = record.vectors(among=np.array([image_id]))
        return self.search_vectors(vectors, top, names=[entry.path], left_out=image_id, **options)[0]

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
        """One answer per row of `vectors` (n, dimensions), which must come from the gallery's model.

        `cameras`, `since` and `until` filter the stored images, and a filter that selects none is an error.
        `false_alarm` is the share of strangers who get any match among the selected images.
        `by_identity` keeps only the nearest image of each identity.
        `names` label the queries, and `spreads` (n,) are the variances of pooled ones.
        """
        check_false_alarm(false_alarm)
        if not 1 <= top <= MAX_TOP:
            raise InputError(f"top must be 1 to {MAX_TOP:,}, not {top}.")
        chosen = Filter((cameras,) if isinstance(cameras, str) else tuple(cameras), since, until)
        calibration = self.model.calibration
        with self._index.reading() as record:
            queries = _checked(vectors, record.dimensions)
            # A record restored from a backup can reach the same revision with other images.
            state = file_stamp(self._files.record_file), record.revision, chosen, calibration
            if (known := self._scope) is None or known[0] != state:
                known = self._scope = state, Scope.of(record, chosen, calibration)
            scope = known[1]
            if scope.undated and len(queries):
                log.warning("The time filter left out %s without a time of its kind.", counted(scope.undated, "image"))
            search = Search(record, self._index, scope, scope.cutoff(false_alarm), top, by_identity, left_out)
            return search.answers(list(names or map(str, range(len(queries)))), queries, np.full(len(queries), spreads))

    def info(self) -> dict[str, Any]:
        """Counts of images, identities and cameras, and facts about the model and the index."""
        model = self.model
        with self._index.reading() as record:
            names, cameras = record.counts("identity"), record.counts("camera")
            indexed = self._index.is_usable(record)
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
            "format_version": FORMAT_VERSION,
            "names": names,
        }

    def identities(self, containing: str = "", offset: int = 0, limit: int = -1) -> list[tuple[str, int, int]]:
        """(name, number of images, id of the first) in order of name. Unlabelled images go under ""."""
        with self._read() as record:
            return record.identities(containing, offset, limit)

    def images(self, identity: str, offset: int = 0, limit: int = -1) -> list[Entry]:
        """The images of one identity, or with "" the unlabelled ones, in the order of adding."""
        with self._read() as record:
            is_stored = record.has_name("identity", identity)
            names = [identity] if is_stored else stored_as(identity, names_in_use(record, "identity"))
            return record.entries_of(names, offset, limit)

    def thumbnail(self, image_id: int) -> bytes | None:
        """A small JPEG of a stored image, or None if there is none."""
        with self._read() as record:
            return record.thumbnail(image_id)


def _checked(vectors: ArrayLike, dimensions: int) -> Vectors:
    rows = np.ascontiguousarray(np.atleast_2d(vectors), np.float32)
    if rows.shape[1:] != (dimensions,) or not np.isfinite(rows).all():
        raise InputError(
            f"Expected finite vectors of length {dimensions} from the gallery's model, not of shape {rows.shape}."
        )
    return rows
