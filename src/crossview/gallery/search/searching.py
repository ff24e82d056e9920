"""Ranked answers to queries, each with its verdict."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from crossview.data.labels import Rows
from crossview.gallery.index.nearest import SPARE_CANDIDATES, Index
from crossview.gallery.search.marks import matched_with
from crossview.gallery.search.scope import PICTURES_EACH, Scope, as_table
from crossview.gallery.search.visits import Visit
from crossview.gallery.store.images import Entry, Ids, Record
from crossview.matching.scorer import SHORTLIST
from crossview.matching.tracks import Tracks
from crossview.matching.verdicts import Verdict
from crossview.runtime.errors import InputError
from crossview.runtime.resources import batches

MAX_TOP = 10_000
_DECIMALS = 6  # the same picture is then at distance 0, whatever its batch did to the rounding
#: A search looks through this many images at most to fill its shortlist of individuals.
_MAX_FOR_SHORTLIST = 4096
#: Finding this many costs hardly more than finding one, and saves a second scan when a search has to look further.
_MIN_CANDIDATES = 200
_QUERIES_AT_ONCE = 256


@dataclass(frozen=True)
class Hit(Entry):
    """A stored image in an answer, with its squared distance to the query."""

    distance: float
    #: Whether the verdict is known, and this image is within its cut-off and is nobody else's.
    match: bool


@dataclass(frozen=True)
class Answer(Verdict):
    """The verdict on one query, and the stored images nearest to it, best first: by distance, and by any marks."""

    #: "empty" is for a scene or a video in which nobody was found.
    verdict: Literal["known", "new", "unsure", "empty"] = field(kw_only=True)  # type: ignore[assignment]
    query: str
    results: list[Hit]
    #: How many images a time filter left out of the search because they have no time to compare.
    undated: int = 0
    #: Those of the `visitor`, in order.
    visits: list[Visit] = field(default_factory=list)

    @classmethod
    def empty(cls, query: str, reason: str) -> "Answer":
        return cls(query, [], verdict="empty", reason=reason)

    @property
    def visitor(self) -> str:
        """Who it is if it is known, and who it most likely is if it is unsure."""
        return self.identity or (self.candidate if self.verdict == "unsure" else "")

    @property
    def matched(self) -> bool:
        """Whether the verdict is known."""
        return self.verdict == "known"

    def to_json(self) -> dict[str, Any]:
        """The answer as plain dictionaries and lists."""
        return {"query": self.query} | asdict(self) | {"rivals": list(self.rivals)}


class _Nearest(NamedTuple):
    """The images that were ranked for one query, best first."""

    ids: list[int]
    distances: list[float]


@dataclass(frozen=True)
class Search:
    """One search of a record. `left_out` is the id of an image that may not be in the answers."""

    record: Record
    index: Index
    scope: Scope
    false_alarm: float
    top: int
    by_identity: bool
    left_out: int | None = None
    #: As for `Judge.decide`.
    to_file: bool = False
    #: By id, the images that were read so far. Many are near several queries.
    _entries: dict[int, Entry] = field(default_factory=dict)

    def answers(self, names: list[str], queries: Tracks) -> list[Answer]:
        """One answer per query."""
        if self.scope.pool:
            queries = matched_with(self.record, self.scope.pool, queries, self.left_out)
        judge, shown = self.scope.judge, dict[int, list[tuple[float, Entry]]]()
        # Where individuals have several images each, the first look would always fall short.
        images_each = 4 if self.scope.available >= 4 * judge.population[0] else 1
        count = max(self.top, images_each * self._individuals) + 1

        def nearest() -> Iterator[tuple[Rows, list[_Nearest]]]:
            for part in batches(len(queries), _QUERIES_AT_ONCE):
                found = self._nearest(queries[rows := queries.order[part]], count)
                shown.update(zip(rows.tolist(), map(self._shown, found), strict=True))
                if not all(shown.values()):
                    raise InputError(
                        "No other image is in the gallery, or passes the filters, so there is nothing to search."
                    )
                yield rows, found

        if self.scope.is_whole:
            deque(nearest(), 0)
            ignored = None if self.left_out is None else [[own[0] == self.left_out for own in judge.gallery.images]]
            verdicts = judge.decide(queries, self.false_alarm, ignored and ignored * len(queries), to_file=self.to_file)
        else:
            tables = ((rows, self._table(found)) for rows, found in nearest())
            verdicts = judge.decide(queries, self.false_alarm, nearest=tables, to_file=self.to_file)
        return [self._answer(names[row], shown[row], verdict) for row, verdict in enumerate(verdicts)]

    def _answer(self, name: str, shown: list[tuple[float, Entry]], verdict: Verdict) -> Answer:
        hits = [
            Hit(
                **vars(entry),
                distance=round(distance, _DECIMALS),
                match=entry.identity in (verdict.identity, "") and distance <= (verdict.cutoff or -1),
            )
            for distance, entry in shown
        ]
        return Answer(name, hits, self.scope.undated, **vars(verdict))

    @property
    def _individuals(self) -> int:
        """How many the judge needs to be given for each query."""
        return 0 if self.scope.is_whole else min(SHORTLIST + 2, self.scope.judge.population[0])

    def _nearest(self, queries: Tracks, count: int, candidates: Ids | None = None) -> list[_Nearest]:
        if candidates is None or count > _MIN_CANDIDATES:
            asked = min(max(count, _MIN_CANDIDATES), self.scope.available)
            candidates = self.index.nearest(self.record, queries.vectors, asked, self.scope.among)
        found = self._ranked(queries, candidates[:, : count + SPARE_CANDIDATES], count)
        self._read(number for one in found for number in one.ids)
        # One individual can fill the candidates, so queries that fall short look further.
        wanted = self._individuals if count < _MAX_FOR_SHORTLIST else 0
        short = [
            row
            for row, one in enumerate(found)
            if len(self._shown(one)) < self.top or (wanted and len(self._by_individual(one)) < wanted)
        ]
        if count < self.scope.available and short:
            for row, one in zip(short, self._nearest(queries[short], 4 * count, candidates[short]), strict=True):
                found[row] = one
        return found

    def _ranked(self, queries: Tracks, candidates: Ids, count: int) -> list[_Nearest]:
        """The best `count` of each query's `candidates` (n, m) and of the images that its marks match."""
        found = []
        for vector, spread, leads, ids in zip(queries.vectors, queries.spreads, queries.leads, candidates, strict=True):
            ids = np.union1d(ids[ids >= 0], [*leads]) if leads else np.sort(ids[ids >= 0])
            blocks = (np.square(block - vector).sum(1, np.float64) for _, block in self.index.vectors(self.record, ids))
            distances = spread + np.concatenate([[], *blocks])
            ranks = distances
            if leads and (pool := self.scope.pool):
                ranks = distances * pool.tuning.shrinkage([leads.get(number, 0) for number in ids.tolist()])
            best = np.argsort(ranks, kind="stable")[:count]
            best = best[ids[best] != (self.left_out or -1)]
            found.append(_Nearest(ids[best].tolist(), distances[best].tolist()))
        return found

    def _read(self, ids: Iterable[int]) -> None:
        if missing := set(ids).difference(self._entries):
            self._entries.update(self.record.entries_by_id([*missing]))

    def _shown(self, found: _Nearest) -> list[tuple[float, Entry]]:
        shown = dict[Hashable, tuple[float, Entry]]()
        for number, distance in zip(*found, strict=True):
            entry = self._entries[number]
            shown.setdefault((self.by_identity and entry.identity) or number, (distance, entry))
            if len(shown) == self.top:
                break
        return list(shown.values())

    def _by_individual(self, found: _Nearest) -> list[list[int]]:
        """The ids of as many of the best individuals as the judge needs."""
        ids = defaultdict[Hashable, list[int]](list)
        for entry in map(self._entries.__getitem__, found.ids):
            ids[entry.identity or (entry.camera, entry.track or entry.id)].append(entry.id)
        return list(ids.values())[: self._individuals]

    def _table(self, found: list[_Nearest]) -> Tracks:
        """The images that some queries are judged on. For filing, confirmed ones must be there to support a guess."""
        ids = {number for one in found for own in self._by_individual(one) for number in own[:PICTURES_EACH]}
        if self.to_file:
            for name in {entry.identity for number in ids if (entry := self._entries[number]).decided_by == "model"}:
                ids.update(self.record.confirmed_ids(name)[:PICTURES_EACH].tolist())
            self._read(ids)
        rising = sorted(ids)
        vectors = [block for _, block in self.index.vectors(self.record, np.array(rising))]
        return as_table(self.record, [self._entries[number] for number in rising], np.concatenate(vectors))
