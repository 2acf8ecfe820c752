"""Who has a port, and what each of a container's links publishes and holds."""

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports import portmap
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports.index import Index, Published, shares
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports.mappings import PortMapping

BOTH = ("10.0.0.7", "2001:db8::7")
SAVED = r"""
-A CNI-DN-aa -s 10.88.0.0/16 -p tcp -m tcp --dport 8080 -j CNI-HOSTPORT-SETMARK
-A CNI-DN-aa -p tcp -m tcp --dport 8080 -j DNAT --to-destination {to}:80
-A CNI-DN-aa -d {on} -p udp -m udp --dport 53 -j DNAT --to-destination {to}:5353
-A CNI-DN-unused -p tcp -m tcp --dport 9 -j DNAT --to-destination {to}:80
-A CNI-HOSTPORT-DNAT -p tcp -m comment --comment "dnat name: \"n\" id: \"c1\"" -m multiport --dports 8080 -j CNI-DN-aa
"""


def port(host_port, protocol="tcp", on=""):
    return PortMapping(protocol, host_port, on, 80)


def web(*mappings, **more):
    return Published("id", "web", BOTH, mappings, **more)


def held(share):
    return {f"{place.address or '*'} {place.port} {place.kind}" for place in share.to_hold}


@pytest.mark.parametrize(
    ("wanted", "clashes"),
    [
        (port(8080), True),
        (port(8080, on="0.0.0.0"), True),
        (port(8080, on="10.0.0.5"), True),
        (port(8080, on="10.0.1.5"), False),
        (port(8080, on="::"), False),
        (port(8080, "udp"), False),
        (port(8081), False),
    ],
    ids=str,
)
def test_a_port_has_an_owner_until_its_link_is_removed(wanted, clashes):
    index = Index({"a": web(port(8080, on="10.0.0.5"))})
    assert list(index.owners(wanted)) == ["a"] * clashes
    index.remove("a")
    assert (list(index.owners(wanted)), index.all_shares(), +index.links_in) == ([], {}, {})


def test_a_port_is_held_once_in_each_family_that_it_is_published_in():
    (share,) = shares({"a": web(port(80), port(80, on="10.0.0.5"), port(4, on="0.0.0.0"), port(6, on="::"))}).values()
    assert held(share) == {"* 80 tcp/ipv4", "* 80 tcp/ipv6", "* 4 tcp/ipv4", "* 6 tcp/ipv6"}
    assert len(share.targets) == 5


def test_what_the_runtime_binds_is_left_to_it():
    assert held(shares({"a": web(port(80), reserved=("tcp/ipv4",))})["a"]) == {"* 80 tcp/ipv6"}


def test_of_a_containers_links_the_earliest_has_a_port_that_both_ask_for():
    index = Index({"later": web(port(80), port(81), order=2), "earlier": web(port(80), order=1)})
    found = {link: {place.port for place in share.targets} for link, share in index.shares_of("id").items()}
    assert found == {"earlier": {80}, "later": {81}}
    index.remove("earlier")
    assert {place.port for place in index.shares_of("id")["later"].to_hold} == {80, 81}


@pytest.mark.parametrize(
    ("family", "to", "on", "wanted"),
    [
        ("ipv4", "10.88.0.2", "10.0.0.5/32", ["0.0.0.0:8080:80/tcp", "10.0.0.5:53:5353/udp"]),
        ("ipv6", "[fd00::2]", "2001:db8::5/128", ["[::]:8080:80/tcp", "[2001:db8::5]:53:5353/udp"]),
    ],
)
def test_the_ports_of_portmap_are_those_that_its_chain_leads_to(family, to, on, wanted):
    (found,) = portmap.parse(family, SAVED.format(to=to, on=on)).values()
    assert (found.container, found.addresses, list(map(str, found.mappings))) == ("c1", (to.strip("[]"),), wanted)
