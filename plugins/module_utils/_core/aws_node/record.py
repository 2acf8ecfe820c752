"""What a takeover remembers of aws-node: for later plays, and for the way back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from .. import paths, stored_files
from ..errors import InvalidInput
from ..files import write_atomically

# The pool has the pods, and aws-node's rules are still there; they are gone; the agent has been stopped for a
# handback; aws-node has all that it needs on the node.
ADOPTED, TAKEN_OVER, STOPPED, HANDED_BACK = PHASES = ("adopted", "taken over", "stopped", "handed back")
_OUR_NETWORK = "vpcnet"


@dataclass(frozen=True)
class Takeover:
    phase: str
    network: str
    link_prefix: str
    chained_plugins: Sequence[Mapping[str, Any]] = ()
    firewall: Mapping[str, str] = field(default_factory=dict)  # aws-node's rules, by program and table
    addresses: Sequence[str] = ()  # those that aws-node has rules for, also of pods that have ended
    service_cidrs: Sequence[str] = ()  # those that its rules sent by the main table


def load() -> Takeover | None:
    return stored_files.read(paths.TAKEOVER, _parse, "delete it, and drain the node before you change its network")


def save(takeover: Takeover) -> None:
    write_atomically(paths.TAKEOVER, stored_files.render(asdict(takeover), indent=2).encode(), 0o600)


def network_variables(given: Mapping[str, Any], takeover: Takeover | None) -> Mapping[str, Any]:
    """The role cni's variables as they hold on this node.

    The runtime's cached results and portmap's rules go by the network's name, so that name and those plugins stay.
    """
    if takeover is None:
        return given
    if given.get("network_name") not in (None, _OUR_NETWORK, takeover.network):
        raise InvalidInput(
            f"vpcnet_network_name is {given['network_name']}, but a node that is taken over keeps aws-node's name "
            f"{takeover.network}, or its pods could not be ended: leave the variable out"
        )
    if given.get("cni_state") == "staged":
        raise InvalidInput("vpcnet_cni_state is staged, but a node that is taken over has no other network: use active")
    own = given.get("chained_plugins") or []
    replaced = {plugin.get("type") for plugin in own}
    chained = [*(plugin for plugin in takeover.chained_plugins if plugin.get("type") not in replaced), *own]
    # Only the takeover itself moves a conflist aside. One that turns up later may be that of an aws-node that is back.
    take_over = given.get("take_over") or takeover.phase == ADOPTED
    return {**given, "network_name": takeover.network, "chained_plugins": chained, "take_over": take_over}


def for_this_node(given: Mapping[str, Any]) -> Mapping[str, Any]:
    return network_variables(given, load())


def refuse_if_leaving() -> None:
    if (takeover := load()) and takeover.phase in (STOPPED, HANDED_BACK):
        raise InvalidInput("this node is half handed back to aws-node: run vpcnet.cni.handback or vpcnet.cni.takeover")


def _parse(document: Any) -> Takeover:
    if document["phase"] not in PHASES:
        raise ValueError(f"there is no phase {document['phase']!r}")
    return Takeover(
        document["phase"],
        str(document["network"]),
        str(document["link_prefix"]),
        [dict(each) for each in document["chained_plugins"]],
        dict(document["firewall"]),
        list(document["addresses"]),
        list(document.get("service_cidrs", ())),
    )
