"""The stored crops as files, for training."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from crossview.data.dataset import Dataset
from crossview.data.pictures.images import content_hash, read_image
from crossview.data.pictures.stored_crops import crop_suffix
from crossview.gallery.store.folder import Folder
from crossview.gallery.store.images import Entry, Record
from crossview.runtime.errors import InputError
from crossview.runtime.resources import batches, thread_map

#: PNG crops are lossless, so only the other stored pictures, and crops from videos, have a hash of their own.
_LOSSY = "id NOT IN (SELECT id FROM crops WHERE substr(content, 1, 4) = x'89504e47') OR id IN (SELECT id FROM boxes)"


@dataclass(frozen=True)
class LentCrops:
    """The usable images of a gallery. `dataset` has a row for each of the `entries`, with the path of its crop.

    Its identities are only those that a person decided, so that the model's guesses are never learnt as truth.
    """

    dataset: Dataset
    entries: list[Entry]


def picture_hash(content: bytes) -> str:
    """The content hash of a stored picture, which is its original's only if it was stored without loss."""
    return content_hash(read_image(io.BytesIO(content)))


def original_hashes(folder: Folder, hashes: Collection[str]) -> frozenset[str]:
    """The hashes of the originals whose stored pictures have one of these `hashes`."""
    with folder.read() as record:
        ids = record.ids_where(_LOSSY).tolist()
    found: set[str] = set()
    for part in batches(len(ids)):
        with folder.read() as record:
            originals = record.hashes(ids[part])
            pictures = {image: content for image in originals if (content := record.picture(image))}
        own = thread_map(picture_hash, list(pictures.values()))
        found.update(originals[image] for image, stored in zip(pictures, own, strict=True) if stored in hashes)
    return frozenset(found)


def as_dataset(entries: Sequence[Entry], paths: Sequence[str], identities: Sequence[str]) -> Dataset:
    """A table of stored images, with their cameras, tracks and times."""
    columns = ([getattr(entry, name) for entry in entries] for name in ("camera", "track", "time", "span"))
    cameras, tracks, times, spans = columns
    decided_by, sides = [entry.decided_by for entry in entries], [entry.side for entry in entries]
    return Dataset.from_columns(
        paths, identities, cameras, tracks, None, times, spans, decided_by=decided_by, sides=sides, layout="gallery"
    )


def check_still_there(record: Record, entries: Sequence[Entry]) -> None:
    """Refuse to go on with a training whose pictures have left the gallery."""
    if len(record.hashes([entry.id for entry in entries])) < len(entries):
        raise InputError("Pictures were undone or erased during the training, so the old model stays. Train again.")


@contextmanager
def lend_crops(folder: Folder, ids: Sequence[int] | None) -> Iterator[LentCrops]:
    """Write crops to a private folder inside the gallery, where an erasure reaches them, until the block ends."""
    entries, paths = list[Entry](), list[str]()
    with folder.private_folder() as place:
        try:
            if ids is None:
                with folder.read() as record:
                    ids = record.ids().tolist()
            for part in batches(len(ids)):
                with folder.read() as record:  # meanwhile, writers that wait for the lock get their turn
                    contents = {number: record.picture(number) for number in ids[part]}
                with folder.lock, folder.read() as record:  # so that no file is written after its image is erased
                    found = record.entries_by_id(ids[part])
                    for entry in filter(None, map(found.get, ids[part])):
                        if not entry.unusable and (content := contents[entry.id]):
                            (file := place.absolute() / f"{entry.id}{crop_suffix(content)}").write_bytes(content)
                            entries.append(entry)
                            paths.append(str(file))
            confirmed = [entry.identity if entry.decided_by == "person" else "" for entry in entries]
            yield LentCrops(as_dataset(entries, paths, confirmed), entries)
        except (InputError, FileNotFoundError):
            with folder.read() as record:
                check_still_there(record, entries)
            raise


def recall_crops(loans: Sequence[Path], ids: Collection[int]) -> None:
    """Delete these images' files from the folders of running loans."""
    for loan in loans:
        for image_id in ids:
            for file in (loan / f"{image_id}.png", loan / f"{image_id}.jpg"):
                file.unlink(missing_ok=True)
