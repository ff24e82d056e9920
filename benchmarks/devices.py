"""The CPU beside CUDA, in one run, on VIPeR's first trial. BACKBONE may name a local DINOv2 folder."""

import os
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from common import best_times, data, row, run, viper_pixels, viper_trial

import crossview
from crossview.runtime.resources import job_count

DEVICES = ("cpu", "cuda")
os.environ["CROSSVIEW_CACHE_GB"] = "0"


def on(device):
    crossview.configure(job_count(), device)


@cache
def warm_up():
    """Compiling the kernels and starting CUDA's libraries count for neither side."""
    dataset = crossview.read_dataset(data("viper"))
    for device in DEVICES:
        on(device)
        for method in ("lomo+mlapg", crossview.HybridSettings(epochs=1, steps_per_epoch=(1, 1))):
            crossview.train(dataset.subset(np.isin(dataset.identities, dataset.identity_names[:30])), method)
    print(torch.cuda.get_device_name(), "against", job_count(), "threads")


def models():
    """Each device trains its own model. Then both load the one that CUDA trained."""
    warm_up()
    training, test = viper_trial()
    row("method", "training", "rank-1", "images a second", "lowest cosine")
    for method in os.environ.get("METHODS", "lomo+mlapg hybrid dinov2+xqda").split():
        seconds, ranks, rates, vectors = [], [], [], []
        with tempfile.TemporaryDirectory() as folder:
            for device in DEVICES:
                on(device)
                started = time.perf_counter()
                model = crossview.train(training, method, backbone=os.environ.get("BACKBONE"))
                seconds.append(f"{time.perf_counter() - started:.1f} s")
                ranks.append(f"{100 * crossview.evaluate_model(model, test).rank1:.1f}")
                model.save(Path(folder, device))
            for device, count in zip(DEVICES, (128, 1024), strict=True):
                on(device)
                embed = partial(crossview.load(Path(folder, "cuda")).embed, viper_pixels()[:count])
                rates.append(f"{count / best_times(embed, repeats=2)[0]:.0f}")
                vectors.append(torch.tensor(embed()[:128]))
        row(method, *map(" / ".join, (seconds, ranks, rates)), f"{torch.cosine_similarity(*vectors).min():.6f}")


def distances():
    warm_up()
    queries, gallery = np.split(np.random.default_rng(0).random((3368 + 19_732, 1024), np.float32), [3368])
    seconds, results = [], []
    for device in DEVICES:
        on(device)
        seconds.append(f"{best_times(partial(crossview.squared_distances, queries, gallery), repeats=3)[0]:.2f} s")
        results.append(crossview.squared_distances(queries, gallery))
    row("3,368 x 19,732 x 1,024", " / ".join(seconds), "largest relative gap", abs(results[0] / results[1] - 1).max())


if __name__ == "__main__":
    run(__doc__, models, distances)
