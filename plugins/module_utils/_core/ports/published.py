"""Publish containers' ports, and keep them so. A port is held first, then recorded, and then enters the table."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from ..datapath.isolation import tables
from ..datapath.linux import veth
from ..errors import InvalidInput, KernelError, NotReady, VpcnetError
from ..ip_addresses import FAMILIES, FAMILY_NAMES, IPV4, of_family
from ..kernel import links, port_sockets, sysctl
from ..kernel.netlink import Netlink
from ..kernel.nft_transactions import NfTables
from ..kernel.port_sockets import Place
from ..pool.model import Lease
from . import flows, inspection, portmap, record, reservations, table
from .holds import Holds
from .index import Index, Published, Share, places
from .mappings import PortMapping, PortRange

log = logging.getLogger("vpcnet")

_TENDING_SECONDS = 2.0


class PublishedPorts:
    """The agent's. Nobody else writes the record or the table."""

    def __init__(self) -> None:
        self._index = Index({})
        self._holds = Holds()
        self._lock = threading.Lock()
        self._in_doubt = False  # the table may differ from the index
        self._compared_at: int | None = None  # the holder's losses when it last agreed with the index
        self._in_use: dict[str, list[Place]] = {}  # by link, what somebody bound while it was not held
        self._tend_at = 0.0

    @cached_property
    def kernel(self) -> NfTables:
        return NfTables()

    def recover(self) -> None:
        """Before the first call. The table may be one that was saved in an earlier boot."""
        self._index = Index(record.read())
        for step in (self.mend, self.tend):
            try:
                step()
            except VpcnetError as error:
                self._in_doubt = True
                log.error("%s", error)

    def publish(self, lease: Lease, wanted: Sequence[PortMapping | PortRange], runtime: str = "") -> None:
        """In place of what led to this link before. `runtime` names one that may bind the ports itself."""
        self.withdraw(lease.link)
        if not wanted:
            return
        _refuse_in_named_pool(lease, wanted[0])
        for each in wanted:
            _refuse_other_family(each.first if isinstance(each, PortRange) else each, lease)
        with self._lock:
            mappings = self._free_ports(lease, wanted)
            reserved = reservations.kinds_reserved(runtime, mappings, lease.families)
            published = Published(
                lease.owner.name, lease.name, lease.addresses, mappings, reserved, time.monotonic_ns()
            )
            share = self._add(lease.link, published)
        # A sender that began before now would go on missing the container.
        _redirect_senders({}, {lease.link: share})

    def withdraw(self, link: str) -> None:
        if link in self._index.by_link:
            with self._lock:
                self._remove(link)

    def take_doubt(self) -> bool:
        """Whether mend() is due. It is so once after each change that failed."""
        with self._lock:
            in_doubt = self._in_doubt
            self._in_doubt = False
        return in_doubt

    def mend(self) -> None:
        """Compare every element, and replace a table that differs."""
        with self._lock:
            for family in FAMILIES:
                self._mend(family)

    def needs_tending(self) -> bool:
        if not self._index.by_link:
            return False
        with self._lock:
            self._holds.check()
        return time.monotonic() >= self._tend_at or self._compared_at not in (None, self._holds.losses)

    def tend(self) -> None:
        """Withdraw the ports of containers that have gone without a call, and restore the others' holds and sysctls."""
        self._tend_at = time.monotonic() + _TENDING_SECONDS
        with self._lock:
            for link in list(self._index.by_link):
                if not veth.exists(link):
                    self._remove(link)
            for link in inspection.closed_to_localhost(self._index.by_link):
                sysctl.write(inspection.localhost_switch(link), "1")
            if self._compared_at != self._holds.losses:
                self._compare_holds()
            for link, in_use in list(self._in_use.items()):
                self._hold(link, in_use)

    def _free_ports(self, lease: Lease, wanted: Sequence[PortMapping | PortRange]) -> tuple[PortMapping, ...]:
        """Refuses a port that another container has, and picks one from each range."""
        of_portmap = portmap.read(self.kernel, lease.families)
        named = tuple(each for each in wanted if isinstance(each, PortMapping))
        for each in named:
            if rival := self._rival(each, lease, of_portmap):
                raise InvalidInput(
                    f"the node's port {each.host_port}/{each.protocol} leads to {rival.name} at {rival.addresses[0]} "
                    "already: choose another"
                )
        picked: list[PortMapping] = []
        own = {(each.protocol, each.host_port) for each in named}
        for choice in (each for each in wanted if isinstance(each, PortRange)):
            for each in choice:
                if (each.protocol, each.host_port) in own or self._rival(each, lease, of_portmap):
                    continue
                if not any(map(port_sockets.is_in_use, places(each, lease.families))):
                    picked.append(each)
                    own.add((each.protocol, each.host_port))
                    break
            else:
                raise InvalidInput(f"cannot publish {choice}, since each of those ports is taken: widen the range")
        return (*named, *picked)

    def _rival(self, mapping: PortMapping, lease: Lease, of_portmap: Index) -> Published | None:
        for link in set(self._index.owners(mapping)):
            if not veth.exists(link):
                self._remove(link)
        for index in (self._index, of_portmap):
            for link in index.owners(mapping):
                if index.by_link[link].container != lease.owner.name:
                    return index.by_link[link]
        return None

    def _add(self, link: str, published: Published) -> Share:
        before = self._index.shares_of(published.container)
        self._index.add(link, published)
        after = self._index.shares_of(published.container)
        to_hold = inspection.to_hold(after[link])
        try:
            if to_hold:
                self._holds.drop(link)  # an agent may have been killed before it recorded them
                _refuse_if_in_use(published, self._holds.take(link, to_hold))
            record.write(link, published)
        except BaseException:
            self._index.remove(link)
            if to_hold:
                self._let_go(link)
            raise
        try:
            self._change_table(published, before, after)
            if IPV4 in published.families:  # only now, behind the table's guard
                sysctl.write(inspection.localhost_switch(link), "1")
        except BaseException:
            with suppress(VpcnetError):
                self._remove(link)
            raise
        return after[link]

    def _remove(self, link: str) -> None:
        """Its ports go on to the container's next link, if that has asked for them too."""
        published = self._index.by_link.get(link)
        if published is None:
            return
        with suppress(KernelError):  # the link is usually gone
            sysctl.write(inspection.localhost_switch(link), "0")
        before = self._index.shares_of(published.container)
        record.delete(link)
        self._index.remove(link)
        after = self._index.shares_of(published.container)
        try:
            self._change_table(published, before, after)
        finally:
            if before[link].to_hold:
                self._let_go(link)
        try:
            for other, share in after.items():
                if share.to_hold != before[other].to_hold:
                    self._hold_anew(other, share)
        except VpcnetError:
            self._compared_at = None
        _redirect_senders(before, after)

    def _change_table(self, changed: Published, before: Mapping[str, Share], after: Mapping[str, Share]) -> None:
        """`before` and `after` are the shares of one container. A family has a table only while it has a link."""
        for family in changed.families:
            ours, count = table.table(family), self._index.links_in[family]
            try:
                if count == 1 and len(after) > len(before):
                    self.kernel.add_table(ours, table.elements(family, after))
                else:
                    self.kernel.change(ours, table.elements(family, before), table.elements(family, after))
                if not count:  # that change has shown it to be ours
                    self.kernel.delete_table(ours)
            except KernelError:  # somebody has changed it
                self._in_doubt = True
                self._mend(family)

    def _mend(self, family: str) -> None:
        ours = table.table(family)
        wanted, found = table.elements(family, self._index.all_shares()), self.kernel.read(ours)
        if not inspection.is_right(family, found, wanted):
            if inspection.is_anothers(family, found):
                words = table.in_words(family)
                raise KernelError(f"the {words} has only somebody else's chains: give their table another name")
            if wanted:
                self.kernel.add_table(ours, wanted, replace=True)
            else:
                self.kernel.delete_table(ours)
            log.info("kernel: %s %s", "set" if wanted else "remove", table.in_words(family))
        # Also when it is right: a reloaded ruleset brings it back as it was, after a gap.
        former = table.destinations(family, found.elements) if found else {}
        flows.forget_misled(family, table.destinations(family, wanted), former)

    def _compare_holds(self) -> None:
        self._compared_at = None
        shares = {link: share for link, share in self._index.all_shares().items() if share.to_hold}
        counts = self._holds.counts() if shares else {}
        losses = self._holds.losses
        for link in counts.keys() - shares.keys():
            self._holds.drop(link)
        for link, share in shares.items():
            if counts.get(link, 0) != len(inspection.to_hold(share)):
                self._hold_anew(link, share)
        self._compared_at = losses

    def _hold_anew(self, link: str, share: Share) -> None:
        self._holds.drop(link)
        self._hold(link, inspection.to_hold(share))

    def _hold(self, link: str, wanted: Sequence[Place]) -> None:
        """For ports that are published already. One that somebody else has is tried again until it is free."""
        in_use = self._holds.take(link, wanted)
        if self._in_use.pop(link, None) is None and in_use:
            name = self._index.by_link[link].name
            log.warning("another program has bound the port %d, which leads to %s", in_use[0].port, name)
        if in_use:
            self._in_use[link] = in_use

    def _let_go(self, link: str) -> None:
        self._in_use.pop(link, None)
        with suppress(NotReady):  # the holder lets go by itself once the link has gone
            self._holds.drop(link)


def _refuse_in_named_pool(lease: Lease, mapping: PortMapping | PortRange) -> None:
    with Netlink() as channel:
        link = links.find(channel, lease.link)
    if link and tables.is_a_named_pools(link.group):
        raise InvalidInput(
            f"cannot publish {mapping}, since the container is in a named pool, and a port of the node would bypass "
            "that pool's security groups: publish none, and call the container at its own address"
        )


def _refuse_other_family(mapping: PortMapping, lease: Lease) -> None:
    if set(mapping.families).isdisjoint(lease.families):
        family = FAMILY_NAMES[mapping.families[0]]
        raise InvalidInput(f"cannot publish {mapping}, since the container has no {family} address: name none")


def _refuse_if_in_use(published: Published, in_use: Sequence[Place]) -> None:
    for each in published.mappings if in_use else ():
        if in_use[0] in places(each, published.families):
            cause = "a program on the node has that port, or a container of another network"
            raise InvalidInput(f"cannot publish {each} ({cause}): choose another port or address")


def _redirect_senders(before: Mapping[str, Share], after: Mapping[str, Share]) -> None:
    """A UDP flow lasts as long as its sender sends. Other protocols begin anew, so they are worth no walk."""
    for family in FAMILIES:
        flows.forget_misled(family, _of_udp(family, after), _of_udp(family, before))


def _of_udp(family: str, shares: Mapping[str, Share]) -> flows.Destinations:
    found = {}
    for share in shares.values():
        address = of_family(share.addresses, family)
        for place, port in share.targets.items():
            if address and (place.protocol, place.family) == ("udp", family):
                found[place] = address, port
    return found
