"""What a node shows of aws-node's settings. aws-node stores none, so most are read from what it has set up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...codec import Codec
from ...datapath.linux import routing
from ...ip_addresses import within
from ...kernel.links import by_mac
from ...node import aws_node
from .. import their_firewall
from ..survey import Survey
from ..their_firewall import Translation

JUMBO = 9001  # aws-node's default and largest MTU, and the one that a VPC's DHCP gives
_SMALLEST_MTU = 576
# The rest of its environment may hold credentials, and stays on the node.
_SETTINGS = (
    *("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "ENABLE_SUBNET_DISCOVERY", "ENABLE_PREFIX_DELEGATION"),
    *("ADDITIONAL_ENI_TAGS", "CLUSTER_NAME", "IP_COOLDOWN_PERIOD", "MAX_ENI"),
    *("WARM_IP_TARGET", "MINIMUM_IP_TARGET", "WARM_ENI_TARGET", "WARM_PREFIX_TARGET"),
)


@dataclass(frozen=True)
class Evidence:
    mtus: Mapping[str, int]  # of each ENI whose link is up
    pod_mtu: int | None
    translation: Translation | None
    vpc_cidrs: Sequence[str]
    service_cidrs: Sequence[str] = ()
    enis_with_pods: Sequence[str] = ()
    environment: Mapping[str, str] | None = None  # only while aws-node runs


CODEC = Codec([Evidence, Translation])  # for its way to the controller


def gather(found: Survey, vpc_cidrs: Sequence[str]) -> Evidence:
    links = by_mac(routing.node_links().values())
    return Evidence(
        {eni.id: links[eni.mac].mtu for eni in found.enis if eni.mac in links and links[eni.mac].up},
        _pod_mtu(found),
        their_firewall.translation(found.takeover.firewall),
        tuple(vpc_cidrs),
        tuple(found.takeover.service_cidrs),
        tuple(eni.id for eni in found.enis if any(within(pod.lease.address, eni.cidrs) for pod in found.pods)),
        _environment(),
    )


def _pod_mtu(found: Survey) -> int | None:
    """The conflist says what the next pod would have got. Without it, the newest pod stands in."""
    written = str(found.conflist.conflist.plugins[0].get("mtu", "")) if found.conflist else ""
    if written.isdecimal():
        return min(max(int(written), _SMALLEST_MTU), JUMBO)
    newest = max(found.pods, key=lambda pod: pod.link.index, default=None)
    return newest.link.mtu if newest else None


def _environment() -> dict[str, str] | None:
    for process in aws_node.processes():
        with suppress(OSError):  # it has just ended
            entries = (process / "environ").read_bytes().decode(errors="replace").split("\0")
            pairs = (entry.partition("=") for entry in entries)
            return {name: value for name, _equals, value in pairs if name in _SETTINGS}
    return None
