"""The figures for marks in docs/results.md. FOLDER is identity/image.

    python benchmarks/marks.py accuracy FOLDER
    python benchmarks/marks.py herds FOLDER                     # small herds, filed at once and reviewed
    python benchmarks/marks.py scenes FOLDER --scenes PHOTOS    # shared backgrounds, and animals that face any way
    python benchmarks/marks.py speed FOLDER [--sizes 1000 10000 50000] [--baseline SRC]

`speed` fills a gallery with the marks of the folder's first 100 pictures over and over, and their vectors with noise.
SRC is the source folder of a release without marks.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from scorer_trials import pair_f1, review

import crossview
from crossview.features.extraction import extract_batch
from crossview.marks.body import levels_of
from crossview.marks.pool import Pool, Verifier
from crossview.matching.marked import STRANGERS_LEAD
from crossview.model.batch import embed_pictures
from crossview.model.marking import foregrounds, marks_on

FILL = """
import sys, numpy as np, crossview
gallery, vectors = crossview.Gallery(sys.argv[1], crossview.load("animal")), np.load(sys.argv[2])
numbers = np.arange(len(gallery), int(sys.argv[3]))
noise = np.random.default_rng(len(gallery)).normal(0, 0.01, (len(numbers), vectors.shape[1]))
labels = crossview.Dataset.from_columns([f"{n}.jpg" for n in numbers], [f"animal {n // 4}" for n in numbers])
gallery.add_vectors(vectors[numbers % len(vectors)] + noise, labels, fingerprint=gallery.model.fingerprint)
"""
SEARCH = """
import resource, sys, time, crossview
gallery, (first, *queries) = crossview.Gallery(sys.argv[1]), sys.argv[3:]
options = {"scenes": False} if sys.argv[2] == "crops" else {}
gallery.search(first, **options)
started = time.process_time()
for query in queries:
    gallery.search(query, **options)
each, memory = (time.process_time() - started) / len(queries), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(f"{1000 * each:.0f} ms a query after {started:.1f} s for the first, in {memory / 1000:.0f} MB")
"""


def firsts_and_rest(dataset):
    firsts = np.unique(dataset.identities, return_index=True)[1]
    return firsts, np.delete(np.arange(len(dataset)), firsts)


def rank_1(model, dataset, work, queries, rows):
    gallery = crossview.Gallery(work / "firsts", model)
    gallery.add(dataset.subset(firsts_and_rest(dataset)[0]))
    found = [answer.results[0].identity for answer in gallery.search(queries, scenes=False)]
    return np.mean(found == dataset.identities[rows])


def accuracy(model, dataset, work, _):
    rest = firsts_and_rest(dataset)[1]
    print(f"Rank-1 with one picture each: {rank_1(model, dataset, work, dataset.paths[rest].tolist(), rest):.1%}")
    result = crossview.evaluate_model(model, dataset)
    print(f"evaluate: rank-1 {result.rank1:.1%}, mAP {result.mean_ap:.1%}")
    if verdicts := result.trials[0].open_set:
        print(f"With strangers: {verdicts.rates}", flush=True)
    groups = crossview.cluster(model, dataset.paths.tolist()).identities
    print(f"cluster: F1 {pair_f1(groups, dataset.identities):.3f}, {len(set(groups))} groups")


def herds(model, dataset, work, _):
    """Eight draws of each size, with up to five pictures of an individual."""

    def figures(gallery, truth, progress):
        names = [entry.identity or entry.id for entry in gallery.entries()]
        return pair_f1(names, truth), progress.fewest <= len(set(truth)) <= progress.most

    for size in (6, 10, 15, 25):
        draws = []
        for seed in range(8):
            rng, gallery = np.random.default_rng([size, seed]), crossview.Gallery(work / f"{size}-{seed}", model)
            chosen = rng.choice(np.unique(dataset.identities), size, replace=False)
            paths = [path for name in chosen for path in rng.permutation(dataset.paths[dataset.identities == name])[:5]]
            gallery.identify(paths, enrol=True, scenes=False)
            truth, asked = [Path(entry.path).parent.name for entry in gallery.entries()], []
            filed, last = figures(gallery, truth, gallery.review_progress()), review(gallery, truth, asked)
            draws.append([*filed, len(asked), *figures(gallery, truth, last), last.weak])
        line = "{}: filed at F1 {:.2f}, range held {:.0%}; after {:.0f} answers {:.2f}, {:.0%}, weak {:.0%}"
        print(line.format(size, *np.mean(draws, 0)), flush=True)


def outlines(model, pictures):
    return foregrounds(model.encoder, extract_batch(model.encoder.extractors, pictures))


def scenes(model, dataset, work, options):
    """Each animal is pasted on a scene of its own, and then on the next one's, whom it must not match."""
    rng, (firsts, rest) = np.random.default_rng(0), firsts_and_rest(dataset)
    photos, animals = sorted(options.scenes.rglob("*.[jJ][pP][gG]")), [*map(Image.open, dataset.paths[firsts])]
    masks = [Image.fromarray(255 * own).convert("L") for own in outlines(model, animals)]
    corners = rng.uniform(0, 0.6, (len(animals), 2))

    def pasted(row, scene):
        photo, size = Image.open(photos[scene % len(photos)]).convert("RGB"), (544, 384)
        canvas = photo.resize((640, 452), box=tuple(np.r_[corners[scene], corners[scene] + 0.4] * (photo.size * 2)))
        canvas.paste(animals[row].resize(size), (48, 34), masks[row].resize(size).point(lambda x: 255 * (x > 127)))
        return np.asarray(canvas)

    count = len(animals)
    pictures = [pasted(row, (row + step) % count) for step in (0, 1) for row in range(count)]
    found = outlines(model, pictures)
    for name, bodies in (("the body", found), ("the whole picture", np.ones_like(found))):
        marks = marks_on([*map(levels_of, pictures)], bodies)
        verifier = Verifier(Pool.of(enumerate(marks[:count])), marks.__getitem__)
        leads = np.array(
            [verifier.leads([own], [row]).get((row + 1) % count, 0) for row, own in enumerate(marks[count:])]
        )
        shared = (leads > STRANGERS_LEAD).sum()
        print(
            f"Marks of {name}: a shared scene is evidence in {shared} of {count} pairs; greatest lead {leads.max():.2f}"
        )
    rows = rest[::4]
    for name, most in (("upright", 0), ("turned at random", 360)):
        turn = {"resample": Image.Resampling.BICUBIC, "expand": True, "fillcolor": "grey"}
        queries = [Image.open(path).rotate(rng.uniform(0, most), **turn) for path in dataset.paths[rows]]
        print(f"Rank-1 of {len(rows)} queries, {name}: {rank_1(model, dataset, work, queries, rows):.1%}")


def speed(model, dataset, work, options):
    """CPU time and the peak memory of a new process."""

    def run(program, *arguments, source=None):
        environment = os.environ | ({"PYTHONPATH": source} if source else {})
        subprocess.run([sys.executable, "-c", program, *map(str, arguments)], env=environment, check=True)

    def search(name, gallery, given="", source=None):
        print(name, end=": ", flush=True)
        run(SEARCH, work / gallery, given, *dataset.paths[-13:], source=source)

    pictures = embed_pictures(model, dataset.subset(np.arange(100)))
    np.save(vectors := work / "vectors.npy", pictures.vectors)
    if options.baseline:
        run(FILL, work / "baseline", vectors, options.sizes[0], source=options.baseline)
        search(f"{options.sizes[0]:,} pictures, baseline", "baseline", source=options.baseline)
    for done, size in zip([0, *options.sizes], options.sizes, strict=False):
        run(FILL, work / "marks", vectors, size)
        with crossview.Gallery(work / "marks")._files.write() as record:
            for number in range(done, size):
                record.set_marks(number + 1, pictures.marks[number % len(pictures)])
                record.set_part("leads", number + 1, b"")
        search(f"{size:,} pictures, stated to be crops", "marks", "crops")
        if not done:
            search(f"{size:,} pictures, with the detector's look", "marks")


if __name__ == "__main__":
    figures = {one.__name__: one for one in (accuracy, herds, scenes, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figures", choices=figures)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenes", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 50_000])
    parser.add_argument("--baseline")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures[given.figures](crossview.load("animal"), crossview.read_dataset(given.folder), Path(folder), given)
