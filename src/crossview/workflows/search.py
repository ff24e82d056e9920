"""`search`: an answer for each crop, for everyone in a scene, and for each track in a video."""

from typing import Any

import numpy as np

from crossview.data.pictures.table import Pictures
from crossview.gallery.gallery import Gallery
from crossview.gallery.search.queries import Images, pooled_queries
from crossview.gallery.search.searching import Answer
from crossview.model.batch import Wanted
from crossview.model.model import Model
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.messages import Hint
from crossview.runtime.spool import Spool
from crossview.workflows.intake.listing import Sources, list_sources
from crossview.workflows.intake.reader import Reader
from crossview.workflows.intake.schedule import schedule
from crossview.workflows.intake.tracking import Looking

#: With more queries than this, the filter is checked before they are embedded.
_MANY_QUERIES = 10


def search(
    gallery: Gallery | StrPath,
    images: Images | Sources,
    top: int = defaults.TOP,
    *,
    as_track: bool = False,
    query_camera: str | None = None,
    side: str | None = None,
    scenes: bool | None = None,
    detector: StrPath | None = None,
    label: str | None = None,
    skip_unreadable: bool = False,
    **options: Any,
) -> list[Answer]:
    """One answer for each crop, for each individual in a whole scene, and for each track of a table or a video.

    A scene or video without anyone gets the verdict "empty". `scenes`, `detector` and `label` are as for `identify`.
    `as_track` says that all the pictures show one individual, and pools them into one query. A track's distance to an
    image is the mean over its own images. The queries' camera and side come from their manifest or layout, or from
    `query_camera` and `side`. `options` are those of `Gallery.search_vectors`.

    >>> _ = crossview.Gallery("hall", model).add("unseen/", time="2026-03-01 09:00:00")
    >>> (answer,) = crossview.search("hall", "unseen/person_0100/cam_1/0.png")
    >>> answer.identity, answer.visits[0].camera, answer.visits[0].start
    ('person_0100', 'cam_1', '2026-03-01 09:00:00')
    """
    opened = gallery if isinstance(gallery, Gallery) else Gallery(gallery)
    given = images if isinstance(images, Sources) else list_sources(images, query_camera, side=side)
    recordings = schedule(given, None, skip_unreadable)
    if len(given.pictures) > _MANY_QUERIES or recordings:  # refuse a bad filter before the long work
        opened.search_vectors(np.empty((0, opened.model.dimensions)), top, **options)

    def ask(model: Model) -> list[Answer]:
        looking = Looking(model, str(detector or "") or None, label)
        with Spool() as spool:
            reader = Reader(looking, Wanted(), spool, None, skip_unreadable)
            tables, empty = reader.pictures(given, scenes)
            nobody, answers = empty.paths.tolist(), []
            has_groups = any((np.diff(table.rows) == 0).any() for table in tables)
            for batch in reader.batches(recordings):
                if tables := [*tables, *batch.tables()]:
                    pictures = Pictures.chain(tables)
                    if as_track and (has_groups or recordings):
                        _refuse_several(pictures)
                    names, queries = pooled_queries(pictures, as_track)
                    answers += opened.search_vectors(
                        queries, top, names=names, fingerprint=model.fingerprint, **options
                    )
                nobody, tables = nobody + [one.path for one, count in batch.finished.items() if not count], []
        answers = opened.with_visits(answers, **options)
        return answers + [Answer.empty(path, looking.found_nobody) for path in nobody if not (as_track and answers)]

    return opened.with_own_model(ask)


def _refuse_several(pictures: Pictures) -> None:
    dataset = pictures.dataset
    photos = dataset.photos[dataset.photos != ""].tolist()
    if len(set(photos)) < len(photos) or len(set(dataset.tracks[pictures.boxes != b""].tolist())) > 1:
        hint = Hint("If they are crops of one", option="--crops")
        raise InputError("These show several individuals, so they cannot be pooled into one query.", hint)
