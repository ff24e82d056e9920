"""The figures on marks in docs/results.md.

    python benchmarks/marks.py accuracy FOLDER    # FOLDER is identity/image
    python benchmarks/marks.py speed FOLDER [--sizes 1000 10000 50000]

`speed` fills galleries with the folder's first 50 pictures over and over, with and without marks.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import crossview
from crossview.features.backbone import QuantisedBackbone
from crossview.model.batch import embed_pictures
from crossview.model.ready import untrained_encoder


def without_marks(model):
    return replace(model, encoder=untrained_encoder(QuantisedBackbone(**vars(model.encoder.body_finder))))


def accuracy(model, dataset, work):
    firsts = np.unique(dataset.identities, return_index=True)[1]
    gallery, rest = crossview.Gallery(work / "firsts", model), np.delete(np.arange(len(dataset)), firsts)
    gallery.add(dataset.subset(firsts))
    found = [answer.results[0].identity for answer in gallery.search(dataset.paths[rest].tolist())]
    print(f"Rank-1 with one picture each: {np.mean(found == dataset.identities[rest]):.1%}")
    result = crossview.evaluate_model(model, dataset)
    print(f"evaluate: rank-1 {result.rank1:.1%}, mAP {result.mean_ap:.1%}")
    groups = crossview.cluster(model, dataset.paths.tolist()).identities
    labels = zip(groups, dataset.identities, strict=True), groups, dataset.identities
    both, ours, true = (sum(n * (n - 1) for n in Counter(one).values()) for one in labels)
    print(f"cluster: F1 {2 * both / (ours + true):.3f}, {len(set(groups))} groups")


def speed(model, dataset, work, sizes):
    queries, rng = dataset.paths[-6:].tolist(), np.random.default_rng(0)
    pictures = embed_pictures(model, dataset.subset(np.arange(50)))
    for name, own in (("without marks", without_marks(model)), ("with marks", model)):
        gallery = crossview.Gallery(work / name, own)
        for size in sizes:
            with gallery._files.write() as record:
                for number in range(record.count(), size):
                    row = number % len(pictures)
                    vector = pictures.vectors[row] + rng.normal(0, 0.01, model.dimensions)
                    labels = dict.fromkeys(["path", "camera", "track", "time", "span", "photo", "side"], "")
                    labels |= {"hash": f"{number:032x}", "identity": f"animal {number // 4}", "decided_by": "person"}
                    image_id = record.insert(labels | {"waiting": 0, "unusable": 0}, vector, b"", b"")
                    if own.encoder.has_marks:
                        record.set_marks(image_id, pictures.marks[row])
                record.mark_changed()
            gallery.search(queries[0])
            started = time.process_time()
            for query in queries[1:]:
                gallery.search(query)
            seconds = (time.process_time() - started) / len(queries[1:])
            tracemalloc.start()
            gallery.search(queries[0])
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"{size:,} pictures {name}: {1000 * seconds:.0f} ms and {peak / 1e6:.0f} MB a query", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figures", choices=["accuracy", "speed"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 50_000])
    options = parser.parse_args()
    animal, labelled = crossview.load("animal"), crossview.read_dataset(options.folder)
    with tempfile.TemporaryDirectory() as folder:
        if options.figures == "accuracy":
            accuracy(animal, labelled, Path(folder))
        else:
            speed(animal, labelled, Path(folder), options.sizes)
