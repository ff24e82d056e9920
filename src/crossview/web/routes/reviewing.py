"""Identifying a batch, and answering the gallery's questions."""

from typing import Annotated, Any

from fastapi import APIRouter, Form

from crossview.gallery.review.quick_count import quick_count
from crossview.gallery.review.reviewing import Answered
from crossview.gallery.store.history import Reply
from crossview.runtime import defaults
from crossview.runtime.chances import in_words
from crossview.web.jobs import Job
from crossview.web.routes.parameters import Body, Edit, TheGallery, TheJobs
from crossview.web.uploads import Batch, BatchRoute
from crossview.web.worded import worded_count

router = APIRouter(prefix="/api", tags=["Filing and reviewing"], route_class=BatchRoute)


class Answering(Body):
    question: str
    reply: Reply
    candidate: int | None = None


@router.post("/identify", status_code=202)
def identify(
    gallery: TheGallery,
    jobs: TheJobs,
    pictures: Batch,
    enrol: Annotated[bool, Form()] = False,
    camera: Annotated[str, Form()] = "",
    start: Annotated[str, Form(description="When each camera's first video began.")] = "",
    false_alarm: Annotated[float, Form()] = defaults.FALSE_ALARM,
) -> Job:
    """Begin a job whose result says who is in each picture, scene and video. Nothing changes without `enrol`."""
    job = Job("identify", enrol=enrol)

    def work() -> list[dict[str, Any]]:
        rows = gallery.identify(
            pictures, enrol=enrol, camera=camera or None, start=start.strip() or None, false_alarm=false_alarm
        )
        if enrol and not all(row.was_stored or row.verdict == "empty" for row in rows):
            job.change = next((event.id for event in gallery.history() if event.kind == "file"), None)
        return [vars(row) | {"chance": in_words(row.probability)} for row in rows]

    return jobs.start(job, work)


@router.get("/review")
def review(gallery: TheGallery, skipped: bool = False) -> dict[str, Any]:
    """The next `question`, or null, and the review's `progress`. `skipped` takes up one of those.

    `chances` words each candidate's chance, and `count` is as `GET count` gives it.
    """
    question, progress = gallery.next_question(skipped=skipped), gallery.review_progress()
    chances = [in_words(side.chance) for side in question.candidates] if question else []
    return {"question": question, "progress": progress, "chances": chances, "count": worded_count(progress.headcount)}


@router.get("/count")
def count(gallery: TheGallery) -> dict[str, Any] | None:
    """The `count` of individuals, from `fewest` to `most`, with its `text` and any `advice`. Null if too large."""
    found = quick_count(len(gallery), gallery.headcount)
    return worded_count(found) if found else None


@router.post("/review")
def answer(edit: Edit, body: Answering) -> Answered:
    """Answer the question with that id: "same", "different" or "skipped". `candidate` counts from 0."""
    with edit.checked() as gallery:
        return gallery.answer(body.question, body.reply, body.candidate)
