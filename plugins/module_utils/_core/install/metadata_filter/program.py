"""An HTTP proxy through which the host's network managers see the metadata service without the pool in it.

They give the host every address that the service lists. Through this they go on setting up the operator's own ENIs and
addresses, and never hear of the pool's.

The host's network depends on it at boot, so it is installed as one file that needs neither a release nor the agent. It
reads the file that store/filter_file.py keeps for it.
"""

from __future__ import annotations

import http.client
import ipaddress
import json
import re
import socket
import socketserver
import sys
from contextlib import closing, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

ENIS = Path("/var/lib/vpcnet/metadata-filter.json")
_LISTING = re.compile(r"/network/interfaces/macs/*(?:([0-9a-f:]{17})/+(local-ipv4s|ipv[46]-prefix)/*)?$")
_HOP_BY_HOP = {"connection", "content-length", "keep-alive", "proxy-connection", "transfer-encoding"}
_UNREADABLE = (OSError, ValueError, LookupError, TypeError)
_FIRST_SYSTEMD_SOCKET = 3
# Longer than amazon-ec2-net-utils pauses. On a starved host a start would outlast its five seconds of patience.
_IDLE_SECONDS = 300
_UPSTREAM_SECONDS = 10


def read_enis(path: Path = ENIS) -> Any:
    """By MAC."""
    if not path.exists():
        return {}
    document = json.loads(path.read_bytes())
    if document["format"] != 1:
        raise ValueError(f"it has format version {document['format']}")
    return dict(document["enis"])


def hidden_macs(enis: Any) -> set[str]:
    return {mac for mac, eni in enis.items() if eni["hidden"]}


def visible(enis: Any, mac: str | None, lines: list[str]) -> list[str]:
    """What is left of the addresses or prefixes of one ENI, or without `mac` of the list of ENIs."""
    if mac is None:
        return [line for line in lines if line.rstrip("/") not in hidden_macs(enis)]
    if mac not in enis:
        return lines
    cidrs = {line: str(ipaddress.ip_network(line)) for line in lines}
    family = "ipv6" if any(":" in line for line in lines) else "ipv4"
    if family in enis[mac]["awaited"]:
        # Whatever is new may be the answer that the pool is waiting for.
        return [line for line in lines if cidrs[line] in enis[mac]["not_ours"]]
    return [line for line in lines if cidrs[line] not in enis[mac]["ours"]]


def _is_the_pools(mac: str) -> bool:
    """In doubt the manager goes ahead, since the host's own network may depend on it."""
    with suppress(*_UNREADABLE):
        return mac in hidden_macs(read_enis())
    return False


def _user_of(client: tuple[str, int], server: tuple[str, int]) -> int | None:
    """None if the caller has given up."""
    ends = [
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}" for host, port in (client, server)
    ]
    with open("/proc/net/tcp") as table:
        # A socket that its process has closed shows as root's, so it must still be established.
        return next((int(fields[7]) for fields in map(str.split, table) if fields[1:4] == [*ends, "01"]), None)


class _Handler(BaseHTTPRequestHandler):
    timeout = _UPSTREAM_SECONDS

    def do_GET(self) -> None:
        user = _user_of(self.client_address, self.connection.getsockname())
        if user is None:
            return
        # A firewall may keep other users from the metadata service, and this must be no way around it.
        if user != 0:
            self.send_error(HTTPStatus.FORBIDDEN, "Only root may use this proxy")
            return
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            answer, body = self._ask(request)
        except (http.client.HTTPException, *_UNREADABLE) as error:
            self.log_error("cannot answer %s from the metadata service and %s: %r", self.path, ENIS, error)
            self.send_error(HTTPStatus.BAD_GATEWAY)
            return
        self._pass_on(answer, body)

    do_PUT = do_GET

    def handle(self) -> None:
        with suppress(ConnectionError):  # the caller has given up
            super().handle()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Only errors are logged."""

    def _ask(self, request: bytes) -> tuple[http.client.HTTPResponse, bytes]:
        url = urlsplit(self.path)
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _HOP_BY_HOP}
        with closing(http.client.HTTPConnection(url.netloc, timeout=_UPSTREAM_SECONDS)) as upstream:
            upstream.request(self.command, url._replace(scheme="", netloc="").geturl(), request or None, headers)
            answer = upstream.getresponse()
            body = answer.read()
        if answer.status == HTTPStatus.OK and (listing := _LISTING.search(url.path)):
            # The pool is read after the answer came, so it knows of all that is in it.
            body = "\n".join(visible(read_enis(), listing[1], body.decode().split())).encode()
        return answer, body

    def _pass_on(self, answer: http.client.HTTPResponse, body: bytes) -> None:
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in _HOP_BY_HOP:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class _Server(socketserver.ThreadingTCPServer):
    timeout = _IDLE_SECONDS
    is_idle = False

    def handle_timeout(self) -> None:
        self.is_idle = True


def main(arguments: list[str]) -> int:
    """Serve systemd's socket until it is idle. Or answer `pool MAC` or `other MAC`: whose is that ENI?"""
    if arguments:
        owner, mac = arguments
        return int(owner != ("pool" if _is_the_pools(mac) else "other"))
    with _Server(("", 0), _Handler, bind_and_activate=False) as server:
        server.socket = socket.socket(fileno=_FIRST_SYSTEMD_SOCKET)
        while not server.is_idle:
            server.handle_request()
    return 0
