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
#: identities of VIPeR, CUHK01 and MPDD gave 0.3 to 0.5 under three methods.
_ONWARD = 0.45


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


def calibration(fitter: Fitter, choice: Choice) -> Calibration | None:
    people: list[Codes] = [codes(fitter.labels(fold.held_out)[0]) for fold in choice.folds]
    if not people:
        return None
    weaker = list(zip(choice.weaker_embeddings, people, strict=True)) if choice.weaker_embeddings else []
    return Calibration.fit(list(zip(choice.embeddings, people, strict=True)), weaker, _ONWARD)
