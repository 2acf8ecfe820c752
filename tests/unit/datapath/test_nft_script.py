"""The script that replaces one of our nftables tables."""

from unit.datapath.words import lines

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.firewall import Table


def test_a_table_is_replaced_in_one_script_that_works_whether_or_not_it_exists():
    table = Table((("steer", "counter"), ("steer", "accept"), ("egress", "counter")))
    first, second, third = table.digests
    assert table.script().splitlines() == lines(f"""
        add table ip vpcnet
        delete table ip vpcnet
        add table ip vpcnet
        add chain ip vpcnet steer {{ type filter hook prerouting priority -90; }}
        add chain ip vpcnet egress {{ type nat hook postrouting priority 110; }}
        add rule ip vpcnet steer counter comment "{first}"
        add rule ip vpcnet steer accept comment "{second}"
        add rule ip vpcnet egress counter comment "{third}"
    """)
    assert len({first, second, third}) == 3


def test_a_table_without_rules_is_removed():
    assert Table((), family="ipv6").script() == "add table ip6 vpcnet\ndelete table ip6 vpcnet\n"
