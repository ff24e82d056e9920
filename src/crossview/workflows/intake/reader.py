"""A schedule of video files to tables of pictures, with tracks that run on from one file to the next."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crossview.data.clock import shifted
from crossview.data.dataset import Dataset
from crossview.data.detections import Detections
from crossview.data.geometry import overlaps
from crossview.data.names import made_up_name
from crossview.data.paths import paths_of
from crossview.data.pictures.decoding import report_unreadable
from crossview.data.pictures.images import UnreadableImageError
from crossview.data.pictures.table import Pictures
from crossview.data.times import seconds_text
from crossview.gallery.store.recordings import Recordings
from crossview.gallery.store.stretches import Stretch
from crossview.model.batch import Wanted, embed_batch, embed_pictures, spooled
from crossview.runtime.progress import task
from crossview.runtime.spool import Spool
from crossview.workflows.cropping.folder import plain_stem
from crossview.workflows.intake.listing import Sources
from crossview.workflows.intake.scenes import SceneSearch
from crossview.workflows.intake.schedule import Recording
from crossview.workflows.intake.tracking import Looking, Tracked, track_file, unpacked

#: Tracks the files elsewhere, and yields the result for each in their order.
RemoteTracker = Callable[[Looking, Sequence[Recording], Wanted], Generator[Tracked, None, None]]

#: A track that comes this many seconds near the end of a file may go on in the next.
_AT_THE_CUT = 0.5
#: Its last box must then overlap the first box of a track there by this much.
_SAME_PLACE = 0.3
#: Tracks are judged this many at a time, which bounds the memory.
BATCH_TRACKS = 2000


class _Part(NamedTuple):
    """The part of a track that lies in one file."""

    name: str
    recording: Recording
    pictures: Pictures
    #: The paths of its crops, and the seconds into the file of each.
    paths: list[str]
    seconds: list[float]
    #: Its first and its last `BOX`.
    ends: np.ndarray


@dataclass
class Batch:
    """Some tracks, and how many there were in each of the files that they complete."""

    parts: list[_Part] = field(default_factory=list)
    finished: dict[Recording, int] = field(default_factory=dict)

    def tables(self) -> list[Pictures]:
        """Their crops as one table, or none."""
        if not self.parts:
            return []
        spans, rows = dict[str, list[str]](), []
        for part in self.parts:
            first, last = (_time(part.recording, second) for second in part.ends["seconds"].tolist())
            spans[part.name] = [spans.get(part.name, [first])[0], last]
        for name, recording, _, paths, seconds, _ in self.parts:
            times = (_time(recording, second) for second in seconds)
            rows += [
                (path, "", recording.camera, name, "", time, "/".join(spans[name]))
                for path, time in zip(paths, times, strict=True)
            ]
        joined = Pictures.chain([part.pictures for part in self.parts])
        return [replace(joined, dataset=Dataset.from_columns(*zip(*rows, strict=True)))]


def _time(recording: Recording, seconds: float) -> str:
    return shifted(recording.start.time, seconds) if recording.start.time else seconds_text(seconds)


@dataclass(frozen=True)
class Reader:
    """Embeds pictures and tracks videos. A file's tracks are saved in `checkpoints`, or taken from there."""

    looking: Looking
    wanted: Wanted
    #: Where the pictures' bytes wait, and the folder for that of the packed tracks.
    spool: Spool
    folder: Path | None
    skip_unreadable: bool
    checkpoints: Recordings | None = None
    remote_tracker: RemoteTracker | None = None

    def pictures(
        self, sources: Sources, scenes: bool | None, is_known: Callable[[str, str], bool] | None = None
    ) -> tuple[list[Pictures], Dataset]:
        """The still pictures as a table that can be chained to those of `batches`, or none; and the empty scenes.

        Everyone in a scene gets the scene's number in `rows`.
        """
        model, wanted = self.looking.model, replace(self.wanted, is_known=is_known)
        model.encoder.check_installed()
        search, parts = SceneSearch(sources, self.looking, scenes), []
        for rows, labels, decoded in search.parts():
            parts.append(replace(spooled(embed_batch(model, labels, decoded, wanted), self.spool), rows=rows))
        if len(rest := np.setdiff1d(np.arange(len(sources.pictures)), search.seen)):
            images = None if sources.in_memory is None else [sources.in_memory[row] for row in rest]
            # When skipping, the only error is that none could be read, which is untrue if the search has read some.
            with suppress(UnreadableImageError) if self.skip_unreadable and search.seen else nullcontext():
                table = embed_pictures(
                    model, sources.pictures.subset(rest), images, wanted, self.skip_unreadable, self.spool
                )
                parts.append(replace(table, rows=rest[table.rows]))
        empty = sources.pictures.subset(search.empty)
        if not (parts := [kept for part in parts if len(kept := part.subset(~np.isin(part.rows, search.empty)))]):
            return [], empty
        return [replace(table := Pictures.join(parts), boxes=np.full(len(table), b"", object))], empty

    def batches(self, recordings: Sequence[Recording]) -> Iterator[Batch]:
        """At least one batch."""
        batch, leaving, previous = Batch(), list[_Part](), None
        with closing(self._tracked(recordings)) as results:
            for recording, (tracks, damage) in zip(recordings, results, strict=True):
                report_unreadable([damage] * bool(damage), self.skip_unreadable)
                arriving, leaving = leaving if recording.follows == previous else [], []
                for number, track in enumerate(tracks, 1):
                    if len(batch.parts) >= BATCH_TRACKS:
                        yield batch
                        batch = Batch()
                    part = self._part(recording, number, unpacked(track, self.looking.model))
                    batch.parts.append(part := _continued(part, arriving))
                    if part.ends["seconds"][1] >= recording.seconds - _AT_THE_CUT:
                        leaving.append(part)
                if not damage:
                    batch.finished[recording] = len(tracks)
                previous = recording.fingerprint
        yield batch

    def _tracked(self, recordings: Sequence[Recording]) -> Generator[Tracked, None, None]:
        """Each result can be read until the next is asked for."""
        if not recordings:
            return
        store, settings = self.checkpoints, f"{self.looking.model.fingerprint} {self.looking.detection}"
        saved = {one for one in recordings if store and store.has_tracks(one.fingerprint, settings)}
        with task("Videos", len(recordings)) as advance, ExitStack() as stack:
            if self.remote_tracker:
                to_do = [one for one in recordings if one not in saved]
                remote = stack.enter_context(closing(self.remote_tracker(self.looking, to_do, self.wanted)))
            for one in recordings:
                with Spool(self.folder) as spool:
                    kept = store.saved_tracks(one.fingerprint, settings, spool.keep) if store and one in saved else None
                    if kept is not None:
                        found = Tracked(kept)
                    else:
                        is_remote = self.remote_tracker and one not in saved  # an erasure may have taken what was saved
                        found = next(remote) if is_remote else track_file(self.looking, one, self.wanted, spool.keep)
                        if store and not found.damage:
                            store.save_tracks(one.fingerprint, settings, found.tracks)
                    yield found
                advance()

    def _part(self, recording: Recording, number: int, pictures: Pictures) -> _Part:
        stretches = list(map(Stretch.read, pictures.boxes))
        cut = np.array([one.boxes[np.abs(one.boxes["seconds"] - one.cut_at).argmin()] for one in stretches])
        places = Detections.of(np.rint(cut["corners"].clip(0)), files=recording.path, frames=cut["frame"])
        name = made_up_name(f"{plain_stem(Path(recording.path).stem)}-{number}", recording.fingerprint)
        ends = np.array([stretches[0].boxes[0], stretches[-1].boxes[-1]])
        return _Part(name, recording, spooled(pictures, self.spool), paths_of(places), cut["seconds"].tolist(), ends)


def _continued(part: _Part, arriving: list[_Part]) -> _Part:
    """With the name of the track of the file before that it continues, if any. That one is taken off `arriving`."""
    if not arriving or part.ends["seconds"][0] > _AT_THE_CUT:
        return part
    shares = overlaps(part.ends["corners"][:1], np.array([other.ends["corners"][1] for other in arriving]))[0]
    return part._replace(name=arriving.pop(int(shares.argmax())).name) if shares.max() >= _SAME_PLACE else part
