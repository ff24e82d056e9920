"""`Gallery`: all that a program can do with a gallery. Each method hands its job to a module beside this one."""

import hashlib
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

import crossview
from crossview.data.dataset import Dataset
from crossview.data.pictures.images import ImageLike
from crossview.data.pictures.table import Pictures
from crossview.data.reading import gather
from crossview.gallery.editing import changes, checking, correcting, erasing, sides, undoing, upgrading
from crossview.gallery.editing.changes import Change, Decider, existing
from crossview.gallery.editing.checking import Checked
from crossview.gallery.editing.erasing import Removed
from crossview.gallery.editing.tidying import tidy
from crossview.gallery.editing.upgrading import Progress, Upgraded, model_title
from crossview.gallery.exchange import exporting, table_edits
from crossview.gallery.exchange.exporting import Exported
from crossview.gallery.exchange.unpacking import is_zip, unpacked
from crossview.gallery.filing.adding import Added, Addition
from crossview.gallery.index.nearest import Index
from crossview.gallery.index.vectors import checked_vectors
from crossview.gallery.search.finding import Finder
from crossview.gallery.search.marks import shared_marks
from crossview.gallery.search.queries import Images, stored_query
from crossview.gallery.search.searching import Answer
from crossview.gallery.search.visits import Visit, is_within, visits_of
from crossview.gallery.store import history
from crossview.gallery.store.backfill import migrate
from crossview.gallery.store.filters import Filter
from crossview.gallery.store.folder import Folder, OtherModelError, StaleError
from crossview.gallery.store.history import Event, PairAnswer, Reply
from crossview.gallery.store.images import Entry, Record
from crossview.gallery.store.lending import LentCrops, lend_crops
from crossview.gallery.store.names import names_in_use, stored_as
from crossview.gallery.store.paths import stored_path
from crossview.gallery.store.recordings import Recordings
from crossview.matching.calibration import Calibration
from crossview.matching.tracks import Queries, Tracks
from crossview.model.model import Model, as_model
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.progress import Listener, reporting_to, task
from crossview.runtime.resources import batches

if TYPE_CHECKING:  # a search needs none of these, and they import SciPy
    from crossview.gallery.exchange.tools.extras import Extras
    from crossview.gallery.filing.batch import Filing
    from crossview.gallery.filing.identifying import Identified
    from crossview.gallery.review.learning import Trained
    from crossview.gallery.review.reviewing import Answered, Question, Reviewer, ReviewProgress
    from crossview.matching.counting import Count

Result = TypeVar("Result")

_VECTORS_AT_A_TIME = 20_000


class Gallery:
    """Open the gallery in `folder`. With a `model`, create it if need be, or restore its lost copy of that model.

    Any number of threads and processes may use one gallery at once. Each change is all or nothing, except that an add
    keeps the batches that it finished. All but erasure can be undone.

    >>> gallery = crossview.Gallery("doors", model)
    >>> gallery.add("unseen/").added
    60
    >>> (answer,) = gallery.search("unseen/person_0100/cam_1/0.png", top=3)
    >>> answer.verdict, answer.identity
    ('known', 'person_0100')
    """

    def __init__(self, folder: StrPath, model: Model | StrPath | None = None) -> None:
        self.folder = Path(folder)
        self._files = Folder.open(self.folder, model)
        self._index = Index(self._files)
        self._finder = Finder(self._files, self._index)
        #: Which video files are filed, and their boxes.
        self.recordings = Recordings(self._files)
        migrate(self._files)

    def __len__(self) -> int:
        with self._read() as record:
            return record.count()

    @property
    def model(self) -> Model:
        """The gallery's own model. It is read again if it was recalibrated or upgraded meanwhile."""
        return self._files.model

    @property
    def revision(self) -> int:
        """A number that rises with every change, undo, redo and erasure, in any process."""
        with self._read() as record:
            return record.revision

    @property
    def erasures(self) -> int:
        """A number that rises with every erasure. What was read before it may show someone who is erased."""
        with self._read() as record:
            return record.removals

    @contextmanager
    def based_on(self, revision: int | None) -> Iterator[None]:
        """Run the block only if the gallery still has this `revision`, or raise `StaleError`. Other writers wait."""
        with self._files.lock:
            if revision not in (None, self.revision):
                raise StaleError("The gallery has changed meanwhile, so nothing was done. Look at it again.")
            yield

    # Adding

    def add(
        self,
        images: Images,
        *,
        identity: str | None = None,
        camera: str | None = None,
        track: str | None = None,
        time: str | None = None,
        side: str | None = None,
        decided_by: Decider | None = None,
        skip_unreadable: bool = False,
    ) -> Added:
        """Add files, folders, manifests, a zipped export or images in memory. The keywords replace their labels.

        An image that is already stored only gains the labels that it lacks, a person's identity in place of a guess,
        and its new path if its file has moved. So an interrupted add can simply be run again.

        The add is one change, which `undo` takes back. `decided_by` says who decided all of its identities. If that
        is "model", the images without an identity wait for review.
        """
        if is_zip(images):
            with unpacked(self._files, cast(StrPath | BinaryIO, images)) as export:
                labels = gather(export, cameras=camera, tracks=track, times=time, sides=side)[0]
                return self.add(labels, identity=identity, decided_by=decided_by, skip_unreadable=skip_unreadable)
        dataset, in_memory = gather(images, identities=identity, cameras=camera, tracks=track, times=time, sides=side)
        addition = Addition(self._files, dataset, decided_by)
        addition.read_and_store(
            dataset.with_absolute_paths() if in_memory is None else dataset, in_memory, skip_unreadable
        )
        self._tidy()
        return addition.finish()

    def add_batches(self, dataset: Dataset, work: Iterable[Pictures], *, decided_by: Decider | None = None) -> Added:
        """Store the parts of `dataset` as they arrive, embedded elsewhere. Otherwise it is as `add`."""
        addition = Addition(self._files, dataset, decided_by)
        addition.store_batches(work)
        self._tidy()
        return addition.finish()

    def add_vectors(self, vectors: ArrayLike, labels: Dataset, *, fingerprint: str) -> Added:
        """Store `vectors` (n, dimensions), made elsewhere by the model with that fingerprint, without thumbnails."""
        with self._read() as record:
            self._files.check_fingerprint(record, fingerprint)
            rows = checked_vectors(vectors, record.dimensions)
        if len(rows) != len(labels):
            raise InputError(f"There are {len(rows)} vectors for {len(labels)} paths.")

        def work() -> Iterator[Pictures]:
            with task("Adding", len(rows)) as advance:
                for part in batches(len(rows), _VECTORS_AT_A_TIME):
                    hashes = [hashlib.sha256(vector.data).hexdigest()[:32] for vector in rows[part]]
                    batch = Pictures.decoded(labels.subset(part), hashes, [""] * len(hashes), fingerprint=fingerprint)
                    yield replace(batch, vectors=rows[part], is_embedded=np.ones(len(batch), bool))
                    advance(len(batch))

        return self.add_batches(labels, work())

    def hashes_at(self, paths: Sequence[str]) -> list[str]:
        """The content hashes of the images that were added from these absolute paths."""
        with self._read() as record:
            return record.hashes_that_are("complete", list(map(stored_path, paths)), "path")

    def identify(self, images: Images, out: StrPath | None = None, **options: Any) -> list["Identified"]:
        """Say who each picture is, and with `enrol=True` file it. Short for `crossview.identify(gallery, ...)`."""
        return crossview.identify(self, images, out, **options)

    def filing(self, dataset: Dataset, *, enrol: bool, false_alarm: float) -> "Filing":
        """The gallery's part of `identify`: judging and filing the pictures of `dataset` once they are embedded."""
        from crossview.gallery.filing.batch import Filing

        return Filing(self._files, self._index, self._finder, dataset, enrol, false_alarm)

    # Searching

    def search(self, images: Images, top: int = defaults.TOP, **options: Any) -> list[Answer]:
        """An answer for everyone in pictures or videos. Short for `crossview.search(gallery, ...)`."""
        return crossview.search(self, images, top, **options)

    def search_from(self, image_id: int, top: int = defaults.TOP, **options: Any) -> Answer:
        """Search with a stored image, which is left out of its own answer."""
        image_id = operator.index(image_id)
        with self._index.reading() as record:  # one transaction, so that no upgrade comes between
            entry = stored_query(self._files, record, image_id)
            ((_, vectors),) = record.vectors(among=np.array([image_id]))
            query = Tracks.of(
                vectors,
                marks=record.marks([image_id]),
                cameras=entry.camera,
                facts=record.facts([image_id]),
                sides=entry.side,
            )
            answers = self.search_vectors(query, top, names=[entry.path], left_out=image_id, **options)
            return self.with_visits(answers, **options)[0]

    def matching_marks(self, query: int | ImageLike, image_id: int) -> NDArray[Any]:
        """(n, 2, 2) the marks that a picture, or the stored image with that id, shares with the image `image_id`.

        Each match has x and y in the query and then in the image, as fractions of their width and height.
        """
        return shared_marks(self._files, query, image_id)

    def search_vectors(
        self,
        vectors: ArrayLike | Tracks,
        top: int = defaults.TOP,
        *,
        false_alarm: float = defaults.FALSE_ALARM,
        cameras: str | Sequence[str] = (),
        since: str | None = None,
        until: str | None = None,
        by_identity: bool = False,
        names: Sequence[str] | None = None,
        spreads: ArrayLike = 0.0,
        left_out: int | None = None,
        fingerprint: str | None = None,
    ) -> list[Answer]:
        """One answer per row of `vectors` (n, dimensions), which must come from the gallery's model.

        Give `Queries.of(...)` instead to say which cameras took them, and what kinds of picture they are.
        `cameras`, `since` and `until` filter the stored images, and a filter that selects none is an error.
        `false_alarm` is the share of strangers who are called known among the selected images.
        A query is new only if it is also new among the images that the filter leaves out.
        `by_identity` keeps only the nearest image of each identity.
        `names` label the queries, and `spreads` (n,) are the variances of pooled ones.
        With the `fingerprint` of their model, the vectors are refused if the gallery has changed to another.
        """
        if not isinstance(vectors, Tracks):
            vectors = Queries.of(np.atleast_2d(vectors), spreads=spreads)
        chosen = Filter(tuple(_several(cameras)), since, until)
        return self._finder.answers(
            vectors,
            top,
            false_alarm,
            chosen,
            by_identity=by_identity,
            names=names,
            left_out=left_out,
            fingerprint=fingerprint,
        )

    def with_visits(
        self,
        answers: Sequence[Answer],
        cameras: str | Sequence[str] = (),
        since: str | None = None,
        until: str | None = None,
        **_: object,
    ) -> list[Answer]:
        """The answers of `search_vectors`, each with its individual's visits that pass the same filters."""
        chosen = Filter(tuple(_several(cameras)), since, until)
        with self._read() as record:
            names = {answer.visitor for answer in answers} - {""}
            visits = {name: visits_of(record, record.entries_of([name])) for name in names}
        within = {name: [visit for visit in own if is_within(visit, chosen)] for name, own in visits.items()}
        return [replace(answer, visits=within.get(answer.visitor, [])) for answer in answers]

    # Reading

    def visits(self, identity: str | None = None) -> list[Visit]:
        """Everyone's stays in each camera's view, or one individual's, in order."""
        with self._read() as record:
            return visits_of(record, record.entries() if identity is None else self.images(identity))

    def info(self) -> dict[str, Any]:
        """Counts of images, identities and cameras, and facts about the model and the index."""
        model = self.model
        with self._index.reading() as record:
            names, cameras = record.counts("identity"), record.counts("camera")
            version, states = record.format_version, record.count_states()
            indexed = self._index.is_usable(record)
        images, unlabelled = sum(names.values()), names.pop("", 0)
        return {
            "images": images,
            "identities": len(names),
            "unlabelled": unlabelled,
            **states,
            "cameras": {name: count for name, count in cameras.items() if name},
            "method": model.method,
            "model": model_title(model),
            "fingerprint": model.fingerprint,
            "dimensions": model.dimensions,
            "calibrated": model.calibration is not None,
            "search": "approximate" if indexed else "exact",
            "format_version": version,
            "names": names,
        }

    def identities(self, containing: str = "", offset: int = 0, limit: int = -1) -> list[tuple[str, int, int]]:
        """(name, number of images, id of the first) by name, made-up names last. Unlabelled images go under ""."""
        with self._read() as record:
            return record.identities(containing, offset, limit)

    def images(self, identity: str, offset: int = 0, limit: int = -1) -> list[Entry]:
        """The images of one identity, or with "" the unlabelled ones, in the order of adding."""
        with self._read() as record:
            is_stored = record.has_name("identity", identity)
            names = [identity] if is_stored else stored_as(identity, names_in_use(record, "identity"))
            return record.entries_of(names, offset, limit)

    def entries(self, ids: Iterable[int] | None = None) -> list[Entry]:
        """The images with these ids, or all in the order of adding."""
        with self._read() as record:
            return record.entries() if ids is None else existing(record, ids)

    def crop(self, image_id: int) -> bytes | None:
        """The PNG or JPEG that is kept of an image, or None if there is none."""
        with self._read() as record:
            return record.picture(image_id)

    def thumbnail(self, image_id: int) -> bytes | None:
        """A small JPEG of a stored image, or None if there is none."""
        with self._read() as record:
            return record.part("thumbnails", image_id)

    def answers(self) -> list[PairAnswer]:
        """What people have said about pairs of images, oldest first. A later answer on a pair overrules the earlier."""
        with self._read() as record:
            return history.answers(record)

    # Correcting

    def changing(self, kind: str, description: str = "") -> AbstractContextManager[Change]:
        """Make one undoable change out of any relabellings and answers. An error in the block stores none of them.

        Other writers wait meanwhile. Inside the block, read through `change.record`, not through the gallery.

        >>> gallery = crossview.Gallery("changed", model)
        >>> _ = gallery.add("unseen/")
        >>> with gallery.changing("review", "Images 1 and 4 are the same") as change:
        ...     change.answer(1, 4, "same")
        ...     _ = change.relabel([4], "person_0100")
        >>> gallery.undo().description
        'Images 1 and 4 are the same'
        """
        return changes.changing(self._files, kind, description)

    def relabel(
        self,
        ids: Iterable[int] = (),
        identity: str | None = None,
        *,
        paths: Iterable[StrPath] = (),
        camera: str | None = None,
        track: str | None = None,
        time: str | None = None,
        side: str | None = None,
        unusable: bool | None = None,
    ) -> int:
        """Set the labels that are given, as a person's decision, and return how many images changed. "" clears one.

        Images are chosen by `ids`, and by the `paths` of the files or folders that they were added from.
        Giving an image the identity that the model gave it confirms that.
        """
        labels: dict[str, Any] = {"identity": identity, "camera": camera, "track": track, "time": time, "side": side}
        is_marking = set(labels.values()) == {None}
        labels |= {"unusable": unusable}
        with self.changing("unusable" if is_marking else "relabel") as change:
            return correcting.relabel(change, correcting.chosen_ids(change.record, ids, _several(paths)), labels)

    def mark_unusable(self, ids: Iterable[int] = (), unusable: bool = True, *, paths: Iterable[StrPath] = ()) -> int:
        """Keep images, but leave them out of searches, sightings and training. Returns how many changed."""
        return self.relabel(ids, paths=paths, unusable=unusable)

    def fill_sides(self) -> int:
        """Learn from the pictures that have a side, and give one to the others where that is sure. Returns how many."""
        with self.changing("relabel") as change:
            return sides.fill_sides(change)

    def rename(self, old: str, new: str) -> int:
        """Rename an identity, and return how many images it has. Renaming to a name in use merges the two."""
        with self.changing("rename") as change:
            return correcting.rename(change, [old], new)

    def merge(self, identities: str | Sequence[str], into: str) -> int:
        """Move all images of the `identities` to the identity `into`, which may be new. Returns their number."""
        if not (names := _several(identities)) or not all(name.strip() for name in names):
            raise InputError("A name to merge is empty, so nothing was changed.")
        with self.changing("merge") as change:
            return correcting.rename(change, names, into)

    def split(self, ids: Iterable[int] = (), identity: str | None = None, *, paths: Iterable[StrPath] = ()) -> str:
        """Make some images of one identity a new individual. Returns its name, which is made up if none is given."""
        with self.changing("split") as change:
            return correcting.split(change, correcting.chosen_ids(change.record, ids, _several(paths)), identity)

    # Reviewing

    def next_question(self, *, skipped: bool = False) -> "Question | None":
        """The question whose answer is expected to fix the most, or None if there is none. Asking changes nothing.

        Questions go on for a while after `review_progress` says that little is left.
        With `skipped`, it is the open question that was skipped longest ago. Skipping that again puts it last.
        """
        return self._reviewer.question(skipped)

    def answer(self, question: "Question | str", reply: Reply, candidate: int | None = None) -> "Answered":
        """Answer a question, given as itself or by its id, with "same", "different" or "skipped".

        "same" merges the two sides, and confirms the first picture of each. Where there are several candidates,
        `candidate` says which, from 0. "different" means none of them: a subject that has the candidate's identity, or
        none, becomes a new individual. `next_question(skipped=True)` takes up a skipped question again.
        Before passing on "same", ask the person the question's `confirmation`, if it has one.
        """
        return self._reviewer.answer(question if isinstance(question, str) else question.id, reply, candidate)

    def review_progress(self) -> "ReviewProgress":
        """How many questions have been answered, how many are still worth asking, and whether little is left."""
        return self._reviewer.progress()

    def headcount(self) -> "Count":
        """How many individuals there are, with a range that allows for splits, merges and pictures that wait."""
        return self._reviewer.headcount()

    # Undoing

    def history(self, limit: int = -1) -> list[Event]:
        """The changes since the last erasure, newest first."""
        with self._read() as record:
            return history.events(record, limit)

    def undone(self, limit: int = -1) -> list[Event]:
        """The changes that `redo` can restore, beginning with the next."""
        with self._read() as record:
            return history.events(record, limit, is_undone=True)

    def undo(self, *, expected: int | None = None, progress: Progress | None = None) -> Event:
        """Take back the newest change, and return it. With `expected`, refuse unless that is its id."""
        event = undoing.undo(self._files, expected, progress)
        self._tidy()
        return event

    def redo(self, *, expected: int | None = None, progress: Progress | None = None) -> Event:
        """Restore the change that was undone last, and return it. With `expected`, refuse unless that is its id.

        After any new change only undone images can be restored, and no longer other labels, answers or models.
        """
        event = undoing.redo(self._files, expected, progress)
        self._tidy()
        return event

    # Erasing

    def remove(
        self,
        identity: str | None = None,
        *,
        ids: Iterable[int] = (),
        until: str | None = None,
        with_unsure: bool = False,
        dry_run: bool = False,
    ) -> Removed:
        """Erase an identity, or single images, from every byte of the gallery and from the feature cache.

        `until` alone chooses every image up to that time; with the others, it spares their later images.
        If the identity or any of the ids is not there, nothing is removed. `dry_run` only says what would go.
        `with_unsure` also erases the images without an identity whose candidate is that individual.

        It reaches the images that an undo took out. It cannot be undone, and it deletes the history and the models that
        were kept for going back. Other undone images can still be redone.
        """

        def choice(record: Record) -> Removed:
            return erasing.choose(self._files, self._index, record, identity, list(ids), until, with_unsure)

        if dry_run:
            with self._read() as record:
                return choice(record)
        return erasing.erase(self._files, self._index, choice)

    def clear_history(self) -> int:
        """Erase the history, the models kept for going back, and the undone images. Returns the number of those."""
        return erasing.erase_history(self._files, self._index)

    # Changing the model

    def calibrate(self, data: StrPath | Dataset, **options: bool) -> Calibration:
        """Recalibrate the gallery's model, as `Model.calibrate` does. The stored vectors stay valid."""
        measured = copy(self.model)
        calibration = measured.calibrate(data, **options)
        with self._files.lock:
            measured.training_hashes = self.model.training_hashes  # an erasure may have taken some out meanwhile
            self._files.save_model(measured)
        return calibration

    def upgrade(self, model: Model | StrPath, progress: Progress | None = None) -> Upgraded:
        """Embed the stored crops with another model, then switch to it in one commit. Ids, labels and answers stay.

        Others may read and write meanwhile. An interrupted upgrade goes on where it stopped when it is run again.
        `progress(done, total)` is called with numbers of images.
        """
        done = upgrading.upgrade(self._files, as_model(model), progress)
        self._tidy()
        return done

    def train(
        self, method: Any = None, *, force: bool = False, progress: Listener | None = None, **options: Any
    ) -> "Trained":
        """Learn from the confirmed labels, the answers and all other pictures, and `upgrade` if that is better.

        The two models are compared on confirmed pictures that trained neither. `force` changes the model regardless.
        `method`, by default that of the gallery's model, and the `options` are those of `crossview.train`.
        `progress(stage, done, total)` is called as each stage advances, and an exception from it changes nothing.
        """
        from crossview.gallery.review.learning import train_on

        with reporting_to(progress):
            trained = train_on(self._files, method, force, options)
            self._tidy()
        return trained

    def lend_crops(self, ids: Sequence[int] | None = None) -> AbstractContextManager[LentCrops]:
        """The usable images, or those among `ids`, as files that `crossview.train` can read until the block ends.

        The files lie in a private folder inside the gallery. Erasing an image deletes its file there too.
        """
        return lend_crops(self._files, ids)

    # Exchanging tables

    def export(self, out: StrPath, *, crops: bool = True, overwrite: bool = False, **options: Any) -> Exported:
        """Write the tables `sightings` and `individuals` to the folder `out`, each as .xlsx and as .csv.

        It also gets `visits.csv`, `paths.csv` and `counts.csv`. With `crops` it gets the pictures, `answers.csv`,
        `boxes.csv` and the `manifest` too, from which `add` restores all of it.
        With the `options` of `export_extras`, it gets those files too.
        """
        from crossview.gallery.exchange.tools.extras import export_with_extras

        return export_with_extras(self._files, Path(out), crops, overwrite, options)

    def export_extras(self, **options: Any) -> "Extras":
        """The files for other tools, with notes on what they leave out. Nothing is written.

        `occasions` asks for capture histories, and `formats` for any of "camtrap-dp", "wildbook" and "xmp". The other
        options are `event_minutes`, `confirmed_only`, `cameras`, `species` and `timezone`. See docs/formats.md.
        """
        from crossview.gallery.exchange.tools.extras import extras_of

        return extras_of(self._files, options)

    def export_files(self, *, crops: bool = True) -> Iterator[tuple[str, bytes]]:
        """The relative path and the content of each file that `export` would write. Nothing is written."""
        return exporting.Snapshot(self._files, crops).files()

    def relabel_from(self, table: StrPath | BinaryIO) -> int:
        """Apply the edits in an exported table, or any CSV or Excel table of ids or paths. Returns how many changed.

        Cells of an export that nobody edited change nothing, even if the gallery has changed since. An open file
        needs a `name` that ends in .csv or .xlsx.
        """
        return table_edits.relabel_from(self._files, table)

    def export_table(self, name: str) -> bytes:
        """The content of one of the tables that `export` writes without crops, such as "sightings.xlsx"."""
        return exporting.Snapshot(self._files, crops=False).table(name)

    # Upkeep

    def check(self, *, repair: bool = False) -> Checked:
        """Verify every stored part. `repair` first makes damaged parts again from the others, where it can."""
        return checking.check(self._files, checking.repair(self._files, self._index) if repair else ())

    def reindex(self) -> None:
        """Rebuild the index from the record."""
        with self._files.lock:
            self._index.discard()
            self._tidy()

    def _read(self) -> AbstractContextManager[Record]:
        return self._files.read()

    def _tidy(self) -> None:
        tidy(self._files, self._index)

    def with_own_model(self, work: Callable[[Model], Result]) -> Result:
        """`work(model)`, run again if it raises `OtherModelError` because the gallery was upgraded meanwhile."""
        while True:
            model = self.model
            try:
                return work(model)
            except OtherModelError:
                if self.model.fingerprint == model.fingerprint:
                    raise

    @cached_property
    def _reviewer(self) -> "Reviewer":
        from crossview.gallery.review.reviewing import Reviewer

        return Reviewer(self._files)


def _several(values: Any) -> list[Any]:
    """One name or path, or many, as a list."""
    return [values] if isinstance(values, str | os.PathLike) else list(values)
