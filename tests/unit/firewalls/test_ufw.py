"""ufw: the verdict on it, and all the edits that open it on request."""

from unit.datapath.nodes import dual_stack
from unit.datapath.words import lines
from unit.firewalls.fake_iptables import Iptables
from unit.firewalls.host import prose
from unit.firewalls.typical import UFW

UFW6 = UFW.replace("ufw-", "ufw6-").replace("-p icmp -m icmp --icmp-type 8", "-p ipv6-icmp -m icmp6 --icmpv6-type 128")


def test_ufw_is_opened_only_on_request_and_closed_when_the_request_ends(host):
    host.firewall = Iptables(UFW)
    assert host.verdicts() == [
        prose("""
            ufw blocks containers' traffic: in the chain iptables FORWARD, its policy drops traffic
            from 10.0.0.7 to 10.0.0.2. Set vpcnet_open_firewall to true and run vpcnet.cni.site, or open the firewall
            yourself: run `ufw route allow in on vpcn-+` and `ufw route allow out on vpcn-+`.
        """)
    ]
    assert host.mend(open_firewall=False) == []

    assert host.mend(open_firewall=True) == lines("""
        $ iptables-nft-restore --wait --noflush
        *filter
        :VPCNET-FORWARD - [0:0]
        # After the operator's rules, and before the chain that logs every packet as blocked.
        -I FORWARD 4 -i vpcn-+ -j VPCNET-FORWARD
        -I FORWARD 5 -o vpcn-+ -j VPCNET-FORWARD
        -A VPCNET-FORWARD -j ACCEPT
        COMMIT
    """)
    assert host.verdicts() == []
    assert host.mend(open_firewall=True) == []

    host.mend(open_firewall=False)
    assert host.firewall.listing() == Iptables(UFW).listing()


def test_the_rules_of_the_remedy_open_it(host):
    host.firewall = Iptables(UFW + "-A ufw-user-forward -i vpcn-+ -j ACCEPT\n-A ufw-user-forward -o vpcn-+ -j ACCEPT")
    assert host.verdicts() == []
    assert host.mend(open_firewall=True) == []


def test_the_remedy_comes_before_the_operators_own_route_deny(host):
    host.firewall = Iptables(UFW + "-A ufw-user-forward -j DROP")
    (verdict,) = host.verdicts()
    assert verdict.endswith("`ufw route prepend allow in on vpcn-+` and `ufw route prepend allow out on vpcn-+`.")


def test_a_rule_that_is_not_ufws_is_not_skipped_to_avoid_the_log(host):
    host.firewall = Iptables(UFW + "-A FORWARD -p tcp -m tcp --dport 25 -j DROP")
    assert "-A FORWARD -i vpcn-+ -j VPCNET-FORWARD" in host.mend(open_firewall=True)


def test_our_rules_stay_while_a_reload_accepts_everything(host):
    host.firewall = Iptables(UFW)
    host.mend(open_firewall=True)
    host.firewall = Iptables(host.firewall.listing().replace(":FORWARD DROP", ":FORWARD ACCEPT"))
    assert host.mend(open_firewall=True) == []


def test_the_ipv6_twin_matters_only_on_a_node_with_ipv6(host):
    host.firewall = Iptables(UFW6, "ip6tables-nft")
    assert host.verdicts() == []
    assert host.mend(open_firewall=True) == []

    host.node = dual_stack()
    assert host.verdicts()[0].startswith(
        "ufw blocks containers' traffic: in the chain ip6tables FORWARD, "
        "its policy drops traffic from 2001:db8:0:a:2::7 to 2001:db8:0:a::2."
    )
    assert host.mend(open_firewall=True) == lines("""
        $ ip6tables-nft-restore --wait --noflush
        *filter
        :VPCNET-FORWARD - [0:0]
        -I FORWARD 4 -i vpcn-+ -j VPCNET-FORWARD
        -I FORWARD 5 -o vpcn-+ -j VPCNET-FORWARD
        -A VPCNET-FORWARD -j ACCEPT
        COMMIT
    """)
