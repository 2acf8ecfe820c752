"""Containers, and packets that are put on a link or seen there, for the host in a sealed namespace."""

import socket
import struct
from dataclasses import replace

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.model import alias_of
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ip_addresses import packed, unpacked
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import links, netns
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.netlink import Netlink
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import container_link
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Lease, Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning.settings import Tuning

IPV4, IPV6, EVERY_PROTOCOL = 0x0800, 0x86DD, 3


def start(host, stack, name, addresses, guards):
    """Returns the descriptor of the container's namespace, which lasts as long as `stack`."""
    namespace = stack.enter_context(netns.throwaway())
    lease = Lease("container", Owner(name, "vpcnet", "eth0"), addresses, 0.0, f"vpcn-{name}")
    host.store.update(lambda node: replace(node, leases={**node.leases, lease.address: lease}))
    with Netlink() as channel:
        made = container_link.make(channel, lease, namespace, Tuning(), 1500, guards)
        links.change(channel, made.host_end, alias=alias_of(lease.owner))
    return namespace


def ether_type(address):
    return IPV6 if ":" in address else IPV4


def family(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def checksum(data):
    total = sum(word for (word,) in struct.iter_unpack("!H", data + bytes(len(data) % 2)))
    return struct.pack("!H", 0xFFFF - total % 0xFFFF)


def ip_packet(source, destination, protocol, payload, options=b"", fragment=0):
    addresses = packed(source) + packed(destination)
    if ":" in source:
        return struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64) + addresses + payload
    length = 20 + len(options)
    start = struct.pack("!BBHHHBB", 0x40 | length // 4, 0, length + len(payload), 1, fragment, 64, protocol)
    return start + checksum(start + addresses + options) + addresses + options + payload


def udp_packet(source, destination, ports, payload):
    length = 8 + len(payload)
    start = struct.pack("!HHH", *ports, length)
    pseudo = packed(source) + packed(destination) + struct.pack("!HH", socket.IPPROTO_UDP, length)
    return ip_packet(source, destination, socket.IPPROTO_UDP, start + checksum(pseudo + start + payload) + payload)


def sniffer(protocol=EVERY_PROTOCOL):
    """With one protocol, it sees a frame only after the link's filters."""
    return socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(protocol))


def departure(listener, token, seconds):
    """The link and the source with which the packet that has this token leaves the node, or None."""
    listener.settimeout(seconds)
    try:
        while True:
            data, (link, protocol, kind, *_rest) = listener.recvfrom(2048)
            is_udp = data[9] == socket.IPPROTO_UDP if protocol == IPV4 else data[6] == socket.IPPROTO_UDP
            if kind == socket.PACKET_OUTGOING and is_udp and token in data:
                return link, unpacked(data[12:16] if protocol == IPV4 else data[8:24])
    except TimeoutError:
        return None
