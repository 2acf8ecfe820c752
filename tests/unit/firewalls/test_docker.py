"""Docker's FORWARD policy: the verdict on it, and all the edits that open it without being asked."""

from dataclasses import replace

import pytest
from unit.datapath.nodes import two_enis
from unit.datapath.words import lines
from unit.firewalls.fake_iptables import Iptables
from unit.firewalls.host import prose
from unit.firewalls.typical import DOCKER, DOCKER_28, UFW


def our_jumps(edits):
    return [line for line in edits if line.endswith(("vpcn-+ -j VPCNET-FORWARD", "eni+ -j VPCNET-FORWARD"))]


def test_the_policy_is_opened_in_docker_user_and_closed_again_at_removal(host):
    host.firewall = Iptables(DOCKER)
    assert host.verdicts() == [
        prose("""
            Docker blocks containers' traffic: in the chain iptables FORWARD, its policy drops traffic
            from 10.0.0.7 to 10.0.0.2. Run vpcnet.cni.site, which lets containers' traffic through.
            To do that yourself, run `iptables-nft -A FORWARD -i vpcn-+ -j ACCEPT` and
            `iptables-nft -A FORWARD -o vpcn-+ -j ACCEPT`. Add the same rules to whatever loads your firewall at boot.
        """)
    ]

    assert host.mend(open_firewall=False) == lines("""
        $ iptables-nft-restore --wait --noflush
        *filter
        :VPCNET-FORWARD - [0:0]
        -A FORWARD -i vpcn-+ -j VPCNET-FORWARD
        -A FORWARD -o vpcn-+ -j VPCNET-FORWARD
        -I DOCKER-USER 1 -i vpcn-+ -j VPCNET-FORWARD
        -I DOCKER-USER 2 -o vpcn-+ -j VPCNET-FORWARD
        -A VPCNET-FORWARD -m conntrack --ctstate ESTABLISHED -j ACCEPT
        # Docker's bridges stay as isolated as Docker made them.
        -A VPCNET-FORWARD -o docker+ -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP
        -A VPCNET-FORWARD -o br-+ -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP
        -A VPCNET-FORWARD -i docker+ -j RETURN
        -A VPCNET-FORWARD -o docker+ -j RETURN
        -A VPCNET-FORWARD -i br-+ -j RETURN
        -A VPCNET-FORWARD -o br-+ -j RETURN
        # A tunnel's far end gets in only by a published port.
        -A VPCNET-FORWARD -m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT
        -A VPCNET-FORWARD -i vpcn-+ -j ACCEPT
        -A VPCNET-FORWARD -i eth+ -j ACCEPT
        -A VPCNET-FORWARD -i en+ -j ACCEPT
        -A VPCNET-FORWARD -i podman+ -j ACCEPT
        -A VPCNET-FORWARD -i cni+ -j ACCEPT
        COMMIT
    """)
    assert host.verdicts() == []
    assert host.mend(open_firewall=False) == []

    assert host.remove() == lines("""
        $ iptables-nft-restore --wait --noflush
        *filter
        :VPCNET-FORWARD - [0:0]
        -D FORWARD -i vpcn-+ -j VPCNET-FORWARD
        -D FORWARD -o vpcn-+ -j VPCNET-FORWARD
        -D DOCKER-USER -i vpcn-+ -j VPCNET-FORWARD
        -D DOCKER-USER -o vpcn-+ -j VPCNET-FORWARD
        -X VPCNET-FORWARD
        COMMIT
    """)
    assert host.firewall.listing() == Iptables(DOCKER).listing()


@pytest.mark.parametrize(
    ("saved", "places"),
    [
        pytest.param(DOCKER_28, ["-A DOCKER-USER"] * 2, id="Docker 28"),
        pytest.param(
            DOCKER + "-I DOCKER-USER 1 -p tcp -m tcp --dport 25 -j DROP",
            ["-I DOCKER-USER 2", "-I DOCKER-USER 3"],
            id="after the operator's rules in DOCKER-USER",
        ),
        pytest.param(
            DOCKER + "-A FORWARD -p tcp -m tcp --dport 25 -j DROP", ["-A FORWARD"] * 2, id="FORWARD drops some"
        ),
        pytest.param(
            DOCKER + ":IDS - [0:0]\n-A IDS -j NFQUEUE --queue-num 0\n-A FORWARD -j IDS",
            ["-A FORWARD"] * 2,
            id="a chain behind FORWARD inspects",
        ),
        pytest.param(
            DOCKER + "-I DOCKER-USER 1 -s 10.0.0.0/8 -j RETURN", ["-A FORWARD"] * 2, id="some leave DOCKER-USER early"
        ),
        pytest.param(DOCKER + "-D FORWARD -j DOCKER-USER", ["-A FORWARD"] * 2, id="nothing leads to DOCKER-USER"),
    ],
)
def test_our_rules_go_where_they_work_and_skip_nobody_elses(host, saved, places):
    host.firewall = Iptables(saved)
    assert set(our_jumps(host.mend(open_firewall=False))) == {
        f"{places[0]} -i vpcn-+ -j VPCNET-FORWARD",
        f"{places[1]} -o vpcn-+ -j VPCNET-FORWARD",
        "-A FORWARD -i vpcn-+ -j VPCNET-FORWARD",
        "-A FORWARD -o vpcn-+ -j VPCNET-FORWARD",
    }
    assert ["may block" in verdict for verdict in host.verdicts()] == [True] * saved.count("NFQUEUE")
    assert host.mend(open_firewall=False) == []


def test_a_bridge_with_a_name_of_its_own_stays_isolated_too(host):
    host.firewall = Iptables(DOCKER + "-A FORWARD -o backend -j DOCKER")
    edits = host.mend(open_firewall=False)
    assert [line for line in edits if "backend" in line] == lines("""
        -A VPCNET-FORWARD -o backend -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP
        -A VPCNET-FORWARD -i backend -j RETURN
        -A VPCNET-FORWARD -o backend -j RETURN
    """)


def test_somebody_elses_link_with_a_name_like_dockers_is_not_closed(host):
    host.firewall = Iptables(DOCKER + "-A FORWARD -o br-0123456789ab -j DOCKER")
    links = host.node.kernel.links
    links["br-lan"] = replace(links["eth0"], name="br-lan", index=99, mac="02:00:00:00:00:99")
    dropped = [line.split()[3] for line in host.mend(open_firewall=False) if line.endswith("DROP")]
    assert dropped == ["docker+", "br-0123456789ab"]


def test_the_bridges_stay_isolated_under_a_policy_that_accepts(host):
    host.firewall = Iptables(DOCKER.replace(":FORWARD DROP", ":FORWARD ACCEPT"))
    edits = host.mend(open_firewall=False)
    assert our_jumps(edits) == []
    assert "-I DOCKER-USER 1 -i vpcn-+ -o docker+ -j VPCNET-FORWARD" in edits
    assert host.verdicts() == [] and host.mend(open_firewall=False) == []


def test_each_prefix_of_containers_links_is_opened(host):
    host.node, host.firewall = two_enis(link_prefix="eni"), Iptables(DOCKER)
    assert our_jumps(host.mend(open_firewall=False)) == lines("""
        -A FORWARD -i vpcn-+ -j VPCNET-FORWARD
        -A FORWARD -i eni+ -j VPCNET-FORWARD
        -A FORWARD -o vpcn-+ -j VPCNET-FORWARD
        -A FORWARD -o eni+ -j VPCNET-FORWARD
        -I DOCKER-USER 1 -i vpcn-+ -j VPCNET-FORWARD
        -I DOCKER-USER 2 -i eni+ -j VPCNET-FORWARD
        -I DOCKER-USER 3 -o vpcn-+ -j VPCNET-FORWARD
        -I DOCKER-USER 4 -o eni+ -j VPCNET-FORWARD
    """)


def test_the_legacy_back_end_is_edited_with_its_own_program(host):
    host.firewall = Iptables(DOCKER, "iptables-legacy")
    assert "`iptables-legacy -A FORWARD -i vpcn-+ -j ACCEPT`" in host.verdicts()[0]
    assert host.mend(open_firewall=False)[0] == "$ iptables-legacy-restore --wait --noflush"


@pytest.mark.parametrize(
    ("added", "owner"),
    [
        pytest.param("-A FORWARD -j DROP", "The host's firewall", id="a rule that drops everything"),
        pytest.param(UFW.replace(":FORWARD DROP [0:0]", ""), "ufw", id="ufw"),
    ],
)
def test_our_rules_leave_when_the_operator_blocks_forwarding_too(host, added, owner):
    host.firewall = Iptables(DOCKER)
    host.mend(open_firewall=False)
    host.firewall.load(added)

    host.mend(open_firewall=False)

    assert "VPCNET" not in host.firewall.listing()
    assert host.verdicts()[0].startswith(f"{owner} blocks")
