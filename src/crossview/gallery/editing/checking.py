"""Verifying every stored part of a gallery, and repairing the parts that can be made again from others."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from crossview.data.pictures.images import jpeg_thumbnail, read_image
from crossview.data.reading import gather
from crossview.gallery.editing.erasing import forget_history
from crossview.gallery.editing.tidying import tidy
from crossview.gallery.index.nearest import Index
from crossview.gallery.store import history, integrity, recordings
from crossview.gallery.store.backfill import crops_from_sources
from crossview.gallery.store.folder import Folder
from crossview.gallery.store.images import Record
from crossview.gallery.store.schema import PARTS
from crossview.model.batch import embed_pictures
from crossview.runtime.errors import InputError
from crossview.runtime.messages import Message
from crossview.runtime.resources import batches

_MOST_IDS = 10
#: What is damaged, and what a repair does about it.
_PARTS = {
    "images": ("labels of images", "accepted as they now are, so look at them"),
    "vectors": ("vectors of images", "made again from the stored pictures"),
    "crops": ("crops of images", "made again from the source files, or dropped where those are gone"),
    "thumbnails": ("thumbnails of images", "made again from the crops"),
    "marks": ("marks of images", "described again from the stored pictures"),
    "sketches": ("sketches of images", "described again from the stored pictures"),
    "leads": ("matches of the marks of images", "matched again"),
    "boxes": ("boxes of images", "dropped"),
    "recordings": ("notes of filed videos", "dropped, so those videos will be read again"),
    "tracked": ("tracks that wait to be filed", "dropped, and found again"),
    "answers": ("answers", "dropped"),
    "history": ("changes in the history", "the history is cleared"),
    "replaced_labels": ("labels kept for undo", "the history is cleared"),
    "added_ids": ("ids kept for undo", "the history is cleared"),
    "undone_images": ("labels of undone images", "accepted as they now are"),
    "undone_answers": ("undone answers", "dropped"),
    **{f"undone_{part}": (f"{part} of undone images", "dropped") for part in PARTS},
}
_REMADE = ("crops", "thumbnails", "vectors", "marks", "sketches")
_SPARE_PART = "earlier model's vectors of images", "dropped, and made again if they are needed"


@dataclass(frozen=True)
class Checked:
    """What a check found. The gallery is sound if there are no `problems`."""

    images: int
    problems: tuple[str, ...]
    repaired: tuple[str, ...] = ()
    #: How many images have no crop: they were added as vectors, or migrated after their source files had gone.
    without_crops: int = 0


def _named(table: str, ids: list[int]) -> str:
    more = f" and {len(ids) - _MOST_IDS:,} more" if len(ids) > _MOST_IDS else ""
    return f"{_PARTS.get(table, _SPARE_PART)[0]} (id {', '.join(map(str, ids[:_MOST_IDS]))}{more})"


def _other_problems(folder: Folder, index: Index, record: Record) -> Iterator[str]:
    yield from integrity.structural_problems(record)
    for fingerprint in [record.model, *sorted(history.kept_models(record) - {record.model})]:
        try:
            model = folder.model_of(record) if fingerprint == record.model else folder.kept_model(fingerprint)
        except InputError as error:
            yield Message(error)
        else:
            if fingerprint == record.model and model.dimensions != record.dimensions:
                yield f"The record expects vectors of length {record.dimensions}, not the model's {model.dimensions}."
    if record.index_file is not None and not index.is_usable(record) and index.is_needed(record):
        yield "The index is missing or damaged."


def check(folder: Folder, repaired: tuple[str, ...] = ()) -> Checked:
    """Read every part afresh, and change nothing."""
    with folder.read() as record:
        problems = [f"Damaged: {_named(table, ids)}." for table, ids in integrity.damaged_rows(record).items()]
        problems += _other_problems(folder, Index(folder), record)
        return Checked(record.count(), tuple(problems), repaired, len(record.ids_without_crops()))


def repair(folder: Folder, index: Index) -> tuple[str, ...]:
    """Repair the damaged rows and the index, and say what was done."""
    with folder.lock:
        if repaired := _repair(folder):
            index.discard()
        with suppress(InputError):  # a check names what is still damaged
            tidy(folder, index)
    return repaired


def _repair(folder: Folder) -> tuple[str, ...]:
    with folder.write() as record:
        if damaged := integrity.damaged_rows(record):
            _repair_rows(record, damaged)
        integrity.rebuild_damaged_indexes(record)
    ids = sorted({image_id for table in _REMADE for image_id in damaged.get(table, ())})
    for part in batches(len(ids)):
        _remake(folder, ids[part], damaged)
    return tuple(f"The {_named(table, ids)}: {_PARTS.get(table, _SPARE_PART)[1]}." for table, ids in damaged.items())


def _repair_rows(record: Record, damaged: dict[str, list[int]]) -> None:
    for table, ids in damaged.items():
        if table in ("images", "undone_images"):
            integrity.accept(record, table, ids)
        elif table == "tracked":
            recordings.forget_unfiled(record)
        elif table not in _REMADE:
            integrity.drop(record, table, ids)
    if damaged.keys() & {"history", "replaced_labels", "added_ids"}:
        history.restart(record)
        forget_history(record, "Cleared a damaged history")
    record.mark_changed()


def _remake(folder: Folder, ids: list[int], damaged: dict[str, list[int]]) -> None:
    """Make the damaged crops, thumbnails, vectors and marks of these images from the best copy that is left."""
    model = folder.model
    with folder.write() as record:
        from_sources = crops_from_sources(
            list(record.entries_by_id(ids).values()), record.hashes(ids), model.encoder.has_marks
        )
        unmarked = {*damaged.get("marks", ()), *damaged.get("sketches", ())}
        for table in ("crops", "thumbnails", "marks", "sketches"):
            integrity.drop(record, table, list(set(ids).intersection(damaged.get(table, ()))))
        for image_id in record.entries_by_id(ids):
            if image_id in from_sources and not record.part("crops", image_id):
                record.set_part("crops", image_id, from_sources[image_id][0])
            if content := record.picture(image_id):
                with suppress(InputError):  # the check that follows reports what is still damaged
                    pixels = read_image(io.BytesIO(content))
                    if not record.part("thumbnails", image_id):
                        record.set_part("thumbnails", image_id, jpeg_thumbnail(pixels))
                    if image_id in damaged.get("vectors", ()):
                        record.set_vector(image_id, model.embed(pixels)[0])
                    if image_id in unmarked and model.encoder.has_marks:
                        record.set_marks(image_id, embed_pictures(model, *gather([pixels])).marks[0])
        record.mark_changed(vectors=True)
