"""The command that cuts crops out of videos and photos."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import crossview
from crossview.cli import options
from crossview.cli.output import show
from crossview.runtime import defaults
from crossview.runtime.progress import counted

commands = Typer()


@commands.command()
def crops(
    video: Annotated[Path, Argument(metavar="VIDEO")],
    out: Annotated[Path, Option(help="The folder for the crops and manifest.csv.")],
    tracks: Annotated[
        Path | None, Option(help="A tracker's MOTChallenge text. Without it, a detector finds the individuals.")
    ] = None,
    camera: Annotated[str | None, Option(help="The default is the video's name.")] = None,
    start: Annotated[
        str | None, Option(help="When the video begins (ISO 8601). Without it, times are seconds.")
    ] = None,
    per_track: Annotated[int, Option(help="The most crops to keep of each track.")] = defaults.CROPS_PER_TRACK,
    detector: Annotated[str, Option(help="A DETR model: a hub name or a local folder.")] = defaults.DETECTOR,
    label: Annotated[
        str, Option(help="What the detector looks for: person, dog, zebra, ...")
    ] = defaults.DETECTOR_LABEL,
    rate: Annotated[float, Option(help="Frames a second that the detector sees.")] = defaults.DETECTOR_RATE,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Cut a few good crops of each track out of a video."""
    crossview.configure(jobs, device)
    rows = crossview.crops(
        video, out, tracks, camera=camera, start=start, per_track=per_track, detector=detector, label=label, rate=rate
    )
    found = f"{counted(len(rows), 'crop')} of {counted(len(set(rows.tracks)), 'track')}"
    show([f"Wrote {found}, listed in {out / 'manifest.csv'}"])
