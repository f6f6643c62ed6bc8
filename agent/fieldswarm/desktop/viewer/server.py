"""Serves the page. Its address holds a secret, so no other site can read it or press its buttons."""

import gzip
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
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol
from urllib.parse import parse_qsl, urlsplit

import msgspec
from msgspec import Meta

from fieldswarm.arrays import Point
from fieldswarm.desktop.viewer.scene import MapView, Picture, Scene
from fieldswarm.errors import InputError

LOOPBACK = "127.0.0.1"
_MAX_ORDER_BYTES = 65_536
_OWN = files("fieldswarm.desktop.viewer") / "static"
_LEAFLET = files("xstatic.pkg.leaflet") / "data"
_FILES = {name: _OWN / name for name in ("view.css", "view.js", "map.js")} | {"": _OWN / "view.html"}
_FILES |= {name: _LEAFLET / name for name in ("leaflet.js", "leaflet.css")}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_PAGE_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"


class PageOrder(msgspec.Struct, frozen=True, kw_only=True):
    action: Literal["pause", "resume", "home", "stop", "keep-out", "extend", "remove", "save"]
    mission: str
    stamp_s: float  # of the scene that the operator was looking at
    tickets: dict[str, str] = {}
    zone: Annotated[str, Meta(max_length=100)] = ""  # the one to lift, if there is no ring
    robot: str | None = None  # all, if none
    ring: Annotated[list[Point], Meta(max_length=200)] = []
    seconds: Annotated[float, Meta(gt=0, le=1e6)] = 300.0


class _Query(msgspec.Struct):
    time_s: Annotated[float, Meta(ge=0)] = math.inf
    channel: Annotated[int, Meta(ge=0)] = 0
    version: int = -1  # of the picture that the page has


class Source(Protocol):
    """A fleet at work, or a finished run, which alone heeds `time_s`. A fleet also has `order(PageOrder)`."""

    @property
    def view(self) -> MapView | None: ...

    @property
    def folder(self) -> Path | None: ...

    def scene(self, time_s: float) -> Scene: ...

    def tracks(self, time_s: float) -> dict[str, list[Point]]: ...

    def picture(self, time_s: float, channel: int) -> Picture | None: ...


@contextmanager
def serve(
    source: Source, port: int = 0, open_browser: bool = True, host: str = LOOPBACK, served: set[str] | None = None
) -> Iterator[str]:
    """Yields the page's URL. `served` gathers the names of what has been sent whole."""
    root = f"/{secrets.token_urlsafe(12)}/"
    try:
        server = ThreadingHTTPServer((host, port), partial(_Handler, source, root, set() if served is None else served))
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot serve the page on {host}:{port} ({error}); choose another --port") from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://{host}:{server.server_port}{root}"
        if open_browser:
            browse(url)
        try:
            yield url
        finally:
            server.shutdown()


def browse(url: str) -> threading.Thread:
    thread = threading.Thread(target=webbrowser.open, args=(url,), daemon=True)  # a text-mode browser would not return
    thread.start()
    return thread


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def __init__(self, source: Source, root: str, served: set[str], *arguments: Any) -> None:
        self._source = source
        self._root = root
        self._served = served
        with suppress(ConnectionError):  # the page was closed
            super().__init__(*arguments)

    def do_GET(self) -> None:
        name = self._resource()
        source = self._source
        try:
            query = msgspec.convert(dict(parse_qsl(urlsplit(self.path).query)), _Query, strict=False)
        except msgspec.ValidationError:
            return self.send_error(HTTPStatus.BAD_REQUEST)
        if name in _FILES:
            self._send(_FILES[name].read_bytes(), _TYPES[_FILES[name].name.rpartition(".")[2]])
        elif name in ("scene", "tracks"):
            self._send(msgspec.json.encode(getattr(source, name)(query.time_s)))
        elif name == "picture":
            picture = source.picture(query.time_s, query.channel)
            self._send(msgspec.json.encode(None if picture and picture.version == query.version else picture))
        elif name == "background" and source.view and (image := source.view.background()):
            self._send(image, "image/webp")
        elif name == "report" and source.folder and (report := source.folder / "report.html").exists():
            self._send(report.read_bytes(), "text/html", _REPORT_POLICY)
        else:
            self.send_error(HTTPStatus.NOT_FOUND, "Open the whole address that fieldswarm printed")

    def do_POST(self) -> None:
        own_origin = f"http://{self.headers['Host']}"
        obey = getattr(self._source, "order", None)
        if not (obey and self._resource() == "order" and self.headers.get("Origin", own_origin) == own_origin):
            return self.send_error(HTTPStatus.FORBIDDEN)
        try:
            size = min(max(0, int(self.headers.get("Content-Length", 0))), _MAX_ORDER_BYTES)
            order = msgspec.json.decode(self.rfile.read(size), type=PageOrder)
        except ValueError:
            return self.send_error(HTTPStatus.BAD_REQUEST)
        self._send(msgspec.json.encode({"refusal": obey(order)}))

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def _resource(self) -> str | None:
        path = self.path.partition("?")[0]
        allowed = secrets.compare_digest(path[: len(self._root)].encode(), self._root.encode())
        return path[len(self._root) :] if allowed else None

    def _send(self, body: bytes, kind: str = "application/json", policy: str = _PAGE_POLICY) -> None:
        headers = {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Security-Policy": policy,
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "same-origin",
            "Cache-Control": "no-store",
        }
        if "gzip" in self.headers.get("Accept-Encoding", ""):  # a phone shares the robots' radio
            body = gzip.compress(body, 1)
            headers["Content-Encoding"] = "gzip"
        self.send_response(HTTPStatus.OK)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        self._served.add(self._resource() or "")
