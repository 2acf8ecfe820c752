"""Seeded properties of what netavark, Docker and CNI runtimes send: a sound request or our own error, never a crash."""

import copy
import ipaddress
import json
import re
import socket
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from unit.strategies import IDENTIFIERS, INTERFACES, IPV4, IPV6, MACS, documents, seeded, spoiled

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports import index, table
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports.mappings import PortMapping, PortRange
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes import server
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes.cni import capabilities
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes.cni import protocol as cni
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes.docker import calls as docker_calls
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes.docker import protocol as docker
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes.podman import protocol as netavark

often = settings(seeded, max_examples=400)
GATEWAY = "169.254.1.1"
NETWORK = {"name": "vpcnet", "driver": "vpcnet", "internal": False, "ipam_options": {"driver": "none"}, "subnets": None}
SETUP = {
    "container_id": "c1",
    "container_name": "web",
    "network": NETWORK,
    "network_options": {"interface_name": "eth0", "static_ips": ["10.0.0.9"], "static_mac": None, "options": None},
    "port_mappings": [{"host_ip": "", "host_port": 8080, "container_port": 80, "protocol": "tcp,udp", "range": 2}],
}
BINDING = {"Proto": 6, "Port": 80, "HostIP": "127.0.0.1", "HostPort": 8080, "HostPortEnd": 8080}
OF_DOCKER = {
    "IpamDriver.RequestPool": {"Pool": "0.0.0.0/0", "Options": {"vpcnet.network": "vpcnet"}, "V6": False},
    "IpamDriver.RequestAddress": {"PoolID": "vpcnet", "Address": "10.0.0.9", "Options": None},
    "IpamDriver.ReleaseAddress": {"PoolID": "vpcnet", "Address": "10.0.0.9"},
    "NetworkDriver.CreateNetwork": {
        "NetworkID": "n1",
        "IPv4Data": [{"Pool": "0.0.0.0/0"}],
        "Options": {"com.docker.network.generic": {}},
    },
    "NetworkDriver.CreateEndpoint": {"EndpointID": "e1", "Interface": {"Address": "10.0.0.9/32"}, "Options": {}},
    "NetworkDriver.Join": {"EndpointID": "e1", "SandboxKey": "/run/docker/netns/1"},
    "NetworkDriver.ProgramExternalConnectivity": {
        "EndpointID": "e1",
        "Options": {"com.docker.network.portmap": [BINDING]},
    },
    "NetworkDriver.DeleteEndpoint": {"EndpointID": "e1"},
}
MAPPING = {"hostPort": 8080, "containerPort": 80, "protocol": "tcp", "hostIP": "10.0.0.4"}
OF_CNI = {"cniVersion": "1.0.0", "name": "vpcnet", "runtimeConfig": {"portMappings": [MAPPING], "ips": ["10.0.0.9/20"]}}
AWKWARD = st.sampled_from(
    [0, -1, 65535, 65536, 10**30, True, "udp", "a/b", "x" * 300, "::1", "1.2.3.4 }", "10.0.0.1/33"]
)

PROTOCOLS = {"tcp": 6, "udp": 17, "sctp": 132}
PORTS = st.integers(1, 65535)
VALID_MAPPINGS = st.lists(
    st.builds(PortMapping, st.sampled_from(sorted(PROTOCOLS)), PORTS, st.just("") | IPV4 | IPV6, PORTS),
    max_size=3,
    unique_by=lambda each: (each.protocol, each.host_port),
).map(lambda found: tuple(sorted(found)))
VALID_ADDRESSES = st.tuples() | st.tuples(IPV4 | IPV6) | st.tuples(IPV4, IPV6)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@st.composite
def with_one_value_changed(draw, original):
    document = copy.deepcopy(original)
    every = list(places(document))
    holder, key = every[draw(st.integers(0, len(every) - 1))]
    holder[key] = draw(AWKWARD | documents())
    return json.dumps(document).encode()


def like(original):
    return with_one_value_changed(original) | spoiled(json.dumps(original).encode()) | st.binary(max_size=20)


def unless_refused(parse, *arguments):
    try:
        return parse(*arguments)
    except InvalidInput as error:
        assert 0 < len(json.loads(json.dumps(docker.error_result(error)))["Err"]) < 400
        return None


def check_what_reaches_the_kernel(addresses, mappings):
    assert all(str(ipaddress.ip_address(address)) == address for address in addresses if address)
    mappings = [each.first if isinstance(each, PortRange) else each for each in mappings]
    shares = index.shares({"link": index.Published("c1", "web", ("10.0.0.9", "2001:db8::9"), tuple(mappings))})
    for family, address in (("ipv4", "10.0.0.9"), ("ipv6", "2001:db8::9")):
        wanted = {place: (address, port) for place, port in shares["link"].targets.items() if place.family == family}
        assert table.destinations(family, table.elements(family, shares)) == wanted
    assert all(0 < port < 65536 for each in mappings for port in (each.host_port, each.container_port))


def test_the_unspoiled_requests_mean_what_the_runtimes_mean():
    setup = netavark.parse_setup(json.dumps(SETUP).encode())
    assert (setup.owner, setup.name, setup.chosen) == (Owner("c1", "vpcnet", "eth0"), "web", ("10.0.0.9",))
    assert list(map(str, setup.ports)) == ["8080:80/tcp", "8081:81/tcp", "8080:80/udp", "8081:81/udp"]
    parsed = [docker.parse_request(method, json.dumps(body).encode(), GATEWAY) for method, body in OF_DOCKER.items()]
    assert parsed[1] == docker.RequestAddress("vpcnet", "10.0.0.9")
    assert list(map(str, parsed[6].ports)) == ["127.0.0.1:8080:80/tcp"]


@pytest.mark.parametrize("address", ["", "10.0.0.9"])
def test_docker_29_names_the_container_that_asks_for_an_address(address):
    body = {"PoolID": "vpcnet", "Address": address, "Options": {"com.docker.network.endpoint.name": "shop-db-1"}}
    parsed = docker.parse_request("IpamDriver.RequestAddress", json.dumps(body).encode(), GATEWAY)
    assert parsed == docker.RequestAddress("vpcnet", address, container="shop-db-1")


@often
@given(like(SETUP))
def test_any_setup_is_refused_or_names_one_owner_and_can_be_torn_down(data):
    if setup := unless_refused(netavark.parse_setup, data):
        assert str(setup.owner).count("/") == 2 and len(str(setup.owner)) < 255 and setup.name.isprintable()
        assert netavark.parse_teardown(data) == setup.owner
        check_what_reaches_the_kernel(setup.chosen, setup.ports)
    unless_refused(netavark.parse_teardown, data)


@seeded
@given(IDENTIFIERS, IDENTIFIERS, INTERFACES, IDENTIFIERS, VALID_ADDRESSES, st.none() | MACS, VALID_MAPPINGS)
def test_a_valid_setup_is_accepted_with_its_values(container, network, ifname, name, addresses, mac, mappings):
    request = {
        "container_id": container,
        "container_name": name,
        "network": NETWORK | {"name": network},
        "network_options": {"interface_name": ifname, "static_ips": addresses, "static_mac": mac},
        "port_mappings": [
            {
                "protocol": each.protocol,
                "host_ip": each.host_address,
                "host_port": each.host_port,
                "container_port": each.container_port,
                "range": 1,
            }
            for each in mappings
        ],
    }
    data, owner = json.dumps(request).encode(), Owner(container, network, ifname)
    assert netavark.parse_setup(data) == netavark.Setup(owner, name, addresses, mac or "", mappings)
    assert netavark.parse_teardown(data) == owner


@seeded
@given(like(NETWORK))
def test_any_network_is_refused_or_is_stored_as_one_that_is_accepted_again(data):
    if network := unless_refused(netavark.created, data):
        assert netavark.created(json.dumps(network).encode()) == network


@seeded
@given(IDENTIFIERS, st.booleans(), st.sampled_from([None, {}, {"driver": "none"}]), documents())
def test_a_valid_network_is_stored_as_it_came_but_for_addresses_and_names(name, dns, ipam, labels):
    network = NETWORK | {"name": name, "dns_enabled": dns, "ipam_options": ipam, "labels": labels}
    stored = network | {"dns_enabled": False, "ipam_options": {"driver": "none"}}
    assert netavark.created(json.dumps(network).encode()) == stored


@pytest.mark.parametrize("method", OF_DOCKER)
@settings(seeded, max_examples=150)
@given(st.data())
def test_any_call_of_dockers_is_refused_or_sound(method, data):
    if request := unless_refused(docker.parse_request, method, data.draw(like(OF_DOCKER[method])), GATEWAY):
        assert re.fullmatch(r"[\w.-]{1,100}", getattr(request, "endpoint", getattr(request, "network", "none")))
        check_what_reaches_the_kernel([getattr(request, "address", "")], getattr(request, "ports", ()))


@seeded
@given(IDENTIFIERS, IDENTIFIERS, IPV4, MACS, VALID_MAPPINGS)
def test_each_valid_call_of_dockers_is_accepted_with_its_values(network, endpoint, address, mac, mappings):
    bindings = [
        {
            "Proto": PROTOCOLS[each.protocol],
            "HostIP": each.host_address,
            "HostPort": each.host_port,
            "HostPortEnd": each.host_port,
            "Port": each.container_port,
        }
        for each in mappings
    ]
    calls = {
        "RequestPool": ({"Options": {"vpcnet.network": network}}, docker.RequestPool(network)),
        "RequestAddress": ({"PoolID": network, "Address": address}, docker.RequestAddress(network, address)),
        "ReleaseAddress": ({"PoolID": network, "Address": address}, docker.ReleaseAddress(address)),
        "CreateNetwork": ({"NetworkID": network}, docker.CreateNetwork(network)),
        "CreateEndpoint": (
            {"EndpointID": endpoint, "Interface": {"Address": f"{address}/32", "MacAddress": mac}},
            docker.CreateEndpoint(endpoint, address, mac),
        ),
        "Join": ({"EndpointID": endpoint, "SandboxKey": f"/run/{network}"}, docker.Join(endpoint, f"/run/{network}")),
        "ProgramExternalConnectivity": (
            {"EndpointID": endpoint, "Options": {"com.docker.network.portmap": bindings}},
            docker.PublishPorts(endpoint, mappings),
        ),
        "DeleteEndpoint": ({"EndpointID": endpoint}, docker.DeleteEndpoint(endpoint)),
    }
    for method, usual in OF_DOCKER.items():
        changed, request = calls[method.partition(".")[2]]
        assert docker.parse_request(method, json.dumps(usual | changed).encode(), GATEWAY) == request


@often
@given(with_one_value_changed(OF_CNI))
def test_any_capabilities_of_a_cni_runtime_are_refused_or_sound(data):
    try:
        request = cni.parse_request({"CNI_COMMAND": "DEL", "CNI_CONTAINERID": "c1", "CNI_IFNAME": "eth0"}, data)
    except cni.CniError:
        return
    addresses = unless_refused(capabilities.chosen_addresses, request) or ()
    check_what_reaches_the_kernel(addresses, unless_refused(capabilities.published_ports, request) or ())


@seeded
@given(VALID_ADDRESSES, st.sampled_from(["", "/20"]), VALID_MAPPINGS)
def test_valid_capabilities_of_a_cni_runtime_are_accepted_with_their_values(addresses, length, mappings):
    listed = [
        {
            "protocol": each.protocol,
            "hostIP": each.host_address,
            "hostPort": each.host_port,
            "containerPort": each.container_port,
        }
        for each in mappings
    ]
    config = OF_CNI | {"runtimeConfig": {"portMappings": listed, "ips": [each + length for each in addresses]}}
    variables = {"CNI_COMMAND": "DEL", "CNI_CONTAINERID": "c1", "CNI_IFNAME": "eth0"}
    request = cni.parse_request(variables, json.dumps(config).encode())
    assert (capabilities.chosen_addresses(request), capabilities.published_ports(request)) == (addresses, mappings)


class Root(server.Caller):
    def require_root(self):
        pass


def over_http(*parts):
    """The status of the answer, and the calls that the driver was given."""
    calls = []

    def handle(call):
        calls.append((call.method, call.body))
        call.reply({})

    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)  # so that each part arrives by itself
    with ours, theirs:
        serving = threading.Thread(target=docker_calls.answer, args=(handle, Root(theirs)))
        serving.start()
        for part in filter(None, parts):
            ours.send(part)
        ours.shutdown(socket.SHUT_WR)
        head, body = ours.recv(1 << 16).split(b"\r\n\r\n")
        serving.join()
    assert f"Content-Length: {len(body)}\r\n".encode() in head and bool(calls) != ("Err" in json.loads(body))
    return int(head.split()[1]), calls


def posted(body):
    return b"POST /NetworkDriver.Join HTTP/1.1\r\nHost: \r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


@seeded
@given(st.binary() | spoiled(b"\r\n\r\n"), st.integers(0, 100))
def test_a_body_crosses_dockers_socket_unchanged_however_it_is_cut(body, cut):
    assert over_http(posted(body)[:cut], posted(body)[cut:]) == (200, [("NetworkDriver.Join", body)])


@often
@given(st.binary() | spoiled(posted(b"{}")))
def test_any_bytes_on_dockers_socket_are_a_call_or_a_bad_request(data):
    status, calls = over_http(data)
    assert status == (200 if calls else 400)
    assert all(method.encode() in data and body in data for method, body in calls)


def test_endless_headers_and_a_body_in_chunks_are_refused():
    assert over_http(b"POST /Plugin.Activate HTTP/1.1\r\n", *[b"a" * 40000] * 2) == (400, [])
    assert over_http(b"POST /Plugin.Activate HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n") == (400, [])
