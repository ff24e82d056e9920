"""The command line. Commands import what they need when they run, so `--help` starts at once."""

import atexit
import gc
import io
import signal
import sys
from typing import Annotated

import typer

from crossview.cli import corrections, demo, galleries, intake, models, papers, pipelines, reviewing, searching, video
from crossview.runtime.errors import InputError, MissingExtraError, explained
from crossview.runtime.progress import show_progress
from crossview.runtime.text import printable_lines

app = typer.Typer(
    help="Tell who is who in photos and videos of animals or people. Start with `demo`, or with `identify`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
galleries.gallery_commands.add_typer(reviewing.gallery_commands)
galleries.gallery_commands.add_typer(corrections.commands)
galleries.gallery_commands.add_typer(intake.gallery_commands)
for module in (demo, models, papers, searching, reviewing, galleries, video, pipelines):
    app.add_typer(module.commands)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"crossview {version('crossview')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """A mistake of the user's, or of the disk, ends in one message and exit status 1."""
    gc.set_threshold(200_000)  # imports make many objects and no garbage; collecting among them slows the start
    atexit.register(gc.freeze)  # and the last collection would hold up the exit by half a second
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):
        if signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:  # under nohup it is ignored, and stays so
            # An ordinary exit unwinds the stack, which deletes any half-written file.
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may be outside the terminal's character set
    try:
        with show_progress():
            app(arguments, prog_name="crossview")
    except (InputError, MissingExtraError, OSError) as error:
        print(printable_lines(f"Error: {explained(error)}"), file=sys.stderr)
        sys.exit(1)
    except MemoryError:
        print("Error: out of memory. Use fewer images, or a machine with more.", file=sys.stderr)
        sys.exit(1)
