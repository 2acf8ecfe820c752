"""Netlink's bytes, written here from the kernel's headers, against what we make of them with pyroute2."""

import gc
import os
import socket
import struct

from hypothesis import given
from hypothesis import strategies as st
from unit.strategies import seeded, spoiled

from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import links, netlink, routes
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Route

NAMES = st.binary(min_size=1, max_size=15).filter(lambda name: b"\0" not in name)


def padded(data):
    return data + bytes(-len(data) % 4)


def message(kind, body):
    return struct.pack("=IH10x", 16 + len(body), kind) + body


def attribute(kind, value):
    return padded(struct.pack("=HH", 4 + len(value), kind) + value)


def number(kind, value):
    return attribute(kind, struct.pack("=I", value))


def odd_attributes(besides):
    """Any bytes under any other number, known to pyroute2 or not, and with any flags."""
    kinds = st.integers(0, 90).filter(lambda kind: kind not in besides)
    flags = st.sampled_from([0, 0x4000, 0x8000])
    one = st.builds(lambda kind, flag, value: attribute(kind | flag, value), kinds, flags, st.binary(max_size=24))
    return st.lists(one, max_size=12).map(b"".join)


@seeded
@given(st.lists(st.tuples(st.integers(0, 0xFFFF), st.binary(max_size=9))))
def test_messages_are_split_at_their_padding(sent):
    datagram = b"".join(padded(message(kind, body)) for kind, body in sent)
    assert [(header["type"], data[16:]) for header, data in netlink.split(datagram)] == sent


@seeded
@given(st.binary(max_size=80) | spoiled(bytes(48)))
def test_splitting_ends_on_any_bytes_and_invents_none(datagram):
    parts = [data for _header, data in netlink.split(datagram)]
    assert sum(map(len, parts)) <= len(datagram) and all(part in datagram for part in parts)


@seeded
@given(NAMES, NAMES, st.binary(max_size=32), odd_attributes(besides={1, 3, 4, 13, 20, 27, 28, 29, 47}))
def test_a_link_is_read_whatever_its_name_its_address_and_its_other_attributes(name, alias, address, odd):
    body = struct.pack("=BxHiII", 0, 1, 7, 0x201, 0) + odd
    body += attribute(3, name + b"\0") + attribute(1, address) + number(4, 9001) + number(13, 500)
    body += attribute(20, alias + b"\0") + number(47, 2)
    assert links.parse(message(16, body)) == links.Link(
        7, os.fsdecode(name), address.hex(":"), 9001, 500, True, False, True, os.fsdecode(alias), had_carrier=True
    )


@seeded
@given(odd_attributes(besides={1, 4, 5, 6, 15}))
def test_a_route_is_read_whatever_its_other_attributes(odd):
    body = struct.pack("=BBBBBBBBI", socket.AF_INET, 24, 0, 0, 252, 186, 0, 1, 0) + odd
    body += number(15, 70000) + attribute(1, bytes([10, 1, 2, 0])) + attribute(5, bytes([10, 0, 0, 1]))
    body += number(4, 3) + number(6, 20)
    assert routes.parse_route(message(24, body)) == Route(70000, "10.1.2.0/24", 3, "10.0.0.1", 20, protocol=186)


def test_parsing_a_link_leaves_nothing_for_the_garbage_collector():
    data = message(16, bytes(16) + attribute(3, b"eth0\0") + number(4, 9001) + number(27, 0))
    links.parse(data)  # imports pyroute2
    gc.collect()
    gc.disable()
    try:
        links.parse(data)
        assert gc.collect() == 0
    finally:
        gc.enable()
