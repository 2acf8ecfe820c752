"""Forget the flows that a change of the table has left going the wrong way. Only a first packet meets its rules."""

from __future__ import annotations

from collections.abc import Mapping

from ..kernel import conntrack, routes
from ..kernel.conntrack import Flow
from ..kernel.netlink import Netlink
from ..kernel.port_sockets import Place
from .mappings import PROTOCOLS

Destinations = Mapping[Place, tuple[str, int]]
_FEW = 32  # searching each entry for more ports than these takes longer than parsing it


def forget_misled(family: str, wanted: Destinations, former: Destinations) -> None:
    """Those that went to a former destination, and those that have missed the wanted one. It walks the kernel's table.

    A connection that a program of the node has answered stays.
    """
    ports = {place.port for place in (*wanted, *former)}
    if not ports:
        return
    with Netlink() as routing:
        own = {each.local for each in routes.addresses(routing, family)}

    def is_misled(flow: Flow) -> bool:
        called = flow.original.destination
        if not (called in own or called.startswith("127.")):
            return False
        place = Place(PROTOCOLS.get(flow.protocol, ""), flow.original.port, family, called)
        reached = flow.reply.source, flow.reply.source_port
        right = _destination(wanted, place)
        if reached != right and reached == _destination(former, place):
            return True
        if right is None:
            return False
        return not flow.was_answered or (place.protocol == "udp" and reached != right)

    conntrack.forget(family, is_misled, [port.to_bytes(2, "big") for port in ports] if len(ports) <= _FEW else [b""])


def _destination(destinations: Destinations, place: Place) -> tuple[str, int] | None:
    return destinations.get(place) or destinations.get(place._replace(address=""))
