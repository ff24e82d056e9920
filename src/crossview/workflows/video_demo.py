"""The demo's second job: from recordings of drawn people to who was where."""

from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import numpy as np

from crossview.data.detections import Detections
from crossview.data.synthetic import film_people
from crossview.gallery.gallery import Gallery
from crossview.model.batch import Wanted
from crossview.video.frames import Frame
from crossview.video.writing import write_video
from crossview.workflows.annotate import annotate
from crossview.workflows.identify import identify
from crossview.workflows.intake.schedule import Recording
from crossview.workflows.intake.tracking import Looking, Tracked, track_file

#: For each file, its camera and who passes it. None of them trained the demo's model.
_FILMS = {
    "door_20260301_090000.mp4": (1, [200, 201, 202, 203, 204, 205]),
    "hall_20260301_090030.mp4": (2, [203, 200, 205, 201, 204]),
}
FILMED = len({person for _, people in _FILMS.values() for person in people})
_FPS = 10
#: The error of a generated detection's sides, in pixels.
_BOX_NOISE = 1.0


def _record(file: Path, camera: int, people: Sequence[int]) -> Detections:
    """Write a video, and return what a detector might find in it: boxes that are a little off, without ids."""
    found, rng = [], np.random.default_rng(camera)

    def frames() -> Iterator[Frame]:
        for index, (pixels, boxes) in enumerate(film_people(people, camera, _FPS)):
            found.append(Detections.of(rng.normal(boxes, _BOX_NOISE), confidences=1.0, frames=index + 1))
            yield Frame.of(pixels, index + 1, index / _FPS)

    write_video(file, frames())
    return Detections.join(found)


def video_demo(folder: Path, model: Path) -> Gallery:
    """Write `recordings/`, file them in the gallery `site`, and write `who.csv`, `results/` and `named.mp4`.

    A detector would need a download, so the detections are generated. All else is as for any recording.
    """
    (recordings := folder / "recordings").mkdir(parents=True, exist_ok=True)
    found = {name: _record(recordings / name, *film) for name, film in _FILMS.items()}

    def track(looking: Looking, files: Sequence[Recording], wanted: Wanted) -> Generator[Tracked, None, None]:
        for file in files:
            yield track_file(looking, file, wanted, boxes=found[Path(file.path).name])

    videos, site = [recordings / name for name in found], Gallery(folder / "site", model)
    identify(site, videos, folder / "who.csv", enrol=True, remote_tracker=track)
    site.export(folder / "results", crops=False)
    annotate(site, videos[-1], folder / "named.mp4")
    return site
