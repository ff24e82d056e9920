"""Commands that search a gallery and set its cut-off."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import crossview
from crossview.cli import intake, options
from crossview.cli.output import aligned, json_output, show
from crossview.cli.video import Detector
from crossview.runtime import defaults
from crossview.runtime.chances import in_words
from crossview.runtime.errors import InputError
from crossview.runtime.files import real_path
from crossview.runtime.outputs import GALLERY_MODEL, GALLERY_RECORD, check_outputs
from crossview.runtime.progress import counted

if TYPE_CHECKING:
    from crossview.gallery.search.searching import Answer
    from crossview.gallery.search.visits import Visit

commands = Typer()
_LISTED_VISITS = 20


def _answer_lines(answer: "Answer") -> list[str]:
    verdict = f"known as {answer.identity or '(no name)'}" if answer.matched else answer.verdict
    if answer.cutoff is not None:
        verdict += f" (cut-off {answer.cutoff:.4g}{', extrapolated' * answer.extrapolated})"
    rivals = f" {'Also near' if answer.matched else 'It may be'}: {', '.join(answer.rivals)}." if answer.rivals else ""
    likeliest, words = answer.identity if answer.matched else answer.candidate, in_words(answer.probability)
    chance = f"Is it {likeliest}? {words.capitalize()}. " if likeliest and words else ""
    rows = [["", "distance", "identity", "camera", "time", "id", "path"]]
    rows += [
        ["match" * hit.match, f"{hit.distance:.4g}", hit.identity, hit.camera, hit.time, str(hit.id), hit.path]
        for hit in answer.results
    ]
    return [
        f"{answer.query}: {verdict}",
        f"  {chance}{answer.reason}{rivals}",
        *(f"  {line}" for line in aligned(rows, left=7) if answer.results),
        *(f"  {line}" for line in _visit_lines(answer.visits)),
    ]


def _visit_lines(visits: "list[Visit]") -> list[str]:
    if not visits:
        return []
    rows = [["", "camera", "start", "end", "file"]]
    for visit in visits[-_LISTED_VISITS:]:
        position = "" if visit.position is None else f" at {timedelta(seconds=int(visit.position))}"
        rows.append(["", visit.camera, visit.start, visit.end, visit.file + position])
    more = f", the last {_LISTED_VISITS} (--json lists all)" * (len(visits) > _LISTED_VISITS)
    return [f"{counted(len(visits), 'visit')} of {visits[0].identity}{more}:", *aligned(rows, left=5)]


@commands.command()
def search(
    gallery: options.GalleryFolder,
    images: intake.Sources,
    top: Annotated[int, Option(help="Results per query.")] = defaults.TOP,
    false_alarm: options.FalseAlarm = defaults.FALSE_ALARM,
    json: options.Json = None,
    as_track: Annotated[
        bool, Option("--as-track", help="The images show one individual: pool them into one query.")
    ] = False,
    query_camera: Annotated[
        str | None, Option(help="The camera that took the queries, if no manifest or layout says so.")
    ] = None,
    side: options.Side = None,
    by_identity: Annotated[bool, Option("--by-identity", help="Show only the nearest image of each identity.")] = False,
    camera: Annotated[list[str] | None, Option(help="Search only this camera's images. May be repeated.")] = None,
    since: Annotated[
        str | None, Option(help="Search only from this time on (a date, or seconds into a video).")
    ] = None,
    until: Annotated[str | None, Option(help="Search only up to this time.")] = None,
    scenes: intake.Scenes = None,
    detector: Detector = None,
    label: intake.Label = None,
    layout: options.Layout = None,
    columns: options.Columns = None,
    image_folder: options.ImageFolder = None,
    overwrite: options.Overwrite = False,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Say whether each query is someone known, someone new or unsure, and show the nearest images and the visits."""
    from crossview.workflows.intake.listing import list_sources

    crossview.configure(jobs, device)
    opened = crossview.Gallery(gallery)
    queries = list_sources(images, query_camera, layout, columns, image_folder, side)
    check_outputs([json_output(json, "query", "results")], queries.files, overwrite)
    answers = crossview.search(
        opened,
        queries,
        top,
        as_track=as_track,
        scenes=scenes,
        detector=detector,
        label=label,
        skip_unreadable=skip_unreadable,
        false_alarm=false_alarm,
        by_identity=by_identity,
        cameras=camera or (),
        since=since,
        until=until,
    )
    show((line for answer in answers for line in _answer_lines(answer)), json, [answer.to_json() for answer in answers])


@commands.command()
def calibrate(
    target: Annotated[
        Path, Argument(metavar="MODEL_OR_GALLERY", help="It is updated in place; its embeddings do not change.")
    ],
    data: options.Data,
    out: Annotated[Path | None, Option(help="Write the model to this file instead. A ready model needs it.")] = None,
    layout: options.Layout = None,
    columns: options.Columns = None,
    image_folder: options.ImageFolder = None,
    overwrite: options.Overwrite = False,
    skip_unreadable: options.SkipUnreadable = False,
    skip_trained: options.SkipTrained = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Set the match cut-off anew from labelled images, such as some from new cameras."""
    crossview.configure(jobs, device)
    place = real_path(target)
    if place.name == GALLERY_MODEL and (place.parent / GALLERY_RECORD).exists():
        target = place.parent
    from crossview.model.model import is_ready_name
    from crossview.model.storage import MODEL_FILE

    ready = is_ready_name(target) and not (target / GALLERY_RECORD).exists()
    if ready and out is None:
        raise InputError(f"{target} is a ready model, which has no file to update. Add --out {target}.model")
    opened = crossview.Gallery(target) if target.is_dir() and not ready else crossview.load(target)
    if out is not None and isinstance(opened, crossview.Gallery):
        raise InputError("A gallery is calibrated in place. Leave out --out.")
    dataset = crossview.read_dataset(data, layout=layout, columns=columns, images=image_folder)
    if isinstance(opened, crossview.Model):
        check_outputs([(target := out or target, MODEL_FILE)], dataset.files, overwrite)
    calibration = opened.calibrate(dataset, skip_unreadable=skip_unreadable, skip_trained=skip_trained)
    if isinstance(opened, crossview.Model):
        opened.save(target, overwrite=overwrite)
    show([f"Calibrated {target} on {calibration.pairs:,} pairs of different identities."])
