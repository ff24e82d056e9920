"""The names that a `Linker` shows: a gallery's where it knows the individual, and otherwise a number."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from crossview.data.labels import Rows
from crossview.data.names import clean_name, made_up_name
from crossview.data.pictures.images import Pixels
from crossview.matching.conditions import Facts, picture_facts
from crossview.matching.live_linking import TrackMemory
from crossview.matching.tracks import Tracks
from crossview.matching.verdicts import Verdict
from crossview.model.model import Model
from crossview.runtime.errors import InputError

_STEM = "individual_"
_NUMBERED = re.compile(_STEM + r"([0-9]{1,9})(~|$)")


@runtime_checkable
class Catalogue(Protocol):
    """The part of a `Gallery` that a `Linker` uses."""

    @property
    def model(self) -> Model: ...

    def identities(self, containing: str = ...) -> Sequence[tuple[str, int, int]]: ...

    def search_vectors(self, vectors: Tracks, top: int = ..., *, false_alarm: float = ...) -> Sequence[Verdict]: ...


class Names:
    """Names for the tracks in `memory`. The gallery is searched as it is now, so it may change meanwhile."""

    def __init__(self, memory: TrackMemory, model: Model, gallery: Catalogue | None, false_alarm: float) -> None:
        if gallery is not None and not isinstance(gallery, Catalogue):
            raise InputError(f"gallery must be an open gallery, such as crossview.Gallery('doors'), not {gallery!r}.")
        if gallery is not None and gallery.model.fingerprint != model.fingerprint:
            raise InputError("The gallery was made with another model. Use Linker(gallery.model, gallery).")
        self._memory, self._gallery, self._false_alarm = memory, gallery, false_alarm
        #: Each track's identity in the gallery, or "".
        self._identities = np.full(len(memory.tracks), "", object)
        self._facts: dict[int, list[Facts]] = {}  # of each track's crops
        # Numbers go on from the gallery's, which may hold an earlier run's names.
        in_use = [] if gallery is None else [_NUMBERED.match(name) for name, _, _ in gallery.identities(_STEM)]
        self._last_number = max((int(found[1]) for found in in_use if found), default=0)
        #: Identifies the footage, so that the made-up names of two runs differ.
        self.origin = b""

    def clear(self, rows: Rows) -> None:
        """Forget who these tracks were."""
        self._identities[rows] = ""
        for row in rows.tolist():
            self._facts.pop(row, None)

    def look_up(self, rows: Rows, crops: Sequence[Pixels], camera: str) -> None:
        """Search the gallery for tracks that have each gained one of `crops`. The verdict replaces any earlier one."""
        if self._gallery is None or not len(rows):
            return
        for row, own in zip(rows.tolist(), picture_facts(crops), strict=True):
            self._facts.setdefault(row, []).append(own)
        facts = np.array([np.median(self._facts[row], 0) for row in rows.tolist()])
        queries = replace(self._memory.tracks[rows], cameras=np.full(len(rows), clean_name(str(camera))), facts=facts)
        verdicts = self._gallery.search_vectors(queries, 1, false_alarm=self._false_alarm)
        self._identities[rows] = [verdict.identity or "" for verdict in verdicts]

    def in_frame(self, rows: Rows) -> list[str]:
        """Distinct names for the tracks of one frame. Of two with a claim to one name, the better supported has it."""
        claims, names = [self._claim(row) for row in rows.tolist()], [self._number(row) for row in rows.tolist()]
        for box in sorted(range(len(rows)), key=lambda box: -claims[box][1]):
            if claims[box][0] and claims[box][0] not in names:
                names[box] = claims[box][0]
        return names

    def rows_of(self, name: str) -> Rows:
        """The remembered tracks that go by this name."""
        rows = np.flatnonzero(self._memory.individuals)
        return rows[[name == (self._claim(row)[0] or self._number(row)) for row in rows.tolist()]]

    def _number(self, row: int) -> str:
        return made_up_name(f"{_STEM}{self._last_number + int(self._memory.individuals[row])}", self.origin)

    def _claim(self, row: int) -> tuple[str, float]:
        """The track's own identity, or else the usual one of the tracks linked to it; and the weight of their crops."""
        if self._gallery is None:
            return "", 0.0
        linked, votes = self._memory.individuals == self._memory.individuals[row], dict[str, float]()
        for identity, weight in zip(self._identities[linked], self._memory.tracks.quality[linked], strict=True):
            if identity:
                votes[identity] = votes.get(identity, 0.0) + weight
        identity = self._identities[row] or max(votes, key=votes.__getitem__, default="")
        return identity, votes.get(identity, 0.0)
