"""The command that shows the two main jobs on drawn people."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

import crossview
from crossview.cli.models import show_results
from crossview.cli.output import aligned, show
from crossview.cli.reviewing import identify
from crossview.runtime.extras import has_extra
from crossview.runtime.messages import Hint
from crossview.runtime.text import as_typed

commands = Typer()


def _photos(out: Path) -> None:
    from crossview.protocols.demo import PHOTOGRAPHED

    if (catalogue := out / "catalogue").exists():  # it may hold the user's answers
        show([f"{catalogue} is kept as it is. Delete it and who.csv to file the photos again."])
        return
    photos, model, table = out / "photos", out / "demo.model", out / "who.csv"
    command = as_typed("identify", catalogue, photos, "--model", model, "--enrol", "--out", table)
    show([f"From photos to a catalogue, for {PHOTOGRAPHED} unseen people without labels:", f"$ {command}"])
    identify(catalogue, [photos], table, enrol=True, model=model)


def _video(out: Path) -> None:
    if not has_extra("video"):
        show([str(Hint("To see the job on video too", extra="video"))])
        return
    if (folder := out / "video").exists():
        show([f"{folder} is kept as it is. Delete it to file the videos again."])
        return
    from crossview.workflows.video_demo import FILMED, video_demo

    show([f"From video to who was where, for {FILMED} others. The same command does it, here on generated detections:"])
    site, seen = video_demo(folder, out / "demo.model"), defaultdict(list)
    for visit in sorted(site.visits(), key=lambda visit: visit.start):
        seen[visit.identity or "(unsure)"].append(f"{visit.camera} at {visit.start[11:19]}")
    show(aligned([[name, ", ".join(places)] for name, places in seen.items()], left=2))
    show([f"The gallery has {site.headcount()}. See {folder / 'named.mp4'} and {folder / 'results' / 'visits.csv'}."])


@commands.command()
def demo(out: Annotated[Path, Option(help="The folder to write to.")] = Path("crossview-demo")) -> None:
    """Train on synthetic people, then tell who is who in photos and videos of others. Needs no download."""
    show_results(crossview.demo(out))
    show([f"These people are synthetic. See {out / 'cmc.png'} and {out / 'matches.png'}.", ""])
    _photos(out)
    show([""])
    _video(out)
