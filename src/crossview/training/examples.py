"""The data that a recipe is fitted on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crossview.data.dataset import Dataset
from crossview.data.labels import Rows, codes, thin_out, view_codes
from crossview.features.base import Vectors
from crossview.features.extract_step import Batch
from crossview.features.extraction import Features
from crossview.metric.pairs import Pairs
from crossview.model.encoder import Encoder
from crossview.runtime.resources import batches


@dataclass(frozen=True, eq=False)
class Examples:
    """Some `rows` of a dataset whose features are extracted, and the circumstances of the fit."""

    features: Features
    dataset: Dataset
    rows: Rows
    seed: int = 0
    #: A folder in which long fits save their progress.
    checkpoints: Path | None = None
    #: In cross-validation: the share of the training identities that these rows hold.
    share: float = 1.0
    #: In cross-validation: the fold's held-out rows. They serve only for the score beside a progress bar.
    validation_rows: Rows | None = None
    #: (len(dataset),) True where the identity is only training's own guess. None if there are no such rows.
    guessed: NDArray[np.bool_] | None = None
    #: (m, 2) rows of the dataset that are known to show two individuals, or None.
    different: Rows | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def batch(self) -> Batch:
        return Batch(self.features, self.rows)

    @property
    def identities(self) -> NDArray[np.str_]:
        return self.dataset.identities[self.rows]

    @property
    def labels(self) -> tuple[NDArray[np.str_], NDArray[np.str_], NDArray[np.str_]]:
        """Identities, cameras and tracks, each (n,), as the learners' `fit` takes them."""
        return self.identities, self.dataset.cameras[self.rows], self.dataset.tracks[self.rows]

    @property
    def pairs(self) -> Pairs:
        return Pairs.of(*self.labels)

    @property
    def labelled(self) -> Self:
        """The rows whose identity was given."""
        given = self.identities != ""
        return self.at(self.rows[given if self.guessed is None else given & ~self.guessed[self.rows]])

    def at(self, rows: Rows) -> Self:
        """Other rows of the same dataset."""
        return replace(self, rows=rows)

    def sample(self, limit: int) -> Self:
        """At most `limit` rows, chosen so that identities keep their matches."""
        rng = np.random.default_rng(self.seed)
        return self.at(self.rows[thin_out(codes(self.identities), view_codes(*self.labels), limit, rng)])

    def embed(self, encoder: Encoder) -> Vectors:
        """(n, dimensions)."""
        return np.concatenate([encoder.from_features(self.features, self.rows[part]) for part in batches(len(self))])
