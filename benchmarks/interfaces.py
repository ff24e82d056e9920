"""Every command and endpoint, in seconds through Python, the command line and HTTP, on synthetic people.

The model is `lomo+xqda`, or MODEL. It is the quickest, and so hides the least of what the rest costs.
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from common import best_times, row, run
from PIL import Image

import crossview
from crossview.data.synthetic import write_people
from crossview.runtime.resources import thread_map

SCRATCH = TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
INTERFACES = os.environ.get("INTERFACES", "python cli http").split()
COMMAND = [sys.executable, "-m", "crossview"]


@cache
def model_file():
    crossview.train(write_people(FOLDER / "train", range(5000, 5200)), "lomo+xqda", out=FOLDER / "model")
    return os.environ.get("MODEL", FOLDER / "model")


def cli(*arguments):
    return partial(subprocess.run, [*COMMAND, *map(str, arguments)], check=True, capture_output=True, input=b"")


@contextmanager
def served(gallery):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen([*COMMAND, "serve", gallery, "--model", model_file(), "--port", str(port)])
    hooks = {"response": [httpx.Response.raise_for_status]}
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}/api", timeout=None, event_hooks=hooks) as client:
            while server.poll() is None:
                with suppress(httpx.ConnectError):
                    client.get("info")
                    break
                time.sleep(0.1)
            yield client
    finally:
        server.terminate()
        server.wait()


def uploads(paths):
    return [("files", (f"{number}{Path(path).suffix}", Path(path).read_bytes())) for number, path in enumerate(paths)]


def python_work(place, known, batch):
    model, queries = crossview.load(model_file()), batch.paths.tolist()
    gallery = crossview.Gallery(place / "gallery", model)
    return {
        "inspect": lambda: crossview.inspect(known),
        "embed": lambda: model.embed(queries),
        "evaluate": lambda: crossview.evaluate_model(model, known),
        "cluster": lambda: crossview.cluster(model, queries, place / "groups.csv"),
        "add": lambda: gallery.add(known),
        "search one": lambda: gallery.search(queries[0]),
        "search all": lambda: gallery.search(queries),
        "identify": lambda: gallery.identify(queries, place / "who.csv", enrol=True),
        "review": lambda: (gallery.review_progress(), gallery.next_question()),
        "info": gallery.info,
        "list": gallery.entries,
        "relabel": lambda: gallery.relabel([1], "Ada"),
        "rename": lambda: gallery.rename("Ada", "Bo"),
        "merge": lambda: gallery.merge(["Bo"], "person_0000"),
        "split": lambda: gallery.split([1], "Cy"),
        "unusable": lambda: gallery.mark_unusable([1]),
        "history": gallery.history,
        "undo": gallery.undo,
        "export tables": lambda: gallery.export(place / "tables", crops=False),
        "export": lambda: gallery.export(place / "export"),
        "check": gallery.check,
        "reindex": gallery.reindex,
        "calibrate": lambda: gallery.calibrate(known),
        "gallery train": lambda: gallery.train(force=True),
        "upgrade": lambda: gallery.upgrade(model),
        "remove": lambda: gallery.remove(ids=[1]),
    }


def cli_work(place, known, batch):
    model, gallery, queries = model_file(), place / "gallery", Path(batch.paths[0]).parents[2]
    return {
        "inspect": cli("inspect", known),
        "embed": cli("embed", model, queries, "--out", place / "vectors.npz"),
        "evaluate": cli("evaluate", model, known),
        "cluster": cli("cluster", model, queries, "--layout", "none", "--out", place / "groups.csv"),
        "add": cli("gallery", "add", gallery, known, "--model", model),
        "search one": cli("search", gallery, batch.paths[0]),
        "search all": cli("search", gallery, queries),
        "identify": cli("identify", gallery, queries, "--layout", "none", "--enrol", "--out", place / "who.csv"),
        "review": cli("gallery", "review", gallery),
        "info": cli("gallery", "info", gallery),
        "list": cli("gallery", "list", gallery),
        "relabel": cli("gallery", "relabel", gallery, "--id", 1, "--identity", "Ada"),
        "rename": cli("gallery", "rename", gallery, "Ada", "Bo"),
        "merge": cli("gallery", "merge", gallery, "Bo", "person_0000"),
        "split": cli("gallery", "split", gallery, "--id", 1, "--identity", "Cy"),
        "unusable": cli("gallery", "unusable", gallery, "--id", 1),
        "history": cli("gallery", "history", gallery),
        "undo": cli("gallery", "undo", gallery),
        "export tables": cli("gallery", "export", gallery, "--tables-only", "--out", place / "tables"),
        "export": cli("gallery", "export", gallery, "--out", place / "export"),
        "check": cli("gallery", "check", gallery),
        "reindex": cli("gallery", "reindex", gallery),
        "calibrate": cli("calibrate", gallery, known),
        "gallery train": cli("gallery", "train", gallery, "--force"),
        "upgrade": cli("gallery", "upgrade", gallery, "--model", model),
        "remove": cli("gallery", "remove", gallery, "--id", 1),
    }


def http_work(client, known, batch):
    def job(path, **request):
        started = client.post(path, **request).json()
        while (state := client.get(f"jobs/{started['id']}").json())["state"] == "running":
            time.sleep(0.05)
        if state["state"] != "done":
            raise crossview.InputError(state["error"])

    def add():
        for person in sorted(known.iterdir()):
            client.post("images", files=uploads(sorted(person.glob("*/*"))), data={"identity": person.name})

    return {
        "add": add,
        "preview": lambda: client.post("previews", files=uploads(batch.paths[:1])),
        "search one": lambda: client.post("search", files=uploads(batch.paths[:1])),
        "identify": lambda: job("identify", files=uploads(batch.paths), data={"enrol": True}),
        "review": lambda: client.get("review"),
        "info": lambda: client.get("info"),
        "list": lambda: (client.get("identities"), client.get("images", params={"identity": "person_0000"})),
        "one image": lambda: [client.get(f"images/1{part}") for part in ("", "/thumbnail", "/crop", "/similar")],
        "relabel": lambda: client.patch("images", json={"ids": [1], "identity": "Ada"}),
        "rename": lambda: client.patch("identities", json={"old": "Ada", "new": "Bo"}),
        "merge": lambda: client.post("merge", json={"identities": ["Bo"], "into": "person_0000"}),
        "split": lambda: client.post("split", json={"ids": [1], "identity": "Cy"}),
        "unusable": lambda: client.patch("images", json={"ids": [1], "unusable": True}),
        "history": lambda: client.get("history"),
        "undo": lambda: client.post("undo"),
        "export tables": lambda: client.get("export", params={"crops": False}),
        "export": lambda: client.get("export"),
        "check": lambda: job("check"),
        "gallery train": lambda: job("train", json={"force": True}),
        "upgrade": lambda: job("upgrade", files={"file": Path(model_file()).read_bytes()}),
        "remove": lambda: client.delete("images/1"),
    }


def seconds(work):
    """Each piece of work once, in order. Some are refused, such as training on one image."""
    times = {}
    for name, function in work.items():
        if name not in os.environ.get("SKIP", "").split(","):
            times[name] = "refused"
            with suppress(crossview.InputError, subprocess.CalledProcessError, httpx.HTTPStatusError):
                (times[name],) = best_times(function, repeats=1)
    return times


def write_sets(name, people, cameras=2, shots=5):
    """Pictures for a gallery of these `people`, and as many other pictures to search for, half of them of strangers."""
    known = write_people(FOLDER / name / "known", range(people), cameras, shots)
    others = write_people(FOLDER / name / "batch", range(people // 2, people // 2 + people), cameras, 2 * shots)
    for path in list(others.glob("*/*/*")):
        if int(path.stem) < shots:  # the gallery's own pictures
            path.unlink()
    return known, others


def measure(known, others):
    batch, columns = crossview.collect_images(others), {}
    for interface in INTERFACES:
        (place := known.parent / interface).mkdir()
        if interface == "http":
            with served(place / "gallery") as client:
                columns[interface] = seconds(http_work(client, known, batch))
        else:
            columns[interface] = seconds({"python": python_work, "cli": cli_work}[interface](place, known, batch))
    row("Work", *columns)
    for work in dict.fromkeys(work for column in columns.values() for work in column):
        row(work, *(column.get(work, "") for column in columns.values()))


def one():
    measure(*write_sets("one", 1, 1, 1))


def hundred():
    measure(*write_sets("hundred", 10))


def ten_thousand():
    measure(*write_sets("ten thousand", 1000))


def while_training():
    """How long requests wait while a served gallery of 10,000 trains, and just after its model has changed."""
    known, others = write_sets("training", 1000)
    crossview.Gallery(gallery := known.parent / "gallery", model_file()).add(known)
    longest_waits(gallery, next(others.glob("*/*/*")))


def longest_waits(gallery, query):
    with served(gallery) as client:
        requests = {
            "info": lambda: client.get("info"),
            "list": lambda: client.get("identities"),
            "thumbnail": lambda: client.get("images/1/thumbnail"),
            "search": lambda: client.post("search", files=uploads([query])),
            "relabel": lambda: client.patch(
                "images", json={"ids": [1], "time": f"2026-03-01 09:{len(rounds) % 60:02}"}
            ),
        }
        rounds = []
        before = best_times(*requests.values(), repeats=2)
        job, state = client.post("train", json={"force": True}).json()["id"], "running"
        while state == "running":
            time.sleep(1)
            state = client.get(f"jobs/{job}").json()["state"]
            rounds.append(best_times(*requests.values(), repeats=1))
    row("Request", "Before", "Median", "Longest", f"In round, of {len(rounds)} until {state}")
    for name, usual, waits in zip(requests, before, np.transpose(rounds), strict=True):
        row(name, usual, np.median(waits), waits.max(), waits.argmax() + 1)


def write_photos():
    """Two sets of 20 JPEG files of 12 megapixels."""
    grain = np.random.default_rng(0).integers(8, size=(4000, 3000, 1), dtype=np.uint8)

    def enlarge(path):
        pixels = np.minimum(Image.open(path).resize((3000, 4000)), 247) + grain
        Image.fromarray(pixels).save(path.with_suffix(".jpg"), quality=90)
        path.unlink()

    sets = write_sets("photos", 5, 2, 2)
    thread_map(enlarge, list((FOLDER / "photos").glob("*/*/*/*")))
    return sets


def photos():
    measure(*write_photos())


if __name__ == "__main__":
    run(__doc__, one, hundred, ten_thousand, while_training, photos)
