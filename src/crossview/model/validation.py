"""What cross-validation over the training identities says about the final model."""

import numpy as np

from crossview.data.labels import Codes, codes
from crossview.evaluation.calibration import Calibration
from crossview.evaluation.retrieval import score_all_against_all
from crossview.evaluation.scores import NoMatchError, join_scores
from crossview.model.fitting import Choice, Fitter
from crossview.model.model import Accuracy

#: The step from two thirds of the identities to all, as a fraction of the step from one third to two.
#: It is 0.33 if distances approach their limit as 1 / n and 0.58 if they follow a power law; validation
#: identities of four data sets gave 0.39 to 0.54 under four methods. That holds for distances relative to
#: the spread of each fit's training images: the plain distances can even turn from rising to falling.
_ONWARD = 0.48


def accuracy(fitter: Fitter, choice: Choice, hashes: np.ndarray) -> Accuracy | None:
    parts, sizes = [], []
    for fold, vectors in zip(choice.folds, choice.embeddings, strict=True):
        identities, cameras, tracks = fitter.labels(fold.held_out)
        try:
            parts.append(score_all_against_all(vectors, identities, cameras, tracks, hashes[fold.held_out]))
        except NoMatchError:  # every match in the fold is a copy of its query
            continue
        sizes.append((len(set(identities)), len(identities)))
    if not parts:
        return None
    scores = join_scores(parts)
    return Accuracy(float(scores.cmc[0]), scores.mean_ap, len(parts), *np.rint(np.mean(sizes, 0)).astype(int).tolist())


def calibration(fitter: Fitter, choice: Choice, spread: float) -> Calibration | None:
    """`spread` is the total variance of the training images under the final model."""
    people: list[Codes] = [codes(fitter.labels(fold.held_out)[0]) for fold in choice.folds]
    if not people:
        return None
    full, weaker = (
        [(vectors * spread**0.5, names) for vectors, names in zip(side, people, strict=False)]
        for side in (choice.embeddings, choice.weaker_embeddings)
    )
    return Calibration.fit(full, weaker, _ONWARD)
