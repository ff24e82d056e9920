"""A gallery of a million vectors."""

import tempfile
import time
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from common import best_times, data, row, run, viper_trial

import crossview

SIZE, QUERIES = 1_000_000, 200


def million():
    """CUHK03 crops under a VIPeR model, each repeated with noise of half their own spread. Queries are other crops."""
    model, rng = crossview.train(viper_trial()[0], "lomo+mlapg"), np.random.default_rng(0)
    crops = rng.permutation(crossview.read_dataset(data("cuhk03-pair1")).paths)
    queries, real = model.embed(crops[:QUERIES]), model.embed(crops[QUERIES + 100 :])
    vectors = rng.standard_normal((SIZE, model.dimensions), np.float32)
    vectors *= real.std(0) / 2
    vectors += real[rng.integers(len(real), size=SIZE)]
    with tempfile.TemporaryDirectory() as folder:
        gallery, started = crossview.Gallery(Path(folder, "g"), model), time.perf_counter()
        labels = crossview.Dataset.from_columns(range(SIZE), np.arange(SIZE) // 10)
        gallery.add_vectors(vectors, labels, fingerprint=model.fingerprint)
        row(f"store and index {SIZE:,} x {model.dimensions}", f"{time.perf_counter() - started:.0f} s")
        exact = faiss.IndexFlatL2(model.dimensions)
        exact.add(vectors)
        answers, truth = gallery.search_vectors(queries), exact.search(queries, 10)[1]
        row(
            "recall@10",
            np.mean(
                [[int(hit.path) in ids for hit in answer.results] for answer, ids in zip(answers, truth, strict=True)]
            ).item(),
        )

        def one_by_one(search):
            return [search(query[None], 10) for query in queries[:30]]

        ours, theirs = best_times(
            partial(one_by_one, gallery.search_vectors), partial(one_by_one, exact.search), repeats=3
        )
        row(
            "one query",
            f"{ours / 0.03:.2f} ms",
            "exact FAISS in memory",
            f"{theirs / 0.03:.1f} ms",
            f"{theirs / ours:.1f}x",
        )

        def index_files():
            return [(file.name, file.stat().st_mtime_ns) for file in gallery.folder.glob("*.faiss")]

        before, started = index_files(), time.perf_counter()
        gallery.add(crops[QUERIES : QUERIES + 100])
        row(
            "add 100 images",
            f"{time.perf_counter() - started:.2f} s",
            "index untouched" if index_files() == before else "index rebuilt",
        )


if __name__ == "__main__":
    run(__doc__, million)
