"""Fitting a method on some rows of a table, and cross-validating it over their identities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from crossview.data.dataset import Dataset
from crossview.data.labels import Codes, codes, crosses_views, identity_folds, thin_out, view_codes
from crossview.evaluation.retrieval import score_all_against_all
from crossview.features.backbone import BackboneExtractor
from crossview.features.base import Vectors
from crossview.features.extraction import Features, batches
from crossview.metric.fusion import HeldOut, matching_weights
from crossview.metric.pairs import Pairs
from crossview.metric.quadratic import XQDA
from crossview.metric.whitening import StripeWhitening
from crossview.model.encoder import Branch, Encoder, Input, Source, side_by_side
from crossview.model.methods import BRANCH_COMPONENTS, BRANCH_SPAN, BranchPlan, Method, make_learner
from crossview.runtime.progress import is_shown, task
from crossview.runtime.resources import check_memory

if TYPE_CHECKING:
    from crossview.hybrid.network import FisherNetwork

FOLDS = 3
#: Folds stop once this many images have been held out; and the most that one fold scores.
ENOUGH_HELD_OUT, MAX_HELD_OUT = 640, 1500
_MONITORED_IMAGES, _MONITOR_RIDGE = 200, 2e-4
_NEGLIGIBLE_WEIGHT = 0.02  # a branch under this share is dropped, with the time that it would take
_FISHER_LENGTH = 23_040
_SPREAD_IMAGES, _MIN_SPREAD = 2000, 1e-12


@dataclass(frozen=True)
class Fold:
    train: Codes
    held_out: Codes
    #: Half of the training identities, for a second point on the learning curve; None if those are too few.
    half: Codes | None


@dataclass(frozen=True)
class Choice:
    """Per branch its ridge and its weight; per fold the held-out embeddings that those give.

    The embeddings are scaled so that those of the fold's training images have a total variance of one.
    """

    ridges: list[float]
    weights: list[float]
    folds: list[Fold]
    embeddings: list[Vectors]
    #: The same after fitting on `Fold.half`, where that was asked for and possible.
    weaker_embeddings: list[Vectors]


@dataclass(frozen=True)
class _Outcome:
    """A fold's held-out images under one branch, and the total variance of its training images there."""

    embeddings: Vectors
    spread: float


def _spread(branch: Branch, training: NDArray[Any]) -> float:
    return float(branch.finish(training[:: -(-len(training) // _SPREAD_IMAGES)]).var(0).sum())


def check_training_memory(methods: Sequence[Method], images: int, all_images: int = 0) -> None:
    """Features are held for all images, and one branch at a time needs two working copies."""
    extractors = {extractor for method in methods for extractor in method.extractors}
    held = sum(extractor.length * np.dtype(extractor.dtype).itemsize for extractor in extractors)
    widest = max(
        sum(_FISHER_LENGTH if source.hybrid else source.extractor.length for source in branch.sources)
        for method in methods
        for branch in method.branches
    )
    check_memory(
        max(images, all_images) * held + images * 2 * 4 * widest,
        f"Training on {images:,} images",
        "Use fewer images of each identity.",
    )


class Fitter:
    """Remembers the branches that it has fitted, so methods that share one pay for it once."""

    def __init__(self, features: Features, dataset: Dataset, seed: int, checkpoints: Path | None = None) -> None:
        self.features, self.dataset, self.seed, self.checkpoints = features, dataset, seed, checkpoints
        self._fitted: dict[tuple[BranchPlan, float, bytes], tuple[Branch, float]] = {}
        self._held_out: dict[tuple[BranchPlan, bytes], list[list[_Outcome]]] = {}

    def labels(self, rows: Codes) -> tuple[NDArray[np.str_], ...]:
        return self.dataset.identities[rows], self.dataset.cameras[rows], self.dataset.tracks[rows]

    def _thinned(self, rows: Codes, limit: int) -> Codes:
        labels = self.labels(rows)
        return rows[thin_out(codes(labels[0]), view_codes(*labels), limit, np.random.default_rng(self.seed))]

    def fit(self, method: Method, rows: Codes, choice: Choice) -> tuple[Encoder, float]:
        """Also returns the total variance of the training images' embeddings."""
        branches, total = [], 0.0
        for plan, ridge, weight in zip(method.branches, choice.ridges, choice.weights, strict=True):
            if weight > 0:
                key = (plan, ridge, rows.tobytes())
                if key not in self._fitted:
                    self._fitted[key] = self._fit_heads(plan, *self._fit_inputs(plan, rows), rows, [ridge])[0]
                branch, spread = self._fitted[key]
                branches.append(replace(branch, weight=weight if plan.learner is None else None))
                total += weight * spread
        return Encoder(tuple(branches)), total

    def embed(self, encoder: Encoder, rows: Codes) -> Vectors:
        return np.concatenate([encoder.from_features(self.features, rows[part]) for part in batches(len(rows))])

    def _can_learn(self, rows: Codes) -> bool:
        identities, cameras, tracks = self.labels(rows)
        return len(set(identities)) > 1 and crosses_views(codes(identities), view_codes(identities, cameras, tracks))

    def folds(self, rows: Codes, with_halves: bool = False) -> list[Fold]:
        """Those of the identity-disjoint folds that leave something to learn from and to score."""
        folds: list[Fold] = []
        for held in identity_folds(self.dataset.identities[rows], FOLDS, self.seed):
            train, enough = rows[~held], sum(len(fold.held_out) for fold in folds) >= ENOUGH_HELD_OUT
            if not enough and self._can_learn(train) and self._can_learn(rows[held]):
                half = train[identity_folds(self.dataset.identities[train], 2, self.seed)[0]]
                folds.append(
                    Fold(
                        train,
                        self._thinned(rows[held], MAX_HELD_OUT),
                        half if with_halves and self._can_learn(half) else None,
                    )
                )
        return folds

    def choose(self, method: Method, folds: list[Fold]) -> Choice:
        """With no folds: the middle ridge, and equal weights."""
        plans = method.branches
        if not folds:
            return Choice(
                [plan.ridges[len(plan.ridges) // 2] for plan in plans], [1 / len(plans)] * len(plans), [], [], []
            )
        pairs = [Pairs.of(*self.labels(fold.held_out)) for fold in folds]

        def weigh(candidates: Sequence[Sequence[_Outcome]]) -> tuple[NDArray[Any], float]:
            by_fold = ([part.embeddings for part in parts] for parts in zip(*candidates, strict=True))
            return matching_weights([HeldOut(*fold) for fold in zip(by_fold, pairs, strict=True)])

        ridges, full, weaker = [], [], []
        with task("Cross-validating", len(plans)) as advance:
            for plan in plans:
                advance(0, plan.name)
                results = [self._embed_held_out(plan, fold) for fold in folds]
                by_ridge = list(zip(*(result[0] for result in results), strict=True))
                best = int(np.argmin([weigh([option])[1] for option in by_ridge])) if len(by_ridge) > 1 else 0
                ridges.append(plan.ridges[best])
                full.append(by_ridge[best])
                if all(fold.half is not None for fold in folds):
                    weaker.append([result[1][best] for result in results])
                advance()
        weights = np.ones(len(plans))
        if len(plans) > 1 and (found := weigh(full)[0]).any():
            weights = np.where(found < _NEGLIGIBLE_WEIGHT * found.sum(), 0, found)
        shares = (weights / weights.sum()).tolist()

        def fuse(parts: Sequence[_Outcome]) -> Vectors:
            spread = max(float(np.dot(shares, [part.spread for part in parts])), _MIN_SPREAD)
            return side_by_side(
                [part.embeddings * (share / spread) ** 0.5 for part, share in zip(parts, shares, strict=True)]
            )

        return Choice(ridges, shares, folds, *(list(map(fuse, zip(*side, strict=True))) for side in (full, weaker)))

    def _embed_held_out(self, plan: BranchPlan, fold: Fold) -> list[list[_Outcome]]:
        """Per ridge, after fitting on the fold's training rows; then the same after fitting on half of them."""
        key = (plan, fold.train.tobytes())
        if key not in self._held_out:
            inputs, vectors = self._fit_inputs(plan, fold.train, fold.held_out)
            # The half keeps the inputs: a network that has not seen the held-out identities serves for both.
            fits = [self._fit_heads(plan, inputs, vectors, fold.train, plan.ridges, 1 - 1 / FOLDS)]
            if fold.half is not None:
                vectors = vectors[np.isin(fold.train, fold.half)]
                fits.append(self._fit_heads(plan, inputs, vectors, fold.half, plan.ridges, (1 - 1 / FOLDS) / 2))
            held_out = Branch(plan.name, inputs).vectors(self.features, fold.held_out)
            self._held_out[key] = [
                [_Outcome(branch.finish(held_out), spread) for branch, spread in fit] for fit in fits
            ]
        return self._held_out[key]

    def _fit_inputs(
        self, plan: BranchPlan, rows: Codes, watched: Codes | None = None
    ) -> tuple[tuple[Input, ...], NDArray[Any]]:
        """The inputs, and what they make of `rows`. `watched` rows only feed the progress bar."""
        inputs, parts = [], []
        for source in plan.sources:
            part = Input(source, self._train_network(source, rows, watched) if source.hybrid else None)
            raw = part.raw(self.features, rows)
            if source.block_lengths(raw.shape[-1]):
                part = replace(part, mean=raw.mean(0, dtype=np.float64).astype(np.float32))
            vectors = part.normalised(raw)
            del raw
            if source.contrast is not None:
                assert isinstance(source.extractor, BackboneExtractor)
                whitening = StripeWhitening.fit(vectors, codes(self.labels(rows)[0]), source.extractor.widths)
                part, vectors = replace(part, whitening=whitening), whitening(vectors, source.contrast)
            inputs.append(part)
            parts.append(vectors)
        return tuple(inputs), side_by_side(parts)

    def _fit_heads(
        self,
        plan: BranchPlan,
        inputs: tuple[Input, ...],
        vectors: NDArray[Any],
        rows: Codes,
        ridges: Sequence[float],
        share: float = 1.0,
    ) -> list[tuple[Branch, float]]:
        """Per ridge, a branch and its spread.

        A fit on a `share` of the identities keeps that share of the dimensions: a cap that only the final
        fit reached would bend the learning curve that the calibration follows.
        """
        with task(f"Fitting {plan.name}", None):
            if plan.learner is not None:
                branches = [Branch(plan.name, inputs, self._fit_learner(plan.learner, vectors, rows))]
            else:
                learner = XQDA(math.ceil(share * BRANCH_COMPONENTS), max_span=BRANCH_SPAN, random_state=self.seed)
                path = learner.ridge_path(vectors, Pairs.of(*self.labels(rows)), ridges)
                branches = [Branch(plan.name, inputs, projection, 1.0) for projection in path]
            return [(branch, _spread(branch, vectors)) for branch in branches]

    def _fit_learner(self, learner: Any, vectors: NDArray[Any], rows: Codes) -> Any:
        identities, cameras, tracks = self.labels(rows)
        if learner == "euclidean":
            return None
        if isinstance(learner, str):
            return (
                make_learner(learner)
                .set_params(random_state=self.seed)
                .fit(vectors, identities, cameras, tracks)
                .projection_
            )
        estimator, extra = clone(learner), {}
        steps = (
            [(f"{name}__", step) for name, step in estimator.steps]
            if isinstance(estimator, Pipeline)
            else [("", estimator)]
        )
        for prefix, step in steps:
            for name, values in (("cameras", cameras), ("tracks", tracks)):
                if hasattr(step, "fit") and has_fit_parameter(step, name):
                    extra[prefix + name] = values
        return estimator.fit(vectors, codes(identities), **extra).transform

    def _train_network(self, source: Source, rows: Codes, watched: Codes | None) -> "FisherNetwork":
        from crossview.hybrid.training import train_network

        assert source.hybrid is not None
        pixels = self.features[source.extractor].reshape(-1, *source.extractor.size, 3)
        monitor = None
        if watched is not None and is_shown():
            taught, asked = (self._thinned(side, _MONITORED_IMAGES) for side in (rows, watched))

            def monitor(_: int, network: "FisherNetwork") -> str:
                learner = XQDA(ridge=_MONITOR_RIDGE).fit(network.transform(pixels[taught]), *self.labels(taught))
                scores = score_all_against_all(learner.transform(network.transform(pixels[asked])), *self.labels(asked))
                return f"validation rank-1 {scores.cmc[0]:.1%}"

        pairs = Pairs.of(*self.labels(rows))
        return train_network(source.hybrid, pixels[rows], pairs, self.seed, self.checkpoints, monitor)
