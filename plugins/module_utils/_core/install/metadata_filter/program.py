"""An HTTP proxy through which the host's network managers see the metadata service without the pool in it.

They give the host every address that the service lists. Through this they go on setting up the operator's own ENIs and
addresses, and never hear of the pool's.

The host's network depends on it at boot, so it is installed as one file that needs neither a release nor the agent. It
reads the store's rescue copy, which notes an assignment before EC2 is asked for it.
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

RESCUE_COPY = Path("/var/lib/vpcnet/rescue.json")
_LISTING = re.compile(r"/network/interfaces/macs/*(?:([0-9a-f:]{17})/+(local-ipv4s|ipv[46]-prefix)/*)?$")
_HOP_BY_HOP = {"connection", "content-length", "keep-alive", "proxy-connection", "transfer-encoding"}
_UNREADABLE = (OSError, ValueError, LookupError, TypeError)
_FIRST_SYSTEMD_SOCKET = 3
# Longer than amazon-ec2-net-utils pauses. On a starved host a start would outlast its five seconds of patience.
_IDLE_SECONDS = 300
_UPSTREAM_SECONDS = 10


def read_pool(path: Path = RESCUE_COPY) -> Any:
    """In the names that store/records.py lists."""
    if not path.exists():
        return {"enis": {"items": {}}}
    version, pool = json.loads(path.read_bytes())[:2]
    if version not in (1, 2):
        raise ValueError(f"it has format version {version}")
    return pool


def pool_macs(pool: Any) -> set[str]:
    return {eni["mac"] for eni in pool["enis"]["items"].values() if eni["role"] == "pool"}


def visible(pool: Any, mac: str | None, lines: list[str]) -> list[str]:
    """What is left of the addresses or prefixes of one ENI, or without `mac` of the list of ENIs."""
    if mac is None:
        return [line for line in lines if line.rstrip("/") not in pool_macs(pool)]
    eni = next((each for each in pool["enis"]["items"].values() if each["mac"] == mac), None)
    if eni is None:
        return lines
    cidrs = {line: str(ipaddress.ip_network(line)) for line in lines}
    is_ipv6 = any(":" in line for line in lines)
    if any((pending["eni"], pending.get("ipv6", False)) == (eni["id"], is_ipv6) for pending in pool["claims"]):
        # Whatever is new may be the answer that the pool is waiting for.
        known = {f"{eni['address']}/32", *eni["strangers"]["items"]}
        return [line for line in lines if cidrs[line] in known]
    ours = {block["cidr"] for block in pool["blocks"]["items"].values() if block["eni"] == eni["id"]}
    return [line for line in lines if cidrs[line] not in ours]


def _is_the_pools(mac: str) -> bool:
    """In doubt the manager goes ahead, since the host's own network may depend on it."""
    with suppress(*_UNREADABLE):
        return mac in pool_macs(read_pool())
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
        try:
            self._relay()
        except (http.client.HTTPException, *_UNREADABLE) as error:
            self.log_error("cannot answer %s from the metadata service and %s: %r", self.path, RESCUE_COPY, error)
            self.send_error(HTTPStatus.BAD_GATEWAY)

    do_PUT = do_GET

    def handle(self) -> None:
        with suppress(ConnectionError):  # the caller has given up
            super().handle()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Only errors are logged."""

    def _relay(self) -> None:
        url = urlsplit(self.path)
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _HOP_BY_HOP}
        with closing(http.client.HTTPConnection(url.netloc, timeout=_UPSTREAM_SECONDS)) as upstream:
            upstream.request(self.command, url._replace(scheme="", netloc="").geturl(), request or None, headers)
            answer = upstream.getresponse()
            body = answer.read()
        if answer.status == HTTPStatus.OK and (listing := _LISTING.search(url.path)):
            # The pool is read after the answer came, so it knows of all that is in it.
            body = "\n".join(visible(read_pool(), listing[1], body.decode().split())).encode()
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
