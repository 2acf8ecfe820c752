"""`vpcnet doctor` on a healthy node, and along one container's path. test_findings.py holds it to the audit."""

import json
import threading

import pytest
from integration.nodes import START, STOP, link_of, on_both_enis
from integration.settling import settle
from vpclab.testing import wait_until

STEPS = ["lease", "container", "link", "routes", "rules", "firewall", "eni", "ec2"]


def doctor(node, *words):
    done = node.run(["vpcnet", "doctor", "--json", *words])
    assert done.stdout, done.stderr
    found = json.loads(done.stdout)
    assert done.returncode == (not found["passed"])
    return found


@pytest.fixture(scope="module")
def node(boot_shared):
    node = boot_shared(cooldown=1)
    node.first, node.second = on_both_enis(node)
    settle(node, ready=3)
    return node


@pytest.mark.extended
def test_a_healthy_node_passes_while_containers_come_and_go(lab, node):
    stop, starts, runs = threading.Event(), [], []

    def churn():
        while not stop.is_set():
            batch = node.add_many(6)
            starts.extend(batch)
            node.stop(*batch[1:])
            node.sh(["ip", "netns", "delete", batch[0].name])  # as when a runtime has crashed
            stop.wait(1.5)

    worker = threading.Thread(target=churn)
    worker.start()
    try:
        while len(runs) < 4 or (worker.is_alive() and len(starts) < 12):
            runs.append(node.run("vpcnet doctor"))
    finally:
        stop.set()
        worker.join()
    assert len(starts) >= 12
    assert {(run.returncode, run.stdout.splitlines()[-1]) for run in runs} == {(0, "The node is healthy.")}, runs


@pytest.mark.extended
def test_a_container_is_found_by_address_name_or_id_and_its_path_is_whole(node):
    web = node.podman_run("web")
    container_id = node.sh("podman inspect --format {{.Id}} web")
    for name in (web.address, "web", container_id[:12]):
        (path,) = doctor(node, name)["paths"]
        assert (path["address"], path["name"], path["breaks_at"]) == (web.address, "web", None)
        assert [(step["step"], step["state"]) for step in path["steps"]] == [(step, "ok") for step in STEPS]
    web.stop()
    for unknown in (web.address, "nobody"):
        done = node.run(["vpcnet", "doctor", unknown])
        assert (done.returncode, f"has the address or name {unknown!r}" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("damage", "mend", "step", "rule"),
    [
        (
            "{inside} ip route delete default",
            "{inside} ip route add default via 169.254.1.1",
            "container",
            "container_drift",
        ),
        ("ip link set {veth} down", "", "link", "link_drift"),
        ("ip route delete {address}", "", "routes", "route_missing"),
        ("ip route flush table 2", "", "routes", "route_missing"),
        ("ip rule add pref 7 to {address} prohibit", "ip rule delete pref 7", "routes", "route_missing"),
        ("ip rule delete from {address} lookup 2", "", "rules", "rule_missing"),
        ("ip rule add pref 7 from {address} lookup main", "ip rule delete pref 7", "rules", "rule_missing"),
        ("ip rule add pref 2 from {address} lookup main", "ip rule delete pref 2", "rules", "forward_blocked"),
        ("iptables -A FORWARD -s {address} -j DROP", "iptables -F FORWARD", "firewall", "forward_blocked"),
        ("ip link set {eni} mtu 1300", "", "eni", "mtu_drift"),
    ],
)
@pytest.mark.extended
def test_the_path_breaks_where_the_fault_is_and_only_for_the_container_that_has_it(node, damage, mend, step, rule):
    victim = node.second
    facts = {"address": victim.address, "veth": victim.veth, "eni": link_of(node, node.enis()[1])}
    facts["inside"] = f"nsenter --net={victim.netns}"
    node.sh(f"{STOP}; {damage.format(**facts)}")
    try:
        found, text = doctor(node, victim.name), node.run(["vpcnet", "doctor", victim.address]).stdout
        assert doctor(node, node.first.name)["passed"]
    finally:
        node.sh(f"{mend.format(**facts) or 'true'}; {START}")
    assert found["paths"][0]["breaks_at"] == step, found
    assert rule in {finding["rule"] for finding in found["findings"]}
    assert f"It breaks at: {step}." in text and "Remedy: " in text and max(map(len, text.splitlines())) <= 100
    assert doctor(node, victim.name)["passed"]


@pytest.mark.extended
def test_a_path_is_whole_while_the_rules_of_another_eni_are_left_over(lab, boot):
    node = boot()
    first, second = on_both_enis(node)
    node.sh(STOP)
    leaving = node.enis()[1]
    lab.ec2.detach_network_interface(AttachmentId=leaving["Attachment"]["AttachmentId"])
    wait_until(lambda: leaving["MacAddress"] not in node.sh("ip link"))
    assert doctor(node, first.name)["findings"] == []
    assert not doctor(node, second.name)["passed"]
    assert "firewall_drift" in {finding["rule"] for finding in doctor(node)["findings"]}


@pytest.mark.parametrize(
    "damage",
    [
        "nft delete table ip vpcnet",
        "nft flush chain ip vpcnet egress",
        "nft add rule ip vpcnet guard_source ip protocol icmp drop",
    ],
)
def test_a_path_breaks_when_our_table_lacks_its_rules_or_has_somebody_elses(node, damage):
    node.sh(f"{STOP}; {damage}")
    try:
        (path,) = doctor(node, node.second.name)["paths"]
    finally:
        node.sh(START)
    assert [(step["step"], step["rules"]) for step in path["steps"] if step["rules"]] == [
        ("firewall", ["firewall_drift"])
    ]


@pytest.mark.extended
def test_an_address_that_ec2_has_taken_is_seen_with_and_without_the_api(lab, boot):
    node = boot()
    victim = node.add("victim")
    node.sh(STOP)
    lab.ec2.unassign_private_ip_addresses(NetworkInterfaceId=node.eni_id, PrivateIpAddresses=[victim.address])
    assert doctor(node, "victim")["paths"][0]["breaks_at"] == "ec2"
    node.fault("hang", action="Describe*")
    found = doctor(node, "victim")
    assert (found["paths"][0]["breaks_at"], found["findings"][0]["rule"]) == ("ec2", "lease_address_lost")
    unread = [each for each in doctor(node)["findings"] if each["rule"] == "check_failed"]
    assert [(each["severity"], "no answer within" in each["message"]) for each in unread] == [("info", True)]


@pytest.mark.extended
def test_a_full_disk_is_a_fault(boot):
    node = boot()
    node.sh(f"{STOP}; cp -a /var/lib/vpcnet /root/; mount -t tmpfs -o size=1m tmpfs /var/lib/vpcnet")
    node.sh(f"cp -a /root/vpcnet/. /var/lib/vpcnet; {START}; cat /dev/zero >/var/lib/vpcnet/filler || true")
    assert ("start_fails", "/var/lib/vpcnet") in {(each["rule"], each["subject"]) for each in doctor(node)["findings"]}


def test_without_root_it_says_so(node):
    done = node.run("setpriv --reuid 65534 vpcnet doctor")
    assert (done.returncode, "run this as root" in done.stderr) == (1, True)
