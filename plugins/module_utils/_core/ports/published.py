"""Publish containers' ports, and keep them so.

They are listed in /run, which lasts as long as containers do. So a store that is lost takes no port with it.
"""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from .. import paths, stored_files
from ..datapath import firewall
from ..datapath.linux import nftables, veth
from ..datapath.model import Fix
from ..errors import DamagedFile, InvalidInput, KernelError, VpcnetError
from ..files import write_atomically
from ..ip_addresses import FAMILIES, FAMILY_NAMES, IPV4, family_of
from ..kernel import conntrack, sysctl
from ..pool.model import Lease
from ..pool.option_types import parse_address
from .mappings import PortMapping, parse
from .table import Published, refuse_if_taken, table

_RECORD = paths.RUN_DIR / "ports.json"


class PublishedPorts:
    """The agent's. Nobody else writes the record or the table."""

    def __init__(self) -> None:
        self._in_doubt = True  # the kernel may differ from the record
        self._lock = threading.Lock()

    def publish(self, lease: Lease, mappings: tuple[PortMapping, ...]) -> None:
        """In place of what led to this link before."""
        if not mappings:
            self.withdraw(lease.link)
            return
        for each in mappings:
            if set(each.families).isdisjoint(lease.families):
                family = FAMILY_NAMES[each.families[0]]
                raise InvalidInput(f"cannot publish {each}, since the container has no {family} address: name none")
        wanted = Published(lease.owner.name, lease.name, lease.addresses, mappings)
        with self._lock:
            others = {link: each for link, each in read().items() if link != lease.link}
            refuse_if_taken(wanted, list(others.values()))
            self._replace({**others, lease.link: wanted})
        # A sender that began before now would never be translated, since its flow is tracked already.
        conntrack.flush_udp({each.host_port for each in mappings if each.protocol == "udp"}, lease.families)

    def withdraw(self, link: str) -> None:
        if link not in _recorded():
            return
        with self._lock:
            with suppress(KernelError):  # the link is usually gone
                sysctl.write(_localhost_switch(link), "0")
            self._replace({name: each for name, each in read().items() if name != link})

    def take_doubt(self) -> bool:
        """Whether mend() is due. It is so once at first, and once after each change that failed."""
        with self._lock:
            in_doubt = self._in_doubt
            self._in_doubt = False
        return in_doubt

    def mend(self) -> list[Fix]:
        with self._lock:
            published = read()
            made = fixes(published)
            _install(published, [fix.item.family for fix in made if isinstance(fix.item, firewall.Table)])
        return made

    def _replace(self, published: Mapping[str, Published]) -> None:
        before = [_published(entry) for entry in _recorded().values()]
        families: set[str] = set()
        for each in (*before, *published.values()):
            families.update(family_of(address) for address in each.addresses)
        content = {link: asdict(each) for link, each in published.items()}
        try:
            write_atomically(_RECORD, stored_files.render({"links": content}).encode(), 0o600)
            _install(published, families)
        except VpcnetError:
            self._in_doubt = True
            raise


def read() -> dict[str, Published]:
    """By link, and only of the links that exist."""
    return {link: _published(entry) for link, entry in _recorded().items() if veth.exists(link)}


def fixes(published: Mapping[str, Published]) -> list[Fix]:
    found = nftables.digests(firewall.PORTS_NAME)
    needed = []
    for family in FAMILIES:
        wanted = table(family, published)
        if wanted.digests != found.get(family, ()):
            needed.append(Fix(wanted, remove=not wanted.rules))
    return needed


def drift() -> list[Fix]:
    """The ports of a container that has just ended stay until its lease is collected, which is no fault."""
    as_recorded = {link: _published(entry) for link, entry in _recorded().items()}
    if not fixes(as_recorded):
        return []
    return fixes(read())


def _install(published: Mapping[str, Published], families: Collection[str]) -> None:
    tables = {family: table(family, published) for family in families}
    for each in tables.values():
        nftables.install(each)
    if IPV4 in tables and tables[IPV4].rules:  # only now, behind the table's guard
        for link in published:
            with suppress(KernelError):  # its container has just ended
                sysctl.write(_localhost_switch(link), "1")


def _recorded() -> dict[str, Any]:
    with suppress(DamagedFile):
        return stored_files.read(_RECORD, lambda found: dict(found["links"]), "delete it") or {}
    return {}


def _published(entry: Mapping[str, Any]) -> Published:
    mappings = tuple(parse(**each) for each in entry["mappings"])
    listed = entry.get("addresses") or [entry["address"]]
    addresses = tuple(parse_address("address", each) for each in listed)
    return Published(entry["container"], entry["name"], addresses, mappings)


def _localhost_switch(link: str) -> str:
    return f"net/ipv4/conf/{link}/route_localnet"
