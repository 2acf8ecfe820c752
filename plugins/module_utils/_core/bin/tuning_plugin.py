"""vpcnet-tuning: a chained CNI plugin that takes the config of upstream's tuning. It needs no agent."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from ..errors import VpcnetError
from ..kernel.netns import NoNamespace, entered_by_path
from ..runtimes.cni import workloads
from ..runtimes.cni.protocol import CniError, Code, Request
from ..tuning import precedence
from ..tuning.apply import allowlist_file, tune
from ..tuning.settings import Tuning
from . import plugin_call, tuning_backups


def main() -> int:
    return plugin_call.serve(_answer)


def _answer(request: Request) -> dict[str, Any] | None:
    if request.command == "ADD":
        return _add(request)
    if request.command == "CHECK" and not workloads.is_orchestrated(request):
        _check(request)
    elif request.command == "DEL":
        _delete(request)
    elif request.command == "GC":
        tuning_backups.collect(request)
    return None


def _add(request: Request) -> dict[str, Any]:
    tuning = _wanted(request)
    result = _previous_result(request)
    allowlist_file.enforce(tuning.keys)
    with _inside(request):
        tune.check(tuning, request.ifname)
        if tuning.attributes:
            _apply_keeping_originals(request, tuning)
        else:
            tune.apply(tuning, request.ifname)
        _report_link(request, result)
    return result


def _apply_keeping_originals(request: Request, tuning: Tuning) -> None:
    first = tuning_backups.load(request)
    present = tune.observe(tuning, request.ifname)
    tuning_backups.save(request, replace(present, sysctls=(), **first.attributes))
    try:
        tune.apply(tuning, request.ifname)
    except VpcnetError:
        tuning_backups.save(request, first)
        raise


def _check(request: Request) -> None:
    tuning = _wanted(request)
    with _inside(request):
        drift = tune.differences(tuning, request.ifname)
    if drift:
        raise CniError(Code.DRIFTED, f"{'; '.join(map(str, drift))}: something changed it after ADD")


def _delete(request: Request) -> None:
    """The settings are not read: DEL must also follow an ADD that refused them."""
    if not tuning_backups.exist(request):
        return
    try:
        with suppress(NoNamespace), entered_by_path(request.netns) as own:
            if not own or _may_tune_own_namespace():
                tune.restore(tuning_backups.load(request), request.ifname)
    finally:
        # A failure is reported once. Were it to last, the main plugin would never get its DEL.
        tuning_backups.discard(request)


def _wanted(request: Request) -> Tuning:
    return precedence.resolve(request.config, request.config, precedence.mac_of(request.args), request.ifname)


@contextmanager
def _inside(request: Request) -> Iterator[None]:
    try:
        with entered_by_path(request.netns) as own:
            if own and not _may_tune_own_namespace():
                raise NoNamespace(f"{request.netns} is the plugin's own namespace: give the container's")
            yield
    except NoNamespace as error:
        raise CniError(Code.INVALID_ENVIRONMENT, f"CNI_NETNS: {error}") from error


def _may_tune_own_namespace() -> bool:
    return os.environ.get("CNI_NETNS_OVERRIDE", "").lower() in ("1", "true")


def _previous_result(request: Request) -> dict[str, Any]:
    previous = precedence.field(request.config, "prevResult", dict)
    if previous is None and request.version:
        raise CniError(Code.INVALID_CONFIG, "there is no prevResult: put vpcnet-tuning after a main plugin in a list")
    result = dict(previous or {})
    interfaces = result.get("interfaces") or []
    if not isinstance(interfaces, list) or not all(isinstance(entry, dict) for entry in interfaces):
        raise CniError(
            Code.UNDECODABLE, "the interfaces of prevResult are not a list of objects: check the main plugin"
        )
    if request.version:
        result["cniVersion"] = request.version
    return result


def _report_link(request: Request, result: dict[str, Any]) -> None:
    """An entry with no sandbox is a host's interface, whatever its name."""
    link = tune.find_link(request.ifname)
    if link is None:
        return
    for entry in result.get("interfaces") or []:
        if entry.get("name") == link.name and entry.get("sandbox"):
            entry["mac"] = link.mac
            if "mtu" in entry or request.version >= "1.1.0":
                entry["mtu"] = link.mtu
