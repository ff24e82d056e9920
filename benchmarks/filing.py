"""The whole jobs against another version of crossview, in CPU seconds on one core. SKIP names any to leave out.

EARLIER is the `src` folder of that version. The pictures and the model are those of `interfaces.py`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import interfaces
from common import row, run

import crossview

#: It uses only public names, so that any version can run it. A small job first pays for the imports.
_TIMED = """
import json, os, sys, tempfile, time
from pathlib import Path
import crossview

crossview.configure(1)
model, known, batch = crossview.load(sys.argv[1]), sys.argv[2], sorted(Path(sys.argv[3]).glob("*/*/*"))
with tempfile.TemporaryDirectory() as folder:
    crossview.identify(f"{folder}/small", batch[:4], f"{folder}/small.csv", model=model, enrol=True)
    gallery, seconds = crossview.Gallery(f"{folder}/gallery", model), {}
    for name, work in {
        "embed": lambda: model.embed(batch),
        "cluster": lambda: crossview.cluster(model, batch, f"{folder}/groups.csv"),
        "add": lambda: gallery.add(known),
        "identify --enrol": lambda: gallery.identify(batch, f"{folder}/who.csv", enrol=True),
        "gallery train": lambda: gallery.train(force=True),
    }.items():
        if name in os.environ.get("SKIP", "").split(","):
            continue
        started = time.process_time()
        work()
        seconds[name] = time.process_time() - started
print(json.dumps(seconds))
"""


def seconds(source, *arguments):
    environment = os.environ | {"PYTHONPATH": str(source)}
    return json.loads(subprocess.check_output([sys.executable, "-c", _TIMED, *arguments], env=environment))


def compare(known, batch, repeats):
    if "EARLIER" not in os.environ:
        sys.exit("Set EARLIER to the src folder of the version to compare with.")
    # The earlier version trains the model, since it may not read a later format.
    training = interfaces.write_people(known.parent / "train", range(5000, 5200))
    command = [
        *interfaces.COMMAND,
        "train",
        training,
        "--method",
        "lomo+xqda",
        "--out",
        model := known.parent / "model",
    ]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": os.environ["EARLIER"]}, check=True, capture_output=True)
    sources = os.environ["EARLIER"], Path(crossview.__file__).parents[1]
    runs = [seconds(source, model, known, batch) for _ in range(repeats) for source in sources]
    before, now = ({work: min(one[work] for one in runs[side::2]) for work in runs[0]} for side in (0, 1))
    row("Work", "Earlier", "Now", "Times as fast")
    for work in before:
        row(work, before[work], now[work], before[work] / now[work])


def photos():
    compare(*interfaces.write_photos(), repeats=3)


def ten_thousand():
    compare(*interfaces.write_sets("ten thousand", 1000), repeats=1)


if __name__ == "__main__":
    run(__doc__, photos, ten_thousand)
