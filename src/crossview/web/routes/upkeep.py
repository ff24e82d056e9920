"""Exporting and loading, checking, and changing the model; and following the jobs that do so."""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.responses import StreamingResponse

from crossview.data.pictures.images import MemoryFile
from crossview.gallery.editing.checking import Checked
from crossview.gallery.filing.adding import Added
from crossview.gallery.review.learning import Trained
from crossview.model.model import Model
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.registry import READY_MODELS
from crossview.web.jobs import Job
from crossview.web.routes.parameters import Body, Edit, TheGallery, TheJobs
from crossview.web.training import train_gallery
from crossview.web.uploads import file_name
from crossview.web.wording import for_the_page

router = APIRouter(prefix="/api", tags=["Upkeep"])

Table = Literal[
    "sightings.xlsx", "sightings.csv", "individuals.xlsx", "individuals.csv", "visits.csv", "paths.csv", "counts.csv"
]
_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class Checking(Body):
    repair: bool = False


class Training(Body):
    method: str | None = None
    force: bool = False


class ExtraOptions(Body):
    occasions: str | None = None
    event_minutes: float = defaults.EVENT_MINUTES
    confirmed_only: bool = False
    cameras: UploadFile | None = None
    formats: tuple[str, ...] = ()
    species: str = ""
    timezone: str = ""


class _Pipe(io.RawIOBase):
    """It cannot seek, so a ZIP file is written to it in order."""

    def __init__(self) -> None:
        self.parts = list[bytes]()

    def write(self, data: Any) -> int:
        self.parts.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        parts, self.parts = self.parts, []
        return b"".join(parts)


def _zipped(files: Iterable[tuple[str, bytes]]) -> Iterator[bytes]:
    with zipfile.ZipFile(pipe := _Pipe(), "w") as archive:
        for name, content in files:
            archive.writestr(name, content, zipfile.ZIP_DEFLATED, compresslevel=1)
            yield pipe.drain()
    yield pipe.drain()


def _download(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


@router.get("/export", response_class=Response)
def export(gallery: TheGallery, crops: bool = True) -> Response:
    """A ZIP file of the tables, and with `crops` also of the pictures, their manifest and the answers."""
    content = _zipped(gallery.export_files(crops=crops))
    return StreamingResponse(content, media_type="application/zip", headers=_download("gallery.zip"))


@router.get("/export/{table}", response_class=Response)
def export_table(gallery: TheGallery, table: Table) -> Response:
    """One table of an export."""
    media_type = "text/csv" if table.endswith(".csv") else _WORKBOOK
    return Response(gallery.export_table(table), media_type=media_type, headers=_download(table))


@router.post("/extras", response_class=Response)
def extras(gallery: TheGallery, options: Annotated[ExtraOptions, Form()]) -> Response:
    """A ZIP file of capture histories, or of other tools' formats. The header Crossview-Notes has sentences as JSON."""
    table = options.cameras and MemoryFile(options.cameras.file.read(), file_name(options.cameras))
    made = gallery.export_extras(**dict(options) | {"cameras": table})
    headers = _download("for-other-tools.zip") | {"Crossview-Notes": json.dumps(list(map(for_the_page, made.notes)))}
    return StreamingResponse(_zipped(made), media_type="application/zip", headers=headers)


@router.post("/edits")
def apply_edits(edit: Edit, file: UploadFile) -> dict[str, int]:
    """Apply the edits in an exported table."""
    with edit.checked() as gallery:
        return {"images": gallery.relabel_from(MemoryFile(file.file.read(), file_name(file)))}


@router.post("/load", status_code=202)
def load(gallery: TheGallery, jobs: TheJobs, file: UploadFile) -> Job:
    """Begin a job that adds the pictures of an exported ZIP file, with their labels and answers."""
    job, archive = Job("load"), MemoryFile(file.file.read(), file_name(file))

    def work() -> Added:
        added = gallery.add(archive)
        job.change = added.change
        return replace(added, notes=tuple(map(for_the_page, added.notes)))

    return jobs.start(job, work)


@router.post("/check", status_code=202)
def check(gallery: TheGallery, jobs: TheJobs, body: Checking | None = None) -> Job:
    """Begin a job that verifies every stored part. `repair` first makes damaged parts again, where it can."""

    def work() -> Checked:
        checked = gallery.check(repair=bool(body and body.repair))
        return replace(checked, problems=tuple(map(for_the_page, checked.problems)))

    return jobs.start(Job("check"), work)


@router.post("/train", status_code=202)
def train(gallery: TheGallery, jobs: TheJobs, body: Training | None = None) -> Job:
    """Begin a job that learns from the gallery, and switches to the new model if it is better, or with `force`."""

    def work() -> Trained:
        trained = train_gallery(gallery, **(body or Training()).model_dump())
        return replace(trained, summary=for_the_page(trained.summary))

    return jobs.start(Job("train"), work)


@router.post("/upgrade", status_code=202)
def upgrade(
    edit: Edit,
    jobs: TheJobs,
    model: Annotated[str | None, Form(description="The name of a ready model.")] = None,
    file: UploadFile | None = None,
) -> Job:
    """Begin a job that switches to a ready `model`, or to an uploaded model `file`."""
    chosen: Model | str
    if file is not None and model is None:
        chosen = Model.from_bytes(file.file.read(), file_name(file))
    elif file is None and model in READY_MODELS:
        chosen = model
    else:
        raise InputError(f"Send either a model's file, or the name of a ready model: {', '.join(READY_MODELS)}.")

    def work() -> dict[str, Any]:
        done = edit.gallery.upgrade(chosen)
        return asdict(done) | {"caveat": done.caveat}

    with edit.checked():
        return jobs.start(Job("upgrade"), work)


@router.get("/jobs")
def latest_job(jobs: TheJobs) -> list[Job]:
    """The latest job, if there is one. One runs at a time."""
    return [job] if (job := jobs.latest) else []


@router.get("/jobs/{job_id}")
def job_state(jobs: TheJobs, job_id: str) -> Job:
    """A job's `state`, its progress, and at the end its `result` or `error`."""
    return jobs.find(job_id)


@router.delete("/jobs/{job_id}")
def stop_job(jobs: TheJobs, job_id: str) -> Job:
    """Ask a job to stop at its next step, or forget one that has ended."""
    return jobs.stop(job_id)
