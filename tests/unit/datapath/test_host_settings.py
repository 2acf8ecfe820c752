"""The host's sysctls and MTUs: which are changed, and the way back."""

import pytest
from unit.datapath.fake_kernel import applied, repaired
from unit.datapath.nodes import dual_stack, two_enis
from unit.datapath.words import commands, lines

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import host_settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.model import Fix


def way_back(node):
    """Each fix, and whether its setting still has the value that we gave it."""
    found = host_settings.restorations(node.state, node.kernel, node.kernel.links["eth0"])
    return {Fix(item): is_our_value for item, is_our_value in found}


@pytest.mark.parametrize(
    ("of_all", "of_link", "is_strict"),
    [("0", "0", False), ("0", "1", True), ("1", "0", True), ("1", "1", True), ("2", "1", False), ("1", "2", False)],
)
def test_rp_filter_is_loosened_only_where_the_higher_of_its_two_values_is_strict(of_all, of_link, is_strict):
    values = {"net/ipv4/conf/all/rp_filter": of_all, "net/ipv4/conf/eth1/rp_filter": of_link}
    expected = ["sysctl net.ipv4.conf.eth1.rp_filter=2"] if is_strict else []
    assert commands(repaired(two_enis()).with_sysctls(values).fixes()) == expected


@pytest.mark.parametrize(
    ("path", "value", "fix"),
    [
        ("net/ipv4/ip_forward", "0", "sysctl net.ipv4.ip_forward=1"),
        ("net/ipv4/conf/eth1/forwarding", "0", "sysctl net.ipv4.conf.eth1.forwarding=1"),
        ("net/ipv6/conf/eth0/accept_ra", "1", "sysctl net.ipv6.conf.eth0.accept_ra=2"),
        ("net/ipv6/conf/eth1/accept_ra", "2", "sysctl net.ipv6.conf.eth1.accept_ra=0"),
    ],
)
def test_a_sysctl_that_somebody_has_changed_is_set_back(path, value, fix):
    assert commands(repaired(dual_stack()).with_sysctls({path: value}).fixes()) == [fix]


@pytest.mark.parametrize(
    ("accept_ra", "forwarding", "after"),
    [
        pytest.param("1", "0", "2", id="the kernel listens to routers"),
        pytest.param("0", "0", "0", id="a network manager listens"),
        pytest.param("1", "1", "1", id="nobody listens"),
    ],
)
def test_another_link_hears_routers_after_forwarding_is_on_if_it_did_before(accept_ra, forwarding, after):
    values = {"net/ipv6/conf/wan0/accept_ra": accept_ra, "net/ipv6/conf/wan0/forwarding": forwarding}
    result = repaired(dual_stack().with_link("wan0").with_sysctls(values))
    assert result.kernel.sysctls["net/ipv6/conf/wan0/accept_ra"] == after


def test_a_host_that_forwarded_ipv6_before_us_keeps_its_accept_ra():
    router = dual_stack().with_sysctls({"net/ipv6/conf/all/forwarding": "1"})
    assert repaired(router).kernel.sysctls["net/ipv6/conf/eth0/accept_ra"] == "1"


def test_without_the_option_the_enis_return_to_the_mtu_that_the_system_gave():
    lowered = repaired(repaired(two_enis(mtu=1400)).with_options(mtu=1300))
    assert commands(lowered.with_options(mtu=None).fixes()) == lines("""
        ip link set eth0 mtu 9001
        ip link set eth1 mtu 9001
    """)


def test_the_way_back_turns_ipv6_forwarding_off_before_it_restores_accept_ra():
    installed = repaired(dual_stack(mtu=1400))
    fixes = way_back(installed)
    assert commands(fixes) == lines("""
        sysctl net.ipv6.conf.all.forwarding=0
        sysctl net.ipv4.ip_forward=0
        sysctl net.ipv6.conf.eth0.accept_ra=1
        sysctl net.ipv4.conf.eth0.rp_filter=1
        sysctl net.ipv4.conf.eth1.rp_filter=1
        ip link set eth0 mtu 9001
    """)
    assert way_back(applied(installed, fixes)) == {}


def test_the_way_back_tells_which_values_somebody_has_changed_since():
    installed = repaired(dual_stack(mtu=1400)).with_pool(mtu=1400)
    assert all(way_back(installed).values())

    changed = installed.with_sysctls({"net/ipv4/conf/eth0/rp_filter": "0"}).with_link("eth0", mtu=1500)
    not_ours = [fix for fix, is_our_value in way_back(changed).items() if not is_our_value]
    assert commands(not_ours) == ["sysctl net.ipv4.conf.eth0.rp_filter=1", "ip link set eth0 mtu 9001"]
