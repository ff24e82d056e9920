"""Who may talk to the server: checks that run before any request is read."""

import ipaddress
import secrets
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

#: For one request, and for a batch to identify. Uploads are held in memory.
MAX_UPLOAD_BYTES, MAX_BATCH_BYTES = 32 * 2**20, 512 * 2**20
#: The routes that take a batch or a model.
_LARGE = ("/api/identify", "/api/upgrade")
_COOKIE = "crossview_token"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # an erased person must not live on in the browser's cache
}


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    return name == "localhost" or ((address := _address(name)) is not None and address.is_loopback)


@dataclass(frozen=True)
class Guard:
    host: str
    token: str | None

    def _is_own_host(self, header: str) -> bool:
        """A foreign name that points here is DNS rebinding. A bare address cannot be rebound."""
        name = (header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]).lower()
        if is_loopback(name) or is_loopback(self.host):
            return is_loopback(name)
        machine = socket.gethostname().lower()
        return _address(name) is not None or name in (self.host.lower(), machine, f"{machine}.local")

    def _is_token(self, given: str) -> bool:
        return self.token is not None and secrets.compare_digest(given.encode(), self.token.encode())

    def _early_answer(self, request: Request) -> Response | None:
        headers = request.headers
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_own_host(host):
            return _refusal(403, "This server does not answer to that host name.")
        if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
            return _refusal(403, "Requests from other sites are refused.")
        if self.token is not None:
            if request.url.path == "/" and self._is_token(request.query_params.get("token", "")):
                response = RedirectResponse("/")
                response.set_cookie(_COOKIE, quote(self.token), httponly=True, samesite="lax")
                return response
            offered = (
                headers.get("authorization", "").removeprefix("Bearer "),
                unquote(request.cookies.get(_COOKIE, "")),
            )
            if not any(map(self._is_token, offered)):
                return _refusal(401, "Open /?token=TOKEN once, or send the header 'Authorization: Bearer TOKEN'.")
        if "transfer-encoding" in headers:
            return _refusal(411, "Send a Content-Length.")
        limit = MAX_BATCH_BYTES if request.url.path in _LARGE else MAX_UPLOAD_BYTES
        if int(headers.get("content-length", 0)) > limit:
            return _refusal(413, f"An upload may be at most {limit // 2**20} MB.")
        return None

    async def check(self, request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._early_answer(request) or await proceed(request)
        response.headers.update(_HEADERS)
        return response


def _refusal(status: int, reason: str) -> Response:
    return JSONResponse({"detail": reason}, status)
