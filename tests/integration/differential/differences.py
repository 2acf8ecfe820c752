"""The intended differences. The manual's table names each one, and this file says which probes it concerns."""

import re

from integration.differential.prober import METADATA
from integration.differential.probes import SERVED
from integration.differential.scenarios import RULESET_EVENTS
from vpclab import layout

PAGE = layout.CHECKOUT / "docs/reference/bridge-differences.md"

# What a difference asks of our network in the oracle's place.
AS_THE_PUBLISHED_PORT = "it answers whoever reaches the bridge's published port"
MAY_ANSWER = "it may answer"
MAY_FAIL = "it may fail"
MAY_FAIL_IF_THE_DOCTOR_DOES = "it may fail, and the doctor must not pass then"
BY_THE_VPC = "the host in the VPC or beyond it answers, and no far end of a tunnel"
CLOSED = "it is closed"

_REMOTE = ("outside", "other node")


def _has_full_tunnel(scenario):
    return scenario.tunnel in ("wg-quick", "tailscale")


def _is_own_address(probe):
    return probe.target.at in ("main", "second")


def _own_address(scenario, _moment, probe):
    """The node's containers and guests are in the VPC, or call it as the node."""
    if _is_own_address(probe) and probe.caller == "far end" and scenario.runtime == "docker":
        return MAY_FAIL
    if _is_own_address(probe) and probe.caller not in ("outside", "far end"):
        return AS_THE_PUBLISHED_PORT
    return None


def _no_ipv6_nat(scenario, _moment, probe):
    if probe.family != 6:
        return None
    if _is_own_address(probe) and probe.caller == "outside":
        return MAY_ANSWER
    through_the_tunnel = ("far end", *["outside"] * _has_full_tunnel(scenario))
    if probe.caller in ("web", "peer") and probe.target.owner in through_the_tunnel:
        return MAY_FAIL if scenario.way_back == "no-route-back" else None
    return None


def _metadata(_scenario, _moment, probe):
    return CLOSED if probe.target.owner == METADATA else None


def _firewall(scenario, moment, _probe):
    return MAY_FAIL_IF_THE_DOCTOR_DOES if moment == "during lockdown" and scenario.firewall == "no-firewall" else None


def _gap(scenario, moment, probe):
    is_gap = moment in (f"during {event}" for event in RULESET_EVENTS)
    is_under_a_vpn = _has_full_tunnel(scenario) and probe.caller in ("web", "peer", "guest")
    return MAY_ANSWER if is_gap and is_under_a_vpn and probe.target.owner == "other node" else None


def _dockers_proxy(scenario, _moment, probe):
    is_ours_on_localhost = (probe.target.owner, probe.target.at) == ("web", "localhost")
    return MAY_FAIL if scenario.runtime == "docker" and probe.family == 6 and is_ours_on_localhost else None


def _is_of_the_pool_alone(scenario, name):
    return name == "peer" or (name == "web" and not scenario.is_beside_a_bridge)


def _pool_and_node(scenario, _moment, probe):
    """A container that is on a bridge too may take either way."""
    target = probe.target
    is_by_the_node = target.owner in ("node", "neighbour", "far end") or target.is_published or target.at == "side"
    if not scenario.pool or probe.caller not in ("web", "peer") or not is_by_the_node:
        return None
    return CLOSED if _is_of_the_pool_alone(scenario, probe.caller) else MAY_FAIL


def _pool_and_vpn(scenario, _moment, probe):
    if not scenario.pool:
        return None
    if probe.caller == "far end" and _is_own_address(probe):
        return CLOSED
    if _has_full_tunnel(scenario) and probe.caller in ("web", "peer") and probe.target.owner in _REMOTE:
        return BY_THE_VPC if probe.target.port == SERVED else None
    return None


def _to_a_pool(scenario, moment, probe):
    """The way from a bridge or a guest is theirs to any host of the VPC, which a firewall or a VPN may bar."""
    if not scenario.pool or not probe.ends & {"web", "peer"}:
        return None
    has_firewall = scenario.firewall != "no-firewall" or scenario.runtime == "docker" or moment == "during lockdown"
    is_tunnelled = scenario.tunnel == "wg-quick" and probe.family == 6
    if "guest" in probe.ends and (has_firewall or is_tunnelled):
        return MAY_FAIL
    return MAY_FAIL if probe.caller == "neighbour" and _is_own_address(probe) and is_tunnelled else None


def _pool_and_internet(scenario, _moment, probe):
    """The lab's first subnet has no NAT gateway."""
    is_outbound = probe.caller in ("web", "peer") and probe.target.owner == "outside"
    return MAY_FAIL if scenario.pool and is_outbound and probe.family == 4 else None


def _pools_ports(scenario, _moment, probe):
    return CLOSED if scenario.pool and probe.target.owner == "web" and probe.target.is_published else None


def _taken_ports(scenario, family):
    return bool(scenario.pool) or scenario.runtime == "cni" or (scenario.runtime != "docker" and family == 6)


# Each says what its row asks of a probe, or None.
OF_PROBES = {
    "Own address": _own_address,
    "IPv6 is not translated": _no_ipv6_nat,
    "Metadata service": _metadata,
    "Your own firewall": _firewall,
    "A flushed ruleset": _gap,
    "Docker's proxy": _dockers_proxy,
    "A named pool and the node": _pool_and_node,
    "A named pool and tunnels": _pool_and_vpn,
    "The way to a named pool": _to_a_pool,
    "A named pool and the internet": _pool_and_internet,
    "A named pool's ports": _pools_ports,
}
# Each says whether our network may refuse a port that is taken, where the bridge does not.
OF_PORTS = {"Ports that are taken": _taken_ports}


def rows():
    """The names in the first column of the manual's table, below its heading."""
    return re.findall(r"^\| \**(.+?)\** \|", PAGE.read_text(), re.MULTILINE)[1:]


class Table:
    """Only what the manual lists is allowed for."""

    def __init__(self, scenario):
        assert rows() == [*OF_PROBES, *OF_PORTS], f"the rows of {PAGE.name} and the matchers differ"
        self._scenario = scenario

    def may_refuse_port(self, family):
        return any(matcher(self._scenario, family) for matcher in OF_PORTS.values())

    def allowances(self, moment, probe):
        return {matcher(self._scenario, moment, probe) for matcher in OF_PROBES.values()}
