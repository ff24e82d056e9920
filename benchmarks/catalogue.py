"""Search, relabelling and erasure in large galleries of random vectors. Times are CPU times, the kernel's included."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from common import row, run
from sklearn.decomposition import PCA

import crossview
from crossview.data.synthetic import write_people

DIMENSIONS = 256  # as the ready model `person` has


@cache
def model() -> crossview.Model:
    with tempfile.TemporaryDirectory() as folder:
        return crossview.train(write_people(Path(folder), range(140)), PCA(DIMENSIONS), features="pixels")


@contextmanager
def filled(size: int) -> Iterator[tuple[crossview.Gallery, np.ndarray]]:
    """Ten images of each individual. There are no crops, which would only slow the copy that erasure is set against."""
    rng, people = np.random.default_rng(0), np.arange(size) // 10
    vectors = rng.standard_normal((size // 10, model().dimensions), np.float32)[people]
    vectors += rng.standard_normal(vectors.shape, np.float32) / 2
    with tempfile.TemporaryDirectory() as folder:
        gallery = crossview.Gallery(Path(folder, "gallery"), model())
        labels = crossview.Dataset.from_columns(range(size), people, np.arange(size) % 4)
        gallery.add_vectors(vectors, labels, fingerprint=model().fingerprint)
        yield gallery, vectors


def median_time(work: Callable[[int], object], repeats: int) -> float:
    times = []
    for repeat in range(repeats):
        started = time.process_time()
        work(repeat)
        times.append(time.process_time() - started)
    return float(np.median(times))


def compare(name: str, ours: float, other_name: str, theirs: float) -> None:
    row(name, f"{1000 * ours:.1f} ms", other_name, f"{1000 * theirs:.1f} ms", f"{ours / theirs:.1f}x")


def search() -> None:
    with filled(45_000) as (gallery, vectors):
        norms = np.square(vectors).sum(1)
        ours = median_time(lambda n: gallery.search_vectors(vectors[n]), 51)
        plain = median_time(lambda n: np.argpartition(norms - 2 * (vectors @ vectors[n]), 10), 51)
        compare(f"search among 45,000 x {vectors.shape[1]}", ours, "NumPy product and partition", plain)


def relabel() -> None:
    with filled(50_000) as (gallery, _):
        for name, work in {
            "relabel to a new name": lambda n: gallery.relabel([1 + n], f"name {n}", camera=f"camera {n}"),
            "merge": lambda n: gallery.merge(str(10 + n), str(100 + n)),
            "undo": lambda _: gallery.undo(),
        }.items():
            row(f"{name} among 50,000", f"{1000 * median_time(work, 5):.1f} ms")


def erase() -> None:
    with filled(100_000) as (gallery, _):
        copy = median_time(lambda n: shutil.copytree(gallery.folder, gallery.folder.with_name(str(n))), 3)
        ours = median_time(lambda n: crossview.Gallery(gallery.folder).remove(str(1000 * n)), 3)
        compare("remove one identity from 100,000", ours, "copy the folder", copy)
        assert not gallery.check().problems


if __name__ == "__main__":
    run(__doc__, search, relabel, erase)
