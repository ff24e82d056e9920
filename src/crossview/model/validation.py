"""Cross-validation over the training identities: it chooses ridges and weights, and foretells the final model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Codes, codes, crosses_views, identity_folds, view_codes
from crossview.evaluation.retrieval import score_all_against_all
from crossview.evaluation.scores import NoMatchError, join_scores
from crossview.features.base import Vectors
from crossview.matching.calibration import Calibration, Sample
from crossview.metric.fusion import HeldOut, matching_weights
from crossview.metric.pairs import Pairs
from crossview.model.encoder import Branch, side_by_side
from crossview.model.fitting import Fitter
from crossview.model.methods import BranchPlan, Method
from crossview.model.model import Accuracy
from crossview.runtime.progress import task

_FOLDS = 3
#: Folds stop once this many images have been held out; and the most that one fold scores.
_ENOUGH_HELD_OUT, _MAX_HELD_OUT = 640, 1500
_NEGLIGIBLE_WEIGHT = 0.02  # a branch under this share is dropped, with the time that it would take
_MIN_SPREAD = 1e-12
#: The step from two thirds of the identities to all, as a fraction of the step from one third to two.
#: It is 0.33 if distances approach their limit as 1 / n and 0.58 if they follow a power law; validation
#: identities of four data sets gave 0.39 to 0.54 under four methods. That holds for distances relative to
#: the spread of each fit's training images: the plain distances can even turn from rising to falling.
_ONWARD = 0.48


@dataclass(frozen=True)
class _Fold:
    train: Codes
    held_out: Codes
    #: Half of the training identities, for a second point on the learning curve; None if unwanted or too few.
    half: Codes | None


@dataclass(frozen=True)
class _Outcome:
    """A fold's held-out images under one branch, and the total variance of its training images there."""

    embeddings: Vectors
    spread: float


@dataclass(frozen=True)
class _Run:
    """One branch at one ridge. Per fold, its outcome after fitting on `train`, and after fitting on `half`."""

    ridge: float
    full: list[_Outcome]
    weaker: list[_Outcome]


@dataclass(frozen=True)
class Choice:
    """Per branch its ridge and its weight; per fold the held-out embeddings that those give.

    The embeddings are scaled so that those of the fold's training images have a total variance of one.
    """

    ridges: list[float]
    weights: list[float]
    embeddings: Sequence[Vectors] = ()
    weaker_embeddings: Sequence[Vectors] = ()


def _fused(by_branch: Sequence[Sequence[_Outcome]], weights: Sequence[float]) -> list[Vectors]:
    """Per fold, the branches side by side."""
    folds = []
    for parts in zip(*by_branch, strict=True):
        spread = max(float(np.dot(weights, [part.spread for part in parts])), _MIN_SPREAD)
        scaled = [part.embeddings * (weight / spread) ** 0.5 for part, weight in zip(parts, weights, strict=True)]
        folds.append(side_by_side(scaled))
    return folds


class CrossValidation:
    """Folds of `rows`. Methods that share a branch pay for it once.

    Unless it is `full`, it only chooses settings, and leaves out the work that calibration needs.
    """

    def __init__(self, fitter: Fitter, rows: Codes, full: bool = True) -> None:
        self.fitter, self.rows, self.full = fitter, rows, full
        self._best: dict[BranchPlan, _Run] = {}
        self._folds: list[_Fold] = []
        identities = fitter.dataset.identities
        for held in identity_folds(identities[rows], _FOLDS, fitter.seed):
            train, enough = rows[~held], sum(len(fold.held_out) for fold in self._folds) >= _ENOUGH_HELD_OUT
            if not enough and self._can_learn(train) and self._can_learn(rows[held]):
                half = train[identity_folds(identities[train], 2, fitter.seed)[0]]
                held_out = fitter.thinned(rows[held], _MAX_HELD_OUT)
                self._folds.append(_Fold(train, held_out, half if full and self._can_learn(half) else None))

    def _can_learn(self, rows: Codes) -> bool:
        identities, cameras, tracks = self.fitter.labels(rows)
        return len(set(identities)) > 1 and crosses_views(codes(identities), view_codes(identities, cameras, tracks))

    def choose(self, method: Method) -> Choice:
        """With too few identities for a fold, or nothing to choose: the middle ridge, and equal weights."""
        plans = method.branches
        if not self._folds or not (self.full or method.needs_validation):
            return Choice([plan.ridges[len(plan.ridges) // 2] for plan in plans], [1 / len(plans)] * len(plans))
        with task("Cross-validating", len(plans)) as advance:
            for plan in plans:
                advance(0, plan.name)
                if plan not in self._best:
                    options = self._runs(plan)
                    self._best[plan] = min(options, key=lambda run: self._weigh([run])[1] if len(options) > 1 else 0)
                advance()
        runs, weights = [self._best[plan] for plan in plans], np.ones(len(plans))
        if len(plans) > 1 and (found := self._weigh(runs)[0]).any():
            weights = np.where(found < _NEGLIGIBLE_WEIGHT * found.sum(), 0, found)
        shares = (weights / weights.sum()).tolist()
        return Choice(
            [run.ridge for run in runs],
            shares,
            _fused([run.full for run in runs], shares),
            _fused([run.weaker for run in runs], shares),
        )

    def _weigh(self, runs: Sequence[_Run]) -> tuple[NDArray[Any], float]:
        """The best weights for these branches together, and the loss at those."""
        return matching_weights(
            [
                HeldOut([run.full[number].embeddings for run in runs], Pairs.of(*self.fitter.labels(fold.held_out)))
                for number, fold in enumerate(self._folds)
            ]
        )

    def _runs(self, plan: BranchPlan) -> list[_Run]:
        fitter, runs = self.fitter, [_Run(ridge, [], []) for ridge in plan.ridges]
        with_halves = all(fold.half is not None for fold in self._folds)
        for fold in self._folds:
            inputs, vectors = fitter.fit_inputs(plan, fold.train, fold.held_out)
            full, weaker = fitter.fit_heads(plan, inputs, vectors, fold.train, plan.ridges, 1 - 1 / _FOLDS), []
            if with_halves and fold.half is not None:
                # The half keeps the inputs: a network that has not seen the held-out identities serves for both.
                vectors = vectors[np.isin(fold.train, fold.half)]
                weaker = fitter.fit_heads(plan, inputs, vectors, fold.half, plan.ridges, (1 - 1 / _FOLDS) / 2)
            vectors = Branch(plan.name, inputs).vectors(fitter.features, fold.held_out)
            for run, (branch, spread) in zip(runs, full, strict=True):
                run.full.append(_Outcome(branch.finish(vectors), spread))
            for run, (branch, spread) in zip(runs, weaker, strict=False):
                run.weaker.append(_Outcome(branch.finish(vectors), spread))
        return runs

    def accuracy(self, choice: Choice, hashes: NDArray[np.str_]) -> Accuracy | None:
        parts, sizes = [], []
        for fold, vectors in zip(self._folds, choice.embeddings, strict=True):
            identities, cameras, tracks = self.fitter.labels(fold.held_out)
            try:
                parts.append(score_all_against_all(vectors, identities, cameras, tracks, hashes[fold.held_out]))
            except NoMatchError:  # every match in the fold is a copy of its query
                continue
            sizes.append((len(set(identities)), len(identities)))
        if not parts:
            return None
        scores, usual = join_scores(parts), np.rint(np.mean(sizes, 0)).astype(int).tolist()
        return Accuracy(float(scores.cmc[0]), scores.mean_ap, len(parts), *usual)

    def calibration(self, choice: Choice, spread: float) -> Calibration | None:
        """`spread` is the total variance of the training images under the final model."""

        def samples(folds: Sequence[Vectors]) -> list[Sample]:
            return [
                (vectors * spread**0.5, codes(self.fitter.labels(fold.held_out)[0]))
                for vectors, fold in zip(folds, self._folds, strict=False)
            ]

        if not self._folds:
            return None
        return Calibration.fit(samples(choice.embeddings), samples(choice.weaker_embeddings), _ONWARD)
