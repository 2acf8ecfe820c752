"""The few calls that we make to Docker's API. The package docker would bring requests along for them."""

from __future__ import annotations

import http.client
import json
import socket
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ...errors import VpcnetError

_SOCKET = "/run/docker.sock"
_PID_FILE = Path("/run/docker.pid")
_SECONDS = 30


class _Connection(http.client.HTTPConnection):
    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(_SECONDS)
        self.sock.connect(_SOCKET)


def running_pid() -> int:
    """0 unless the daemon runs. Ask this before any call, since a call makes systemd start a daemon that is stopped."""
    with suppress(OSError, ValueError):
        pid = int(_PID_FILE.read_text())
        with open(f"/proc/{pid}/comm", "rb") as name:
            return pid if name.read().startswith(b"dockerd") else 0
    return 0


def call(verb: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
    """With no version in the path, Docker answers in its own."""
    try:
        with closing(_Connection("docker")) as connection:
            connection.request(verb, path, json.dumps(body) if body else None, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = json.loads(response.read() or b"{}")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise VpcnetError(f"Docker does not answer on {_SOCKET} ({error}): see systemctl status docker") from error
    if response.status >= http.client.BAD_REQUEST:
        raise VpcnetError(f"Docker refuses {verb} {path}: {answer.get('message')}")
    return answer


def container_names() -> dict[str, str]:
    """Of the running containers, by the id of each of their endpoints."""
    names = {}
    for container in call("GET", "/containers/json"):
        if not container["Names"]:
            continue
        name = min(container["Names"], key=len).lstrip("/")  # the longer ones are from --link
        endpoints = container["NetworkSettings"]["Networks"] or {}
        for endpoint in endpoints.values():
            names[endpoint["EndpointID"]] = name
    return names
