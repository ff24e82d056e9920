"""A whole run on drawn people, with nothing to download."""

import shutil
from pathlib import Path

import numpy as np

from crossview.data.dataset import Dataset
from crossview.data.reading import read_dataset
from crossview.data.synthetic import write_people
from crossview.protocols.evaluating import evaluate_model
from crossview.protocols.figures import cmc_figure, matches_figure
from crossview.protocols.results import Result
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.outputs import check_outside_gallery
from crossview.runtime.progress import log
from crossview.training.train import train

_IDENTITIES, _UNSEEN, _SHOWN = 250, 100, 6
#: How many people the unlabelled photos show.
PHOTOGRAPHED = 20
_NOTICE = "These people are synthetic. crossview drew them, and `crossview demo` may overwrite this folder.\n"


def _write_photos(folder: Path, people: Dataset) -> None:
    """Some people's pictures, under names that say nothing."""
    folder.mkdir(exist_ok=True)
    paths = people.paths[np.isin(people.identities, people.identity_names[:PHOTOGRAPHED])]
    for number, path in enumerate(np.random.default_rng(0).permutation(paths), 1):
        shutil.copyfile(path, folder / f"photo{number:03}.png")


def demo(out: StrPath = "crossview-demo") -> list[Result]:
    """Train and score a model on synthetic people, in the folder `out`.

    It writes `train/`, `unseen/`, `demo.model`, `cmc.png`, `matches.png`, and unlabelled `photos/` to try
    `identify` on. It returns two results: the learnt metric's, then that of Euclidean distance on the same features.
    """
    check_outside_gallery(folder := Path(out))
    notice = folder / "SYNTHETIC.txt"
    written = ("train", "unseen", "demo.model", "cmc.png", "matches.png", "photos", "video")
    if not notice.exists() and (taken := [name for name in written if (folder / name).exists()]):
        raise InputError(f"{folder / taken[0]} exists and was not made by the demo. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    notice.write_text(_NOTICE)
    log.info("Drawing %d synthetic people under 3 cameras. Nobody here is real.", _IDENTITIES)
    known = read_dataset(write_people(folder / "train", range(_IDENTITIES - _UNSEEN)))
    unseen = read_dataset(write_people(folder / "unseen", range(_IDENTITIES - _UNSEEN, _IDENTITIES)))
    _write_photos(folder / "photos", unseen)
    models = [train(known, method) for method in ("lomo+xqda", "lomo+euclidean")]
    models[0].save(folder / "demo.model")
    results = [evaluate_model(model, unseen) for model in models]
    cmc_figure(results).save(folder / "cmc.png")
    example = results[0].example
    assert example is not None
    queries = np.random.default_rng(0).choice(example.query, _SHOWN, replace=False)
    title = "Synthetic people: each query, then its nearest images (thick green frame: the same person)"
    matches_figure(example, queries, title).save(folder / "matches.png")
    return results
