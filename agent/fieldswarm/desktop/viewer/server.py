"""Serves the page. Its address holds a secret, so no other site can read it or press its buttons."""

import logging
import math
import secrets
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec

from fieldswarm.desktop.viewer.scene import Stage
from fieldswarm.errors import InputError
from fieldswarm.swarm.commands import Action

LOOPBACK = "127.0.0.1"
_ACTIONS: tuple[Action, ...] = ("pause", "resume", "home", "stop")
_FILES = {
    "": ("view.html", "text/html"),
    "page.css": ("../../report/static/page.css", "text/css"),
    "view.css": ("view.css", "text/css"),
    "view.js": ("view.js", "text/javascript"),
    "panel.js": ("panel.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_log = logging.getLogger(__name__)


@contextmanager
def serve(stage: Stage, port: int = 0, open_browser: bool = True, host: str = LOOPBACK) -> Iterator[str]:
    """Yields the page's URL."""
    root = f"/{secrets.token_urlsafe(12)}/"
    try:
        server = ThreadingHTTPServer((host, port), partial(_Handler, stage, root))
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot serve the page on {host}:{port} ({error}); choose another --port") from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://{host}:{server.server_port}{root}"
        if open_browser:  # a text-mode browser would not return
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def __init__(self, stage: Stage, root: str, *arguments: Any) -> None:
        self._stage, self._root = stage, root
        with suppress(ConnectionError):  # the page was closed
            super().__init__(*arguments)

    def do_GET(self) -> None:
        name = self._resource()
        if name in _FILES:
            file, kind = _FILES[name]
            self._send((files("fieldswarm.desktop.viewer") / "static" / file).read_bytes(), kind)
        elif name in ("scene", "picture"):
            self._send(msgspec.json.encode(getattr(self._stage, name)(self._time_s())), "application/json")
        else:
            self.send_error(HTTPStatus.NOT_FOUND, "Open the whole address that fieldswarm printed")

    def do_POST(self) -> None:
        name, own_origin = self._resource(), f"http://{self.headers['Host']}"
        if name in _ACTIONS and self.headers.get("Origin", own_origin) == own_origin:
            self._send(self._stage.command(name).encode(), "text/plain")
        else:
            self.send_error(HTTPStatus.FORBIDDEN)

    def log_message(self, format: str, *arguments: Any) -> None:
        _log.debug(format, *arguments)

    def _resource(self) -> str | None:
        path = self.path.partition("?")[0]
        allowed = secrets.compare_digest(path[: len(self._root)].encode(), self._root.encode())
        return path[len(self._root) :] if allowed else None

    def _time_s(self) -> float:
        try:
            return max(0.0, float(parse_qs(urlsplit(self.path).query)["time_s"][0]))
        except (KeyError, ValueError):
            return math.inf

    def _send(self, body: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in (_HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
