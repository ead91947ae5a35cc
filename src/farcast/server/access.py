"""Who may reach the server."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _names_loopback(header: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{header.decode('latin-1')}").hostname)
    except ValueError:
        return False


class Gate:
    """With a token, everything but /health needs it. Without one, only requests addressed to loopback get in, so
    that a web page cannot reach the server by pointing its own name at it."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        if self.token is None and not _names_loopback(headers.get(b"host", b"localhost")):
            return JSONResponse({"detail": "Without a token, this server answers only to localhost."}, 403)
        if not self.token or scope["path"] == "/health":
            return None
        if secrets.compare_digest(headers.get(b"authorization", b""), f"Bearer {self.token}".encode()):
            return None
        detail = "Send the header Authorization: Bearer TOKEN."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
