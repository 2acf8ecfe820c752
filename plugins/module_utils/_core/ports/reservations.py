"""Which of a container's ports its runtime binds itself. We must leave those alone, or one of the two binds would fail.

podman 4 and CRI-O bind them after they have called us, and podman 5 before. podman binds them anew, without a call,
when it restarts a container by its policy. Docker, containerd and Nomad bind none.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ..ip_addresses import IPV4, IPV6
from ..kernel import port_sockets
from ..kernel.port_sockets import Place
from .index import places
from .mappings import PortMapping

PODMAN, CRIO, NERDCTL = "podman", "crio", "nerdctl"
_GENERATIONS = 3  # Multus or netavark may be between a runtime and our plugin
_PODMAN_CONFIG = ("usr/share/containers/containers.conf", "etc/containers/containers.conf")
_PODMAN_DROP_INS = "etc/containers/containers.conf.d/*.conf"
_RESERVATION = re.compile(r"^\s*enable_port_reservation\s*=\s*(\w+)", re.MULTILINE)


def runtime_above(pid: int) -> str:
    """The runtime that has started this plugin, if it is one that may bind ports. CNI has no word for that."""
    with suppress(OSError):
        for _generation in range(1 + _GENERATIONS):
            head, _, rest = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(") ")
            if (name := head.partition("(")[2]) in (PODMAN, CRIO, NERDCTL):
                return name
            pid = int(rest.split()[1])
    return ""


def kinds_reserved(runtime: str, mappings: Sequence[PortMapping], families: Iterable[str]) -> tuple[str, ...]:
    if not runtime or (runtime == PODMAN and not _podman_reserves()):
        return ()
    first_of_kind: dict[str, tuple[Place, PortMapping]] = {}
    for mapping in mappings:
        for place in places(mapping, families):
            if mapping.host_address or place.kind not in first_of_kind:
                first_of_kind[place.kind] = place, mapping
    return tuple(kind for kind, sample in first_of_kind.items() if _is_reserved(runtime, *sample))


def _is_reserved(runtime: str, place: Place, mapping: PortMapping) -> bool:
    """What only some versions bind, they bind before they call."""
    if runtime == NERDCTL or place.protocol == "sctp":
        return port_sockets.is_in_use(place)
    if runtime == CRIO or place.family == IPV4 or mapping.families == (IPV6,):
        return True
    return port_sockets.has_dual_stack_owner(place)


def _podman_reserves() -> bool:
    value = "true"
    for path in (*(Path("/", name) for name in _PODMAN_CONFIG), *sorted(Path("/").glob(_PODMAN_DROP_INS))):
        with suppress(OSError):
            value = [value, *_RESERVATION.findall(path.read_text(errors="replace"))][-1]
    return value != "false"
