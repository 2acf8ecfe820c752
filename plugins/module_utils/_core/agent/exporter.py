"""Publish the metrics, as a textfile or on a port."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import VpcnetError
from ..files import write_atomically
from ..install import ownership
from ..pool.settings import Settings

log = logging.getLogger("vpcnet")
_PERIOD = 10.0


class Exporter:
    """Follows the settings: a changed path or port takes effect without a restart."""

    def __init__(self, text: Callable[[], str]) -> None:
        self._text = text
        self._due = 0.0
        self._destinations: tuple[str | None, str | None] = (None, None)
        self._server: Any = None
        self._last_error = ""

    def publish(self, settings: Settings) -> None:
        destinations = (settings.metrics_textfile, settings.metrics_listen)
        if destinations == self._destinations and time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _PERIOD
        if self._server and destinations[1] != self._destinations[1]:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        former, self._destinations = self._destinations[0], destinations
        try:
            if former and former != settings.metrics_textfile:
                with suppress(OSError):
                    if ownership.is_signed(Path(former)):  # a play may have put somebody's own file back
                        Path(former).unlink()  # node_exporter would go on serving it
            if settings.metrics_textfile:
                write_atomically(Path(settings.metrics_textfile), self._text().encode())
            if settings.metrics_listen and not self._server:
                self._server = _serve(settings.metrics_listen, self._text)
            self._last_error = ""
        except (VpcnetError, OSError) as error:
            if str(error) != self._last_error:
                log.error("cannot publish metrics: %s", error)
            self._last_error = str(error)


def _serve(listen: str, text: Callable[[], str]) -> Any:
    from http.server import BaseHTTPRequestHandler
    from socketserver import ThreadingTCPServer

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            try:
                body = text().encode()
            except VpcnetError:
                self.send_error(503)
                return
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments: object) -> None:
            """Do not log scrapes."""

    class Listener(ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    host, port = listen.split(":")
    server = Listener((host, int(port)), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
