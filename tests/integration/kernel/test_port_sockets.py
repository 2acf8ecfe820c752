"""A held port against every way in which a program may bind it, in either order."""

import errno
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import port_sockets
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.port_sockets import Place

PORT = 8080
TYPES = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}
OPTIONS = [(), (socket.SO_REUSEADDR,), (socket.SO_REUSEPORT,), (socket.SO_REUSEADDR, socket.SO_REUSEPORT)]
# An IPv6 socket here takes IPv4 too.
RIVALS = {"ipv4": ["0.0.0.0", "127.0.0.1", "::", "::ffff:127.0.0.1"], "ipv6": ["::", "::1"]}


@pytest.fixture(autouse=True)
def _links(sealed):
    subprocess.run(["sh", "-ec", "ip link set lo up; ip link add web type veth"], check=True)


@contextmanager
def bound_by_a_program(protocol, address, options=(), port=PORT):
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, TYPES[protocol]) as server:
        for option in options:
            server.setsockopt(socket.SOL_SOCKET, option, 1)
        server.bind((address, port))
        yield server


def is_refused(protocol, address, options):
    try:
        with bound_by_a_program(protocol, address, options):
            return False
    except OSError as error:
        return error.errno == errno.EADDRINUSE


@pytest.mark.parametrize("protocol", TYPES)
@pytest.mark.parametrize("family", RIVALS)
def test_whoever_comes_second_is_refused(protocol, family):
    place = Place(protocol, PORT, family, "")
    for address in RIVALS[family]:
        for options in OPTIONS:
            with port_sockets.bound(place, "web"):
                assert is_refused(protocol, address, options), (address, options)
            with bound_by_a_program(protocol, address, options) as server:
                if protocol == "tcp":
                    server.listen()
                assert port_sockets.is_in_use(place), (address, options)


@pytest.mark.parametrize("protocol", TYPES)
def test_a_port_on_one_address_leaves_the_others_free(protocol):
    with port_sockets.bound(Place(protocol, PORT, "ipv4", "127.0.0.2"), "web"):
        refused = [is_refused(protocol, address, ()) for address in ("127.0.0.2", "0.0.0.0", "127.0.0.3", "::1")]
    assert refused == [True, True, False, False]


@pytest.mark.parametrize("protocol", TYPES)
def test_a_held_port_is_closed_to_callers(protocol):
    with port_sockets.bound(Place(protocol, PORT, "ipv4", ""), "web"), socket.socket(type=TYPES[protocol]) as client:
        client.settimeout(10)
        with pytest.raises(ConnectionRefusedError):
            client.connect(("127.0.0.1", PORT))
            client.send(b"hello")
            client.recv(9)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("has_ended", [True, False])
def test_the_connections_of_a_server_that_has_gone_keep_nobody_out_and_weaken_no_hold(options, has_ended):
    with ExitStack() as connection:
        with bound_by_a_program("tcp", "0.0.0.0", options) as server:
            server.listen()
            connection.enter_context(socket.create_connection(("127.0.0.1", PORT)))
            connection.enter_context(server.accept()[0])
        if has_ended:
            connection.close()
        assert is_refused("tcp", "0.0.0.0", ())
        with port_sockets.bound(Place("tcp", PORT, "ipv4", "")):
            assert all(is_refused("tcp", address, each) for address in RIVALS["ipv4"] for each in OPTIONS)
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", PORT), 10)


@pytest.mark.parametrize("protocol", TYPES)
def test_a_socket_of_both_families_is_told_from_one_of_each(protocol):
    place = Place(protocol, PORT, "ipv6", "")
    for addresses, expected in ((["::"], True), (["0.0.0.0"], False), (["::1"], False), (["0.0.0.0", "::1"], False)):
        with ExitStack() as servers:
            for address in addresses:
                server = servers.enter_context(bound_by_a_program(protocol, address))
                if protocol == "tcp":
                    server.listen()
            assert port_sockets.has_dual_stack_owner(place) == expected, addresses
