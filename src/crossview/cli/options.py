"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import crossview
from crossview.runtime.registry import FEATURES, LEARNERS, PRESETS

Data = Annotated[Path, Argument(metavar="DATA", help="A folder, a benchmark as unzipped, a table or a file of boxes.")]
Images = Annotated[list[Path], Argument(metavar="IMAGES...", help="Image files, folders, tables or files of boxes.")]
ModelFile = Annotated[
    Path,
    Argument(metavar="MODEL", help="A file from `crossview train`, or a ready model: person, person-fast or animal."),
]
GalleryFolder = Annotated[Path, Argument(metavar="GALLERY", help="The gallery's folder.")]

METHOD_HELP = (
    f"{', '.join(PRESETS)}, or FEATURES+LEARNER such as lomo+mlapg or lomo,gog+xqda. "
    f"Features: {', '.join(FEATURES)}. Learners: {', '.join(LEARNERS)}."
)
Backbone = Annotated[
    str | None,
    Option(help="Another DINOv2 or ResNet, by hub name or folder. For --method network, an ONNX file."),
]
Channels = Annotated[str | None, Option(help="For an ONNX network: rgb (the default) or bgr.")]
Mean = Annotated[
    tuple[float, float, float] | None,
    Option(help="For an ONNX network: what to subtract from levels of 0 to 1. The default is ImageNet's."),
]
Deviation = Annotated[tuple[float, float, float] | None, Option(help="What then to divide by.")]
InputSize = Annotated[
    tuple[int, int] | None, Option(metavar="HEIGHT WIDTH", help="For an ONNX network that leaves its size free.")
]
Protocol = Annotated[str | None, Option(help="random, single-shot, fixed, or one of the benchmark's own.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Json = Annotated[
    Path | None, Option("--json", help="Also write the results as JSON; - means stdout, in place of the text.")
]
Report = Annotated[Path | None, Option(help="Also write a self-contained HTML report.")]
Rerank = Annotated[bool, Option("--rerank", help="Apply k-reciprocal re-ranking.")]
ByTrack = Annotated[bool, Option("--by-track", help="Pool the frames of each track into one query.")]
FalseAlarm = Annotated[float, Option(help="The share of strangers who may get any match.")]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Leave out images that cannot be read, and name them.")
]
SkipTrained = Annotated[
    bool, Option("--skip-trained", help="Leave out images that trained the model, instead of stopping.")
]
Side = Annotated[str | None, Option(help="The side that all of them show: left, right or other.")]
Layout = Annotated[
    str | None, Option(help="What the folder names mean, such as camera/identity; none if they mean nothing.")
]
Columns = Annotated[
    list[str] | None,
    Option(
        metavar="ROLE=NAME,...", help="What a table's columns hold, such as path=File,identity=Name,camera=Station."
    ),
]
ImageFolder = Annotated[Path | None, Option("--images", metavar="FOLDER", help="Where a table's photos are.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace an existing file that crossview did not write, or that was edited.")
]
Jobs = Annotated[int | None, Option(help="Threads to use. The default is every available core.")]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Do the embedding on this Ray cluster.")]


def as_stated(
    images: list[Path], layout: str | None, columns: list[str] | None, folder: Path | None
) -> "list[Path] | crossview.Dataset":
    """For a command that takes no labels from folders unasked: the `images`, read as the user stated if they did."""
    if layout is None and columns is None and folder is None:
        return images
    return crossview.collect_images(images, layout is not None, layout, columns=columns, images=folder)
