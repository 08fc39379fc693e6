"""Showing a live scan in a browser on this machine."""

import json
import secrets
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import cv2

from endolens.core.errors import InputError
from endolens.core.findings import ModelSummary
from endolens.media.quality import assess
from endolens.reports.pages import render
from endolens.scanning.pictures import fit, hide_corners
from endolens.scanning.realtime import Update

LOOPBACK = "127.0.0.1"
LONGEST_SIDE = 720
SILENCE_S = 1.0  # after this long without a frame, the page stops showing the last one


class LiveView(ThreadingHTTPServer):
    """Serves the page, and to it a stream of the newest frames."""

    def __init__(self, name: str, model: ModelSummary, port: int, stop: threading.Event) -> None:
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except (OSError, OverflowError) as error:
            raise InputError(f"Port {port} cannot be used: {error}. Give another.") from error
        self.host = f"{LOOPBACK}:{self.server_port}"
        self.secret = secrets.token_urlsafe(24)
        self.page = render("live.html", name=name, model=model).encode()
        self.stop = stop
        self.watched = threading.Event()
        self.told_end = threading.Event()
        self._changed = threading.Condition()
        self._serial = 0
        self._newest: Update | str = ""

    @property
    def url(self) -> str:
        return f"http://{self.host}/{self.secret}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def show(self, newest: Update | str) -> None:
        with self._changed:
            self._serial, self._newest = self._serial + 1, newest
            self._changed.notify_all()

    def end(self, message: str) -> None:
        """Give a page that is watching the time to learn that the scan is over."""
        self.show(message)
        if self.watched.is_set():
            self.told_end.wait(SILENCE_S)

    def after(self, seen: int) -> tuple[int, Update | str | None]:
        self.watched.set()
        with self._changed:
            is_new = self._changed.wait_for(lambda: self._serial > seen, SILENCE_S)
            return self._serial, self._newest if is_new else None

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a closed tab is no error
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    server: LiveView

    def do_GET(self) -> None:
        route = self._route()
        if route == "":
            self._send(HTTPStatus.OK, "text/html; charset=utf-8")
            self.wfile.write(self.server.page)
        elif route == "frames":
            self._stream()
        else:
            self._send(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if self._route() == "stop":
            self.server.stop.set()
            self._send(HTTPStatus.OK)
        else:
            self._send(HTTPStatus.NOT_FOUND)

    def _route(self) -> str | None:
        """What follows the secret. The Host check shuts out a site whose name points here."""
        secret, slash, route = self.path[1:].partition("/")
        is_ours = slash and secrets.compare_digest(secret.encode(), self.server.secret.encode())
        return route if is_ours and self.headers["Host"] == self.server.host else None

    def _stream(self) -> None:
        """For each frame, a line of JSON and then a JPEG. Those that pass meanwhile are skipped."""
        self._send(HTTPStatus.OK)
        serial = 0
        newest: Update | str | None = None
        while not isinstance(newest, str):
            serial, newest = self.server.after(serial)
            state, jpeg = _encode(newest) if isinstance(newest, Update) else ({"end": newest}, b"")
            self.wfile.write(json.dumps(state | {"bytes": len(jpeg)}).encode() + b"\n" + jpeg)
        self.server.told_end.set()

    def _send(self, status: HTTPStatus, kind: str = "application/octet-stream") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Cache-Control", "no-store")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _encode(update: Update) -> tuple[dict[str, object], bytes]:
    """A frame's overlay and its field of view, which travel together so that they always match."""
    frame, prediction = update.frame, update.prediction
    view = frame.picture.view(frame.field_xyxy, fit(frame.field_xyxy, LONGEST_SIDE))
    bgr = cv2.cvtColor(hide_corners(view), cv2.COLOR_RGB2BGR)
    _, jpeg = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, 85))
    state: dict[str, object] = {
        "time_s": frame.time_s,
        "due_ms": update.due * 1000,
        "field_xyxy": frame.field_xyxy,
        "score": prediction.score,
        "detections": [(d.label, d.box_xyxy, d.outline) for d in prediction.detections],
        "flaw": assess(prediction.view),
        "alert": update.alert,
        "analysed": update.analysed,
        "dropped": update.dropped,
        "findings": update.findings,
    }
    return state, jpeg.tobytes()
