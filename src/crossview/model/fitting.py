"""Fitting a method on some rows of a table."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from crossview.data.dataset import Dataset
from crossview.data.labels import Codes, codes, thin_out, view_codes
from crossview.evaluation.retrieval import score_all_against_all
from crossview.features.backbone import BackboneExtractor
from crossview.features.base import Vectors
from crossview.features.extraction import Features
from crossview.metric.pairs import Pairs
from crossview.metric.quadratic import XQDA
from crossview.metric.whitening import StripeWhitening
from crossview.model.encoder import Branch, Encoder, Input, Source, side_by_side
from crossview.model.methods import BRANCH_COMPONENTS, BRANCH_SPAN, BranchPlan, Method, make_learner
from crossview.runtime.progress import is_shown, task
from crossview.runtime.resources import batches, release_memory

if TYPE_CHECKING:
    from crossview.hybrid.network import FisherNetwork

_MONITORED_IMAGES, _MONITOR_RIDGE = 200, 2e-4
_SPREAD_IMAGES = 2000
_LARGE_FIT = 2000  # images; under this, releasing memory takes more time than it is worth


def _spread(branch: Branch, training: NDArray[Any]) -> float:
    return float(branch.finish(training[:: -(-len(training) // _SPREAD_IMAGES)]).var(0).sum())


class Fitter:
    """Remembers the branches that it has fitted, so methods that share one pay for it once."""

    def __init__(self, features: Features, dataset: Dataset, seed: int, checkpoints: Path | None = None) -> None:
        self.features, self.dataset, self.seed, self.checkpoints = features, dataset, seed, checkpoints
        self._fitted: dict[tuple[BranchPlan, float, bytes], tuple[Branch, float]] = {}

    def labels(self, rows: Codes) -> tuple[NDArray[np.str_], ...]:
        return self.dataset.identities[rows], self.dataset.cameras[rows], self.dataset.tracks[rows]

    def thinned(self, rows: Codes, limit: int) -> Codes:
        labels = self.labels(rows)
        return rows[thin_out(codes(labels[0]), view_codes(*labels), limit, np.random.default_rng(self.seed))]

    def fit(
        self, method: Method, rows: Codes, ridges: Sequence[float], weights: Sequence[float]
    ) -> tuple[Encoder, float]:
        """Each branch at its ridge and weight. Also returns the total variance of the training images' embeddings."""
        branches, total = [], 0.0
        for plan, ridge, weight in zip(method.branches, ridges, weights, strict=True):
            if weight > 0:
                key = (plan, ridge, rows.tobytes())
                if key not in self._fitted:
                    self._fitted[key] = self.fit_heads(plan, *self.fit_inputs(plan, rows), rows, [ridge])[0]
                branch, spread = self._fitted[key]
                branches.append(replace(branch, weight=weight if plan.learner is None else None))
                total += weight * spread
        return Encoder(tuple(branches)), total

    def embed(self, encoder: Encoder, rows: Codes) -> Vectors:
        return np.concatenate([encoder.from_features(self.features, rows[part]) for part in batches(len(rows))])

    def fit_inputs(
        self, plan: BranchPlan, rows: Codes, watched: Codes | None = None
    ) -> tuple[tuple[Input, ...], NDArray[Any]]:
        """The inputs, and what they make of `rows`. `watched` rows only feed the progress bar."""
        inputs, parts = [], []
        for source in plan.sources:
            part = Input(source, self._train_network(source, rows, watched) if source.hybrid else None)
            if len(rows) >= _LARGE_FIT:
                release_memory()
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

    def fit_heads(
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
            taught, asked = (self.thinned(side, _MONITORED_IMAGES) for side in (rows, watched))

            def monitor(_: int, network: "FisherNetwork") -> str:
                learner = XQDA(ridge=_MONITOR_RIDGE).fit(network.transform(pixels[taught]), *self.labels(taught))
                scores = score_all_against_all(learner.transform(network.transform(pixels[asked])), *self.labels(asked))
                return f"validation rank-1 {scores.cmc[0]:.1%}"

        pairs = Pairs.of(*self.labels(rows))
        return train_network(source.hybrid, pixels[rows], pairs, self.seed, self.checkpoints, monitor)
