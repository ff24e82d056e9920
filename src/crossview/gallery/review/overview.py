"""A gallery's tracks as arrays for the choice of questions, kept up to date between questions at little cost."""

from dataclasses import replace

import numpy as np

from crossview.data.labels import Codes, Rows
from crossview.data.names import is_made_up
from crossview.features.base import Vectors
from crossview.gallery.index.marks import matched_among
from crossview.gallery.store import history
from crossview.gallery.store.images import Entry, Record, track_key
from crossview.gallery.store.lending import as_dataset
from crossview.matching.constraints import NO_PAIRS, Constraints
from crossview.matching.grouped import Grouped
from crossview.matching.merging import Merger
from crossview.matching.normalising import Sets
from crossview.matching.partners import Neighbourhood
from crossview.matching.replies import Replies
from crossview.matching.scorer import Mask, Scorer
from crossview.matching.together import WhenSeen, when_seen
from crossview.matching.tracks import Tracks
from crossview.model.model import Model

#: Long vectors are shortened by a random projection, so that all fit in this many values.
_MAX_VALUES = 13_000_000
#: They are never made shorter than this.
_MIN_LENGTH = 192
#: The most tracks without an identity that are bundled to share questions.
_MAX_BUNDLED = 3000
#: The odds of being one individual at which they are bundled.
_BUNDLE_ODDS = 1.0


def _circumstances(entry: Entry) -> object:
    return entry.camera, entry.track, entry.time, entry.span, entry.photo, entry.side


def _seen(entries: list[Entry]) -> WhenSeen:
    """A gallery does not know which times came from EXIF, where a burst shares a second. So only tracks' count."""
    dataset = as_dataset(entries, [entry.path for entry in entries], [""] * len(entries))
    return when_seen(dataset, dataset.tracks == "") | {"photos": np.array([entry.photo for entry in entries])}


def _vectors(record: Record, ids: Rows) -> Vectors:
    length = min(record.dimensions, max(_MAX_VALUES // len(ids), _MIN_LENGTH))
    blocks = (block for _, block in record.vectors(among=ids))
    if length < record.dimensions:
        axes = np.random.default_rng(0).standard_normal((record.dimensions, length), np.float32) / length**0.5
        blocks = (block @ axes for block in blocks)
    return np.concatenate(list(blocks))


class Overview:
    """The usable images of a record, of which there must be one. An image without a track is a track of its own."""

    def __init__(self, record: Record, model: Model) -> None:
        self._stamp, (self.ids, self._checksums) = record.vectors_stamp, record.usable_checksums().T
        self.entries = record.usable_entries()
        self._names, self._labels = {"": 0}, np.zeros((3, len(self.ids)), np.intp)
        self._note(np.arange(len(self.ids)))
        keys = dict[object, int]()
        #: (n_images,) the track of each image, and (n_tracks,) the first image of each track.
        self.tracks: Codes = np.array([keys.setdefault(track_key(entry), len(keys)) for entry in self.entries])
        self._firsts = np.unique(self.tracks, return_index=True)[1]
        vectors, cameras = _vectors(record, self.ids), [entry.camera for entry in self.entries]
        self._table = Tracks.of(
            vectors,
            groups=self.tracks,
            facts=record.facts(self.ids),
            cameras=cameras,
            images=self.ids,
            **_seen(self.entries),
        )
        self._matched = record.count_matched()
        if model.encoder.has_marks:
            self._table = matched_among(record, self._table, self.ids)
        hashes = record.hashes(self.ids.tolist()) if model.training_hashes else {}
        self._unseen = (
            np.bincount(self.tracks, [hashes.get(i) in model.training_hashes for i in self.ids.tolist()]) == 0
        )
        self._calibration, self._facts = model.calibration, Constraints.of(self._table)
        self._fitted: tuple[Scorer, Sets] | None = None
        self._bundles = np.arange(len(keys))
        if len(rows := np.flatnonzero(self._labels[0, self._firsts] == 0)[:_MAX_BUNDLED]):
            state = self.state(record)
            merger = Merger(state.singles[rows], self._facts.subset(rows))
            bundles = merger.groups(state.scorer, _BUNDLE_ODDS)
            if len(rows) == len(keys) and not bundles.any():
                rows, bundles = rows[1:], bundles[1:]  # a question needs two sides
            self._bundles[rows] = len(keys) + bundles
        self.neighbourhood = Neighbourhood(len(keys))

    def _note(self, rows: Rows) -> None:
        """Copy these entries' identity, whether a person decided it, and whether a person chose the name."""
        entries = [self.entries[row] for row in rows.tolist()]
        is_chosen = {name: name != "" and not is_made_up(name) for name in {entry.identity for entry in entries}}
        self._labels[:, rows] = [
            [self._names.setdefault(entry.identity, len(self._names)) for entry in entries],
            [entry.decided_by == "person" for entry in entries],
            [is_chosen[entry.identity] for entry in entries],
        ]

    def _groups(self) -> Codes:
        identities = self._labels[0, self._firsts]
        return np.unique(np.where(identities > 0, identities, -1 - self._bundles), return_inverse=True)[1]

    def catch_up(self, record: Record) -> bool:
        """Take over the record's present identities. False if more has changed, so that a new overview is needed."""
        ids, checksums = record.usable_checksums().T
        if (record.vectors_stamp, record.count_matched()) != (self._stamp, self._matched) or not np.array_equal(
            ids, self.ids
        ):
            return False
        rows = np.flatnonzero(checksums != self._checksums)
        now = record.entries_by_id(ids[rows].tolist())
        if any(_circumstances(now[self.entries[row].id]) != _circumstances(self.entries[row]) for row in rows):
            return False
        for row in rows:
            self.entries[row] = now[self.entries[row].id]
        self._note(rows)
        self._checksums = checksums
        return np.array_equal(self._labels[0], self._labels[0, self._firsts][self.tracks])

    def tracks_of(self, ids: Rows | list[int]) -> Rows:
        """The tracks of images, in the shape of `ids`. It is -1 for an image that is gone or unusable."""
        rows = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        return np.where(self.ids[rows] == ids, self.tracks[rows], -1)

    def pictures(self, tracks: Rows) -> list[Entry]:
        """All the images of these tracks."""
        return [self.entries[row] for row in np.flatnonzero(np.isin(self.tracks, tracks))]

    def picture(self, track: int, side: str = "") -> Entry:
        """The image that stands for a track: a confirmed one, or else the middle one; from this `side` if any is."""
        entries = self.pictures(np.array([track]))
        entries = [entry for entry in entries if side and entry.side == side] or entries
        return next((entry for entry in entries if entry.decided_by == "person"), entries[len(entries) // 2])

    def state(self, record: Record) -> Grouped:
        """The groups as of the last `catch_up`, with the record's answers."""
        (identities, _, named), groups = self._labels[:, self._firsts], self._groups()
        confirmed = np.bincount(self.tracks, self._labels[1]) > 0
        deciders = np.select([confirmed, identities > 0], ["person", "model"], "")
        table = replace(self._table, identities=np.array(list(self._names))[identities], decided_by=deciders)
        replies, is_given, earlier = self._replies(record), confirmed & (named > 0), self._fitted

        def apart(rows: Rows) -> Mask:
            known = Constraints.of(
                replace(table, decided_by=np.where(is_given, "person", "")), NO_PAIRS, replies.different
            )
            own = groups[rows]
            return known.of_groups(groups).apart(own)[:, own] | self._facts.strangers_among(rows)

        scorer = Scorer.fit(self._table, self._calibration, apart, is_given, earlier=earlier and earlier[0])
        is_same = earlier is not None and scorer.normaliser is earlier[0].normaliser
        self._fitted = (
            scorer,
            (singles := earlier[1] if earlier and is_same else scorer.normaliser.singles(self._table)),
        )
        nameless = identities == 0
        return Grouped(table, scorer, singles, groups, named > 0, nameless, self._unseen, self._facts.moments, replies)

    def _replies(self, record: Record) -> Replies:
        answers = history.answers(record)
        pairs = self.tracks_of(np.array([answer[:2] for answer in answers], np.intp).reshape(-1, 2)).tolist()
        usable = ((pair[0], pair[1], one.answer) for pair, one in zip(pairs, answers, strict=True) if min(pair) >= 0)
        return Replies.of(len(self._firsts), usable)
