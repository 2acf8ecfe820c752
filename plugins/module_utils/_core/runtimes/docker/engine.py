"""The few calls that we make to Docker's API. The package docker would bring requests along for them."""

from __future__ import annotations

import http.client
import json
import re
import selectors
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...errors import VpcnetError

_SOCKET = "/run/docker.sock"
_PID_FILE = Path("/run/docker.pid")
_SECONDS = 30
_PROMPT, _PROMPT_AT_FIRST = 2.0, 0.25
_STOPPED = ("created", "restarting", "exited")

_has_answered: set[int] = set()  # the daemon's pid, once it has


@dataclass(frozen=True)
class Container:
    id: str
    name: str
    state: str
    networks: Mapping[str, Mapping[str, Any]]  # its endpoints, by the name or id that it was given for each network

    @property
    def is_stopped(self) -> bool:
        """It stays so until its start is over."""
        return self.state in _STOPPED


class _Connection(http.client.HTTPConnection):
    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(_SOCKET)


def running_pid() -> int:
    """0 unless the daemon runs. Ask this before any call, since a call makes systemd start a daemon that is stopped."""
    with suppress(OSError, ValueError):
        pid = int(_PID_FILE.read_text())
        with open(f"/proc/{pid}/comm", "rb") as name:
            return pid if name.read().startswith(b"dockerd") else 0
    return 0


def has_answered() -> bool:
    """Whether the daemon that runs now is known to be past its start."""
    return running_pid() in _has_answered


def call(verb: str, path: str, body: Mapping[str, Any] | None = None, *, prompt: bool = False) -> Any:
    """With no version in the path, Docker answers in its own.

    `prompt` is for a call while Docker waits for us. A daemon that starts answers nothing until its containers run.
    """
    pid, seconds = running_pid(), float(_SECONDS)
    if prompt:
        if not pid:
            raise VpcnetError("Docker is not running: see systemctl status docker")
        seconds = _PROMPT if pid in _has_answered else _PROMPT_AT_FIRST
    try:
        with closing(_Connection("docker", timeout=seconds)) as connection:
            connection.request(verb, path, json.dumps(body) if body else None, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = json.loads(response.read() or b"{}")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise VpcnetError(f"Docker does not answer on {_SOCKET} ({error}): see systemctl status docker") from error
    _has_answered.add(pid)
    if response.status >= http.client.BAD_REQUEST:
        raise VpcnetError(f"Docker refuses {verb} {path}: {answer.get('message')}")
    return answer


def containers(*, stopped: bool = False, prompt: bool = False) -> list[Container]:
    """All of them, or only the stopped ones. Docker answers this even while it starts one."""
    return _listed({"status": _STOPPED} if stopped else {}, prompt=prompt)


def never_started() -> list[Container]:
    return _listed({"status": ["created"]}, prompt=True)


def stopped_with_label(label: str) -> list[Container]:
    return _listed({"status": _STOPPED, "label": [label]}, prompt=True)


def named(name: str) -> list[Container]:
    return _listed({"name": [f"^/?{re.escape(name)}$"]}, prompt=True)


def _listed(filters: Mapping[str, Sequence[str]], *, prompt: bool) -> list[Container]:
    found = []
    for each in call("GET", f"/containers/json?all=1&filters={quote(json.dumps(filters))}", prompt=prompt):
        if each["Names"]:
            name = min(each["Names"], key=len).lstrip("/")  # the longer ones are from --link
            endpoints = (each["NetworkSettings"] or {}).get("Networks") or {}
            found.append(Container(each["Id"], name, each["State"], endpoints))
    return found


def names_on(network: str, *, prompt: bool = False) -> dict[str, str]:
    """Of the containers on a network, by the ids of their endpoints. One counts from before its Join."""
    found = call("GET", f"/networks/{quote(network)}", prompt=prompt)["Containers"] or {}
    return {each["EndpointID"]: each["Name"] for each in found.values()}


def silent_about(asked: Sequence[Container], seconds: float, last_seconds: float) -> list[Container]:
    """Ask about all at once. Returns those with no answer after `seconds`, or `last_seconds` after the last but one."""
    with ExitStack() as stack:
        waiting = stack.enter_context(selectors.DefaultSelector())
        try:
            for container in asked:
                connection = stack.enter_context(closing(_Connection("docker", timeout=_PROMPT)))
                connection.request("GET", f"/containers/{container.id}/json")
                waiting.register(connection.sock, selectors.EVENT_READ, container)
        except OSError as error:
            raise VpcnetError(f"Docker does not answer on {_SOCKET} ({error}): see systemctl status docker") from error
        deadline = time.monotonic() + seconds
        while waiting.get_map() and (now := time.monotonic()) < deadline:
            if len(waiting.get_map()) == 1:
                deadline = min(deadline, now + last_seconds)
            for key, _events in waiting.select(deadline - now):
                waiting.unregister(key.fileobj)
        return [key.data for key in waiting.get_map().values()]
