"""Finishing a migration: the crops and facts of images that were stored without them.

They are added a batch at a time, from the newest image down. `state.migrating` is the highest id that is still to do,
so a killed migration goes on from there.
"""

import io
import os
from collections.abc import Sequence
from contextlib import suppress

from crossview.data.pictures.decoding import decode_each
from crossview.data.pictures.images import Picture, UnreadableImageError, content_hash, read_image
from crossview.data.pictures.stored_crops import encode_crop
from crossview.features.base import Vectors
from crossview.gallery.store.folder import Folder
from crossview.gallery.store.images import Entry
from crossview.gallery.store.paths import source_exists, source_path, source_photo
from crossview.gallery.store.schema import FORMAT_VERSION
from crossview.matching.conditions import picture_facts
from crossview.runtime.errors import InputError
from crossview.runtime.progress import counted, log, task
from crossview.runtime.resources import batches

BATCH_IMAGES = 256


def crops_from_sources(
    entries: Sequence[Entry], hashes: dict[int, str], detail: bool = False
) -> dict[int, tuple[bytes, Vectors]]:
    """By id, the crop and facts of each image whose source file still holds the picture with its hash."""
    present, found = [entry for entry in entries if source_exists(entry.path)], {}

    def keep(row: int, picture: Picture) -> None:
        image_id = present[row].id
        if content_hash(picture) == hashes[image_id]:
            pixels = picture.reduced().pixels
            found[image_id] = encode_crop(pixels, detail), picture_facts([pixels])[0]

    decode_each([source_path(entry.path) for entry in present], keep)
    return found


def migrate(folder: Folder) -> None:
    """Do what is left of the migration. A gallery that cannot be written to is read as it is."""
    with folder.read() as record:
        if record.format_version == FORMAT_VERSION and not record.migrating:
            return
    if not all(os.access(path, os.W_OK) for path in (folder.path, folder.record_file)):
        return
    try:
        _add_crops(folder)
    except OSError as error:
        log.warning("Cannot finish bringing %s to format %d. %s", folder.path, FORMAT_VERSION, error)


def _add_crops(folder: Folder) -> None:
    with folder.write() as record:  # the first write converts the tables
        ids = record.ids_where("id <= ?", [record.migrating])[::-1].tolist()
        if not record.migrating:
            return
    with task(f"Bringing the gallery to format {FORMAT_VERSION}", len(ids)) as advance:
        for part in batches(len(ids), BATCH_IMAGES):
            _add_batch(folder, ids[part])
            advance(part.stop - part.start)
    with folder.write() as record:
        record.run("UPDATE state SET migrating = 0")
        lacking = len(record.ids_where("id NOT IN (SELECT id FROM crops) AND id IN (SELECT id FROM thumbnails)"))
    if lacking:
        log.warning(
            "The gallery has only thumbnails of %s, whose source files are gone or changed. Search is not affected. "
            "Before you change its model, add those files again if you have them.",
            counted(lacking, "image"),
        )


def _add_batch(folder: Folder, ids: list[int]) -> None:
    with folder.read() as record:
        entries, hashes = list(record.entries_by_id(ids).values()), record.hashes(ids)
        thumbnails = {}
        for image_id in ids:
            with suppress(InputError):
                thumbnails[image_id] = record.part("thumbnails", image_id)
    crops = crops_from_sources(entries, hashes)
    facts = {image_id: found for image_id, (_, found) in crops.items()}
    for image_id, thumbnail in thumbnails.items():
        if thumbnail and image_id not in facts:
            with suppress(UnreadableImageError):  # `check` reports it
                facts[image_id] = picture_facts([read_image(io.BytesIO(thumbnail))])[0]
    with folder.write() as record:
        for entry in record.entries_by_id(ids).values():  # without those erased meanwhile
            if entry.id in crops:
                record.set_part("crops", entry.id, crops[entry.id][0])
            if entry.id in facts:
                record.update(entry.id, {"facts": facts[entry.id], "photo": source_photo(entry.path)})
        record.run("UPDATE state SET migrating = min(migrating, ?)", (ids[-1] - 1,))
        record.mark_changed()
