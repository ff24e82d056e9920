"""`identify`: find everyone in pictures and videos, let the gallery judge and file them, and report."""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, SupportsBytes

import numpy as np

from crossview.data.dataset import Dataset
from crossview.data.pictures.table import Pictures
from crossview.data.tables.columns import StatedColumns
from crossview.data.writing import write_with_keys
from crossview.gallery.filing.identifying import Identified, Unfiled, as_stored, count_with
from crossview.gallery.gallery import Gallery
from crossview.gallery.review.quick_count import quick_count
from crossview.gallery.search.queries import Images
from crossview.gallery.store.paths import source_path
from crossview.matching.calibration import check_false_alarm
from crossview.matching.counting import Count
from crossview.matching.grouping import check_track_count
from crossview.model.batch import Wanted
from crossview.model.model import Model
from crossview.runtime import defaults
from crossview.runtime.chances import in_words
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.messages import Hint
from crossview.runtime.outputs import check_outputs, sealed_kind
from crossview.runtime.progress import counted, log
from crossview.runtime.spool import Spool
from crossview.workflows.contact_sheet import STRIP_PICTURES, Section, Strip, table_and_sheet, write_sheet
from crossview.workflows.intake.listing import Sources, list_sources
from crossview.workflows.intake.reader import Reader, RemoteTracker
from crossview.workflows.intake.schedule import Recording, notes_on, schedule
from crossview.workflows.intake.tracking import Looking

_TABLE = sealed_kind("table of identifications")
_SHEET = sealed_kind("contact sheet of identifications")
_COLUMNS = ("path", "identity", "verdict", "time", "camera", "candidate", "runner_up", "group", "reason", "decided_by")
_HEADINGS = {"unsure": "Unsure: for a person to decide", "new": "New individuals", "known": "Known individuals"}
#: The sheet shows this many individuals for each verdict.
_STRIPS = 300
_NAME_CLEARED = Identified("", "", "unsure", reason="It is in the gallery already, without a name.", was_stored=True)


class Identifications(list[Identified]):
    """The rows of `identify`."""

    #: The gallery's count with these pictures, filed or not. None without `out`, or above 50,000 pictures.
    headcount: Count | None = None


def identify(
    gallery: Gallery | StrPath,
    images: Images,
    out: StrPath | None = None,
    *,
    model: Model | StrPath | None = None,
    enrol: bool = False,
    camera: str | None = None,
    side: str | None = None,
    start: str | None = None,
    scenes: bool | None = None,
    detector: StrPath | None = None,
    label: str | None = None,
    layout: str | None = None,
    columns: StatedColumns = None,
    image_folder: StrPath | None = None,
    false_alarm: float = defaults.FALSE_ALARM,
    skip_unreadable: bool = False,
    overwrite: bool = False,
    remote_tracker: RemoteTracker | None = None,
) -> Identifications:
    """Say who is in crops, whole photos and videos. `out` gets a table, and the same name with `.html` a contact sheet.

    There is a row for each crop, for each individual in a scene, and for a few crops of each track in a video. A scene
    or video without anyone gets the verdict "empty". `detector` and `label` are as for `crops`. A picture that no
    table lists is taken for a scene or a crop by what the detector finds in it, unless `scenes` is True or False.

    Nothing changes without `enrol`. With it, known pictures are filed, new individuals are grouped and named, and
    unsure pictures wait for review. All that counts as the model's guess, and one `undo` takes it back. Videos that
    are filed are not read again, nor are those that an interrupted run had tracked.
    A new gallery needs a `model`, and is created only with `enrol`.

    `camera` took them all. Otherwise cameras come from a manifest, the `layout`, or the names of videos. `start` is
    when each camera's first video began, in place of what its name or metadata say. `layout`, `columns` and
    `image_folder` are as for `read_dataset`, and `remote_tracker` is for `identify_on_ray`.

    All show that `side`, such as "left". Otherwise sides come from a manifest or the `layout`.

    >>> rows = crossview.identify("doors", "unseen/", "monday.csv", model=model, enrol=True)
    >>> len(rows), rows[0].verdict, rows[0].identity
    (60, 'new', 'individual_...')
    """
    check_false_alarm(false_alarm)
    outputs = table_and_sheet(out, _TABLE, _SHEET)
    if model is None and _is_new(gallery):
        hint = Hint("To begin one", option="--model person, animal or a model file")
        raise InputError(f"There is no gallery at {gallery}.", hint)
    sources = list_sources(images, camera, layout, columns, image_folder, side).with_absolute_paths()
    check_track_count(sources.pictures.track_codes().max(initial=-1) + 1)
    if "person" in {*sources.pictures.decided_by.tolist(), *sources.videos.decided_by.tolist()}:
        log.warning(
            "The identities that these pictures have are not used. To file them so, use `crossview gallery add`."
        )
    check_outputs(outputs, [*sources.files, detector], overwrite)
    if not len(sources.videos) and (start or remote_tracker):
        log.warning("There are no videos, so no %s is used.", "start" if start else "cluster")
    recordings = schedule(sources, start, skip_unreadable)
    for note in notes_on(recordings):
        log.info("%s", note)
    with _opened(gallery, model, enrol) as opened, Spool(opened.folder if enrol else None) as spool:

        def judge(own_model: Model) -> _Run:
            wanted = Wanted(thumbnails=enrol or bool(outputs), crops=enrol)
            checkpoints, folder = (opened.recordings, opened.folder) if enrol else (None, None)
            looking = Looking(own_model, str(detector or "") or None, label)
            reader = Reader(looking, wanted, spool, folder, skip_unreadable, checkpoints, remote_tracker)
            return _Run(opened, reader, enrol, false_alarm).process(sources, scenes, recordings)

        run = opened.with_own_model(judge)
        rows = Identifications(run.rows)
        if outputs:
            check_outputs(outputs, overwrite=overwrite)  # someone may have edited them meanwhile
            write_with_keys(_table(rows), *outputs[0])
            rows.headcount = quick_count(len(opened), lambda: count_with(opened.headcount(), run.unfiled))
            _write_sheet(outputs[1][0], opened, run.shown(), rows, enrol)
    return rows


@dataclass
class _Run:
    """The rows so far, each with its thumbnail. Those of empty scenes and videos come last, and have none."""

    gallery: Gallery
    reader: Reader
    enrol: bool
    false_alarm: float
    rows: list[Identified] = field(default_factory=list)
    thumbnails: list[SupportsBytes] = field(default_factory=list)
    unfiled: list[Unfiled] = field(default_factory=list)

    def process(self, sources: Sources, scenes: bool | None, recordings: Sequence[Recording]) -> Self:
        reader, looking, stored = self.reader, self.reader.looking, self.gallery.recordings
        labels = Dataset.from_columns([one.path for one in recordings], cameras=[one.camera for one in recordings])
        labels = Dataset.join([sources.pictures, labels]) if recordings else sources.pictures
        filing = self.gallery.filing(labels, enrol=self.enrol, false_alarm=self.false_alarm)
        self.unfiled = filing.unfiled
        tables, empty = reader.pictures(sources, scenes, lambda _, own: filing.is_filed(own))
        done = {one for one in recordings if stored.is_filed(one.fingerprint, looking.detection)}
        if done:
            log.info("Filed already, and not read again: %s.", counted(len(done), "video"))
        nobody = [one for one in recordings if one in done and not self._recall(one)]
        for batch in reader.batches([one for one in recordings if one not in done]):
            if tables := [*tables, *batch.tables()]:
                self.rows += filing.run(pictures := Pictures.chain(tables))
                self.thumbnails += pictures.thumbnails.tolist()
            if self.enrol and batch.finished:
                stored.mark_filed({one.fingerprint: count for one, count in batch.finished.items()}, looking.detection)
            nobody, tables = nobody + [one for one, count in batch.finished.items() if not count], []
        places = [*zip(empty.paths.tolist(), empty.times.tolist(), empty.cameras.tolist(), strict=True)]
        for path, time, camera in places + [(one.path, one.start.time, one.camera) for one in nobody]:
            self.rows.append(Identified(path, "", "empty", time, camera, reason=looking.found_nobody))
        return self

    def _recall(self, recording: Recording) -> bool:
        """Add the rows of a filed video as the gallery has them now. Returns whether there are any."""
        for entry in (entries := self.gallery.recordings.entries(recording.fingerprint)):
            row = as_stored(entry) or replace(_NAME_CLEARED, id=entry.id)
            self.rows.append(replace(row, path=source_path(entry.path), time=entry.time, camera=entry.camera))
            self.thumbnails.append(_StoredThumbnail(self.gallery, entry.id))
        return bool(entries)

    def shown(self) -> Pictures:
        """What the contact sheet needs."""
        rows = self.rows[: len(self.thumbnails)]
        cameras, times = [row.camera for row in rows], [row.time for row in rows]
        dataset = Dataset.from_columns([row.path for row in rows], cameras=cameras, times=times)
        return replace(Pictures.unopened(dataset), thumbnails=np.fromiter(self.thumbnails, object))


@dataclass(frozen=True, slots=True)
class _StoredThumbnail:
    gallery: Gallery
    image_id: int

    def __bytes__(self) -> bytes:
        return self.gallery.thumbnail(self.image_id) or b""


def _is_new(gallery: Gallery | StrPath) -> bool:
    if isinstance(gallery, Gallery):
        return False
    return not os.path.lexists(folder := Path(gallery)) or (folder.is_dir() and not any(folder.iterdir()))


@contextmanager
def _opened(gallery: Gallery | StrPath, model: Model | StrPath | None, enrol: bool) -> Iterator[Gallery]:
    if isinstance(gallery, Gallery):
        yield gallery
    elif enrol or not _is_new(gallery):
        yield Gallery(gallery, model)
    else:
        with tempfile.TemporaryDirectory() as empty:  # it gets only the model
            yield Gallery(empty, model)


def _table(rows: Sequence[Identified]) -> dict[str, list[str]]:
    return {name: [getattr(row, name) for row in rows] for name in _COLUMNS} | {
        "chance": [in_words(row.probability) for row in rows],
        "probability": ["" if row.probability is None else f"{row.probability:.3f}" for row in rows],
    }


def _write_sheet(path: Path, gallery: Gallery, pictures: Pictures, rows: Identifications, enrolled: bool) -> None:
    """Each individual's pictures, beside the gallery's picture of its candidate."""
    members: dict[str, dict[str, list[int]]] = {verdict: defaultdict(list) for verdict in _HEADINGS}
    for number, row in enumerate(rows[: len(pictures)]):
        members[row.verdict][row.group or row.identity or row.candidate].append(number)

    def strip(name: str, numbers: list[int]) -> Strip:
        first = rows[numbers[0]]
        stored = gallery.thumbnail(first.candidate_id) if first.verdict != "new" and first.candidate_id else None
        title = f"Nearest to {name}" if first.verdict == "unsure" and name else name or "No candidate"
        return Strip(title, len(numbers), numbers[:STRIP_PICTURES], stored)

    sections = [
        Section(_HEADINGS[verdict], [strip(*one) for one in sorted(named.items())[:_STRIPS]], len(named))
        for verdict, named in members.items()
    ]
    counts = Counter(row.verdict for row in rows)
    heading = f"{counted(len(rows), 'picture')}: "
    heading += f"{counts['known']} known, {counts['new']} new, {counts['unsure']} unsure"
    heading += f", {counts['empty']} empty" * bool(counts["empty"])
    change = (
        "These pictures are in the gallery. Those just filed are the model's guesses."
        if enrolled
        else "The gallery was not changed."
    )
    count, has = rows.headcount, "The gallery has" if enrolled else "With these pictures it would have"
    notes = [f"{change} {has} {count}." if count else change]
    if any(strip.stored for section in sections for strip in section.strips):
        notes.append("A dark frame marks the gallery's picture. Under the others is the chance that they match it.")
    chances = [in_words(row.probability) if row.verdict != "new" else "" for row in rows]
    write_sheet(path, _SHEET, pictures, heading, notes, sections, advice=count.advice if count else "", chances=chances)
