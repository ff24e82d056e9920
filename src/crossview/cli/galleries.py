"""Commands that keep and serve a gallery."""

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

commands, gallery_commands = (Typer(), Typer(help="Add to, erase from and describe a gallery.", no_args_is_help=True))
commands.add_typer(gallery_commands, name="gallery")
_LISTED = 30


@gallery_commands.command()
def add(
    gallery: options.GalleryFolder,
    images: options.Images,
    model: Annotated[Path | None, Option(help="Needed the first time only.")] = None,
    identity: Annotated[str | None, Option(help="Who all of these images show.")] = None,
    camera: Annotated[str | None, Option(help="The camera that took all of them.")] = None,
    layout: options.Layout = None,
    ray: options.Ray = None,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Add images. Those already there only gain labels that they lack, so an interrupted add is simply run again."""
    from crossview.data.reading import collect_images, gather

    crossview.configure(jobs, device)
    listed = collect_images(images, labels=identity is None or layout is not None, layout=layout)
    dataset, _ = gather(listed, identities=identity, cameras=camera)
    opened = crossview.Gallery(gallery, model)
    if ray is None:
        done = opened.add(dataset, skip_unreadable=skip_unreadable)
    else:
        done = crossview.add_on_ray(opened, dataset, ray, skip_unreadable=skip_unreadable)
    known = f"{done.already_there:,} already there" + (f", {done.updated:,} of them updated" if done.updated else "")
    show([f"Added {counted(done.added, 'image')}; {known}. It now holds {len(opened):,}."])


@gallery_commands.command()
def remove(
    gallery: options.GalleryFolder,
    identity: Annotated[str | None, Option(help="Erase every image of this identity.")] = None,
    ids: Annotated[list[int] | None, Option("--id", help="Erase one image, by the id that search shows.")] = None,
) -> None:
    """Erase someone from every byte of the gallery."""
    if identity is None and not ids:
        raise InputError("Say what to remove, with --identity NAME or --id N.")
    done = crossview.Gallery(gallery).remove(identity, ids=ids or ())
    show([f"Removed {counted(done.images, 'image')}.", *filter(None, [done.caveat])])


@gallery_commands.command()
def rename(gallery: options.GalleryFolder, old: str, new: str) -> None:
    """Rename an identity. A name that is already in use merges the two."""
    if not old.strip():  # as an unset shell variable gives
        raise InputError("The name to change is empty. To name unlabelled images, add them again with --identity.")
    show([f"Renamed {counted(crossview.Gallery(gallery).rename(old, new), 'image')}."])


@gallery_commands.command()
def info(gallery: options.GalleryFolder, json: options.Json = None, overwrite: options.Overwrite = False) -> None:
    """Count what the gallery holds."""
    check_outputs([json_output(json, "images", "names", "search")], overwrite=overwrite)
    found = crossview.Gallery(gallery).info()
    rows = [
        [name, str(found[name])] for name in ("images", "identities", "unlabelled", "method", "dimensions", "search")
    ]
    for key in ("cameras", "names"):
        listed = [f"{name} ({count})" for name, count in list(found[key].items())[:_LISTED]]
        rows.append(
            [key, ", ".join(listed) + (", ... (--json lists all)" if len(found[key]) > _LISTED else "") or "none"]
        )
    show(aligned(rows, left=2), json, found)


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
    port: Annotated[int, Option(min=1, max=65535)] = defaults.PORT,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = defaults.HOST,
    token: Annotated[str | None, Option(envvar="CROSSVIEW_TOKEN", help="What callers must present.")] = None,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Search and edit the gallery in a web page."""
    crossview.configure(jobs, device)
    crossview.serve(gallery, port, host, token)
