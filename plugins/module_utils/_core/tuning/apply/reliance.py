"""Which of the sysctls that we set cannot go back, because something else on the host now relies on them."""

from __future__ import annotations

from collections.abc import Sequence

from ...datapath.linux import dependents, routing
from ...datapath.model import KernelState
from ...kernel import routes
from ...kernel.netlink import Netlink
from .. import values
from . import eni_guard, tune
from .originals import Key, Original


def warnings(going: Sequence[Original]) -> dict[Key, str]:
    sysctls = {was.name: was for was in going if not was.index}
    if not sysctls:
        return {}
    kernel = routing.observe(routing.node_links(), sysctls)
    found = {}
    for path, now in kernel.sysctls.items():
        was = sysctls[path]
        if values.satisfies(path, was.value, now):
            continue
        is_forwarding = path.endswith(("/forwarding", "/ip_forward"))
        if is_forwarding and now == "0":
            continue  # Turning it on again cuts nobody off.
        uplinks = _uplinks(kernel) if is_forwarding else set()
        if reason := dependents.reason_to_keep(path, uplinks, kernel):
            stays = f"stays {tune.shown(now)} and does not go back to {tune.shown(was.value)}"
            found[was.key] = f"the sysctl {path} {stays}, because {reason}"
    return found


def _uplinks(kernel: KernelState) -> set[str]:
    """The MACs of the links that serve the host itself, on EC2 or off it."""
    with Netlink() as channel:
        defaults = {route.link for route in routes.routes(channel) if route.destination == "0.0.0.0/0"}
    by_route = [link for link in kernel.links.values() if link.index in defaults]
    # A tunnel has no MAC, and may carry a default route for others.
    return {link.mac for link in (*by_route, *eni_guard.present().values()) if link.mac}
