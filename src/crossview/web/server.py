"""Serving a gallery."""

import os
import socket
from pathlib import Path

from crossview.gallery.gallery import Gallery
from crossview.model.model import Model
from crossview.runtime import defaults
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.messages import Hint
from crossview.runtime.progress import log

_MIN_TOKEN_LENGTH = 8


def _open(folder: Path, model: Model | StrPath | None) -> Gallery:
    if model is None and (not os.path.lexists(folder) or (folder.is_dir() and not any(folder.iterdir()))):
        raise InputError(
            f"There is no gallery at {folder}.", Hint("To begin one", option="--model person, animal or a model file")
        )
    return Gallery(folder, model)


def serve(
    gallery: Gallery | StrPath,
    port: int = defaults.PORT,
    host: str = defaults.HOST,
    token: str | None = None,
    *,
    model: Model | StrPath | None = None,
) -> None:
    """Serve the gallery's web page and HTTP API until interrupted. Any `host` but loopback needs a `token`.

    With a `model`, a gallery that does not exist yet is created.
    """
    import uvicorn

    from crossview.web.api import create_app
    from crossview.web.guard import is_loopback

    if (token is not None or not is_loopback(host)) and len(token or "") < _MIN_TOKEN_LENGTH:
        raise InputError(
            f"Serving on {host} needs a token of {_MIN_TOKEN_LENGTH}+ characters.",
            Hint("To give one without setting CROSSVIEW_TOKEN", option="--token"),
        )
    opened = gallery if isinstance(gallery, Gallery) else _open(Path(gallery), model)
    log.info("Gallery of %d images, %s model", len(opened), opened.model.method)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}.", Hint("To choose another", option="--port")
        ) from error
    # asyncio sets this only on sockets of its own making. Without it, each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    log.info(
        "Open http://%s:%d/%s (Ctrl-C stops it)",
        f"[{host}]" if ":" in host else host,
        port,
        "?token=TOKEN" if token else "",
    )
    # No access log: addresses hold people's names, and the token.
    config = uvicorn.Config(create_app(opened, token), log_level="warning", access_log=False)
    with listener:
        uvicorn.Server(config).run([listener])
