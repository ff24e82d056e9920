"""`train`: from images on disk to a model."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from crossview.data.dataset import Dataset
from crossview.data.labels import Rows
from crossview.data.pictures.copies import without_conflicts
from crossview.data.pictures.images import Size
from crossview.data.pictures.survey import survey
from crossview.data.reading import confirmed_only, read_dataset
from crossview.features.extraction import extract
from crossview.hybrid.checkpoints import check_folder, remove_checkpoints
from crossview.hybrid.settings import HybridSettings
from crossview.metric.pairs import Pairs
from crossview.model.model import Model
from crossview.model.storage import MODEL_FILE
from crossview.networks.preprocessing import Preprocessing
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.outputs import check_outputs
from crossview.runtime.progress import counted, log
from crossview.training.few_labels import MANY
from crossview.training.memory import check_training_memory
from crossview.training.methods import (
    FeatureChoice,
    Method,
    check_method,
    check_network_options,
    chosen_method,
    recipe_for,
    setup_for,
    takes_features,
)
from crossview.training.models import fit_models
from crossview.training.pair_scorers import check_embeds
from crossview.training.recipe import Recipe
from crossview.training.unfitted import Learn
from crossview.training.unlabelled import usable_rows


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed must be a whole number from 0 to {2**32 - 1}, not {seed}.")


def _check_storable(method: Method) -> None:
    if isinstance(method, str | HybridSettings):
        return
    from crossview.training.conversion import unstorable
    from crossview.training.estimators import split_off_extractor

    if names := unstorable(split_off_extractor(method)[1]):
        raise InputError(
            f"{' and '.join(names)} cannot be stored without pickle, so a model cannot hold it. Use crossview's "
            "estimators, or scikit-learn's linear ones such as PCA. `benchmark` can score any transformer."
        )


def _check_labels(recipe: Recipe, dataset: Dataset) -> None:
    if recipe.baseline is None:
        Pairs.of(dataset.identities)
    elif len(dataset) < 2:
        raise InputError("Training needs at least two images. A ready model, such as person, needs none.")


def _point_to_presets(recipe: Recipe, dataset: Dataset) -> None:
    learner, count = recipe.branches[0].learner, len(dataset.identity_names)
    is_classic = isinstance(learner, Learn) and learner.name not in ("euclidean", "shrunk", "self-trained")
    if is_classic and recipe.baseline is None and recipe.branches[0].adjust is None and count < MANY:
        log.warning(
            "With %d identities, %s may be worse than its untrained features. The methods person, animal and fusion "
            "are made for few labels.",
            count,
            recipe.name,
        )


def _known_pairs(pairs: Iterable[tuple[StrPath, StrPath]], dataset: Dataset) -> list[tuple[str, str]]:
    """The `pairs` of paths as the dataset spells them."""
    if not (pairs := list(pairs)):
        return []
    spellings = dict(zip(dataset.with_absolute_paths().paths.tolist(), dataset.paths.tolist(), strict=True))
    try:
        return [(spellings[os.path.abspath(one)], spellings[os.path.abspath(other)]) for one, other in pairs]  # noqa: PTH100
    except KeyError as error:
        raise InputError(f"`different` names {error}, which is not in the data. Give paths of its images.") from None


def _rows_of(pairs: list[tuple[str, str]], dataset: Dataset) -> Rows:
    """(m, 2) for those of the `pairs` of paths that are still in the dataset."""
    rows = {path: row for row, path in enumerate(dataset.paths.tolist())}
    return np.array([(rows[one], rows[other]) for one, other in pairs if {one, other} <= rows.keys()], np.intp).reshape(
        -1, 2
    )


def train(
    data: StrPath | Dataset,
    method: Method | None = None,
    seed: int = 0,
    *,
    features: FeatureChoice = None,
    backbone: StrPath | None = None,
    preprocessing: Preprocessing | None = None,
    input_size: Size | None = None,
    different: Iterable[tuple[StrPath, StrPath]] = (),
    protocol: str | None = None,
    skip_unreadable: bool = False,
    checkpoints: StrPath | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
) -> Model:
    """Fit a model on all of `data`, or on its train split where it names one.

    The "person" methods, "animal", "network" and "fusion" take any number of labels, or none, and also
    learn from unlabelled rows with their cameras and tracks. The model's accuracy and calibration come from
    cross-validation over the labelled identities.

    Parameters
    ----------
    data : a folder, a manifest or a `Dataset`.
    method : a preset's name, "FEATURES+LEARNER", `HybridSettings`, or an estimator: one of crossview's, a `Pipeline`
        of those and scikit-learn's linear transformers, or a grid search over them. The default is "fusion".
        Without PyTorch, that default and "animal" give way to "fusion-no-hybrid" and "animal-no-hybrid", and say so.
    features : what an estimator is fitted on: names such as "lomo" (the default) or "lomo,gog", or `GOG(...)`.
    backbone : a hub name or local folder, in place of the method's own DINOv2 or ResNet. For "network", an ONNX file.
    preprocessing, input_size : for "network", how it wants its pixels if not as torchreid's do, and its
        (height, width) if its graph leaves them free.
    different : pairs of paths of images that show two individuals. Unlabelled ones are then never grouped together.
    protocol : for CUHK03, which boxes to read.
    checkpoints : a folder in which an interrupted run leaves its progress. It is emptied once the model is saved.
    out : where to save the model. An existing file that is no model needs `overwrite`.

    Examples
    --------
    >>> crossview.train("people/", "lomo+xqda").accuracy.rank1 > 0.5
    True
    >>> crossview.train("people/", crossview.XQDA(8, ridge=0.01), features="gog").dimensions
    8
    """
    check_seed(seed)
    check_method(method := chosen_method(method))
    check_network_options([method, features], backbone, preprocessing, input_size)
    check_embeds(method, "A model")
    _check_storable(method)
    if features is not None and not takes_features(method):
        raise InputError("This method brings its own features. Leave out `features`, or give only a learner.")
    dataset = confirmed_only(read_dataset(data, protocol, need_identities=False))
    apart = _known_pairs(different, dataset)
    check_outputs([(out, MODEL_FILE)], dataset.files, overwrite)
    if checkpoints is not None:
        check_folder(Path(checkpoints))
    dataset = dataset.subset(dataset.training_rows(unlabelled=True))
    if not len(dataset):
        raise InputError("The data has no images to train on. If it has splits, one must be 'train'.")
    recipe = recipe_for(method, features, setup_for(dataset, backbone, preprocessing, input_size))
    dataset = dataset.subset(usable_rows(recipe, dataset, seed))
    _check_labels(recipe, dataset)
    check_training_memory([recipe], len(dataset))
    images = survey(dataset, skip_unreadable, miniatures=True)
    images = images.subset(without_conflicts(images))
    rows = np.arange(len(images.dataset))
    _check_labels(recipe, images.dataset)
    _point_to_presets(recipe, images.dataset)
    log.info("Training %s on %s", recipe.name, counted(len(rows), "image"))
    extracted = extract(recipe.extractors, images.images, images.hashes.tolist())
    pairs = _rows_of(apart, images.dataset)
    (model,) = fit_models([recipe], images, extracted, rows, seed, checkpoints=checkpoints, different=pairs)
    if model.calibration is None:
        log.warning(
            "Without cross-validation the model ranks, but cannot tell strangers until `crossview calibrate` is given "
            "labelled pictures. The methods person, person-fast and animal can, with few labels or none."
        )
    if out is not None:
        model.save(out, overwrite=overwrite)
    if checkpoints is not None:
        remove_checkpoints(Path(checkpoints))
    return model
