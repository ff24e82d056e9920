"""Commands that connect crossview to video, trackers and other runtimes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import crossview
from crossview.cli import options
from crossview.cli.output import check_outputs, show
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


@commands.command()
def cluster(
    model: options.ModelFile,
    images: options.Images,
    out: Annotated[Path, Option(help="The CSV manifest to write. The contact sheet gets the same name with .html.")],
    false_alarm: Annotated[float, Option(help="Higher merges more; lower splits more.")] = defaults.MERGE_RATE,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Group unlabelled crops into individuals."""
    crossview.configure(jobs, device)
    check_outputs(out, inputs=[model, *images])
    rows = crossview.cluster(
        crossview.load(model), images, out, false_alarm=false_alarm, skip_unreadable=skip_unreadable
    )
    show(
        [
            f"{counted(len(rows.identity_names), 'individual')} in {counted(len(rows), 'image')}.",
            f"Wrote {out}; check it in {out.with_suffix('.html')}",
        ]
    )


@commands.command()
def export(model: options.ModelFile, out: Annotated[Path, Option(help="The .onnx file to write.")]) -> None:
    """Write the model as one ONNX graph, from uint8 RGB crops (N, H, W, 3) to embeddings."""
    check_outputs(out, inputs=[model])
    crossview.load(model).export(out)
    show([f"Wrote {out}"])
