"""Each kind of finding: caused on a node, reported as just that, and repaired by site where site can.

Starting Ansible is the cost, so all faults are made at once, a few unrelated ones to a node.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest
from integration.audit import test_reserved_findings  # noqa: F401 (it adds to PROVOKED)
from integration.audit.test_other_findings import PROVOKED
from integration.nodes import add_in_device_order, link_of
from integration.settling import settle

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.rules import RULES

pytestmark = pytest.mark.extended

CONFLIST = "/etc/cni/net.d/10-vpcnet.conflist"
ALLOWLIST = "/etc/cni/tuning/allowlist.conf"
SERVICE = "vpcnet-agent.service"
DECLARED = {
    "vpcnet_warm_ip_target": 2,
    "vpcnet_cooldown": 0,
    "vpcnet_container_tuning": {"sysctl": {"net.core.somaxconn": 500}},
    "vpcnet_tuning_allowlist": ["net.core.somaxconn"],
    "vpcnet_host_tuning": {"sysctl": {"net.ipv4.tcp_fin_timeout": 17}, "enis": {"txqlen": 1234}},
}
FAULTS = []


@dataclass
class Outcome:
    expected: set
    lasting: set = field(default_factory=set)  # what site cannot repair
    mend: object = None  # what an operator does before site
    facts: dict = field(default_factory=dict)


def fault(cause):
    FAULTS.append(cause)
    return cause


def hold_passes(node):
    """The agent lives and serves, but does not refill."""
    node.sh(
        "systemd-run --unit=hold flock /run/vpcnet/reconcile.lock sh -c 'touch /run/held; exec sleep 3600';"
        "until test -e /run/held; do sleep 0.05; done"
    )
    return lambda: node.sh("systemctl stop hold")


def second_eni(node):
    """Eleven containers, of which two are on device 1."""
    containers = add_in_device_order(node, 11)
    settle(node, ready=2)
    high = {lease["address"] for lease in node.status()["leases"] if lease["device"] == 1}
    return [each for each in containers if each.address in high], node.enis()[1]


@fault
def none(node):
    second_eni(node)
    return Outcome(set())


@fault
def edited_files(node):
    node.put("/etc/vpcnet/pool.json", node.json("cat /etc/vpcnet/pool.json") | {"selection": "fullest"})
    node.put(CONFLIST, node.read(CONFLIST).replace("500", "900"))
    node.put(ALLOWLIST, node.read(ALLOWLIST) + ".*\n")
    node.put("/etc/cni/net.d/05-old.conflist", {"cniVersion": "1.0.0", "name": "old", "plugins": [{"type": "ptp"}]})
    node.sh("rm /opt/cni/bin/vpcnet; echo '# edited' >> /opt/vpcnet/current/core/vpcnet_core/version.py")
    # As on a host where networkd was installed and enabled later.
    node.sh("rm -f /etc/systemd/networkd.conf.d/90-vpcnet.conf; systemctl unmask systemd-networkd.service")
    node.sh("systemctl enable systemd-networkd.service")
    return Outcome(
        {
            ("settings_drift", "selection"),
            ("conflist_drift", CONFLIST),
            ("allowlist_drift", ALLOWLIST),
            ("conflist_shadowed", "/etc/cni/net.d/05-old.conflist"),
            ("plugin_missing", "vpcnet"),
            ("agent_outdated", "/opt/vpcnet/current"),
            ("network_manager", "systemd-networkd"),
        }
    )


@fault
def networkd_wipes_rules(node):
    (victim, *_), eni = second_eni(node)
    link = link_of(node, eni)
    node.sh(f"systemctl stop {SERVICE} vpcnet-agent.socket")
    node.sh(f"ip rule delete from {victim.address} lookup 2; ip route flush table 2")
    node.sh("ip rule add pref 1536 from 10.0.9.9 lookup 2 protocol 86; ip route add unreachable 10.0.9.9 proto 86")
    node.sh(f"nft delete table ip vpcnet; ip link set {link} mtu 1300 txqlen 7")
    node.sh(f"ip address delete {eni['PrivateIpAddress']}/32 dev {link}; sysctl -w net.ipv4.tcp_fin_timeout=44")
    grouped = {(rule, "") for rule in ("rule_missing", "route_missing", "rule_stale", "route_stale", "firewall_drift")}
    named = {("mtu_drift", link), ("link_drift", link), ("host_tuning_drift", f"txqlen of {link}")}
    named |= {("sysctl_drift", "net/ipv4/tcp_fin_timeout"), ("agent_down", SERVICE)}
    return Outcome(grouped | named, facts={"victim": victim})


@fault
def edited_in_ec2(node):
    (victim, *_), eni = second_eni(node)
    ec2, eni_id = node.lab.ec2, eni["NetworkInterfaceId"]
    leased = {lease["address"] for lease in node.status()["leases"]}
    idle = next(
        each["PrivateIpAddress"] for each in eni["PrivateIpAddresses"][1:] if each["PrivateIpAddress"] not in leased
    )
    release = hold_passes(node)
    # Or the agent would withhold the idle address by itself, before the audit or after it.
    node.fault("stale-metadata")
    ec2.assign_private_ip_addresses(NetworkInterfaceId=eni_id, SecondaryPrivateIpAddressCount=1)
    ec2.unassign_private_ip_addresses(NetworkInterfaceId=eni_id, PrivateIpAddresses=[victim.address, idle])
    # Or the next refill could get that very address back, which would heal the lease.
    ec2.create_network_interface(SubnetId=node.subnet_id, PrivateIpAddress=victim.address)
    attachment = {"AttachmentId": eni["Attachment"]["AttachmentId"], "DeleteOnTermination": False}
    ec2.modify_network_interface_attribute(NetworkInterfaceId=eni_id, Attachment=attachment)
    other = ec2.create_security_group(GroupName="other", Description="other", VpcId=node.lab.vpc_id)["GroupId"]
    ec2.modify_network_interface_attribute(NetworkInterfaceId=eni_id, Groups=[other])
    lost = {("lease_address_lost", victim.address)}
    of_eni = {(rule, eni_id) for rule in ("delete_on_termination_missing", "address_untracked", "security_group_drift")}
    expected = lost | of_eni | {("pool_address_lost", "")}
    return Outcome(expected, lost, lambda: (node.lab.clear_faults(), release()), {"victim": victim})


@fault
def stopped_agent(node):
    dead = node.add()
    settle(node, ready=2)
    node.sh(f"systemctl stop {SERVICE} vpcnet-agent.socket; ip netns delete {dead.name}")
    return Outcome({("agent_down", SERVICE), ("lease_without_container", "")}, facts={"dead": dead})


@fault
def no_refill_and_foreign_rules(node):
    mend = hold_passes(node)
    changed, _other = node.add_many(2)
    changed.sh("sysctl -w net.core.somaxconn=9")
    node.sh("iptables -P FORWARD DROP; iptables -A FORWARD -m conntrack --ctstate ESTABLISHED -j ACCEPT")
    node.sh("nft 'add table inet site; add chain inet site fw { type filter hook forward priority 0; }'")
    node.sh("nft 'add rule inet site fw tcp dport 25 drop; add rule inet site fw iifname \"vpcn-*\" counter reject'")
    lasting = {("forward_blocked", "iptables FORWARD"), ("forward_blocked", "inet site fw"), ("container_drift", "")}
    return Outcome(lasting | {("pool_off_target", "")}, lasting, mend)


@fault
def older_containers_and_a_damaged_store(node):
    older = node.add()
    settle(node, ready=2)
    node.sh(
        f"systemctl stop {SERVICE} vpcnet-agent.socket; rm -f /var/lib/vpcnet/pool.db-*; : > /var/lib/vpcnet/pool.db"
    )
    expected = {("agent_down", SERVICE), ("store_damaged", "")}
    return Outcome(expected, {("container_mtu_drift", "")}, facts={"older": older})


@fault
def lost_lease_beside_aws_node(node):
    node.sh(f"systemctl stop {SERVICE}; cp -a /var/lib/vpcnet /var/lib/before; systemctl start {SERVICE}")
    node.add()
    settle(node, ready=2)
    release = hold_passes(node)
    # The store goes back in time, as after a restore from a backup.
    node.sh(f"systemctl stop {SERVICE} vpcnet-agent.socket; rm -r /var/lib/vpcnet; mv /var/lib/before /var/lib/vpcnet")
    node.sh("cp /usr/bin/sleep /usr/local/bin/aws-k8s-agent; systemd-run --unit=aws /usr/local/bin/aws-k8s-agent 3600")
    expected = {("agent_down", SERVICE), ("container_without_lease", ""), ("aws_node_running", ""), ("rule_stale", "")}
    return Outcome(expected | {("route_stale", "")}, mend=lambda: (release(), node.sh("systemctl stop aws")))


@dataclass
class Story:
    nodes: dict
    outcomes: dict
    broken: object
    writes: object
    diagnoses: dict
    mending: object
    before: dict
    after: dict
    repaired: object


SNAPSHOT = """
find /etc /opt /usr/local /var/lib/vpcnet /run/vpcnet -xdev ! -type d ! -name '*-shm' -printf '%p %s %T@ %m\\n' | sort
ip rule; ip -4 route show table all; ip -4 -brief address; ip -oneline link; nft --stateless list ruleset 2>&1
sysctl net.ipv4.conf net.ipv4.tcp_fin_timeout; systemctl show --property=ActiveState,MainPID vpcnet-agent.service
"""


@pytest.fixture(scope="module")
def story(lab, boot_shared, installed, audit, tmp_path_factory):
    names = {cause.__name__: cause.__name__.replace("_", "-")[:20].strip("-") for cause in FAULTS}
    nodes = {cause: boot_shared(on={"name": name}, warm_ip_target=2) for cause, name in names.items()}
    declared = DECLARED | {"vpcnet_security_groups": [nodes["none"].enis()[0]["Groups"][0]["GroupId"]]}
    lab.play("vpcnet.cni.site", vars=declared, env=installed)
    outcomes = {cause.__name__: cause(nodes[cause.__name__]) for cause in FAULTS}
    # Without their agents, nothing but the audit could change these nodes.
    still = [nodes[name] for name in ("stopped_agent", "older_containers_and_a_damaged_store")]
    still += [nodes["lost_lease_beside_aws_node"]]
    before = {node.name: node.sh(SNAPSHOT) for node in still}
    lab.reset_calls()
    broken = audit(vars=declared, args=["--forks=8"])
    with ThreadPoolExecutor(3) as threads:
        diagnoses = dict(zip(nodes, threads.map(lambda node: node.run("vpcnet doctor --json"), nodes.values())))
    writes = lab.writes()
    after = {node.name: node.sh(SNAPSHOT) for node in still}

    for outcome in outcomes.values():
        if outcome.mend:
            outcome.mend()
    # A new MTU leaves the running container behind.
    inventory = tmp_path_factory.mktemp("inventory") / "mtu.yml"
    older = nodes["older_containers_and_a_damaged_store"].name
    inventory.write_text(json.dumps({"vpcnet": {"hosts": {older: {"vpcnet_mtu": 1400}}}}))
    options = {
        "vars": declared | {"vpcnet_take_over": True},
        "args": ["-i/run/lab/inventory/hosts.yml", f"-i{inventory}"],
    }
    mending = lab.play("vpcnet.cni.site", env=installed, may_fail=True, **options)
    repaired = audit(check=True, **options)
    wiped = outcomes["networkd_wipes_rules"].facts
    wiped["answers_again"] = nodes["none"].ping(wiped["victim"])
    for node in nodes.values():
        node.terminate()
    return Story(nodes, outcomes, broken, writes, diagnoses, mending, before, after, repaired)


NAMES = [cause.__name__ for cause in FAULTS]


@pytest.mark.parametrize("name", NAMES)
def test_the_audit_reports_just_what_was_done(story, name):
    assert story.broken.problems(story.nodes[name]) == story.outcomes[name].expected


@pytest.mark.parametrize("name", NAMES)
def test_site_repairs_all_that_it_can(story, name):
    assert story.repaired.problems(story.nodes[name]) == story.outcomes[name].lasting


@pytest.mark.parametrize("name", NAMES)
def test_the_doctor_names_the_same_faults_in_the_same_words(story, name):
    done = story.diagnoses[name]
    named = {(each["rule"], each["subject"]): each for each in json.loads(done.stdout)["findings"]}
    # Only the inventory can tell an edited setting from one that is meant.
    expected = story.outcomes[name].expected - {("settings_drift", "selection")}
    assert {key for key, each in named.items() if each["severity"] != "info"} == expected
    assert done.returncode == bool(expected)
    for finding in story.broken.of(story.nodes[name]):
        if (key := (finding["rule"], finding["subject"])) in expected and key[1] not in (CONFLIST, ALLOWLIST):
            assert named[key]["message"] == finding["message"]


def test_each_finding_is_a_sentence(story):
    findings = [*story.broken.report["findings"], *story.repaired.report["findings"]]
    assert [
        each["message"] for each in findings if not re.fullmatch(r"(?!Found:)[^{}]{20,}[^.]\.", each["message"])
    ] == []
    assert story.broken.finding(story.nodes["stopped_agent"], "lease_without_container")["message"] == (
        "Container '{0.name}' ({0.address}) has a lease, but its link is gone."
    ).format(story.outcomes["stopped_agent"].facts["dead"])


def test_site_fails_only_on_the_node_behind_a_closed_firewall_and_gives_the_rule_to_add(story):
    closed = story.nodes["no_refill_and_foreign_rules"].name
    reasons = {task.host: task.result["msg"] for task in story.mending.failed}
    assert set(reasons) == {closed}, story.mending.output
    assert "-A FORWARD -i vpcn-+ -j ACCEPT" in reasons[closed]


def test_every_rule_is_provoked_by_a_test(story):
    caused = {rule for outcome in story.outcomes.values() for rule, _ in outcome.expected | outcome.lasting}
    assert caused | PROVOKED == set(RULES)


def test_the_audit_and_the_doctor_change_nothing(story):
    assert not story.writes
    assert story.after == story.before


def test_a_finding_says_where_it_is_and_what_to_do(story, lab):
    node = story.nodes["edited_files"]
    finding = story.broken.finding(node, "settings_drift")
    assert (finding["wanted"], finding["found"]) == ("lowest_device", "fullest")
    assert (finding["instance_id"], finding["region"], finding["account"]) == (
        node.instance_id,
        lab.region,
        lab.account,
    )
    assert "vpcnet.cni.site" in finding["remedy"]
    assert "05-old.conflist sorts before" in story.broken.finding(node, "conflist_shadowed")["found"]
    assert "900" in story.broken.finding(node, "conflist_drift")["found"]


def test_wiped_rules_are_named_and_their_container_works_again(story):
    node, victim = story.nodes["networkd_wipes_rules"], story.outcomes["networkd_wipes_rules"].facts["victim"]
    assert story.broken.finding(node, "rule_missing")["wanted"] == f"rule 1536 from {victim.address}/32 lookup 2"
    assert "0.0.0.0/0" in story.broken.finding(node, "route_missing")["wanted"]
    assert story.outcomes["networkd_wipes_rules"].facts["answers_again"]


def test_older_containers_are_listed_with_their_mtu(story):
    name = "older_containers_and_a_damaged_store"
    older = story.outcomes[name].facts["older"]
    finding = story.repaired.finding(story.nodes[name], "container_mtu_drift")
    assert (finding["wanted"], finding["found"]) == ("1400", f"{older.name} ({older.address}) has 9001")


def test_a_short_cooldown_is_information(story):
    finding = story.broken.finding(story.nodes["none"], "cooldown_short")
    assert (finding["severity"], finding["found"]) == ("info", "0 s")


def test_a_fingerprint_is_the_same_in_the_next_run(story):
    node = story.nodes["edited_in_ec2"]
    first, second = (run.finding(node, "lease_address_lost") for run in (story.broken, story.repaired))
    assert first == second


def test_each_eni_is_counted(story):
    enis = story.broken.node(story.nodes["none"])["enis"]
    assert [(eni["device"], eni["leased"], eni["ready"]) for eni in enis] == [(0, 9, 0), (1, 2, 2)]
