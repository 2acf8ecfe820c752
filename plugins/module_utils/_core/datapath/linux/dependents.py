"""Find out whether anything else on the host relies on a setting that we changed."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ...errors import KernelError
from ...ip_addresses import IPV4, IPV6, within
from ...kernel import routes
from ...kernel.netlink import Netlink
from ...pool import link_names
from ..model import FORWARDING, GATEWAY, LOOPBACK, PROTOCOL, KernelState
from . import nftables

# A file hides one of the same name in the folders before its own.
_SYSCTL_FOLDERS = ("/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d", "/run/sysctl.d", "/etc/sysctl.d")
_OF_EVERY_IPV6_LINK = ("fe80::/10", "ff00::/8")
_SYSCTL_CONF = Path("/etc/sysctl.conf")
_ASSIGNMENT = re.compile(r"^[ \t]*-?[ \t]*(net[^\s=]+)[ \t]*=[ \t]*(\S+)", re.MULTILINE)


def reason_to_keep(path: str, enis: Collection[str], kernel: KernelState) -> str | None:
    """Why the sysctl should keep its present value, if anything says so. `enis` are the MACs of the uplinks."""
    file, value = _configured().get(path, (None, None))
    if value == kernel.sysctls[path]:
        return f"{file} sets it"
    if not path.endswith(("/forwarding", FORWARDING)):
        return None
    family = IPV6 if path.startswith("net/ipv6/") else IPV4
    return _forwarding_user(family, enis, kernel)


def configured_value(path: str) -> str | None:
    """What the host's own files set the sysctl to at boot."""
    return _configured().get(path, (None, None))[1]


def _forwarding_user(family: str, enis: Collection[str], kernel: KernelState) -> str | None:
    """Bridges of podman, Docker and libvirt, tunnels and other plugins' veths all have an address or a route."""
    with Netlink() as channel:
        others = [route for route in routes.routes(channel, family=family) if route.protocol != PROTOCOL]
    routed = {route.link for route in others if not within(route.destination, _OF_EVERY_IPV6_LINK)}
    ours = {each.link for each in kernel.addresses if each.local == GATEWAY and each.peer}
    ours -= {each.link for each in kernel.addresses if not within(each.local, (GATEWAY, *_OF_EVERY_IPV6_LINK))}
    for name, link in sorted(kernel.links.items()):
        # A pod that was handed back to aws-node keeps our gateway.
        serves_us = link_names.is_ours(name, link.alias) if link_names.prefix_of(name) else name in ours
        is_ours = name == LOOPBACK or serves_us or link.mac in enis
        if link.up and link.index in routed and not is_ours:
            return f"the link {name} may need it"
    try:
        translating = nftables.translating_tables(family)
    except KernelError:
        return "the firewall cannot be read, and may translate addresses"
    if translating:
        return f"the firewall's table {translating[0]} translates addresses"
    return None


def _configured() -> dict[str, tuple[Path, str]]:
    """The sysctls that the host sets by name at boot, each with its file and value."""
    by_name = {}
    for folder in _SYSCTL_FOLDERS:
        for file in Path(folder).glob("*.conf"):
            by_name[file.name] = file
    files = [by_name[name] for name in sorted(by_name)]
    found = {}
    for file in (*files, _SYSCTL_CONF):
        with suppress(OSError):
            for key, value in _ASSIGNMENT.findall(file.read_text(errors="replace")):
                found[_path_of(key)] = (file, value)
    return found


def _path_of(key: str) -> str:
    """In a key with dots, a slash stands for a dot in a link's name."""
    path = key if key.startswith("net/") else key.translate(str.maketrans("./", "/."))
    return FORWARDING if path == "net/ipv4/conf/all/forwarding" else path
