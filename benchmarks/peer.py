"""The person models against Intel's 0277 in bare ONNX Runtime, at its best batch size and thread setting."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import best_times, row, run, viper_trial
from PIL import Image

import crossview
from crossview.networks.downloads import network_files
from crossview.networks.openvino_ir import translate
from crossview.networks.session import inference_session
from crossview.runtime.resources import job_count

TIMED_IMAGES = 192


def peer_embedding(session, batch, workers, paths):
    """Each of the `workers` threads decodes a batch and runs it."""
    name = session.get_inputs()[0].name

    def embed(start):
        crops = [Image.open(path).convert("RGB").resize((128, 256), Image.BILINEAR) for path in paths[start:][:batch]]
        pixels = np.stack(crops)[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32, order="C")
        return session.run(None, {name: pixels})[0]

    with ThreadPoolExecutor(workers) as pool:
        vectors = np.concatenate(list(pool.map(embed, range(0, len(paths), batch)))).reshape(len(paths), -1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def embedding():
    """From files, on VIPeR's first trial."""
    train, test = viper_trial()
    paths, cores = test.paths.tolist(), job_count()
    network = translate(*network_files("0277")).SerializeToString()
    settings = {
        f"batch {batch}, {workers} x {cores // workers} threads": partial(
            peer_embedding, inference_session(network, cores // workers), batch, workers
        )
        for batch in (1, 8)
        for workers in {1, cores}
    }
    times = best_times(*(partial(embed, paths[:48]) for embed in settings.values()), repeats=2)
    best = list(settings)[int(np.argmin(times))]
    embedders = {f"0277, {best}": settings[best]}
    embedders |= {name: crossview.train(train, name).embed for name in ("person", "person-fast")}
    times = best_times(*(partial(embed, paths[:TIMED_IMAGES]) for embed in embedders.values()), repeats=3)
    row("Model", "Rank-1", "ms an image", "Times as fast")
    for (name, embed), seconds in zip(embedders.items(), times, strict=True):
        distances = crossview.squared_distances(*np.split(embed(paths), 2))
        scores = crossview.evaluate(distances, *np.split(test.identities, 2))
        row(name, 100 * scores.cmc[0], 1000 * seconds / TIMED_IMAGES, times[0] / seconds)


def cold_search():
    """The whole command, with `person` and a gallery of 100."""
    paths = viper_trial()[1].paths.tolist()
    with TemporaryDirectory() as folder:
        crossview.Gallery(Path(folder, "gallery"), "person").add(paths[:100])
        command = [sys.executable, "-m", "crossview", "search", Path(folder, "gallery"), paths[-1]]
        row("seconds", *best_times(partial(subprocess.run, command, check=True, capture_output=True)))


if __name__ == "__main__":
    run(__doc__, embedding, cold_search)
