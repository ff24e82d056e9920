"""Commands that keep and serve a gallery."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

import crossview
from crossview.cli import options
from crossview.cli.output import aligned, json_output, show
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.outputs import GALLERY_RECORD, check_outputs
from crossview.runtime.progress import counted

commands, gallery_commands = (
    Typer(),
    Typer(help="Add to, correct, export and look after a gallery.", no_args_is_help=True),
)
commands.add_typer(gallery_commands, name="gallery")
_LISTED = 30
_COUNTED = ("images", "identities", "unlabelled", "confirmed", "waiting", "unusable", "model", "dimensions", "search")


@gallery_commands.command()
def add(
    gallery: options.GalleryFolder,
    images: options.Images,
    model: Annotated[Path | None, Option(help="Needed the first time only.")] = None,
    identity: Annotated[str | None, Option(help="Who all of these images show.")] = None,
    camera: Annotated[str | None, Option(help="The camera that took all of them.")] = None,
    side: options.Side = None,
    layout: options.Layout = None,
    columns: options.Columns = None,
    image_folder: options.ImageFolder = None,
    ray: options.Ray = None,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Add images. Those already there only gain labels that they lack, so an interrupted add is simply run again."""
    from crossview.data.files.listing import existing
    from crossview.data.reading import collect_images, gather
    from crossview.gallery.exchange.unpacking import is_zip

    crossview.configure(jobs, device)
    if any(map(is_zip, images)):
        if len(images) > 1 or ray is not None:
            raise InputError("A zipped export is added by itself, and without Ray. Or unpack it, and add its folder.")
        archive, opened = existing(images[0]), crossview.Gallery(gallery, model)
        done = opened.add(archive, identity=identity, camera=camera, side=side, skip_unreadable=skip_unreadable)
    else:
        labels = identity is None or layout is not None
        listed = collect_images(images, labels, layout, columns=columns, images=image_folder)
        dataset, _ = gather(listed, identities=identity, cameras=camera, sides=side)
        opened = crossview.Gallery(gallery, model)
        if ray is None:
            done = opened.add(dataset, skip_unreadable=skip_unreadable)
        else:
            done = crossview.add_on_ray(opened, dataset, ray, skip_unreadable=skip_unreadable)
    known = f"{done.already_there:,} already there" + (f", {done.updated:,} of them updated" if done.updated else "")
    show([f"Added {counted(done.added, 'image')}; {known}. It now holds {len(opened):,}."])


@gallery_commands.command()
def info(gallery: options.GalleryFolder, json: options.Json = None, overwrite: options.Overwrite = False) -> None:
    """Count what the gallery holds."""
    check_outputs([json_output(json, "images", "names", "search")], overwrite=overwrite)
    found = crossview.Gallery(gallery).info()
    rows = [[name, str(found[name])] for name in _COUNTED]
    for key in ("cameras", "names"):
        listed = [f"{name} ({count})" for name, count in list(found[key].items())[:_LISTED]]
        rows.append(
            [key, ", ".join(listed) + (", ... (--json lists all)" if len(found[key]) > _LISTED else "") or "none"]
        )
    show(aligned(rows, left=2), json, found)


@gallery_commands.command("list")
def list_images(
    gallery: options.GalleryFolder,
    identity: Annotated[str | None, Option(help="Only this identity's images; '' gives the unlabelled ones.")] = None,
    json: options.Json = None,
    overwrite: options.Overwrite = False,
) -> None:
    """List the images with their ids and labels."""
    check_outputs([json_output(json, "id", "decided_by")], overwrite=overwrite)
    opened = crossview.Gallery(gallery)
    entries = opened.entries() if identity is None else opened.images(identity)
    rows = [["id", "identity", "status", "camera", "time", "path"]]
    for one in entries:
        status = "unusable" if one.unusable else "waiting" if one.waiting else one.decided_by and f"by {one.decided_by}"
        rows.append([str(one.id), one.identity, status, one.camera, one.time, one.path])
    show(aligned(rows, left=6), json, list(map(asdict, entries)))


@gallery_commands.command()
def export(
    gallery: options.GalleryFolder,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")],
    tables_only: Annotated[bool, Option("--tables-only", help="Write no crops, manifest or boxes.")] = False,
    occasions: Annotated[
        str | None, Option(metavar="LENGTH", help="Add capture histories: 7d, 2w, months, or dates between commas.")
    ] = None,
    event_minutes: Annotated[float, Option(help="A longer absence begins a new event.")] = defaults.EVENT_MINUTES,
    formats: Annotated[list[str] | None, Option("--format", help="Add camtrap-dp, wildbook or xmp.")] = None,
    confirmed_only: Annotated[bool, Option("--confirmed-only", help="Leave the model's guesses out of those.")] = False,
    cameras: Annotated[Path | None, Option(metavar="TABLE", help="Where and when each camera stood.")] = None,
    species: Annotated[str, Option(metavar="NAME", help="The scientific name, which Wildbook needs.")] = "",
    timezone: Annotated[str, Option(metavar="ZONE", help="That of the cameras' clocks, for Camtrap DP.")] = "",
    overwrite: options.Overwrite = False,
) -> None:
    """Write the crops with a manifest that loads again, and tables of sightings, individuals and visits."""
    done = crossview.Gallery(gallery).export(
        out,
        crops=not tables_only,
        overwrite=overwrite,
        occasions=occasions,
        event_minutes=event_minutes,
        formats=formats or (),
        confirmed_only=confirmed_only,
        cameras=cameras,
        species=species,
        timezone=timezone,
    )
    crops = "" if tables_only else f"{counted(done.crops, 'crop')} of {counted(done.images, 'image')}, "
    names = dict.fromkeys(file.relative_to(out).parts[0] for file in done.files)
    show([f"Wrote {crops}{', '.join(names)} to {out}", *done.notes])


@gallery_commands.command()
def upgrade(
    gallery: options.GalleryFolder,
    model: Annotated[Path, Option(help="A model file, or a ready model.")],
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Change to another model, from the stored crops. Ids, labels and answers stay, and `undo` goes back."""
    crossview.configure(jobs, device)
    done = crossview.Gallery(gallery).upgrade(model)
    if not done.switched:
        show([f"{gallery} uses that model already."])
        return
    show([f"{gallery} now uses {model}, for {counted(done.images, 'image')}.", *filter(None, [done.caveat])])


@gallery_commands.command()
def check(
    gallery: options.GalleryFolder,
    repair: Annotated[bool, Option("--repair", help="Make damaged parts again from the others.")] = False,
    json: options.Json = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Verify every stored part. The exit status is 1 if any is damaged."""
    check_outputs([json_output(json, "problems", "repaired")], overwrite=overwrite)
    found = crossview.Gallery(gallery).check(repair=repair)
    lines = [*found.repaired, *(found.problems or [f"No damage in {counted(found.images, 'image')}."])]
    if found.without_crops:
        lines.append(
            f"No crop is stored for {counted(found.without_crops, 'image')}. Adding their files again stores one."
        )
    show(lines, json, asdict(found))
    if found.problems:
        fix = "Restore it from a backup, or remove those images" if repair else "Run this again with --repair"
        raise InputError(f"The gallery is damaged. {fix}.")


@gallery_commands.command()
def reindex(
    gallery: options.GalleryFolder,
    model: Annotated[Path | None, Option(help="The gallery's model, to restore a missing or damaged copy.")] = None,
) -> None:
    """Rebuild the search index from the gallery's record."""
    opened = crossview.Gallery(gallery, model if (gallery / GALLERY_RECORD).exists() else None)
    opened.reindex()
    show([f"Search in {gallery} is {opened.info()['search']}."])


@commands.command()
def serve(
    gallery: options.GalleryFolder,
    model: Annotated[Path | None, Option(help="To begin a new gallery: person, person-fast, animal or a file.")] = None,
    port: Annotated[int, Option(min=1, max=65535)] = defaults.PORT,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = defaults.HOST,
    token: Annotated[str | None, Option(envvar="CROSSVIEW_TOKEN", help="What callers must present.")] = None,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Add to, review, search and correct the gallery in a web page."""
    crossview.configure(jobs, device)
    crossview.serve(gallery, port, host, token, model=model)
