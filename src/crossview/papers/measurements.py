"""What one method gave in one trial, and the files that keep it, so that an interrupted run resumes."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Self

from crossview.protocols.results import RANKS, TrialScore
from crossview.runtime.files import atomic_path
from crossview.runtime.outputs import SEAL, sealed, sealed_kind

MEASUREMENTS = sealed_kind("file of measurements")
#: The source files that decide a score. If one changes, saved measurements are out of date.
_MEASURING_CODE = (
    *(f"{name}/*.py" for name in ("data", "evaluation", "features", "hybrid", "metric", "steps", "training")),
    *("protocols/scoring.py", "papers/ladder.py", "papers/sets.py", "papers/studies.py", "papers/*_studies.py"),
)


@dataclass(frozen=True)
class Measurement:
    """Scores and curves by name. Rates are in percent, and a curve is a list of (x, y) points."""

    scores: dict[str, float]
    curves: dict[str, list[tuple[float, float]]] = field(default_factory=dict)

    @classmethod
    def of(cls, trial: TrialScore) -> Self:
        """The usual ranks, the mAP, and the CMC curve as far as the papers draw it."""
        cmc = (100 * trial.cmc[: max(RANKS)]).tolist()
        scores = {f"rank-{rank}": cmc[rank - 1] for rank in RANKS} | {"mAP": 100 * trial.mean_ap}
        return cls(scores, {"cmc": list(enumerate(cmc, 1))})

    @property
    def rank1(self) -> float:
        return self.scores["rank-1"]

    def with_scores(self, **scores: float) -> Self:
        return replace(self, scores=self.scores | scores)

    def with_curves(self, curves: dict[str, list[tuple[float, float]]]) -> Self:
        return replace(self, curves=self.curves | curves)


@cache
def _code_digest() -> str:
    root = Path(__file__).parents[1]
    files = sorted(file for pattern in _MEASURING_CODE for file in root.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class SavedTrials:
    """One method's trials on one set, in a JSON file. Each is valid for one split and one version of the code."""

    def __init__(self, file: Path) -> None:
        self.file = file
        is_intact = file.is_file() and MEASUREMENTS.recognises(file)
        content = json.loads(file.read_bytes()) if is_intact else {}
        self._trials = content["trials"] if content.get("code") == _code_digest() else {}

    def get(self, number: int, split_digest: str) -> Measurement | None:
        """Trial `number`, counted from 1, if it was measured on this very split."""
        saved = self._trials.get(str(number))
        if saved is None or saved["split"] != split_digest:
            return None
        return Measurement(saved["scores"], {name: list(map(tuple, curve)) for name, curve in saved["curves"].items()})

    def put(self, number: int, split_digest: str, measurement: Measurement) -> None:
        """Save it at once."""
        self._trials[str(number)] = {"split": split_digest, **asdict(measurement)}
        text = json.dumps({"checksum": SEAL, "code": _code_digest(), "trials": self._trials})
        with atomic_path(self.file) as temporary:
            temporary.write_bytes(sealed(text + "\n", MEASUREMENTS.name))
