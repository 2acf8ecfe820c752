"""The nftables table of each family that publishes containers' ports on the node.

Its rules never change, and a container adds only elements. It is apart from the datapath's table because only the agent
writes it. Every key has two parts or more: nft 1.0.6 crashes on a set with one, once a newer nft has loaded that from a
saved ruleset. And nft 0.9.8 loads a saved translation only if its rule names a protocol, and its map's key has two
parts.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from ..datapath.firewall import KEYWORDS, PORTS_NAME
from ..datapath.model import GATEWAYS
from ..ip_addresses import IPV4, IPV6, of_family, packed, unpacked
from ..kernel import nft_expressions as nft
from ..kernel.nft_expressions import DESTINATION, IN_LINK, OUT_LINK, PORT, PROTOCOL, SOURCE, concatenated
from ..kernel.nft_transactions import OUTPUT, POSTROUTING, PREROUTING, Chain, Elements, Rule, Set, Table
from ..kernel.port_sockets import Place
from .index import Share
from .mappings import PROTOCOLS

_LOOPBACKS = {IPV4: b"\x7f", IPV6: packed("::1")}  # how such an address begins
_NUMBERS = {name: number for number, name in PROTOCOLS.items()}
_ON_ONE = {name: f"{name}_on_one_address" for name in _NUMBERS}
_ON_ALL = "on_all_addresses"
_CONTAINERS = "containers"  # each address, twice
_LINKS = "links"  # each link with its address
_GUARDED = "guarded_links"  # each link, twice
# Those that translate come just after the usual priority, so kube-proxy's rules go first.
_CHAINS = (
    Chain("guard_loopback", "filter", PREROUTING, -300),
    Chain("from_network", "nat", PREROUTING, -99),
    Chain("from_node", "nat", OUTPUT, -99),
    Chain("guard_stale", "nat", POSTROUTING, 99),
    Chain("way_back", "nat", POSTROUTING, 105),
)


def in_words(family: str) -> str:
    return f"nftables table {KEYWORDS[family]} {PORTS_NAME}"


@cache
def table(family: str) -> Table:
    source, destination = SOURCE[family], DESTINATION[family]
    on_one = {protocol: Set(name, (destination, PORT), (destination, PORT)) for protocol, name in _ON_ONE.items()}
    on_all = Set(_ON_ALL, (PROTOCOL, PORT), (destination, PORT))
    sets = [*on_one.values(), on_all, Set(_CONTAINERS, (source, destination)), Set(_LINKS, (OUT_LINK, destination))]
    translations = [
        nft.has_protocol(number) + nft.is_for_the_node() + nft.dnat_by(each.name, each.key, family)
        for protocol, number in _NUMBERS.items()
        for each in (on_one[protocol], on_all)
    ]
    not_localhost = [nft.begins_with(destination, _LOOPBACKS[family], negated=True) + each for each in translations]
    to_container = nft.is_in(_CONTAINERS, (destination, destination))
    # A saved ruleset may be loaded when an address has gone to another container. Its link has another name.
    by_another_link = nft.is_in(_LINKS, (OUT_LINK, destination), negated=True)
    # A container would answer itself and localhost without its link, so these two sources are replaced. IPv6's
    # gateway is link-local, and would tie the server's socket to an interface that `podman network reload` makes anew.
    as_node = nft.snat_to(GATEWAYS[IPV4]) if family == IPV4 else nft.snat_to_the_called_ipv6_address()
    by_chain = {
        "from_network": not_localhost,
        "from_node": not_localhost,
        "guard_stale": [nft.has_a_new_destination() + to_container + by_another_link + nft.drop()],
        "way_back": [nft.has_a_new_destination() + nft.is_in(_CONTAINERS, (source, destination)) + as_node],
    }
    # A link that carries the node's connections to localhost would also let its container reach 127.0.0.1. The kernel
    # has no such way for ::1, so that is left to the node, and a client of localhost goes on to IPv4 at once.
    if family == IPV4:
        sets.append(Set(_GUARDED, (IN_LINK, IN_LINK)))
        refusal = nft.is_in(_GUARDED, (IN_LINK, IN_LINK)) + nft.drop()
        by_chain["guard_loopback"] = [
            nft.begins_with(side, _LOOPBACKS[IPV4]) + refusal for side in (destination, source)
        ]
        by_chain["from_node"] = translations
        by_chain["way_back"].append(nft.begins_with(source, _LOOPBACKS[IPV4]) + to_container + as_node)
    chains = [chain for chain in _CHAINS if chain.name in by_chain]
    rules = [Rule(chain.name, expressions) for chain in chains for expressions in by_chain[chain.name]]
    return Table(family, PORTS_NAME, sets, chains, rules)


def elements(family: str, by_link: Mapping[str, Share]) -> Elements:
    found: Elements = {}
    for link, share in by_link.items():
        if not (own := of_family(share.addresses, family)):
            continue
        address, name = packed(own), nft.link_name(link)
        found[_CONTAINERS, address + address] = found[_LINKS, name + address] = b""
        if family == IPV4:
            found[_GUARDED, name + name] = b""
        for place, port in share.targets.items():
            if place.family == family:
                found[_key(place)] = concatenated(address, _port(port))
    return found


def destinations(family: str, listed: Elements) -> dict[Place, tuple[str, int]]:
    """The address and port that these elements send each of the node's ports to."""
    size = DESTINATION[family].size
    protocols = {name: protocol for protocol, name in _ON_ONE.items()}
    found = {}
    for (name, key), value in listed.items():
        if name == _ON_ALL and len(key) == nft.size_of((PROTOCOL, PORT)) and key[0] in PROTOCOLS:
            place = Place(PROTOCOLS[key[0]], _number(key[4:]), family, "")
        elif name in protocols and len(key) == nft.size_of((DESTINATION[family], PORT)):
            place = Place(protocols[name], _number(key[size:]), family, unpacked(key[:size]))
        else:
            continue
        if len(value) > size:
            found[place] = unpacked(value[:size]), _number(value[size:])
    return found


def _key(place: Place) -> tuple[str, bytes]:
    if place.address:
        return _ON_ONE[place.protocol], concatenated(packed(place.address), _port(place.port))
    return _ON_ALL, concatenated(bytes([_NUMBERS[place.protocol]]), _port(place.port))


def _port(number: int) -> bytes:
    return number.to_bytes(PORT.size, "big")


def _number(padded: bytes) -> int:
    return int.from_bytes(padded[: PORT.size], "big")
