"""Looking at, searching and adding images."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Response

from crossview.data.files.listing import VIDEO_SUFFIXES
from crossview.data.name_search import could_mean
from crossview.data.pictures.images import Size, read_image
from crossview.data.pictures.stored_crops import crop_suffix
from crossview.gallery.editing.changes import Decider
from crossview.gallery.filing.adding import Added
from crossview.gallery.gallery import Gallery
from crossview.gallery.store.images import Entry
from crossview.runtime import defaults
from crossview.runtime.registry import READY_MODELS
from crossview.video.scenes import individuals
from crossview.web.guard import MAX_BATCH_BYTES, MAX_UPLOAD_BYTES
from crossview.web.routes.parameters import Edit, ImageId, Limit, Offset, TheGallery
from crossview.web.uploads import MAX_BATCH_FILES, MAX_FILES, Pictures, Preview, preview
from crossview.web.worded import WordedAnswer
from crossview.web.wording import for_the_page
from crossview.workflows.intake.tracking import Looking

router = APIRouter(prefix="/api", tags=["Images"])

#: The height of an upload on which marks are drawn, in pixels.
_MARKED_HEIGHT = 800


def _search_options(
    top: Annotated[int, Query(ge=1, le=200)] = 24,
    false_alarm: float = defaults.FALSE_ALARM,
    camera: Annotated[list[str] | None, Query()] = None,
    since: str | None = None,
    until: str | None = None,
    by_identity: bool = False,
) -> dict[str, Any]:
    return {
        "top": top,
        "false_alarm": false_alarm,
        "cameras": camera or (),
        "since": since,
        "until": until,
        "by_identity": by_identity,
    }


SearchOptions = Annotated[dict[str, Any], Depends(_search_options)]


def _crop_size(gallery: Gallery) -> Size:
    return gallery.model.encoder.extractors[0].size


@router.get("/info")
def info(gallery: TheGallery) -> dict[str, Any]:
    """The `revision`, counts, cameras, the model's method and crop size, the ready models, and the upload limits."""
    limits = {
        "videos": VIDEO_SUFFIXES,
        "files": MAX_FILES,
        "bytes": MAX_UPLOAD_BYTES,
        "batch_files": MAX_BATCH_FILES,
        "batch_bytes": MAX_BATCH_BYTES,
    }
    state = {"revision": gallery.revision, "erasures": gallery.erasures}  # first, so that the rest is no older
    counts = {name: value for name, value in gallery.info().items() if name != "names"}
    model = {"crop_size": _crop_size(gallery), "has_marks": gallery.model.encoder.has_marks}
    return state | counts | model | {"ready_models": READY_MODELS, "limits": limits}


@router.post("/previews")
def previews(
    gallery: TheGallery, pictures: Pictures, side: Annotated[int, Query(ge=16, le=2000)] = 128
) -> list[Preview]:
    """Each upload as crossview reads it: a small copy, its size and time, and whether it may be a whole frame."""
    crop_size = _crop_size(gallery)
    return [preview(picture, side, crop_size) for picture in pictures]


@router.post("/detections")
def detections(gallery: TheGallery, pictures: Pictures) -> list[list[list[int]]]:
    """For each upload, the left, top, width and height of everyone whom the detector finds in it."""
    detector, photos = Looking(gallery.model, None, None).detector, map(read_image, pictures)
    return [individuals(detector(pixels), detector, pixels).xywh.round().astype(int).tolist() for pixels in photos]


@router.post("/search")
def search(
    gallery: TheGallery,
    pictures: Pictures,
    options: SearchOptions,
    query_camera: str | None = None,
    side: str | None = None,
) -> WordedAnswer:
    """Search with uploaded pictures of one individual, taken by `query_camera` of that `side`. They are not stored."""
    return WordedAnswer.of(gallery.search(pictures, as_track=True, query_camera=query_camera, side=side, **options)[0])


@router.get("/images")
def images(gallery: TheGallery, identity: str = "", offset: Offset = 0, limit: Limit = 100) -> list[Entry]:
    """The images of one identity, or the unlabelled ones."""
    return gallery.images(identity, offset, limit)


@router.post("/images")
def add(
    edit: Edit,
    pictures: Pictures,
    identity: Annotated[str, Form()] = "",
    camera: Annotated[str, Form()] = "",
    side: Annotated[str, Form()] = "",
    time: Annotated[str, Form(description="It replaces each picture's own time.")] = "",
    decided_by: Annotated[Decider | None, Form(description="Who decided the identity.")] = None,
) -> Added:
    """Add uploaded pictures."""
    with edit.checked() as gallery:
        added = gallery.add(
            pictures, identity=identity, camera=camera, side=side, time=time.strip() or None, decided_by=decided_by
        )
    return replace(added, notes=tuple(map(for_the_page, added.notes)))


@router.get("/images/{image_id}")
def image(gallery: TheGallery, image_id: ImageId) -> Entry:
    """The labels of one image."""
    return gallery.entries([image_id])[0]


@router.get("/images/{image_id}/similar")
def similar(gallery: TheGallery, image_id: ImageId, options: SearchOptions) -> WordedAnswer:
    """Search with a stored image."""
    return WordedAnswer.of(gallery.search_from(image_id, **options))


@router.get("/images/{image_id}/marks/{query_id}")
def stored_marks(gallery: TheGallery, image_id: ImageId, query_id: ImageId) -> list[list[list[float]]]:
    """The marks that match in two stored images: for each, x and y in the query and in the image, from 0 to 1."""
    return gallery.matching_marks(query_id, image_id).tolist()


@router.post("/images/{image_id}/marks")
def uploaded_marks(gallery: TheGallery, image_id: ImageId, pictures: Pictures) -> dict[str, Any]:
    """The same `matches` for the first upload, and a copy of that `picture` to draw them on. It is not stored."""
    matches = gallery.matching_marks(pictures[0], image_id).tolist()
    return {"picture": preview(pictures[0], _MARKED_HEIGHT, _crop_size(gallery)).picture, "matches": matches}


@router.get("/images/{image_id}/thumbnail", response_class=Response)
def thumbnail(gallery: TheGallery, image_id: ImageId) -> Response:
    """A small JPEG."""
    if (content := gallery.thumbnail(image_id)) is None:
        raise HTTPException(404, "There is no such thumbnail.")
    return Response(content, media_type="image/jpeg")


@router.get("/images/{image_id}/crop", response_class=Response)
def crop(gallery: TheGallery, image_id: ImageId) -> Response:
    """The best stored copy, as PNG or JPEG."""
    if (content := gallery.crop(image_id)) is None:
        raise HTTPException(404, "There is no such picture.")
    return Response(content, media_type="image/png" if crop_suffix(content) == ".png" else "image/jpeg")


@router.get("/identities")
def identities(
    gallery: TheGallery, containing: str = "", like: str = "", offset: Offset = 0, limit: Limit = 100
) -> list[dict[str, Any]]:
    """Names in order, each with its number of images and the id of its first.

    `containing` ignores case and accents, and finds a made-up name as the page shows it. `like` is for a whole name.
    """
    if like:
        found = [row for row in gallery.identities(like) if could_mean(like, row[0])][offset : offset + limit]
    else:
        found = gallery.identities(containing, offset, limit)
    return [{"name": name, "images": count, "first": first} for name, count, first in found]
