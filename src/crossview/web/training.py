"""Training a served gallery. Solvers hold the GIL for seconds, so a large one is trained in a child process."""

from pathlib import Path

from crossview.gallery.gallery import Gallery
from crossview.gallery.review.learning import Trained
from crossview.runtime import registry
from crossview.runtime.isolated import Isolated
from crossview.runtime.resources import configuration, configure, single_threaded_blas

#: A gallery of up to this many images holds no request up, and starting a process would take longer than training it.
_MAX_IN_PROCESS = 300
#: A program that serves a gallery may have added its own entries to these.
_TABLES = (registry.FEATURES, registry.LEARNERS, registry.PRESETS, registry.STEPS)


class _Trainer:
    """The child's side."""

    def __init__(self, settings: tuple[int | None, str], tables: tuple[dict[str, str], ...]) -> None:
        configure(*settings)
        for own, given in zip(_TABLES, tables, strict=True):
            own.update(given)

    def train(self, folder: Path, method: str | None, force: bool) -> Trained:
        return Gallery(folder).train(method, force=force)


def train_gallery(gallery: Gallery, method: str | None, force: bool) -> Trained:
    """`Gallery.train`, which reports to this thread's listener."""
    in_main_script = any(entry.startswith("__main__:") for table in _TABLES for entry in table.values())
    if len(gallery) <= _MAX_IN_PROCESS or in_main_script:  # a child could not import such an entry
        return gallery.train(method, force=force)
    # The child keeps every core busy. Searches in this process would stall if their BLAS threads had to share those.
    with single_threaded_blas(wait=True):
        return Isolated(_Trainer, configuration(), _TABLES).train(gallery.folder, method, force)
