"""Commands that make, score and apply models."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option, Typer

import crossview
from crossview.cli import options
from crossview.cli.output import aligned, json_output, show
from crossview.runtime import defaults
from crossview.runtime.files import StrPath, check_writable
from crossview.runtime.outputs import check_not_inputs, check_outputs
from crossview.runtime.progress import counted

if TYPE_CHECKING:
    from crossview.networks.preprocessing import Preprocessing
    from crossview.protocols.results import Result

commands = Typer()
_LISTED = 10
_METHOD_HELP = f"{options.METHOD_HELP} The default is fusion, or fusion-no-hybrid without PyTorch."


def _check_result_files(
    json_file: Path | None,
    report: Path | None,
    inputs: Iterable[StrPath | None],
    overwrite: bool,
    csv: Path | None = None,
    latex: Path | None = None,
) -> None:
    from crossview.protocols.exports import CSV, LATEX
    from crossview.protocols.report import REPORT

    outputs = [json_output(json_file, "method", "rank1", "trials"), (report, REPORT), (csv, CSV), (latex, LATEX)]
    check_outputs(outputs, inputs, overwrite)


def _preprocessing(**settings: Any) -> "Preprocessing | None":
    given = {name: value for name, value in settings.items() if value is not None}
    return crossview.Preprocessing(**given) if given else None


def show_results(
    results: Sequence["Result"],
    json_file: Path | None = None,
    report: Path | None = None,
    overwrite: bool = False,
    one: bool = False,
) -> None:
    from crossview.protocols.results import notes, table

    documents = [result.to_json() for result in results]
    lines = [*aligned(table(results)), *notes(results)]
    for result in results:
        if (verdicts := result.open_set) and verdicts.conditions:
            lines += ["", f"Verdicts of {result.label}, in percent:", *aligned(verdicts.table())]
    show(lines, json_file, documents[0] if one else documents)
    if report is not None:
        crossview.write_report(results, report, overwrite=overwrite)


@commands.command()
def inspect(
    data: options.Data,
    protocol: options.Protocol = None,
    json: options.Json = None,
    layout: options.Layout = None,
    columns: options.Columns = None,
    image_folder: options.ImageFolder = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show how the data is understood, and check every image."""
    dataset = crossview.read_dataset(
        data, protocol, layout, need_identities=False, columns=columns, images=image_folder
    )
    check_outputs([json_output(json, "layout", "images", "unreadable")], dataset.files, overwrite)
    found = crossview.inspect(dataset, protocol)

    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{name} ({count:,})" for name, count in counts.items())

    rows = {
        "layout": found["layout"],
        "images": f"{found['images']:,}",
        "identities": f"{found['identities']:,}",
        "cameras": f"{len(found['cameras'])}: {listed(found['cameras'])}" if found["cameras"] else "none",
        "images per identity": found["identities"] and "{0} to {2}, usually {1}".format(*found["images_per_identity"]),
        "splits": listed(found["splits"]),
        "distractors": found["distractors"],
        "unlabelled": found["unlabelled"],
        "named only by the model": found["guessed"],
        "identities with one image": len(found["one_image_identities"]),
        "exact copies": found["copies"],
        "with a copy or near-copy": found["with_near_copies"],
        "benchmark protocol": found["protocol"],
    }
    lines = aligned([[name, str(value)] for name, value in rows.items() if value], left=2)
    lines += [
        f"One picture under two identities: {', '.join(paths)}"
        for paths in found["copies_under_two_identities"][:_LISTED]
    ]
    show([*lines, *found["unreadable"]], json, found)
    if found["unreadable"]:
        raise Exit(1)


@commands.command()
def train(
    data: options.Data,
    out: Annotated[Path, Option(help="The model file to write.")],
    method: Annotated[str | None, Option(help=_METHOD_HELP)] = None,
    seed: options.Seed = 0,
    backbone: options.Backbone = None,
    channels: options.Channels = None,
    mean: options.Mean = None,
    deviation: options.Deviation = None,
    input_size: options.InputSize = None,
    protocol: Annotated[str | None, Option(help="For CUHK03: cuhk03-labelled or cuhk03-detected.")] = None,
    layout: options.Layout = None,
    columns: options.Columns = None,
    image_folder: options.ImageFolder = None,
    overwrite: options.Overwrite = False,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Fit a model on images with any number of labels, or none. If it is interrupted, run it again and it resumes."""
    from crossview.hybrid.checkpoints import folder_beside
    from crossview.model.accuracy import NO_ACCURACY

    crossview.configure(jobs, device)
    check_writable(out)
    model = crossview.train(
        crossview.read_dataset(data, protocol, layout, need_identities=False, columns=columns, images=image_folder),
        method,
        seed,
        backbone=backbone,
        preprocessing=_preprocessing(channels=channels, mean=mean, deviation=deviation),
        input_size=input_size,
        protocol=protocol,
        skip_unreadable=skip_unreadable,
        checkpoints=folder_beside(out),
        out=out,
        overwrite=overwrite,
    )
    lines = [f"Wrote {out}: {model.method}, {model.dimensions} dimensions", f"Learnt from {model.learnt_from}"]
    if len(model.weights) > 1:
        lines.append("Weights: " + ", ".join(f"{name} {weight:.0%}" for name, weight in model.weights.items()))
    show([*lines, f"Cross-validation: {model.accuracy or NO_ACCURACY}"])


@commands.command()
def evaluate(
    model: options.ModelFile,
    data: options.Data,
    protocol: options.Protocol = None,
    json: options.Json = None,
    report: options.Report = None,
    rerank: options.Rerank = False,
    by_track: options.ByTrack = False,
    false_alarm: options.FalseAlarm = defaults.FALSE_ALARM,
    layout: options.Layout = None,
    columns: options.Columns = None,
    image_folder: options.ImageFolder = None,
    overwrite: options.Overwrite = False,
    skip_unreadable: options.SkipUnreadable = False,
    skip_trained: options.SkipTrained = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Score a model on individuals that it was not trained on."""
    crossview.configure(jobs, device)
    loaded, dataset = (
        crossview.load(model),
        crossview.read_dataset(data, protocol, layout, columns=columns, images=image_folder),
    )
    _check_result_files(json, report, [model, *dataset.files], overwrite)
    result = crossview.evaluate_model(
        loaded,
        dataset,
        protocol=protocol,
        rerank=rerank,
        by_track=by_track,
        false_alarm=false_alarm,
        skip_unreadable=skip_unreadable,
        skip_trained=skip_trained,
    )
    show_results([result], json, report, overwrite, one=True)


@commands.command()
def benchmark(
    data: options.Data,
    method: Annotated[list[str] | None, Option(help=f"Repeat it to compare. {_METHOD_HELP}")] = None,
    protocol: options.Protocol = None,
    splits: Annotated[Path | None, Option(help="A JSON file of train and test identities per trial.")] = None,
    trials: Annotated[int | None, Option(help="The default is the protocol's own number, or 10.")] = None,
    labels: Annotated[
        list[str] | None,
        Option(
            help="How many training identities keep their labels: all, a number, none, or ready for no "
            "training. List several, as in ready,none,25,all, for a curve."
        ),
    ] = None,
    only_labelled: Annotated[
        bool, Option("--only-labelled", help="Leave out the other identities' images, which else count as unlabelled.")
    ] = False,
    hide_cameras: Annotated[bool, Option("--hide-cameras", help="Train without knowing the cameras.")] = False,
    seed: options.Seed = 0,
    json: options.Json = None,
    report: options.Report = None,
    csv: Annotated[Path | None, Option(help="Also write the table as CSV, for a spreadsheet.")] = None,
    latex: Annotated[Path | None, Option(help="Also write the table as a LaTeX tabular.")] = None,
    rerank: options.Rerank = False,
    by_track: options.ByTrack = False,
    open_set: Annotated[
        bool, Option("--open-set", help="Also calibrate each model, and score its verdicts by condition.")
    ] = False,
    false_alarm: options.FalseAlarm = defaults.FALSE_ALARM,
    backbone: options.Backbone = None,
    channels: options.Channels = None,
    mean: options.Mean = None,
    deviation: options.Deviation = None,
    input_size: options.InputSize = None,
    layout: options.Layout = None,
    columns: options.Columns = None,
    image_folder: options.ImageFolder = None,
    overwrite: options.Overwrite = False,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Split the identities, then train and score methods over several trials."""
    crossview.configure(jobs, device)
    dataset = crossview.read_dataset(data, protocol, layout, columns=columns, images=image_folder)
    _check_result_files(json, report, [splits, *dataset.files], overwrite, csv, latex)
    results = crossview.benchmark(
        dataset,
        method or None,
        protocol=protocol,
        splits=splits,
        trials=trials,
        labels=labels or "all",
        only_labelled=only_labelled,
        hide_cameras=hide_cameras,
        seed=seed,
        backbone=backbone,
        preprocessing=_preprocessing(channels=channels, mean=mean, deviation=deviation),
        input_size=input_size,
        rerank=rerank,
        by_track=by_track,
        open_set=open_set,
        false_alarm=false_alarm,
        skip_unreadable=skip_unreadable,
    )
    show_results(results, json, report, overwrite)
    if csv is not None:
        crossview.write_csv(results, csv, overwrite=overwrite)
    if latex is not None:
        crossview.write_latex(results, latex, overwrite=overwrite)


@commands.command()
def embed(
    model: options.ModelFile,
    images: options.Images,
    out: Annotated[Path, Option(help="An .npz file; with --ray, a folder for Parquet shards.")],
    columns: options.Columns = None,
    image_folder: options.ImageFolder = None,
    ray: options.Ray = None,
    overwrite: options.Overwrite = False,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Write one vector per image. Squared Euclidean distance between vectors is the score."""
    crossview.configure(jobs, device)
    loaded, sources = crossview.load(model), options.as_stated(images, None, columns, image_folder)
    if ray is None:
        check_not_inputs([out], [model])
        count = crossview.embed_files(loaded, sources, out, skip_unreadable=skip_unreadable, overwrite=overwrite)
    else:
        count = crossview.embed_on_ray(loaded, sources, out, ray, skip_unreadable=skip_unreadable)
    show([f"Wrote {counted(count, 'embedding')} of {loaded.dimensions} dimensions to {out}"])


@commands.command("cache")
def feature_cache(clear: Annotated[bool, Option("--clear", help="Delete everything in it.")] = False) -> None:
    """Show or clear the features that train, evaluate and benchmark keep on disk."""
    cache = crossview.FeatureCache()
    if clear:
        cache.clear()
    show([f"{cache.folder}: {cache.size() / 1e9:.2f} GB of at most {cache.limit / 1e9:g} GB"])
