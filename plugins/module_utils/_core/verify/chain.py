"""Run a conflist's plugins for a namespace, as a container runtime does."""

from __future__ import annotations

import json
import os
import subprocess
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import VpcnetError

_SECONDS = 70  # our own plugin gives up after 60


@dataclass(frozen=True)
class Runtime:
    """What a runtime tells each plugin about one container."""

    plugin_dirs: Sequence[Path]
    namespace: int
    ifname: str = "eth0"
    container_id: str = field(default_factory=lambda: f"vpcnet-probe-{uuid.uuid4().hex[:12]}")

    def variables(self, verb: str) -> dict[str, str]:
        return {
            "CNI_COMMAND": verb,
            "CNI_CONTAINERID": self.container_id,
            "CNI_NETNS": f"/proc/{os.getpid()}/fd/{self.namespace}",
            "CNI_IFNAME": self.ifname,
            "CNI_PATH": ":".join(map(str, self.plugin_dirs)),
        }


@contextmanager
def attached(
    runtime: Runtime, conflist: Mapping[str, Any], previous: Mapping[str, Any] | None = None
) -> Iterator[Mapping[str, Any]]:
    """ADD, give the result, and DEL. `previous` is the result of plugins that have run already."""
    shared: dict[str, Any] = {key: conflist.get(key) for key in ("cniVersion", "name")}
    if previous:
        shared["prevResult"] = previous
    plugins = list(conflist["plugins"])
    try:
        for plugin in plugins:
            shared["prevResult"] = _result(plugin, _call(runtime, "ADD", {**plugin, **shared}))
        yield shared["prevResult"]
    except BaseException:
        for plugin in reversed(plugins):
            with suppress(VpcnetError):  # the first failure is the one to tell
                _call(runtime, "DEL", {**plugin, **shared})
        raise
    for plugin in reversed(plugins):
        _call(runtime, "DEL", {**plugin, **shared})


def add_and_delete(runtime: Runtime, conflist: Mapping[str, Any], previous: Mapping[str, Any] | None = None) -> None:
    with attached(runtime, conflist, previous):
        pass


def _result(plugin: Mapping[str, Any], text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise VpcnetError(f"the plugin {plugin['type']} answered ADD with no CNI result: {text[-200:]!r}") from None


def _program(runtime: Runtime, name: str) -> Path:
    places = [folder / name for folder in runtime.plugin_dirs]
    for place in places:
        if place.is_file():
            return place
    raise VpcnetError(f"the CNI plugin {places[0]} is missing: install it, or run the playbook vpcnet.cni.site")


def _call(runtime: Runtime, verb: str, config: Mapping[str, Any]) -> str:
    program = _program(runtime, config["type"])
    try:
        done = subprocess.run(
            [program],
            input=json.dumps(config),
            env={**os.environ, **runtime.variables(verb)},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise VpcnetError(f"{verb} failed in {program}: {error}") from None
    if not done.returncode:
        return done.stdout
    try:
        reason = json.loads(done.stdout)["msg"]
    except (ValueError, KeyError, TypeError):
        reason = (done.stderr or done.stdout).strip()[-400:]
    raise VpcnetError(f"{verb} failed in {program}: {reason}")
