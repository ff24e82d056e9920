"""The files in which an interrupted training leaves its progress. Their folder may hold the user's files too."""

from pathlib import Path

from crossview.runtime.files import check_writable, remove_leftovers
from crossview.runtime.outputs import check_outside_gallery

_KEY_LENGTH = 16


def checkpoint_file(folder: Path, key: str) -> Path:
    """`key` is a hexadecimal hash of everything that the training depends on."""
    return folder / f"{key[:_KEY_LENGTH]}.checkpoint"


def check_folder(folder: Path) -> None:
    check_outside_gallery(folder)
    check_writable(checkpoint_file(folder, "0"))


def remove_checkpoints(folder: Path) -> None:
    """Delete crossview's checkpoints, complete or partial, and then the folder if it is empty."""
    if folder.is_dir():
        remove_leftovers(folder)
        for file in folder.glob(f"*{'[0-9a-f]' * _KEY_LENGTH}.checkpoint*"):
            file.unlink()
        if not any(folder.iterdir()):
            folder.rmdir()
