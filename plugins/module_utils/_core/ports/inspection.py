"""Where the node differs from the record of published ports. Nothing here needs the agent."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress

from ..datapath.linux import veth
from ..errors import KernelError, NotReady
from ..ip_addresses import FAMILIES, IPV4
from ..kernel import port_sockets, sysctl
from ..kernel.nft_transactions import Elements, Found, NfTables
from ..kernel.port_sockets import Place
from . import portmap, record, table
from .holds import Holds
from .index import Index, Published, Share


def of_live_links() -> dict[str, Published]:
    return {link: each for link, each in record.read().items() if veth.exists(link)}


def to_hold(share: Share) -> list[Place]:
    return [place for place in share.to_hold if port_sockets.has_protocol(place.protocol)]


def localhost_switch(link: str) -> str:
    return f"net/ipv4/conf/{link}/route_localnet"


def closed_to_localhost(published: Mapping[str, Published]) -> Iterator[str]:
    for link, each in published.items():
        with suppress(KernelError):  # its container has just ended
            if IPV4 in each.families and sysctl.read(localhost_switch(link)) == "0":
                yield link


def is_anothers(family: str, found: Found | None) -> bool:
    ours = {chain.name for chain in table.table(family).chains}
    return found is not None and bool(found.comments) and ours.isdisjoint(chain.name for chain in found.chains)


def is_right(family: str, found: Found | None, wanted: Elements) -> bool:
    if found is None or is_anothers(family, found):
        return not wanted
    return bool(wanted) and found.has_rules_of(table.table(family)) and found.elements == wanted


def wrong_tables() -> Iterator[str]:
    """In words. The ports of a container that has just ended stay for a moment, which is no fault."""
    recorded = record.read()
    live = {link: each for link, each in recorded.items() if veth.exists(link)}
    with NfTables() as kernel:
        for family in FAMILIES:
            found = kernel.read(table.table(family))
            accepted = (table.elements(family, Index(each).all_shares()) for each in (recorded, live))
            if not any(is_right(family, found, wanted) for wanted in accepted):
                yield table.in_words(family)


def not_held(published: Mapping[str, Published]) -> Iterator[tuple[str, str]]:
    """Each link with a port that others could take or have taken, and why."""
    index = Index(published)
    wanted = {link: len(to_hold(share)) for link, share in index.all_shares().items()}
    if any(wanted.values()):
        cause = "another program has bound it, or the agent has yet to"
        try:
            with closing(Holds()) as holds:
                counts = holds.counts()
        except NotReady:
            counts, cause = {}, "vpcnet-ports.service does not answer"
        yield from ((link, cause) for link, count in wanted.items() if counts.get(link, 0) < count)
    with NfTables() as kernel:
        others = portmap.read(kernel, +index.links_in)
    for other in others.by_link.values():
        for mapping in other.mappings:
            for link in index.owners(mapping):
                if published[link].container != other.container:
                    yield link, f"the plugin portmap leads {mapping.host_port}/{mapping.protocol} to {other.name}"


def removals(*, check: bool) -> list[str]:
    """With the agent stopped, delete our tables. Returns that in words."""
    with NfTables() as kernel:
        present = [family for family in FAMILIES if not is_right(family, kernel.read(table.table(family)), {})]
        if not check:
            for family in present:
                kernel.delete_table(table.table(family))
    return [f"remove {table.in_words(family)}" for family in present]
