"""The HTTP interface to one gallery. Images are addressed by id, so no request names a file."""

import io
from dataclasses import asdict
from importlib.resources import files
from pathlib import PureWindowsPath
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Form, HTTPException, Path, Query, Request, Response, UploadFile
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel
from starlette.formparsers import MultiPartParser

from crossview.gallery.adding import Added
from crossview.gallery.erasing import Removed
from crossview.gallery.gallery import Gallery
from crossview.gallery.record import Entry
from crossview.gallery.searching import Answer
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.pages import render_page
from crossview.runtime.text import printable_lines
from crossview.web.guard import MAX_UPLOAD_BYTES, Guard

_STATIC = {
    "": ("index.html", "text/html"),
    "app.js": ("app.js", "text/javascript"),
    "style.css": ("style.css", "text/css"),
}
_MAX_FILES = 100

ImageId = Annotated[int, Path(ge=1, lt=2**63)]
Offset = Annotated[int, Query(ge=0, lt=2**63)]
Limit = Annotated[int, Query(ge=1, le=500)]


class Renaming(BaseModel):
    old: str
    new: str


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


def _in_memory(uploads: list[UploadFile]) -> list[io.BytesIO]:
    if len(uploads) > _MAX_FILES:
        raise InputError(f"Send at most {_MAX_FILES} pictures at a time.")
    streams = [io.BytesIO(upload.file.read()) for upload in uploads]
    for stream, upload in zip(streams, uploads, strict=True):
        # A label only, so it must not look like a path on this machine. A Windows path splits at both slashes.
        stream.name = PureWindowsPath(upload.filename or "").name or "upload"
    return streams


def _removal(done: Removed) -> dict[str, Any]:
    return asdict(done) | {"caveat": done.caveat}


def create_app(gallery: Gallery, host: str = defaults.HOST, token: str | None = None) -> FastAPI:
    """The web application for `gallery`, as served on `host`."""
    # Starlette moves a larger upload to the system's temporary folder, and has only this setting for all apps.
    MultiPartParser.spool_max_size = max(MultiPartParser.spool_max_size, MAX_UPLOAD_BYTES)
    # FastAPI's own documentation pages load their scripts from other sites.
    app = FastAPI(title="crossview", docs_url=None, redoc_url=None)
    app.middleware("http")(Guard(host, token).check)

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    def explain(_: Request, error: Exception) -> Response:
        return JSONResponse({"detail": printable_lines(str(error))}, 400 if isinstance(error, InputError) else 503)

    @app.get("/api/info")
    def info() -> dict[str, Any]:
        """Counts, cameras and the model's method."""
        return {name: value for name, value in gallery.info().items() if name != "names"}

    @app.post("/api/search")
    def search(files: list[UploadFile], options: SearchOptions, query_camera: str | None = None) -> Answer:
        """Search with uploaded pictures of one individual, taken by `query_camera`. They are not stored."""
        return gallery.search(_in_memory(files), as_track=True, query_camera=query_camera, **options)[0]

    @app.get("/api/images/{image_id}/similar")
    def similar(image_id: ImageId, options: SearchOptions) -> Answer:
        """Search with a stored image."""
        return gallery.search_from(image_id, **options)

    @app.get("/api/images/{image_id}/thumbnail", response_class=Response)
    def thumbnail(image_id: ImageId) -> Response:
        """The stored JPEG."""
        if (content := gallery.thumbnail(image_id)) is None:
            raise HTTPException(404, "There is no such thumbnail.")
        return Response(content, media_type="image/jpeg")

    @app.get("/api/images")
    def images(identity: str = "", offset: Offset = 0, limit: Limit = 100) -> list[Entry]:
        """The images of one identity, or the unlabelled ones."""
        return gallery.images(identity, offset, limit)

    @app.post("/api/images")
    def add(
        files: list[UploadFile], identity: Annotated[str, Form()] = "", camera: Annotated[str, Form()] = ""
    ) -> Added:
        """Add uploaded pictures."""
        return gallery.add(_in_memory(files), identity=identity, camera=camera)

    @app.delete("/api/images/{image_id}")
    def remove_image(image_id: ImageId) -> dict[str, Any]:
        """Erase one image."""
        return _removal(gallery.remove(ids=[image_id]))

    @app.get("/api/identities")
    def identities(containing: str = "", offset: Offset = 0, limit: Limit = 100) -> list[dict[str, Any]]:
        """Names in order, each with its number of images and the id of its first."""
        return [
            {"name": name, "images": count, "first": first}
            for name, count, first in gallery.identities(containing, offset, limit)
        ]

    @app.patch("/api/identities")
    def rename(renaming: Renaming) -> dict[str, int]:
        """Rename an identity. A name in use merges the two."""
        return {"images": gallery.rename(renaming.old, renaming.new)}

    @app.delete("/api/identities")
    def remove_identity(identity: str) -> dict[str, Any]:
        """Erase an identity from every byte of the gallery."""
        return _removal(gallery.remove(identity))

    @app.get("/docs", include_in_schema=False)
    def docs() -> Response:
        return HTMLResponse(render_page("api.html", schema=app.openapi()))

    @app.get("/{name:path}", include_in_schema=False)
    def static(name: str) -> Response:
        if name not in _STATIC:
            raise HTTPException(404)
        return Response(
            (files("crossview.web") / "static" / _STATIC[name][0]).read_bytes(), media_type=_STATIC[name][1]
        )

    return app
