"""Nearest neighbours through FAISS: exact while a gallery is small, by inverted lists when it is large.

An index file covers the rows up to some id, and later rows are scanned exactly, so a small add or a
search never rebuilds it. Its name says which rows it was built from: `index-<removals>-<last id>.faiss`.
"""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from crossview.features.base import Vectors
from crossview.gallery.record import Filter, Ids, Record
from crossview.runtime.errors import require
from crossview.runtime.files import atomic_path
from crossview.runtime.progress import log, task

#: Up to this many images a search is exact. A tenth of it may gather behind the index before it is extended.
EXACT_LIMIT = 50_000
_LISTS_PER_ROOT, _SAMPLES_PER_LIST = 4, 20
_TUNING_QUERIES, _TUNING_TOP, _TUNING_RECALL = 100, 10, 0.99
#: Members find their neighbours in a list or two. A new picture's neighbours are spread over many more.
_MIN_PROBES = 24
_PADDED_TO = 32  # FAISS scans codes of other lengths without SIMD, ten times as slowly
_SPARE_CANDIDATES = 8  # 8-bit codes can swap near neighbours; exact distances then settle the order


def _faiss() -> Any:
    return require("faiss", "gallery")


def _padded(vectors: Vectors) -> Vectors:
    return np.hstack([vectors, np.zeros((len(vectors), -vectors.shape[1] % _PADDED_TO), np.float32)])


def _map(file: Path) -> Any:
    faiss = _faiss()
    index = faiss.read_index(str(file), faiss.IO_FLAG_MMAP | faiss.IO_FLAG_READ_ONLY)
    # FAISS would start a thread per list to read ahead, which takes longer than the search.
    faiss.downcast_InvertedLists(index.invlists).prefetch_nthread = 0
    return index


def _last_id(file: Path) -> int:
    return int(re.findall(r"\d+", file.name)[1])


class Index:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._open: tuple[Path, Any] | None = None

    def file(self, record: Record) -> Path | None:
        return max(self.folder.glob(f"index-{record.removals}-*.faiss"), key=_last_id, default=None)

    def discard(self, keep: Path | None = None) -> None:
        self._open = None
        for file in self.folder.glob("index-*.faiss"):
            if file != keep:
                file.unlink(missing_ok=True)

    def _mapped(self, record: Record) -> tuple[Any, int]:
        """The index and the last id in it; (None, 0) if there is none that can be read."""
        if (file := self.file(record)) is None:
            return None, 0
        if (opened := self._open) is None or opened[0] != file:
            try:
                opened = self._open = file, _map(file)
            except RuntimeError:
                log.warning("Cannot read %s, so this search is exact and slow. Run: crossview gallery reindex", file)
                return None, 0
        return opened[1], _last_id(file)

    def nearest(self, record: Record, queries: Vectors, count: int, among: Ids | None = None) -> Ids:
        """Per query, ids that include its `count` nearest. They are unordered, and padded with -1."""
        faiss = _faiss()
        index, covered = self._mapped(record) if among is None or len(among) > EXACT_LIMIT else (None, 0)
        count += _SPARE_CANDIDATES
        best = faiss.ResultHeap(len(queries), count)
        for ids, vectors in record.vectors(covered, among):
            distances, rows = faiss.knn(queries, vectors, min(count, len(ids)))
            best.add_result(distances, ids[rows])
        best.finalize()
        if index is None:
            return best.I
        selector = None if among is None else faiss.IDSelectorBatch(among)
        # A filter thins every list, and a long answer needs more of them.
        share = 1.0 if among is None else len(among) / index.ntotal
        probes = max(index.nprobe, 4 * count * index.nlist / index.ntotal) / min(share, 1.0)
        options = faiss.SearchParametersIVF(sel=selector, nprobe=min(math.ceil(probes), index.nlist))
        return np.hstack([best.I, index.search(_padded(queries), count, params=options)[1]])

    def update(self, record: Record) -> None:
        """Build, extend or drop the index as the record needs. The caller holds the gallery's lock."""
        file = self.file(record)
        if file is not None and record.count(_last_id(file)) <= EXACT_LIMIT // 10:
            return self.discard(keep=file)
        if (total := record.count()) <= EXACT_LIMIT:
            return self.discard()
        faiss, index, covered = _faiss(), None, 0
        if file is not None:
            with suppress(RuntimeError):
                index, covered = faiss.read_index(str(file)), _last_id(file)
        with task("Indexing", total) as advance:
            # Lists made for a quarter of today's gallery have grown too long.
            if index is None or total > 4 * (index.nlist / _LISTS_PER_ROOT) ** 2:
                index, covered = _trained_index(record, total), 0
            for ids, vectors in record.vectors(covered):
                index.add_with_ids(_padded(vectors), ids)
                covered = int(ids[-1])
                advance(len(ids))
            _tune_probes(index, _sample(record, _TUNING_QUERIES))
        file = self.folder / f"index-{record.removals}-{covered}.faiss"
        with atomic_path(file) as temporary, temporary.open("wb") as out:
            faiss.write_index(index, faiss.PyCallbackIOWriter(out.write))
        return self.discard(keep=file)


def _sample(record: Record, count: int) -> Vectors:
    chosen = np.random.default_rng(0).permutation(record.ids(Filter()))[:count]
    return _padded(np.concatenate([vectors for _, vectors in record.vectors(among=chosen)]))


def _trained_index(record: Record, total: int) -> Any:
    lists = _LISTS_PER_ROOT * math.isqrt(total)
    sample = _sample(record, _SAMPLES_PER_LIST * lists)
    index = _faiss().index_factory(sample.shape[1], f"IVF{lists},SQ8")
    index.cp.min_points_per_centroid = 1  # only silences a warning
    index.train(sample)
    return index


def _tune_probes(index: Any, queries: Vectors) -> None:
    """Twice the fewest lists that find what all of them find, since real queries lie further out than members."""
    index.nprobe = index.nlist
    truth = index.search(queries, _TUNING_TOP + 1)[0]
    index.nprobe = _MIN_PROBES // 2
    while (
        index.nprobe < index.nlist
        and (index.search(queries, _TUNING_TOP + 1)[0] <= truth[:, -1:]).mean() < _TUNING_RECALL
    ):
        index.nprobe *= 2
    index.nprobe = min(2 * index.nprobe, index.nlist)
