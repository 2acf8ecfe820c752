"""The instance's IPv4 addresses that are neither the node's first nor the pool's."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ..ec2 import metadata
from ..errors import VpcnetError
from ..ip_addresses import IPV4, order
from ..kernel import routes
from ..kernel.netlink import Netlink
from .metadata_filter import program as metadata_filter


def listed() -> list[str]:
    """As the metadata service has them. A host that has none, as where an image is built, has no such address."""
    try:
        primary = metadata.primary_mac()
    except VpcnetError:
        return []
    pools = {}
    with suppress(OSError, ValueError, LookupError, TypeError):  # the agent writes it anew
        pools = metadata_filter.read_enis()
    found = []
    for mac in metadata_filter.visible(pools, None, metadata.macs()):
        addresses = metadata.addresses_of(mac)
        found += metadata_filter.visible(pools, mac, addresses[1:] if mac == primary else addresses)
    return sorted(found, key=order)


def without_link(addresses: Iterable[str]) -> list[str]:
    with Netlink() as channel:
        on_links = {each.local for each in routes.addresses(channel, IPV4)}
    return [address for address in addresses if address not in on_links]
