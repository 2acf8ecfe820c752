"""The packets that a firewall is tried with."""

from unit.datapath.nodes import PRIMARY, SECOND, block, container, dual_stack, node
from unit.datapath.words import lines

from ansible_collections.vpcnet.cni.plugins.module_utils._core.firewalls import samples


def in_words(packets):
    return [f"{packet.saddr} on {packet.iif} to {packet.daddr} on {packet.oif}" for packet in packets]


def test_each_container_is_tried_both_ways_and_so_is_the_next_one_of_an_empty_block():
    blocks = [block("10.0.0.16/28", PRIMARY), block("10.0.1.16/28", SECOND), block("10.0.1.32/28", SECOND, "returned")]
    host = node([PRIMARY, SECOND], blocks, [container("vpcn-a", "10.0.0.20")])
    assert in_words(samples.of_containers(host.state, host.kernel.links)) == lines("""
        10.0.0.20 on vpcn-a to 10.0.0.2 on eth0
        10.0.0.2 on eth0 to 10.0.0.20 on vpcn-a
        10.0.1.16 on vpcn-aaaaaaaaaa to 10.0.0.2 on eth1
        10.0.0.2 on eth1 to 10.0.1.16 on vpcn-aaaaaaaaaa
    """)


def test_a_firewall_is_opened_for_addresses_that_no_container_can_have_in_each_family():
    host = dual_stack().without_link("eth0")
    assert in_words(samples.of_any_container(host.state, host.kernel.links)) == lines("""
        10.0.0.3 on vpcn-aaaaaaaaaa to 10.0.0.2 on eth1
        10.0.0.2 on eth1 to 10.0.0.3 on vpcn-aaaaaaaaaa
        2001:db8:0:a::3 on vpcn-aaaaaaaaaa to 2001:db8:0:a::2 on eth1
        2001:db8:0:a::2 on eth1 to 2001:db8:0:a::3 on vpcn-aaaaaaaaaa
    """)
