"""Probe a named pool. Its groups may rightly stop any traffic but that with the node's probes and the VPC's router."""

from __future__ import annotations

import ipaddress
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..errors import VpcnetError
from ..ip_addresses import IPV4, family_of, first
from ..kernel import netns
from . import chain, probe, traffic
from .traffic import Target


@dataclass(frozen=True)
class Outcome:
    addresses: tuple[str, ...]
    reached: tuple[str, ...]  # beyond the node
    silent: tuple[str, ...]


def verify(
    network: probe.Network, subnets: Callable[[], Iterable[str]], others: Sequence[Target], timeout: float
) -> Outcome:
    """`others` are only tried. `subnets` gives the IPv4 CIDRs that the node knows, once the probe has its address."""
    reached: list[str] = []
    silent: list[str] = []
    with (
        netns.throwaway() as inside,
        chain.attached(chain.Runtime([network.plugin_dir], inside), network.conflist) as made,
    ):
        addresses = tuple(first(each["address"]) for each in made["ips"])
        for address in addresses:
            probe.require_way_in(inside, address, timeout)
            routers = _routers(address, subnets())
            due = probe.answering_the_node({"the VPC's router": routers})
            with netns.entered(inside):
                for name, target in due.items():
                    if not probe.reaches(target, timeout):
                        raise VpcnetError(
                            f"the probe at {address} got no answer from {name}, which no security group filters: "
                            "run `vpcnet doctor` on the node, and look at its FORWARD rules"
                        )
                    reached.append(name)
                for target in others:
                    if family_of(target.address) == family_of(address):
                        (reached if traffic.answers(target) else silent).append(str(target))
    return Outcome(addresses, tuple(reached), tuple(silent))


def _routers(address: str, subnets: Iterable[str]) -> list[Target]:
    """That of the address's own subnet, which need not be the node's."""
    if family_of(address) != IPV4:
        return traffic.of_ipv6_subnet(address)
    networks = map(ipaddress.IPv4Network, filter(None, subnets))
    return [Target(str(each[1])) for each in networks if ipaddress.IPv4Address(address) in each]
