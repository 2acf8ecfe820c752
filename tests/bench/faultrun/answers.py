"""Which node's container answers at an address. Each node's containers send with a time to live of their own."""

import json

_LOWEST, _STEP = 80, 10
_ASK = """
import json, select, socket, sys, time
channel, silent, found = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP), set(sys.argv[1:]), {}
for attempt in range(3):
    for address in silent:
        try:
            channel.sendto(bytes([8, 0, 0xF7, 0xFF, 0, 0, 0, 0]), (address, 0))
        except OSError:
            pass
    deadline = time.monotonic() + 0.3
    while silent and select.select([channel], [], [], max(0, deadline - time.monotonic()))[0]:
        packet, (source, _port) = channel.recvfrom(128)
        if packet[20] == 0 and source in silent:
            silent.remove(source)
            found[source] = packet[8]
print(json.dumps(found))
"""


def make_namespaces(node, names: list[str]) -> None:
    """Before their ADD, so that a container's first answer already tells its node, whose name is nodeN."""
    ttl = _LOWEST + _STEP * int(node.name.removeprefix("node"))
    script = f"for name; do ip netns add $name && ip netns exec $name sysctl -q net.ipv4.ip_default_ttl={ttl}; done"
    node.sh(["sh", "-ec", script, "make", *names])


def answering(place, addresses: list[str]) -> dict[str, str]:
    """The node's name for each address that answers a ping from that place."""
    found = json.loads(place.sh(["python3", "-IS", "-c", _ASK, *addresses]))
    return {address: f"node{round((ttl - _LOWEST) / _STEP + 0.4)}" for address, ttl in found.items()}
