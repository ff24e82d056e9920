"""Where learners that score pairs, such as LADF, can be used: they give no embedding."""

from crossview.metric.comparator import Comparator
from crossview.runtime import registry
from crossview.runtime.errors import InputError
from crossview.training.conversion import last_member, members, unstorable
from crossview.training.estimators import split_off_extractor
from crossview.training.methods import Method


def _pair_scorers(method: Method) -> list[Comparator]:
    if isinstance(method, str) and (entry := registry.LEARNERS.get(method.rpartition("+")[2].strip().lower())):
        method = registry.resolve(entry)()
    return [one for one in members(method) if isinstance(one, Comparator)]


def check_embeds(method: Method, purpose: str) -> None:
    """Refuse a method that gives no embedding, for a `purpose` that needs one."""
    if scorers := _pair_scorers(method):
        raise InputError(
            f"{type(scorers[0]).__name__} scores a pair of images by a function that is not a distance between two "
            f"vectors. {purpose} needs one vector per image. Plain `benchmark` can score it; otherwise use a learner "
            "such as xqda or lmnn."
        )


def check_pair_scorer_is_last(method: Method) -> None:
    """Anywhere else in an estimator, its scores would be lost, and only its PCA would count."""
    if isinstance(method, str) or not (scorers := _pair_scorers(method)):
        return
    if scorers != [last_member(method)] or unstorable(split_off_extractor(method)[1]):
        raise InputError(
            f"{type(scorers[0]).__name__} scores pairs, so it must be a pipeline's last step, after steps that `train` "
            "could store, such as PCA. For other steps, transform the features first, and give them as an array."
        )
