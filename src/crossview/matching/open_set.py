"""Scores for a gallery that lacks half of the individuals who are looked for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Codes
from crossview.evaluation.distances import DistancesTo, row_blocks
from crossview.evaluation.retrieval import Rules
from crossview.matching.calibration import Calibration

_DRAWS = 10


@dataclass(frozen=True)
class OpenSetScores:
    asked_false_alarm: float
    #: The share of strangers' queries that got any match.
    false_alarm: float
    #: The share of known individuals' queries whose nearest image is theirs, and is a match.
    found: float
    extrapolated: bool


def score_open_set(
    vectors: NDArray[np.float32],
    rules: Rules,
    query: Codes,
    gallery: Codes,
    calibration: Calibration,
    false_alarm: float,
    seed: int = 0,
) -> OpenSetScores | None:
    """Several random halves of the queried identities are taken out of the gallery. None with one identity."""
    people, rng = rules.identities, np.random.default_rng(seed)
    asking = np.unique(people[query])
    absent = [rng.permutation(asking)[: len(asking) // 2] for _ in range(_DRAWS)]
    enrolled = [~np.isin(people[gallery], names) for names in absent]
    cutoffs = [
        calibration.cutoff(false_alarm, np.unique(people[gallery[kept]], return_counts=True)[1]) for kept in enrolled
    ]
    alarms, finds, to_gallery = [], [], DistancesTo(vectors[gallery])
    for part in row_blocks(len(query), len(gallery)):
        rows = query[part]
        same, left_out = (pairs.toarray() for pairs in rules.pairs(rows, gallery))
        distances = to_gallery(vectors[rows])
        own = np.where(same & ~left_out, distances, np.inf).min(1)
        distances[same] = np.inf
        for names, kept, cutoff in zip(absent, enrolled, cutoffs, strict=True):
            wrong, stranger = distances[:, kept].min(1, initial=np.inf), np.isin(people[rows], names)
            alarms.append(wrong[stranger] <= cutoff.distance)
            finds.append(((own < wrong) & (own <= cutoff.distance))[~stranger & np.isfinite(own)])
    alarm, found = np.concatenate(alarms), np.concatenate(finds)
    if not len(alarm) or not len(found):
        return None
    return OpenSetScores(
        false_alarm, float(alarm.mean()), float(found.mean()), any(cutoff.extrapolated for cutoff in cutoffs)
    )
