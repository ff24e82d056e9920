"""From whatever a user calls a method to its recipe. `train` and `benchmark` both come through here."""

import re
from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from crossview.data.dataset import Dataset
from crossview.data.pictures.images import Size
from crossview.data.pictures.survey import usual_aspect
from crossview.features.base import Extractor, Setup
from crossview.features.extract_step import Extract
from crossview.hybrid.settings import HybridSettings
from crossview.networks.preprocessing import TORCHREID, Preprocessing
from crossview.runtime import registry
from crossview.runtime.errors import InputError
from crossview.runtime.extras import check_extras, has_extra
from crossview.runtime.files import StrPath
from crossview.runtime.messages import Hint, Message
from crossview.runtime.progress import log
from crossview.training.inputs import named_features, normalised
from crossview.training.presets import hybrid_branch
from crossview.training.recipe import BranchRecipe, Chain, Recipe, Unfitted
from crossview.training.unfitted import Learn

#: A preset's name, "FEATURES+LEARNER", a learner's name, `HybridSettings`, or a scikit-learn transformer.
Method = Any
#: Names such as "lomo,gog", an estimator such as `LOMO(...)`, or an `Extractor`. None is LOMO.
FeatureChoice = Any
_DEFAULT = "fusion"
_WITHOUT_HYBRID = {"fusion": "fusion-no-hybrid", "animal": "animal-no-hybrid"}


def setup_for(
    training: Dataset,
    backbone: StrPath | None,
    preprocessing: Preprocessing | None = None,
    input_size: Size | None = None,
) -> Setup:
    network = None if backbone is None else str(backbone)
    return Setup(usual_aspect(training), training.image_size, network, preprocessing or TORCHREID, input_size)


def fallback_note(method: Method | None) -> Message | None:
    """What to tell the user if this method, or the default for None, is trained without its hybrid branch."""
    gives_way = method is None or (isinstance(method, str) and _canonical(method) == "animal")
    if not gives_way or has_extra("torch"):
        return None
    name = _canonical(method or _DEFAULT)
    return Message(
        f"PyTorch is not installed, so the method is {_WITHOUT_HYBRID[name]}: {name} without its hybrid branch.",
        Hint("To install PyTorch", extra="torch"),
    )


def chosen_method(method: Method | None) -> Method:
    """The method to train. One that lost its hybrid branch has another name, which its model and results carry."""
    asked = _DEFAULT if method is None else method
    if note := fallback_note(method):
        log.warning("%s", note)
        return _WITHOUT_HYBRID[_canonical(asked)]
    return asked


def _canonical(method: str) -> str:
    return "".join(method.lower().split())


def check_method(method: Method) -> None:
    """Refuse what is no method, with the choices. It reads no data, so it can come first."""
    if isinstance(method, str):
        features, _, learner = (name := _canonical(method)).rpartition("+")
        known = learner in registry.LEARNERS and (name == learner or set(features.split(",")) <= set(registry.FEATURES))
        if not known and name not in registry.PRESETS:
            raise InputError(
                f"Unknown method {method!r}. Use a preset ({', '.join(registry.PRESETS)}) or FEATURES+LEARNER, with "
                f"features from {', '.join(registry.FEATURES)} (joined by commas) and a learner from "
                f"{', '.join(registry.LEARNERS)}."
            )
    elif isinstance(method, type):
        raise InputError(f"Give an estimator, such as {method.__name__}(), and not its class.")
    elif not isinstance(method, HybridSettings) and not (hasattr(method, "fit") and _transforms(method)):
        raise InputError(f"A method is a name, HybridSettings or a scikit-learn transformer, not {method!r}.")


def _transforms(estimator: Any) -> bool:
    return hasattr(estimator, "transform") or hasattr(getattr(estimator, "estimator", None), "transform")


def check_network_options(methods: Sequence[Method], backbone: StrPath | None, *others: object) -> None:
    """Refuse a network of the user's, or its preprocessing and size in `others`, if no method would use it."""
    named = {part for method in methods if isinstance(method, str) for part in re.split("[+,]", _canonical(method))}
    is_onnx = str(backbone).lower().endswith(".onnx")
    if "network" not in named and (is_onnx or any(other is not None for other in others)):
        raise InputError(
            "An ONNX file, its preprocessing and its input size are only for the network method.",
            Hint("To use it", option="--method network"),
        )
    if backbone is not None and named and named <= {"person", "person-accurate", "person-int8", "person-fast"}:
        raise InputError("The person methods bring their own network.", Hint("For another", option="--method network"))


def takes_features(method: Method) -> bool:
    """Whether it is only a learner. Other methods bring their own features."""
    if isinstance(method, str | HybridSettings):
        return isinstance(method, str) and _canonical(method) in registry.LEARNERS
    from crossview.training.estimators import split_off_extractor

    return split_off_extractor(method)[0] is None


def recipe_for(method: Method, features: FeatureChoice, setup: Setup) -> Recipe:
    """`features` applies to the methods that take them. A method that needs a missing extra is refused."""
    recipe = _recipe(method, features, setup)
    extras = {extra for branch in recipe.branches for extra in branch.extras}
    lighter = _WITHOUT_HYBRID.get(recipe.name) if extras == {"torch"} else None
    instead = Hint("To train it without its hybrid branch", option=f"--method {lighter}") if lighter else None
    check_extras(extras, f"The method {recipe.name}", instead)
    return recipe


def _recipe(method: Method, features: FeatureChoice, setup: Setup) -> Recipe:
    if isinstance(method, HybridSettings):
        return Recipe("custom hybrid", (hybrid_branch(method, setup),))
    if not isinstance(method, str):
        return _estimator_recipe(method, features, setup)
    if (name := _canonical(method)) in registry.PRESETS:
        return Recipe(name, registry.resolve(registry.PRESETS[name])(setup))
    named, _, learner = name.rpartition("+")
    prefix, inputs = _inputs(named or features, setup)
    return _one_branch(f"{prefix}+{learner}", inputs, Learn(learner))


def _estimator_recipe(estimator: Any, features: FeatureChoice, setup: Setup) -> Recipe:
    from crossview.training.estimators import FitEstimator, split_off_extractor

    extractor, rest = split_off_extractor(estimator)
    if extractor is None:
        prefix, inputs = _inputs(features, setup)
        return _one_branch(f"{prefix}+{type(estimator).__name__}", inputs, FitEstimator(estimator))
    names = (
        [name for name, _ in estimator.steps]
        if isinstance(estimator, Pipeline)
        else [extractor.name, type(rest).__name__]
    )
    # The pipeline says for itself how its features are normalised.
    return _one_branch("+".join(names), (Extract(extractor),), FitEstimator(rest))


def _inputs(features: FeatureChoice, setup: Setup) -> tuple[str, Chain]:
    if features is None or isinstance(features, str):
        return _canonical(features or "lomo"), named_features(features or "lomo", setup)
    extractor = features.extractor() if hasattr(features, "extractor") else features
    if not isinstance(extractor, Extractor):
        raise InputError(
            f"features must be names such as 'lomo,gog', or an estimator such as GOG(), not {type(features).__name__}. "
            "A model has to compute them from images; `benchmark` also takes an array."
        )
    return extractor.name, normalised(extractor)


def _one_branch(name: str, inputs: Chain, learner: Unfitted) -> Recipe:
    return Recipe(name, (BranchRecipe(name, inputs, learner),))
