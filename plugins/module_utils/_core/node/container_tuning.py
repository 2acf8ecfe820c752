"""The `tuning` object of the vpcnet plugin."""

from __future__ import annotations

from ..cni.protocol import Request
from ..tuning import precedence
from ..tuning.apply import allowlist_file, tune
from ..tuning.settings import Tuning


def prepare(request: Request) -> Tuning:
    """Validate, and change nothing. The allowlist binds ADD alone."""
    own = precedence.field(request.config, "tuning", dict)
    mac = precedence.mac_of(request.args, strict=own is not None)
    tuning = precedence.resolve(own or {}, request.config, mac, request.ifname)
    if request.command == "ADD":
        allowlist_file.enforce(tuning.keys)
    return tuning


def apply(tuning: Tuning, ifname: str) -> None:
    """Inside the container's namespace. No originals are kept, since DEL deletes the link."""
    tune.apply(tuning, ifname)


def verify(tuning: Tuning, ifname: str) -> list[str]:
    """Inside the container's namespace: what has drifted."""
    return [str(difference) for difference in tune.differences(tuning, ifname)]
