"""Searching a gallery with vectors."""

from collections.abc import Sequence
from dataclasses import replace

from crossview.gallery.index.nearest import Index
from crossview.gallery.index.vectors import checked_vectors
from crossview.gallery.search.scope import Scope
from crossview.gallery.search.searching import MAX_TOP, Answer, Search
from crossview.gallery.store.filters import Filter
from crossview.gallery.store.folder import Folder, file_stamp
from crossview.gallery.store.images import Record
from crossview.matching.calibration import Calibration, check_false_alarm
from crossview.matching.tracks import Tracks
from crossview.runtime.errors import InputError
from crossview.runtime.progress import counted, log

_EVERYTHING = Filter()


class Finder:
    """It remembers the `Scope` of the last search with a filter, and of the last without."""

    def __init__(self, folder: Folder, index: Index) -> None:
        self._folder, self._index = folder, index
        self._scopes: dict[bool, tuple[object, Scope]] = {}

    def answers(
        self,
        queries: Tracks,
        top: int,
        false_alarm: float,
        chosen: Filter = _EVERYTHING,
        *,
        by_identity: bool = False,
        names: Sequence[str] | None = None,
        left_out: int | None = None,
        fingerprint: str | None = None,
        to_file: bool = False,
    ) -> list[Answer]:
        """`Gallery.search_vectors`. `to_file` is as for `Judge.decide`."""
        check_false_alarm(false_alarm)
        if not 1 <= top <= MAX_TOP:
            raise InputError(f"top must be 1 to {MAX_TOP:,}, not {top}.")
        with self._index.reading() as record:
            self._folder.check_fingerprint(record, fingerprint or record.model)
            queries = replace(queries, vectors=checked_vectors(queries.vectors, record.dimensions))
            labels = list(names or map(str, range(len(queries))))
            scope = self._scope(record, chosen)
            if scope.undated and len(queries):
                log.warning("The time filter left out %s without a time of its kind.", counted(scope.undated, "image"))
            search = Search(record, self._index, scope, false_alarm, top, by_identity, left_out, to_file)
            answers = search.answers(labels, queries)
            if chosen and (sure := [row for row, answer in enumerate(answers) if answer.verdict != "unsure"]):
                everywhere = replace(search, scope=self._scope(record, _EVERYTHING), top=1)
                others = everywhere.answers(labels, queries)
                for row in sure:
                    answers[row] = _beyond_filter(answers[row], others[row])
            return answers

    def learnt(self) -> Calibration | None:
        """The model's calibration, as the whole gallery has corrected it."""
        with self._index.reading() as record:
            if not record.has_named():
                return self._folder.model_of(record).calibration
            return self._scope(record, _EVERYTHING).judge.learnt

    def _scope(self, record: Record, chosen: Filter) -> Scope:
        model = self._folder.model_of(record)
        # A record restored from a backup can reach the same revision with other images.
        state = file_stamp(self._folder.record_file), record.revision, chosen, model.calibration
        if (known := self._scopes.get(bool(chosen))) is None or known[0] != state:
            known = self._scopes[bool(chosen)] = state, Scope.of(record, chosen, model)
        return known[1]


def _beyond_filter(answer: Answer, unfiltered: Answer) -> Answer:
    """An answer that was new or known within a filter, once the whole gallery has been searched too."""
    if answer.matched:
        if not unfiltered.identity or unfiltered.identity == answer.identity:
            return answer
        return replace(
            answer,
            verdict="unsure",
            identity=None,
            reason=f"Outside the filter, it matches {unfiltered.identity!r} better.",
            rivals=tuple(filter(None, [unfiltered.identity, answer.identity])),
            results=[replace(hit, match=False) for hit in answer.results],
            cutoff=unfiltered.results[0].distance,
        )
    if unfiltered.verdict == "new":
        return answer
    names = tuple(filter(None, [unfiltered.identity, *unfiltered.rivals]))
    outside = f"it matches {repr(unfiltered.identity) if unfiltered.identity else 'a picture'}"
    reason = f"Nobody matches within the filter. Outside it, {outside if unfiltered.matched else 'someone may'}."
    return replace(answer, verdict="unsure", reason=reason, rivals=names)
