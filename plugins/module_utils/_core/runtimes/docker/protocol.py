"""The requests and answers of Docker's remote network and IPAM drivers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Union

from ... import messages
from ...errors import InvalidInput
from ...ip_addresses import IPV4, IPV6, address_at, of_family, order, single
from ...messages import field, identifier, items
from ...node import pool_choice
from ...pool.option_types import parse_chosen_addresses
from . import ports

DRIVER = "vpcnet"
ACTIVATE = "Plugin.Activate"
# Docker takes --ip only on a network with a subnet. This one admits whatever CIDRs the VPC has or gains.
ANY_ADDRESS = "0.0.0.0/0"
# An option of our IPAM driver. Its value becomes the pool's id, since no call of Docker's names the network.
NETWORK_OPTION = "vpcnet.network"
# How the pool's id begins for every network that a user has made with that driver.
USERS_POOL = "of-a-users-own-network"

# An endpoint's option. Docker 26 forgets a stopped container's MAC when that is connected again, but keeps this.
MAC_OPTION = "vpcnet.mac"

NO_INFO: Mapping[str, Any] = {"Value": {}}

_SYSCTLS_KEY = "com.docker.network.endpoint.sysctls"
_IPV4_KEY = "com.docker.network.enable_ipv4"
_IFNAME_KEY = "com.docker.network.endpoint.ifname"
_GATEWAY_KEY = "com.docker.network.gateway"
_NAME_KEY = "com.docker.network.endpoint.name"
_USERS_ID = re.compile(rf"{USERS_POOL}\.([\w-]*)\.([0-9a-f]*)")
_DOCKERS_OWN = "com.docker."
_VIA_GATEWAY, _ON_LINK = 0, 1
_STAND_INS = range(order("169.254.2.0"), order("169.254.128.0"))  # link-local, and clear of AWS's own services
_OWN_NETWORK = f"create the network with --driver {DRIVER} --ipam-driver {DRIVER} --subnet {ANY_ADDRESS}"
_NO_IPV6 = f"a network of the driver {DRIVER} cannot have --ipv6: vpcnet_ip_families decides that"
_FIXED_ANSWERS: dict[str, dict[str, Any]] = {
    ACTIVATE: {"Implements": ["NetworkDriver", "IpamDriver"]},
    "NetworkDriver.GetCapabilities": {"Scope": "local", "ConnectivityScope": "global"},
    "NetworkDriver.DiscoverNew": {},
    "NetworkDriver.DiscoverDelete": {},
    "NetworkDriver.Leave": {},
    "IpamDriver.GetCapabilities": {"RequiresMACAddress": False, "RequiresRequestReplay": False},
    "IpamDriver.GetDefaultAddressSpaces": {"LocalDefaultAddressSpace": DRIVER, "GlobalDefaultAddressSpace": DRIVER},
}


class UnknownMethod(InvalidInput):
    """Docker takes this to mean that the driver does without the call."""


@dataclass(frozen=True)
class Answered:
    """A call that needs nothing of the node."""

    answer: Mapping[str, Any]


@dataclass(frozen=True)
class UsersId:
    """The rest of such an id, which users_pools.py explains."""

    pool: str = ""
    key: str = ""

    def __str__(self) -> str:
        return ".".join((USERS_POOL, self.pool, self.key)) if self.pool or self.key else USERS_POOL


@dataclass(frozen=True)
class RequestPool:
    network: str  # the name of one of ours, or USERS_POOL
    pool: str = ""  # the one that its IPAM options name


@dataclass(frozen=True)
class ReleasePool:
    of_user: UsersId


@dataclass(frozen=True)
class CreateNetwork:
    network: str  # its id
    pool: str = ""  # the one that its own options name
    gateway: str = ""  # empty on a network without an IPAM driver


@dataclass(frozen=True)
class DeleteNetwork:
    network: str


@dataclass(frozen=True)
class RequestAddress:
    network: str
    address: str
    of_user: UsersId = UsersId()
    container: str = ""  # its name, from Docker 29


@dataclass(frozen=True)
class ReleaseAddress:
    address: str


@dataclass(frozen=True)
class CreateEndpoint:
    endpoint: str
    address: str  # from RequestAddress; empty on a network without an IPAM driver
    mac: str
    network: str = ""  # its id
    kept_mac: str = ""  # for one that Docker gives none
    own_sysctls: tuple[str, ...] = ()  # the keys of those that Docker sets on its link, with IFNAME in either case


@dataclass(frozen=True)
class Join:
    endpoint: str
    namespace: str  # its path, where it is yet to appear
    network: str = ""


@dataclass(frozen=True)
class EndpointInfo:
    endpoint: str


@dataclass(frozen=True)
class PublishPorts:
    endpoint: str
    ports: ports.Wanted  # none withdraws them


@dataclass(frozen=True)
class DeleteEndpoint:
    endpoint: str


Request = Union[
    Answered,
    RequestPool,
    ReleasePool,
    CreateNetwork,
    DeleteNetwork,
    RequestAddress,
    ReleaseAddress,
    CreateEndpoint,
    Join,
    EndpointInfo,
    PublishPorts,
    DeleteEndpoint,
]


def parse_request(method: str, data: bytes, gateway: str) -> Request:
    if method in _FIXED_ANSWERS:
        return Answered(_FIXED_ANSWERS[method])
    if not data:
        raise InvalidInput("Docker repeated a call without its content, as it does after a broken one: try again")
    body = messages.decode(data, "Docker's request", "this socket is for Docker to call")
    driver, _, verb = method.partition(".")
    found = None
    if driver == "IpamDriver":
        found = _of_ipam(verb, body, gateway)
    elif driver == "NetworkDriver":
        found = _of_network(verb, body)
    if found is None:
        raise UnknownMethod(f"the driver has no method {method!r:.60}")
    return found


def ipv4_of(addresses: Sequence[str]) -> str:
    """Docker gives no gateway and no ports to a container without IPv4, so that one gets an address with no use."""
    return of_family(addresses, IPV4) or address_at(_STAND_INS[order(addresses[0]) % len(_STAND_INS)])


def pool_result(pool_id: str, gateway: str) -> dict[str, Any]:
    return {"PoolID": pool_id, "Pool": ANY_ADDRESS, "Data": {_GATEWAY_KEY: single(gateway)}}


def address_result(addresses: Sequence[str]) -> dict[str, Any]:
    return {"Address": single(ipv4_of(addresses))}


def endpoint_result(request: CreateEndpoint, addresses: Sequence[str], mac: str) -> dict[str, Any]:
    """Docker refuses to be told what it has said itself.

    It takes an IPv6 address from here even on a network without IPv6, which could not get that while in use.
    """
    ipv6 = of_family(addresses, IPV6)
    interface = {
        "Address": "" if request.address else single(ipv4_of(addresses)),
        "MacAddress": "" if request.mac else mac,
    }
    if ipv6:
        interface["AddressIPv6"] = single(ipv6)
    return {"Interface": interface}


def join_result(link: str, gateway: str, ipv6_gateway: str, vpc_cidrs: Iterable[str]) -> dict[str, Any]:
    """A container with two networks may get its default route from the other, so the VPC has routes of its own."""
    routes = [{"Destination": single(each), "RouteType": _ON_LINK} for each in (gateway, ipv6_gateway) if each]
    routes += [{"Destination": cidr, "RouteType": _VIA_GATEWAY, "NextHop": gateway} for cidr in vpc_cidrs]
    gateways = {"Gateway": gateway}
    if ipv6_gateway:
        gateways["GatewayIPv6"] = ipv6_gateway
    return {"InterfaceName": {"SrcName": link, "DstPrefix": "eth"}, **gateways, "StaticRoutes": routes}


def error_result(error: Exception) -> dict[str, Any]:
    return {"Err": str(error)}


def _of_ipam(verb: str, body: Mapping[str, Any], gateway: str) -> Request | None:
    if verb == "RequestPool":
        return _pool(body)
    if verb == "RequestAddress":
        if field(field(body, "Options", dict), "RequestAddressType", str) == _GATEWAY_KEY:
            raise InvalidInput(f"the gateway is always {gateway}: leave --gateway out")
        network, of_user = _pool_id(body)
        name = field(field(body, "Options", dict), _NAME_KEY, str)
        return RequestAddress(network, _address(body), of_user, messages.label(name))
    if verb == "ReleasePool":
        return ReleasePool(_pool_id(body)[1])
    if verb == "ReleaseAddress":
        return ReleaseAddress(_address(body))
    return None


def _of_network(verb: str, body: Mapping[str, Any]) -> Request | None:
    if verb == "CreateNetwork":
        return _network(body)
    if verb == "DeleteNetwork":
        return DeleteNetwork(identifier(body, "NetworkID"))
    if verb == "CreateEndpoint":
        return _endpoint(body)
    if verb == "Join":
        path = field(body, "SandboxKey", str)
        if not (path.startswith("/") and path.isprintable()):
            raise InvalidInput(f"SandboxKey is {path!r:.60}: it must be the path of a network namespace")
        return Join(identifier(body, "EndpointID"), path, _network_id(body))
    if verb == "EndpointOperInfo":
        return EndpointInfo(identifier(body, "EndpointID"))
    if verb == "ProgramExternalConnectivity":
        return PublishPorts(identifier(body, "EndpointID"), ports.parse(body))
    if verb == "RevokeExternalConnectivity":
        return PublishPorts(identifier(body, "EndpointID"), ())
    if verb == "DeleteEndpoint":
        return DeleteEndpoint(identifier(body, "EndpointID"))
    return None


def _pool_id(body: Mapping[str, Any]) -> tuple[str, UsersId]:
    given = identifier(body, "PoolID")
    if not given.startswith(f"{USERS_POOL}."):
        return given, UsersId()
    if not (found := _USERS_ID.fullmatch(given)):
        raise InvalidInput(f"PoolID is {given!r}, which this driver has never given: create the network again")
    return USERS_POOL, UsersId(found[1], found[2])


def _pool(body: Mapping[str, Any]) -> RequestPool:
    options = field(body, "Options", dict)
    if field(body, "V6", bool):
        raise InvalidInput(_NO_IPV6)
    named = pool_choice.named_in(options)
    is_plain = set(options) in (set(), {NETWORK_OPTION}, {pool_choice.KEY})
    if not is_plain or field(body, "Pool", str) != ANY_ADDRESS or field(body, "SubPool", str):
        raise InvalidInput(
            f"the IPAM driver {DRIVER} has the VPC's addresses, and takes no range or option but pool: {_OWN_NETWORK}"
        )
    return RequestPool(identifier(options, NETWORK_OPTION) if NETWORK_OPTION in options else USERS_POOL, named)


def _network(body: Mapping[str, Any]) -> CreateNetwork:
    options = field(body, "Options", dict)
    if any(field(each, "Pool", str) != ANY_ADDRESS for each in items(body, "IPv4Data", dict)):
        raise InvalidInput(f"addresses come from the VPC, and not from a subnet of Docker's: {_OWN_NETWORK}")
    if field(body, "IPv6Data", list) or field(options, "com.docker.network.enable_ipv6", bool):
        raise InvalidInput(_NO_IPV6)
    if options.get(_IPV4_KEY) is False:
        raise InvalidInput(
            f"a network of the driver {DRIVER} cannot have --ipv4=false: vpcnet_ip_families decides that"
        )
    is_internal = field(options, "com.docker.network.internal", bool)
    own_options = field(options, "com.docker.network.generic", dict)
    pool = pool_choice.named_in(own_options)
    if is_internal or set(own_options) - {pool_choice.KEY}:
        option = "--internal" if is_internal else "--opt, except for pool"
        raise InvalidInput(f"a network of the driver {DRIVER} cannot have {option}: leave that out")
    ours = [each for each in items(body, "IPv4Data", dict) if field(each, "AddressSpace", str) == DRIVER]
    gateway = field(ours[0], "Gateway", str).partition("/")[0] if ours else ""
    return CreateNetwork(identifier(body, "NetworkID"), pool, gateway)


def _endpoint(body: Mapping[str, Any]) -> CreateEndpoint:
    interface = field(body, "Interface", dict)
    for name in field(body, "Options", dict):
        if name == _IFNAME_KEY:
            raise InvalidInput(
                f"Docker lets no plugin, such as {DRIVER}, name a container's interface: leave out {_IFNAME_KEY}, "
                "which Compose calls interface_name"
            )
        if not name.startswith(_DOCKERS_OWN) and name != MAC_OPTION:
            raise InvalidInput(f"the driver {DRIVER} has no option {name!r:.60}: leave it out; --ip chooses an address")
    mac, network = field(interface, "MacAddress", str), _network_id(body)
    kept_mac = field(field(body, "Options", dict), MAC_OPTION, str)
    sysctls = field(field(body, "Options", dict), _SYSCTLS_KEY, str).split(",")
    keys = tuple(each.partition("=")[0] for each in sysctls if each)
    return CreateEndpoint(identifier(body, "EndpointID"), _address(interface), mac, network, kept_mac, keys)


def _network_id(body: Mapping[str, Any]) -> str:
    return identifier(body, "NetworkID") if body.get("NetworkID") else ""


def _address(holder: Mapping[str, Any]) -> str:
    given = field(holder, "Address", str)
    return parse_chosen_addresses([given])[0] if given else ""
