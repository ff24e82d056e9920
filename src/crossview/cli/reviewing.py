"""Commands that file a batch, ask about the gallery's doubts, and learn from the answers."""

import json
import sys
from collections import Counter
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

import crossview
from crossview.cli import intake, options
from crossview.cli.output import aligned, json_output, show
from crossview.cli.video import Detector
from crossview.runtime import defaults
from crossview.runtime.chances import in_words
from crossview.runtime.errors import InputError
from crossview.runtime.outputs import check_outputs
from crossview.runtime.progress import counted
from crossview.runtime.text import as_typed

if TYPE_CHECKING:
    from crossview.gallery.gallery import Gallery
    from crossview.gallery.review.reviewing import Question, ReviewProgress
    from crossview.matching.counting import Count

commands, gallery_commands = Typer(), Typer()
#: The characters in the bar of progress.
_BAR = 20
_REPLIES = {
    **dict.fromkeys(["y", "yes", "same"], "same"),
    **dict.fromkeys(["n", "no", "none", "different"], "different"),
    **dict.fromkeys(["s", "skip", "skipped"], "skipped"),
    **dict.fromkeys(["u", "undo"], "undo"),
    **dict.fromkeys(["q", "quit"], "quit"),
}


@commands.command()
def identify(
    gallery: options.GalleryFolder,
    images: intake.Sources,
    out: Annotated[
        Path, Option(metavar="FILE.csv", help="A row per picture; or .xlsx. FILE.html gets a contact sheet.")
    ],
    enrol: Annotated[
        bool, Option("--enrol", "--enroll", help="File the known, name the new, and keep the unsure for review.")
    ] = False,
    model: Annotated[Path | None, Option(help="For a new gallery: a model file, person or animal.")] = None,
    camera: Annotated[str | None, Option(help="The camera that took all of them.")] = None,
    side: options.Side = None,
    start: Annotated[
        str | None,
        Option(help="When each camera's first video began, if not as its name or metadata say: '2026-03-01 14:05'."),
    ] = None,
    scenes: intake.Scenes = None,
    detector: Detector = None,
    label: intake.Label = None,
    false_alarm: options.FalseAlarm = defaults.FALSE_ALARM,
    layout: options.Layout = None,
    columns: options.Columns = None,
    image_folder: options.ImageFolder = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Track the videos on this Ray cluster.")] = None,
    overwrite: options.Overwrite = False,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Say who is in crops, photos and videos: known, new or unsure. Only --enrol changes the gallery."""
    crossview.configure(jobs, device)
    run = crossview.identify if ray is None else partial(crossview.identify_on_ray, address=ray)
    rows = run(
        gallery,
        images,
        out=out,
        start=start,
        scenes=scenes,
        detector=detector,
        label=label,
        layout=layout,
        columns=columns,
        image_folder=image_folder,
        model=model,
        enrol=enrol,
        camera=camera,
        side=side,
        false_alarm=false_alarm,
        skip_unreadable=skip_unreadable,
        overwrite=overwrite,
    )
    counts, groups = Counter(row.verdict for row in rows), len({row.group for row in rows} - {""})
    new = f"{counts['new']:,} new" + f" (of {counted(groups, 'individual')})" * bool(groups)
    empty = f" Nobody is in {counted(counts['empty'], 'scene or video', 'scenes or videos')}." * bool(counts["empty"])
    after = f"Next: {as_typed('gallery', 'review', gallery)}"
    if not enrol:
        after = "The gallery was not changed: --enrol files them."
    show(
        [
            f"{counted(len(rows) - counts['empty'], 'picture')}: {counts['known']:,} known, {new}, "
            f"{counts['unsure']:,} unsure.{empty}",
            *_count_lines(rows.headcount, enrol),
            f"Wrote {out} and {out.with_suffix('.html')}. {after}",
        ]
    )


def _count_lines(count: "Count | None", is_filed: bool = True) -> list[str]:
    has = "The gallery has" if is_filed else "With them, the gallery would have"
    return [] if count is None else [f"{has} {count}. {count.advice}".strip()]


def _standing(progress: "ReviewProgress", done: int) -> list[str]:
    """The bar holds only the answers `done` in this run, or each new batch would find it nearly full."""
    filled = _BAR * done // (done + progress.remaining) if progress.remaining else _BAR
    left = f"About {progress.remaining:,} more worth asking"
    if progress.little_left:
        left = "No more are worth asking" if progress.weak else "Little is left to gain"
    waiting = f"; {counted(progress.waiting, 'picture')} without an identity" * bool(progress.waiting)
    skipped = f"; {progress.skipped:,} skipped, which --skipped asks again" * bool(progress.skipped)
    so_far = f"{progress.answered:,} answered, with {counted(progress.corrections, 'correction')}"
    return [f"[{'#' * filled:.<{_BAR}}] {so_far}. {left}{waiting}{skipped}.", *_count_lines(progress.headcount)]


def _question_lines(question: "Question") -> list[str]:
    several, rows = len(question.candidates) > 1, []
    for number, side in enumerate([question.subject, *question.candidates]):
        label, first = "This" if not number else str(number) if several else "That", side.pictures[0]
        name = f"{side.identity or '(no identity)'}, {counted(side.total, 'picture')}"
        rows.append([f"  {label}", name, in_words(side.chance), first.camera, first.time, f"id {first.id}", first.path])
    keys = f"1 to {len(question.candidates)}, n (none of them)" if several else "y (same), n (different)"
    return [question.text, *aligned(rows, left=7), f"{keys}, s (skip), u (undo) or q (quit):"]


class _Session:
    """One run of `gallery review`. New questions come first, then once each those that earlier runs skipped."""

    def __init__(self, gallery: "Gallery", go_on: bool, only_skipped: bool) -> None:
        self._gallery, self._go_on, self._only_skipped = gallery, go_on, only_skipped
        self._skipped_before = gallery.review_progress().skipped
        #: This run's changes, each with whether it answered a skipped question.
        self.made = list[tuple[int, bool]]()
        self._is_skipped = False
        #: The question that was answered "same", and now asks for its confirmation.
        self._confirming: Question | None = None

    def question(self, progress: "ReviewProgress") -> "Question | None":
        if self._confirming:
            return replace(self._confirming, text=self._confirming.confirmation)
        wants_new = not self._only_skipped and (self._go_on or not progress.little_left)
        question = self._gallery.next_question() if wants_new else None
        self._is_skipped = question is None
        if self._is_skipped and sum(was_skipped for _, was_skipped in self.made) < self._skipped_before:
            return self._gallery.next_question(skipped=True)
        return question

    def act(self, question: "Question", line: str) -> str | None:
        """Carry out one typed line, and say what it did. None means quit."""
        word = line.strip().lower()
        candidate = int(word) - 1 if word.isdecimal() and word.isascii() and len(word) < 3 else None
        if (reply := _REPLIES.get(word) if candidate is None else "same") is None:
            raise InputError(f"{line.strip()[:40]!r} is no answer. Type y, n, s, u, q, or a candidate's number.")
        was_confirming, self._confirming = self._confirming, None
        if reply == "quit":
            return None
        if reply == "undo":
            return "Nothing was merged." if was_confirming else self._undo()
        if reply == "same" and question.confirmation and not was_confirming:
            self._confirming = question
            return "Nothing is merged yet."
        done = self._gallery.answer(question, reply, candidate)  # type: ignore[arg-type]
        self.made.append((done.change, self._is_skipped))
        return done.description

    def _undo(self) -> str:
        if not self.made:
            raise InputError("This review has no answer to undo. `crossview gallery undo` goes further back.")
        return f"Undid: {self._gallery.undo(expected=self.made.pop()[0]).description}"


@gallery_commands.command()
def review(
    gallery: options.GalleryFolder,
    limit: Annotated[int | None, Option(min=0, help="Stop after this many answers.")] = None,
    go_on: Annotated[bool, Option("--all", help="Go on when little is left to gain.")] = False,
    skipped: Annotated[bool, Option("--skipped", help="Ask only the questions that were skipped.")] = False,
    as_json: Annotated[bool, Option("--json", help="Write each question as one line of JSON, for a script.")] = False,
    jobs: options.Jobs = None,
) -> None:
    """Answer the questions that fix the most, a line each. `crossview serve` asks the same ones, with the pictures."""
    crossview.configure(jobs)
    opened = crossview.Gallery(gallery)
    session, last = _Session(opened, go_on, skipped), ""
    while True:
        progress = opened.review_progress()
        question = None if len(session.made) == limit else session.question(progress)
        if as_json:
            print(json.dumps({"question": question and asdict(question), "progress": asdict(progress), "last": last}))
        else:
            asked = ["", *_question_lines(question)] if question else []
            show([*filter(None, [last]), *_standing(progress, len(session.made)), *asked])
        sys.stdout.flush()
        if question is None or sys.stdin is None or not (line := sys.stdin.readline()):
            return
        try:
            if (did := session.act(question, line)) is None:
                return
            last = did
        except InputError as error:
            if not sys.stdin.isatty():  # a script's next lines would answer the wrong questions
                raise
            last = str(error)


@gallery_commands.command()
def train(
    gallery: options.GalleryFolder,
    method: Annotated[str | None, Option(help="As for `crossview train`. The default is the model's own.")] = None,
    backbone: options.Backbone = None,
    force: Annotated[bool, Option("--force", help="Use the new model even if it is not shown to be better.")] = False,
    seed: options.Seed = 0,
    json: options.Json = None,
    overwrite: options.Overwrite = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Learn from the gallery's pictures and answers. The old model stays unless the new one is better."""
    crossview.configure(jobs, device)
    check_outputs([json_output(json, "switched", "summary")], overwrite=overwrite)
    done = crossview.Gallery(gallery).train(method, force=force, seed=seed, backbone=backbone)
    show([done.summary], json, asdict(done))
