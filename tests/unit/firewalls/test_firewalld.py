"""firewalld: the verdict on it, and all the files and commands that open and close it."""

import pytest
from unit.datapath.words import lines, section
from unit.firewalls import typical
from unit.firewalls.fake_iptables import Iptables
from unit.firewalls.host import prose

from ansible_collections.vpcnet.cni.plugins.module_utils._core import programs
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import KernelError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.firewalls import firewalld, samples

POLICIES = "vpcnet-out", "vpcnet-in"
DEFAULT_ZONE = """<?xml version="1.0" encoding="utf-8"?>
<zone>
  <short>Public</short>
  <description>For use in public areas.</description>
  <interface name="eth0"/>
  <source address="192.0.2.0/24"/>
  <service name="ssh"/>
  <masquerade/>
  <forward/>
</zone>
"""


class Daemon:
    """Answers firewall-cmd's questions, and notes its other commands."""

    def __init__(self, folder, default_zone):
        self.folder = folder
        self.commands = []
        self.answers = {
            "--get-default-zone": "public",
            "--permanent --path-zone=public": str(default_zone),
            "--list-all-zones": "public (active)\n  interfaces: eth0\n  services: ssh dhcpv6-client\n",
            "--permanent --list-all-zones": "public\n  interfaces:\n  services: dhcpv6-client ssh\n",
            "--list-all-policies": "",
            "--permanent --list-all-policies": "",
            "--direct --get-all-rules": "",
            "--permanent --direct --get-all-rules": "",
        }

    def run(self, program, *arguments, seconds):
        assert program == "firewall-cmd"
        command = " ".join(arguments)
        if command not in self.answers:
            self.commands.append(command)
        return self.answers.get(command, "success")

    def files(self):
        found = []
        for path in sorted(self.folder.rglob("*.xml")):
            found += section(str(path.relative_to(self.folder)), path.read_text().splitlines())
        return found


@pytest.fixture
def daemon(host, tmp_path, monkeypatch):
    folder, default_zone = tmp_path / "firewalld", tmp_path / "public.xml"
    default_zone.write_text(DEFAULT_ZONE)
    made = Daemon(folder, default_zone)
    monkeypatch.setattr(programs, "run", made.run)
    monkeypatch.setattr(firewalld, "_ZONE_FILE", folder / "zones/vpcnet.xml")
    monkeypatch.setattr(firewalld, "_POLICY_FILES", {name: folder / f"policies/{name}.xml" for name in POLICIES})
    return made


def play(host, firewall, open_firewall):
    packets = samples.of_any_container(host.node.state, host.node.kernel.links)
    changes = firewalld.changes([firewall.table()], packets, open_firewall=open_firewall)
    for change in changes:
        change.apply()
    return changes


def test_the_remedy_is_a_zone_and_two_policies_and_the_table_itself_is_never_edited(host):
    host.firewall = typical.firewalld()
    assert host.verdicts() == [
        prose("""
            firewalld blocks containers' traffic: in the chain inet firewalld filter_FORWARD, the rule with handle 10
            in chain filter_FWD_public drops traffic from 10.0.0.7 to 10.0.0.2.
            Set vpcnet_open_firewall to true and run vpcnet.cni.site, or open the firewall yourself: run
            `firewall-cmd --permanent --new-zone=containers`,
            `firewall-cmd --permanent --zone=containers --add-interface=vpcn-+`,
            `firewall-cmd --permanent --new-policy=containers-out`,
            `firewall-cmd --permanent --policy=containers-out --add-ingress-zone=containers`,
            `firewall-cmd --permanent --policy=containers-out --add-egress-zone=ANY`,
            `firewall-cmd --permanent --policy=containers-out --set-target=ACCEPT`,
            `firewall-cmd --permanent --new-policy=containers-in`,
            `firewall-cmd --permanent --policy=containers-in --add-ingress-zone=ANY`,
            `firewall-cmd --permanent --policy=containers-in --add-egress-zone=containers`,
            `firewall-cmd --permanent --policy=containers-in --set-target=ACCEPT` and
            `firewall-cmd --reload`. The reload discards settings that are not permanent.
        """)
    ]
    assert host.mend(open_firewall=True) == []


def test_it_is_recognised_with_iptables_as_its_back_end(host):
    host.firewall = Iptables("""
        :FORWARD ACCEPT [0:0]
        :FORWARD_ZONES - [0:0]
        -A FORWARD -j FORWARD_ZONES
        -A FORWARD -j REJECT --reject-with icmp-host-prohibited
    """)
    assert host.verdicts()[0].startswith("firewalld blocks")
    assert host.mend(open_firewall=True) == []


def test_it_is_opened_on_request_with_three_files_and_one_reload(host, daemon):
    assert play(host, typical.firewalld(), open_firewall=False) == []

    play(host, typical.firewalld(), open_firewall=True)

    assert daemon.commands == ["--reload"]
    assert daemon.files() == lines("""
        policies/vpcnet-in.xml
          <policy target="ACCEPT">
            <description>Ansible managed: vpcnet.cni.pool</description>
            <ingress-zone name="ANY"/>
            <egress-zone name="vpcnet"/>
          </policy>
        policies/vpcnet-out.xml
          <policy target="ACCEPT">
            <description>Ansible managed: vpcnet.cni.pool</description>
            <ingress-zone name="vpcnet"/>
            <egress-zone name="ANY"/>
          </policy>
        # The default zone's services, without its links, its sources and its masquerading.
        zones/vpcnet.xml
          <zone>
            <service name="ssh" />
            <forward />
            <description>Ansible managed: vpcnet.cni.pool</description>
            <interface name="vpcn-+" />
          </zone>
    """)


@pytest.mark.parametrize(("zone", "policies"), [("vpcnet", POLICIES), ("containers", ["containers-out"])])
def test_nothing_is_written_where_it_is_open(host, daemon, zone, policies):
    host.firewall = typical.firewalld(zone, policies)
    assert host.verdicts() == []
    assert play(host, host.firewall, open_firewall=True) == []


def test_a_zone_that_has_our_links_already_is_used(host, daemon):
    host.firewall = typical.firewalld("internal")
    (verdict,) = host.verdicts()
    assert "--add-ingress-zone=internal" in verdict
    assert "--new-zone" not in verdict

    play(host, host.firewall, open_firewall=True)
    assert '<ingress-zone name="internal"/>' in (daemon.folder / "policies/vpcnet-out.xml").read_text()
    assert not (daemon.folder / "zones").exists()


@pytest.mark.parametrize(
    ("question", "answer", "named"),
    [
        ("--list-all-zones", "public (active)\n  services: ssh dhcpv6-client http\n", "public"),
        ("--list-all-policies", "mine (active)\n  target: DROP\n", "mine"),
        ("--direct --get-all-rules", "ipv4 filter INPUT 0 -j ACCEPT", "the direct rules"),
    ],
)
def test_opening_is_refused_while_a_reload_would_discard_a_setting(host, daemon, question, answer, named):
    daemon.answers[question] = answer
    with pytest.raises(KernelError, match=f"settings differ in {named}: run"):
        play(host, typical.firewalld(), open_firewall=True)
    assert daemon.files() == daemon.commands == []


def test_somebody_elses_file_of_the_same_name_is_neither_replaced_nor_removed(host, daemon):
    theirs = daemon.folder / "zones/vpcnet.xml"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("<zone/>")
    with pytest.raises(KernelError, match=r"vpcnet\.xml is somebody else's"):
        play(host, typical.firewalld(), open_firewall=True)
    assert play(host, typical.firewalld(), open_firewall=False) == []
    assert theirs.read_text() == "<zone/>"


@pytest.mark.parametrize(
    ("unsaved", "last_command"),
    [("", "--reload"), ("ipv4 filter INPUT 0 -j ACCEPT", "--zone=vpcnet --remove-interface=vpcn-+")],
)
def test_closing_removes_our_files_and_reloads_unless_that_would_discard_a_setting(host, daemon, unsaved, last_command):
    play(host, typical.firewalld(), open_firewall=True)
    daemon.commands.clear()
    daemon.answers["--direct --get-all-rules"] = unsaved

    (change,) = play(host, typical.firewalld("vpcnet", POLICIES), open_firewall=False)

    assert daemon.files() == []
    assert daemon.commands == [
        "--permanent --delete-policy=vpcnet-out",
        "--permanent --delete-policy=vpcnet-in",
        "--permanent --delete-zone=vpcnet",
        last_command,
    ]
    assert ("keeps our policies until you reload it" in change.warning) == bool(unsaved)
