"""Building, mapping and editing FAISS's inverted lists."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from crossview.features.base import Vectors
from crossview.gallery.record import Ids, Record
from crossview.runtime.errors import require
from crossview.runtime.progress import task

_LISTS_PER_ROOT, _SAMPLES_PER_LIST = 4, 20
_TUNING_QUERIES, _TUNING_TOP, _TUNING_RECALL = 100, 10, 0.99
#: A stored vector finds its neighbours in a list or two. A new picture's neighbours are spread over many more.
_MIN_PROBES = 24
_PADDED_TO = 32  # FAISS scans codes of other lengths without SIMD, ten times as slowly


def load_faiss() -> Any:
    return require("faiss", "gallery")


def padded(vectors: Vectors) -> Vectors:
    return np.hstack([vectors, np.zeros((len(vectors), -vectors.shape[1] % _PADDED_TO), np.float32)])


def mapped(file: Path) -> Any:
    faiss = load_faiss()
    index = faiss.read_index(str(file), faiss.IO_FLAG_MMAP | faiss.IO_FLAG_READ_ONLY)
    # FAISS would start a thread per list to read ahead, which takes longer than the search.
    faiss.downcast_InvertedLists(index.invlists).prefetch_nthread = 0
    return index


def filled(record: Record, file: Path | None, covered: int) -> Any:
    """An index of every vector. That in `file`, which has the ids up to `covered`, is extended if it still suits."""
    total = record.count()
    index = None if file is None else load_faiss().read_index(str(file))
    with task("Indexing", total) as advance:
        # The lists have grown too long once the gallery is four times the size that they were made for.
        if index is None or total > 4 * (index.nlist / _LISTS_PER_ROOT) ** 2:
            index, covered = _trained_index(record, total), 0
        for ids, vectors in record.vectors(covered):
            index.add_with_ids(padded(vectors), ids)
            advance(len(ids))
        _tune_probes(index, _sample(record, _TUNING_QUERIES))
    return index


def erase(index: Any, record: Record, ids: Ids) -> None:
    """Take `ids` out of the index. Their lists get new centroids, since a centroid can be one individual's mean."""
    faiss, lists = load_faiss(), index.invlists
    members = [
        faiss.rev_swig_ptr(lists.get_ids(number), size).copy() if (size := lists.list_size(number)) else ids[:0]
        for number in range(index.nlist)
    ]
    sizes = np.array(list(map(len, members)))
    holding = np.repeat(np.arange(index.nlist), sizes)[np.isin(np.concatenate(members), ids)]
    centroids, others = index.quantizer.reconstruct_n(0, index.nlist), []
    for number in np.union1d(holding, np.flatnonzero(sizes == 0)).tolist():
        blocks = [(kept, padded(vectors)) for kept, vectors in record.vectors(among=members[number])]
        centroids[number] = np.concatenate([vectors for _, vectors in blocks]).mean(0) if blocks else 0
        lists.resize(number, 0)
        index.ntotal -= len(members[number])
        others += blocks
    index.quantizer.reset()
    index.quantizer.add(centroids)
    if others:
        index.add_with_ids(
            np.concatenate([vectors for _, vectors in others]), np.concatenate([kept for kept, _ in others])
        )


def _sample(record: Record, count: int) -> Vectors:
    chosen = np.random.default_rng(0).permutation(record.ids())[:count]
    return padded(np.concatenate([vectors for _, vectors in record.vectors(among=chosen)]))


def _trained_index(record: Record, total: int) -> Any:
    lists = _LISTS_PER_ROOT * math.isqrt(total)
    sample = _sample(record, _SAMPLES_PER_LIST * lists)
    index = load_faiss().index_factory(sample.shape[1], f"IVF{lists},SQ8")
    index.cp.min_points_per_centroid = 1  # only silences a warning
    index.train(sample)
    return index


def _tune_probes(index: Any, queries: Vectors) -> None:
    """Set how many lists a search visits: twice the fewest that give `queries` the recall wanted.

    The margin is needed because these queries are stored vectors, and new pictures lie further from their neighbours.
    """
    index.nprobe = index.nlist
    truth = index.search(queries, _TUNING_TOP + 1)[0]
    index.nprobe = _MIN_PROBES // 2
    while (
        index.nprobe < index.nlist
        and (index.search(queries, _TUNING_TOP + 1)[0] <= truth[:, -1:]).mean() < _TUNING_RECALL
    ):
        index.nprobe *= 2
    index.nprobe = min(2 * index.nprobe, index.nlist)
