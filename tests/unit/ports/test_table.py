"""Each set of published ports has a file in pages/ with all of its nftables rules, of both families."""

from pathlib import Path

import pytest
from unit.datapath import words

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports.mappings import PortMapping
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports.table import Published, refuse_if_taken, table

PAGES = Path(__file__).parent / "pages"
IPV4_ONLY = ("10.0.0.7",)
BOTH = ("10.0.0.7", "2001:db8:0:a:1::7")


def port(host_port, container_port, protocol="tcp", on=""):
    return PortMapping(protocol, host_port, on, container_port)


def published(name, addresses, *mappings):
    return Published(f"id-{name}", name, addresses, mappings)


CONFIGURATIONS = {
    "none": {"vpcn-a": published("web", BOTH)},
    "tcp": {"vpcn-a": published("web", IPV4_ONLY, port(8080, 80))},
    "udp_and_two_containers": {
        "vpcn-a": published("web", IPV4_ONLY, port(53, 80)),
        "vpcn-b": published("dns", ("10.0.1.7",), port(53, 5353, "udp")),
    },
    "host_address": {
        "vpcn-a": published("web", BOTH, port(80, 80), port(80, 81, on="10.0.0.5"), port(82, 82, on="127.0.0.1")),
    },
    "both_families": {
        "vpcn-a": published("web", BOTH, port(80, 80), port(4, 4, on="0.0.0.0"), port(6, 6, on="::")),
    },
    "ipv6_alone": {"vpcn-a": published("web", BOTH[1:], port(8080, 80, on="2001:db8:0:a::5"), port(53, 53, "udp"))},
    "link_prefix": {"eni0123456789a": published("pod", IPV4_ONLY, port(8080, 80))},
}


def page_of(by_link):
    given = []
    for link, each in by_link.items():
        mappings = " ".join(map(str, each.mappings)) or "nothing"
        given.append(f"{' and '.join(each.addresses)} on {link} publishes {mappings}")
    return [
        *words.section("given", given),
        *words.ruleset(table("ipv4", by_link)),
        *words.ruleset(table("ipv6", by_link)),
    ]


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_published_ports_get_the_rules_on_their_page_and_no_others(name):
    assert page_of(CONFIGURATIONS[name]) == words.lines((PAGES / f"{name}.txt").read_text())


def test_every_page_has_a_configuration():
    assert {path.stem for path in PAGES.iterdir()} == set(CONFIGURATIONS)


def test_a_port_that_another_container_has_is_refused_with_its_name():
    web = published("web", IPV4_ONLY, port(8080, 80))
    with pytest.raises(InvalidInput, match=r"port 8080/tcp leads to web at 10\.0\.0\.7 already"):
        refuse_if_taken(published("other", ("10.0.1.7",), port(8080, 81, on="10.0.0.5")), [web])


@pytest.mark.parametrize("wanted", [port(8081, 80), port(8080, 80, "udp"), port(8080, 80, on="10.0.1.5")], ids=str)
def test_another_port_protocol_or_address_is_free(wanted):
    web = published("web", IPV4_ONLY, port(8080, 80, on="10.0.0.5"))
    refuse_if_taken(published("other", ("10.0.1.7",), wanted), [web])


def test_a_container_on_two_networks_may_ask_twice_and_its_port_leads_to_the_first():
    first, second = published("web", IPV4_ONLY, port(8080, 80)), published("web", ("10.0.1.7",), port(8080, 80))
    refuse_if_taken(second, [first])
    rules = dict(table("ipv4", {"vpcn-a": first, "vpcn-b": second}).rules)
    assert rules["from_network"].endswith("map { tcp . 8080 : 10.0.0.7 . 80 }")
