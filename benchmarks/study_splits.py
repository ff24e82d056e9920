"""One trial of a protocol with its images in memory, for studies that look inside a network."""

from functools import cache, cached_property

import numpy as np
import torch
from common import data

import crossview
from crossview.data.images import read_image, resize
from crossview.data.splits import make_trials, scoring_rounds
from crossview.features.base import PEDESTRIAN_SIZE
from crossview.hybrid.batches import draw_pairs, members_by_identity
from crossview.hybrid.loss import lda_eigenvalues
from crossview.hybrid.settings import PAPER
from crossview.metric.pairs import Pairs
from crossview.steps.scaling import NormaliseRows

#: Per name: the folder, the protocol, and the most training identities to use.
DATA = {
    "viper": ("viper", "viper", None),
    "viper-validation": ("viper", "viper", None),
    "cuhk01-100": ("cuhk01", "cuhk01-100", None),
    "cuhk03-pair1": ("cuhk03-pair1", "single-shot", 200),
}


class Split:
    """Trial `number` of `DATA[name]`. "viper-validation" halves the training identities of VIPeR's first trial.

    Arrays come in pairs, the training side and then the test side, each with one row per image.
    """

    def __init__(self, name, number):
        folder, self.protocol, limit = DATA[name]
        dataset = crossview.read_dataset(data(folder))
        if name == "viper-validation":
            dataset = dataset.subset(make_trials(dataset, self.protocol, 1)[0].train)
        self.dataset, self.trial = dataset, make_trials(dataset, self.protocol, number + 1)[number]
        identities = dataset.identities[self.trial.train]
        self.rows = self.trial.train[np.isin(identities, np.unique(identities)[:limit])], self.trial.test
        self.pairs = [Pairs.of(dataset.identities[rows], dataset.cameras[rows]) for rows in self.rows]

    @cached_property
    def images(self):
        paths = self.dataset.paths
        return [np.stack([resize(read_image(path), PEDESTRIAN_SIZE) for path in paths[rows]]) for rows in self.rows]

    def _score(self, vectors, rows, rounds, cosine=True):
        vectors, scores = NormaliseRows()(vectors) if cosine else vectors, []
        for sides in rounds:
            distances = crossview.squared_distances(*(vectors[np.searchsorted(rows, side)] for side in sides))
            scores.append(crossview.evaluate(distances, *(self.dataset.identities[side] for side in sides)))
        cmc = 100 * np.mean([score.cmc for score in scores], 0)
        return {"rank1": cmc[0], "mean_ap": 100 * np.mean([score.mean_ap for score in scores]), "cmc": cmc.tolist()}

    def plain_scores(self, train, test):
        """Of the test side, by the cosine of the centred vectors."""
        return self._score(test - train.mean(0), self.rows[1], self.trial.rounds)

    def scores(self, train, test, cosine=True):
        """Of the test side after a final LDA, as `hybrid-paper` ranks, and two more rank-1 figures beside them."""
        lda = crossview.LDA().fit(train, self.pairs[0].identities)
        seen = scoring_rounds(self.dataset, self.protocol, self.rows[0], np.random.default_rng(0))[:1]
        return self._score(lda.transform(test), self.rows[1], self.trial.rounds, cosine) | {
            "hidden_rank1": self.plain_scores(train, test)["rank1"],
            "training_rank1": self._score(lda.transform(train), self.rows[0], seen, cosine)["rank1"],
        }

    def eigenvalues(self, *hidden):
        """The mean of Eq. 8's eigenvalues on one batch of each side, at the scale that training starts with."""
        scale, means = PAPER.hidden_scale / hidden[0].var(0).mean() ** 0.5, []
        for vectors, pairs in zip(hidden, self.pairs, strict=True):
            rows = draw_pairs(members_by_identity(pairs), pairs.views, PAPER.batch_identities, np.random.default_rng(0))
            batch = torch.tensor(scale * vectors[rows]), torch.tensor(pairs.identities[rows])
            means.append(float(lda_eigenvalues(*batch, PAPER.lda_ridge).mean()))
        return dict(zip(("training_eigenvalue", "unseen_eigenvalue"), means, strict=True))


split = cache(Split)
