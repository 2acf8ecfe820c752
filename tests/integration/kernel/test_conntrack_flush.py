"""A small table of tracked connections is read whole and a large one through filters, to the same effect."""

import socket
import subprocess

import pytest
from vpclab.testing import wait_until

from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import conntrack, sysctl


def tracked():
    return int(sysctl.read("net/netfilter/nf_conntrack_count"))


def send(source, target, port):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.bind((source, 0))
        sender.sendto(b"x", (target, port))


@pytest.mark.parametrize("others", [5, 600])
def test_only_the_connections_of_the_address_are_forgotten(sealed, others):
    rules = "add table t; add chain t c { type filter hook output priority 0; }; add rule t c ct state new"
    subprocess.run(["nft", rules], check=True)
    for port in range(1, others + 1):
        send("127.0.0.2", "127.0.0.3", port)
    send("127.0.0.9", "127.0.0.3", 1)
    send("127.0.0.2", "127.0.0.9", 1)
    assert tracked() == others + 2
    conntrack.flush(["127.0.0.9"])
    wait_until(lambda: tracked() == others, timeout=10)


@pytest.mark.parametrize("zone", ["zone", "original zone"])
def test_a_connection_in_a_zone_is_forgotten_too(sealed, zone):
    chain = "add table t; add chain t c { type filter hook output priority raw; }"
    subprocess.run(["nft", f"{chain}; add rule t c ct {zone} set 7; add rule t c ct state new"], check=True)
    send("127.0.0.9", "127.0.0.3", 1)
    assert tracked() == 1
    conntrack.flush(["127.0.0.9"])
    wait_until(lambda: tracked() == 0, timeout=10)
