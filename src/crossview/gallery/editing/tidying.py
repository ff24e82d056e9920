"""Bringing a gallery's files in line with its database after a change. It is safe to repeat after an interruption."""

from crossview.gallery.index.marks import match_new
from crossview.gallery.index.nearest import Index
from crossview.gallery.store.folder import Folder
from crossview.gallery.store.wiping import wipe_unused_bytes


def scrub(folder: Folder, index: Index) -> None:
    """Delete the traces of erased images from the files. The caller holds the lock."""
    folder.delete_leftovers()
    with folder.read() as record:
        is_clean, index_file = record.scrubbed == record.removals, record.index_file
    if not is_clean:
        index.cache.clear()
        folder.delete_indexes(keep=index_file.name if index_file else None)
        wipe_unused_bytes(folder.record_file)
        with folder.write() as record:
            record.mark_scrubbed()


def tidy(folder: Folder, index: Index) -> None:
    """Finish any erasure, bring the index up to date, and match the marks of new pictures."""
    with folder.lock:
        scrub(folder, index)
        index.update()
        match_new(folder)
