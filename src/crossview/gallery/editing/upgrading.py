"""Changing a gallery's model while others read and write.

The new vectors gather as `spare_vectors`, a batch per transaction. One last transaction switches to them.
"""

import io
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass

from crossview.data.dataset import Dataset
from crossview.data.pictures.images import UnreadableImageError
from crossview.features.base import Vectors
from crossview.features.extraction import extract_unless_cached
from crossview.gallery.store import history, spare_vectors, undone
from crossview.gallery.store.backfill import crops_from_sources
from crossview.gallery.store.folder import Folder
from crossview.gallery.store.images import Record
from crossview.gallery.store.lending import original_hashes
from crossview.model.batch import embed_batch
from crossview.model.model import Model
from crossview.runtime.errors import InputError
from crossview.runtime.progress import counted, task
from crossview.runtime.resources import batches

#: Called with the number of images done, and their total. An exception from it stops the work and changes nothing.
Progress = Callable[[int, int], object]

BATCH_IMAGES = 256
_UNDECODABLE = "a stored picture cannot be decoded"


@dataclass(frozen=True)
class Upgraded:
    """What an upgrade did. `images` is 0 if the gallery had that model already."""

    images: int
    #: How many were embedded from a thumbnail, because no crop is stored of them.
    from_thumbnails: int = 0
    switched: bool = True

    @property
    def caveat(self) -> str | None:
        """What the user should know, in words, or None."""
        if not self.from_thumbnails:
            return None
        return (
            f"Only a thumbnail is stored of {counted(self.from_thumbnails, 'image')}, which may match less well. "
            "Add their source files again if you have them."
        )


def _from_pictures(folder: Folder, model: Model, ids: list[int]) -> dict[int, Vectors]:
    """By id, the vector of the stored picture of each of these images that is still there.

    For a model with marks, images that have none get them, with a finer crop if their source file still exists.
    """
    with folder.read() as record:
        pictures = {number: record.picture(number, with_undone=True) for number in record.hashes(ids, with_undone=True)}
        lacking = [number for number in pictures if model.encoder.has_marks and not record.part("marks", number)]
        entries, hashes = record.entries_by_id(lacking, with_undone=True), record.hashes(lacking, with_undone=True)
    finer = {number: crop for number, (crop, _) in crops_from_sources([*entries.values()], hashes, True).items()}
    pictures |= finer
    if bare := [image_id for image_id, content in pictures.items() if content is None]:
        raise InputError(
            f"Some images, such as the one with the id {bare[0]}, were stored as vectors without pictures, so no other "
            "model can embed them. Remove them, or stay with the model that made them."
        )
    if not pictures:
        return {}
    files = [io.BytesIO(content or b"") for content in pictures.values()]
    model.encoder.check_installed()
    if not lacking:
        try:
            features = extract_unless_cached(model.encoder.extractors, files)
        except UnreadableImageError:
            raise record.damaged(_UNDECODABLE) from None
        return dict(zip(pictures, model.encoder.from_features(features), strict=True))
    batch = embed_batch(model, Dataset.from_columns(list(pictures)), files)
    if batch.unreadable:
        raise record.damaged(_UNDECODABLE)
    marks = dict(zip(pictures, batch.marks, strict=True))
    with folder.write() as record:
        present = record.hashes(lacking)
        for number in record.hashes(lacking, with_undone=True):
            record.set_marks(number, marks[number], undone=number not in present)
            if number in finer:
                record.set_part("crops", number, finer[number], "" if number in present else "undone_crops")
    return dict(zip(pictures, batch.vectors, strict=True))


def embed_undone(folder: Folder, change: int) -> None:
    """Give the images of an undone change vectors from the gallery's present model. The caller holds the lock."""
    with folder.read() as record:
        ids = undone.lacking_vectors(record, history.added_by(record, change))
    for part in batches(len(ids), BATCH_IMAGES):
        vectors = _from_pictures(folder, folder.model, ids[part])
        with folder.write() as record:
            for image_id, vector in vectors.items():
                undone.set_vector(record, image_id, vector)


def _catch_up(folder: Folder, model: Model, progress: Progress | None) -> None:
    """Embed the images that the spare table lacks now."""
    with folder.write() as record:
        ids, total = spare_vectors.lacking(record, model.fingerprint), record.count()
    with task("Embedding the stored crops", len(ids)) as advance:
        for part in batches(len(ids), BATCH_IMAGES):
            if progress:
                progress(total - len(ids) + part.start, total)
            vectors = _from_pictures(folder, model, ids[part])
            with folder.write() as record:
                spare_vectors.store(record, model.fingerprint, vectors)
            advance(part.stop - part.start)
    if progress:
        progress(total, total)


def switch(folder: Folder, model: Model, progress: Progress | None, note: Callable[[Record, str], None]) -> None:
    """Make `model` the gallery's. `note(record, earlier fingerprint)` writes the history, in the same transaction."""
    _catch_up(folder, model, progress)
    with folder.lock:  # other writers now wait, so that the images that they added meanwhile are the last
        _catch_up(folder, model, None)
        earlier = folder.model
        try:
            folder.keep_models(earlier, model)
            with folder.write() as record:
                if earlier.fingerprint != model.fingerprint:  # another process may have made the same switch
                    spare_vectors.swap_in(record, model.fingerprint, model.dimensions)
                note(record, earlier.fingerprint)
                spare_vectors.drop_unneeded(record)
        finally:
            folder.settle_models()


def model_title(model: Model) -> str:
    """A name that tells two models of one method apart, such as "person (trained on 300 images, 3fa9c2)"."""
    origin = "trained" if model.training_hashes else "ready-made"
    if counts := model.learnt_from:
        origin = f"trained on {counted(counts.labelled_images + counts.unlabelled_images, 'image')}"
    return f"{model.method} ({origin}, {model.fingerprint[:6]})"


def upgrade(
    folder: Folder,
    model: Model,
    progress: Progress | None = None,
    check: Callable[[Record], None] | None = None,
    embedded: Mapping[int, Vectors] | None = None,
) -> Upgraded:
    """Embed the stored crops with `model`, and switch to it. `check` can refuse that in the switch's transaction.

    `embedded` has, by id, the vectors that `model` has made of some crops already.
    """
    if (current := folder.model).fingerprint == model.fingerprint:
        return Upgraded(0, switched=False)
    description = f"Changed the model from {model_title(current)} to {model_title(model)}"
    model = _with_original_hashes(folder, model)
    if embedded and not model.encoder.has_marks:  # an image may lack its marks, which come with its vector
        with folder.write() as record:
            spare_vectors.store(record, model.fingerprint, embedded)

    def note(record: Record, earlier: str) -> None:
        if check:
            check(record)
        if earlier != model.fingerprint:
            history.begin(record, history.UPGRADE, description, earlier)
            history.trim_undone(record)

    switch(folder, model, progress, note)
    with folder.read() as record:
        return Upgraded(record.count(), len(record.ids_without_crops()))


def _with_original_hashes(folder: Folder, model: Model) -> Model:
    """A model that was trained on stored crops was trained on their originals too, whose hashes may differ."""
    if not model.training_hashes:
        return model
    model = copy(model)
    model.training_hashes |= original_hashes(folder, model.training_hashes)
    return model
