"""Hosts behind a node's other links: a tunnel's far end, and the guest that has a named lease."""

import fcntl
import struct

from integration.differential.runtimes import BRIDGE_RANGES
from vpclab import layout

NEAR_END = {4: "100.64.0.1", 6: "fd00:64::1"}
FAR_HOST = {4: "172.30.0.10", 6: "fd00:30::10"}
OUTSIDE = {4: layout.OUTSIDE_ADDRESS, 6: layout.OUTSIDE_IPV6_ADDRESS}
# Without a pool, an operator routes a private address to the guest.
PRIVATE_GUEST = {4: "172.29.0.10", 6: "fd00:29::10"}
GUEST_LINK = "guest0"

_FAR_END = {4: "100.64.0.2", 6: "fd00:64::2"}
_FAR_RANGE = {4: "172.30.0.0/24", 6: "fd00:30::/64"}
_GUEST_GATEWAY = {4: "169.254.1.1", 6: "fe80::1"}
_SUBNET = {4: layout.SUBNET_CIDR, 6: layout.SUBNET_IPV6_CIDR}
# The agent must go on reaching EC2 and the metadata service beside a full tunnel.
_SERVICES = "192.0.2.0/24"
_TUNSETIFF, _IFF_TUN, _IFF_NO_PI = 0x400454CA, 0x1, 0x1000


def build_tunnel(twin):
    """The far end of a full tunnel has the outside host's address too, so an answer tells which way a packet took."""
    scenario, node = twin.scenario, twin.node
    node.sh("ip netns add far")
    near, far = twin.places["node"], twin.open_place("far end", "/run/netns/far")
    if scenario.link == "tun":
        ends = _tun(near), _tun(far)
        near.forward(*ends)
        far.forward(*reversed(ends))
    else:
        node.sh("ip link add vpn0 type veth peer name vpn0 netns far")
    # Like a host on a LAN behind the tunnel, the far end offers larger segments than fit. A veth would drop its own.
    mtu = 9001 if scenario.link == "tun" else 1420
    lines = ["ip link set vpn0 mtu 1420 up", f"ip -n far link set vpn0 mtu {mtu} up", "ip -n far link set lo up"]
    for family in scenario.families:
        length = "30" if family == 4 else "64 nodad"
        lines += [
            f"ip address add {NEAR_END[family]}/{length} dev vpn0",
            f"ip -n far address add {_FAR_END[family]}/{length} dev vpn0",
            *(f"ip -n far address add {address[family]} dev lo" for address in (FAR_HOST, OUTSIDE)),
            *(f"ip -{family} {command}" for command in _routing(scenario, family)),
        ]
        if scenario.way_back == "route-back":
            lines.append(f"ip -n far -{family} route add default via {NEAR_END[family]}")
    node.sh(" && ".join(lines))


def _tun(place):
    with place.entered():
        device = open("/dev/net/tun", "r+b", buffering=0)  # noqa: SIM115
        fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", b"vpn0", _IFF_TUN | _IFF_NO_PI))
    return device


def _routing(scenario, family):
    way = "dev vpn0" if scenario.link == "tun" else f"via {_FAR_END[family]} dev vpn0"
    # wg-quick names no priority, so its rules go before all that exist when it starts.
    priority = 99 if scenario.rule == "early-rule" else 32765
    if scenario.tunnel == "main-table":
        return [f"route add {_FAR_RANGE[family]} {way}"]
    if scenario.tunnel == "own-table":
        return [f"route add {_FAR_RANGE[family]} {way} table 200", f"rule add priority {priority} lookup 200"]
    if scenario.tunnel == "wg-quick":
        services = [f"route add {_SERVICES} via {layout.CONTROLLER_ADDRESS} dev eth0"] * (family == 4)
        return [
            *services,
            f"route add default {way} table 51820",
            f"rule add priority {priority - 1} lookup main suppress_prefixlength 0",
            f"rule add priority {priority} not fwmark 51820 lookup 51820",
        ]
    # An exit node, with access to the local networks allowed.
    local = [_SUBNET[family], BRIDGE_RANGES[family], PRIVATE_GUEST[family], *[_SERVICES] * (family == 4)]
    return [
        *(f"route add throw {cidr} table 52" for cidr in local),
        f"route add default {way} table 52",
        "rule add priority 5210 fwmark 0x80000/0xff0000 lookup main",
        "rule add priority 5250 fwmark 0x80000/0xff0000 unreachable",
        "rule add priority 5270 lookup 52",
    ]


def plug_guest(twin):
    lines = [
        "ip netns add guest",
        f"ip link add {GUEST_LINK} up type veth peer name eth0 netns guest",
        "ip netns exec guest sysctl -qw net.ipv6.conf.eth0.accept_dad=0",
        "ip -n guest link set eth0 up",
    ]
    twin.node.sh(" && ".join(lines))
    twin.open_place("guest", "/run/netns/guest")


def address_guest(twin, addresses):
    """As the manual sets a guest up. On our node, the node's side is the agent's work."""
    lines = []
    for family in twin.scenario.families:
        address, gateway = addresses[family], _GUEST_GATEWAY[family]
        lines += [
            f"ip -n guest address add {address} dev eth0",
            f"ip -n guest -{family} route add default via {gateway} dev eth0 onlink",
        ]
        if not twin.is_ours:
            own = f"{gateway}/32 scope link" if family == 4 else f"{gateway}/64"
            lines += [f"ip address add {own} dev {GUEST_LINK}", f"ip route add {address} dev {GUEST_LINK}"]
    twin.node.sh(" && ".join(lines))
