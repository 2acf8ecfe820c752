"""Getting onto a fleet with care, and off it again."""

import pytest
from integration.settling import settle

SITE, VERIFY, REMOVE = (f"vpcnet.cni.{name}" for name in ("site", "verify", "remove"))
QUICK = {"vpcnet_cooldown": 1, "vpcnet_minimum_ip_target": 3, "vpcnet_verify_timeout": 2}
OLD_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "old",
    "plugins": [
        {"type": "ptp", "ipam": {"type": "host-local", "subnet": "172.30.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}
    ],
}
NO_FORWARDING = "table ip theirs { chain forward { type filter hook forward priority 0; policy drop; }; }"


def held(node):
    return sum(len(eni["PrivateIpAddresses"]) for eni in node.enis()) - 1


def traces(node):
    """All that the collection could leave on a node."""
    return node.sh(
        "find /etc /opt /usr/local /run /var/lib -iname '*vpcnet*' -not -path '/run/lab-cni/*';"
        "find /etc/cni /opt/cni -type f | sort | xargs -r sha256sum;"
        "ip -o link | grep -c vpcn; ip rule; ip route show table all proto 86; nft list tables | grep vpcnet;"
        "systemctl list-units --all --no-legend 'vpcnet*'; sysctl net.core.somaxconn"
    )


def first_choice(node):
    """The address that a runtime which takes the first conflist gives to a new container."""
    shown = node.sh("ctr run --rm --cni localhost/bb:1 probe ip -4 -o address show eth0")
    return shown.split()[3]


@pytest.mark.extended
def test_staged_active_staged_removed_leaves_the_old_network_working(lab, node):
    node.put("/etc/cni/net.d/05-old.conflist", OLD_NETWORK)
    old = node.add(network="old")
    before = traces(node)
    staged = {**QUICK, "vpcnet_cni_state": "staged"}

    node.play(SITE, vars={**staged, "vpcnet_verify": True})
    assert first_choice(node).startswith("172.30.")

    node.play(SITE, vars={**QUICK, "vpcnet_take_over": True})
    assert first_choice(node).startswith("10.0.")
    ours = node.add()

    node.play(SITE, vars=staged)
    assert first_choice(node).startswith("172.30.")
    assert ours.ping("10.0.0.1")
    ours.stop()
    assert node.status()["leases"] == []

    node.play(REMOVE)
    assert (traces(node), held(node)) == (before, 0)
    assert node.ping(old)
    assert node.add(network="old").ping(old)


def test_remove_refuses_leases_unless_forced_and_then_leaves_nothing(lab, node):
    before = traces(node)
    tuning = {"vpcnet_host_tuning": {"sysctl": {"net.core.somaxconn": 777}}, "vpcnet_tuning_allowlist": ["^net\\."]}
    node.play(SITE, vars={"vpcnet_minimum_ip_target": 11, **tuning})
    containers = node.add_many(10)
    installed = traces(node)

    (failure,) = node.play(REMOVE, may_fail=True).failed
    assert "10 addresses are leased" in failure.result["msg"]
    assert "vpcnet_force" in failure.result["msg"]
    assert node.play(REMOVE, vars={"vpcnet_force": True}, check=True).changed
    assert traces(node) == installed
    assert containers[-1].ping("10.0.0.1")

    node.play(REMOVE, vars={"vpcnet_force": True})
    assert (traces(node), held(node)) == (before, 0)
    ours = [{"Name": "tag:vpcnet:instance", "Values": [node.instance_id]}]
    assert lab.ec2.describe_network_interfaces(Filters=ours)["NetworkInterfaces"] == []
    assert node.play(REMOVE).changed == []


@pytest.mark.extended
def test_an_operators_links_with_names_like_ours_are_left_alone(node):
    names = ["vpcnet-bridge01", "vpcnet0"]
    for name in names:
        node.sh(f"ip link add {name} up type veth peer name other-{len(name)}")
    node.play(SITE, vars=QUICK)
    node.sh("systemctl restart vpcnet-agent")
    node.add().stop()
    assert node.call("ip_lease", {"name": "vip", "interface": "vpcnet0"})["changed"]
    node.play(REMOVE, vars={"vpcnet_force": True})
    assert sorted(link["ifname"] for link in node.json("ip -j link") if "vpcn" in link["ifname"]) == names


@pytest.mark.extended
def test_remove_leaves_an_address_with_an_elastic_ip_and_says_so(lab, boot):
    node = boot(minimum_ip_target=11, warm_ip_target=None)
    settle(node, enis=2)
    eni = node.enis()[1]
    address = eni["PrivateIpAddresses"][1]["PrivateIpAddress"]
    lab.ec2.associate_address(
        AllocationId=lab.ec2.allocate_address(Domain="vpc")["AllocationId"],
        NetworkInterfaceId=eni["NetworkInterfaceId"],
        PrivateIpAddress=address,
    )
    play = node.play(REMOVE)
    assert f"{address}/32 stays on the instance" in play.output
    assert f"{eni['NetworkInterfaceId']} stays on the instance" in play.output
    left = [[each["PrivateIpAddress"] for each in kept["PrivateIpAddresses"]] for kept in node.enis()]
    assert left == [[node.address], [eni["PrivateIpAddress"], address]]
    assert not node.exists("/opt/vpcnet")


@pytest.mark.extended
def test_remove_keeps_everything_until_ec2_has_the_addresses_back(lab, boot):
    node = boot()
    node.fault("error", action="Unassign*", code="UnauthorizedOperation")
    assert not node.play(REMOVE, vars={"vpcnet_wait_timeout": 3}, may_fail=True).ok
    assert node.exists("/var/lib/vpcnet/pool.db")
    lab.clear_faults()
    node.play(REMOVE)
    assert held(node) == 0


@pytest.fixture(scope="module")
def pair(lab):
    nodes = [lab.launch(), lab.launch()]
    for node in nodes:
        node.sh("rm /usr/bin/ping")
    lab.play(SITE, vars=QUICK, limit=nodes)
    return nodes


@pytest.mark.extended
def test_verify_sends_real_traffic_and_cleans_up_whether_it_passes_or_not(lab, pair):
    good, bad = pair
    bad.sh(["nft", "-f", "-"], input=NO_FORWARDING)
    try:
        targets = {"vpcnet_verify_targets": [f"{lab.outside_address}:80"]}
        play = lab.play(VERIFY, vars={**QUICK, **targets}, limit=pair, may_fail=True)
    finally:
        bad.sh("nft delete table ip theirs")
    assert [failure.host for failure in play.failed] == [bad.name]
    assert "got no answer from the VPC's router" in play.failed[0].result["msg"]
    said = play.result("Say what answered", good.name)["msg"]
    assert f"another node ({bad.address})" in said
    assert lab.outside_address in said
    for node in pair:
        assert node.status()["leases"] == []
        lab.wait_until(lambda node=node: "vpcn" not in node.sh("ip -o link"))


@pytest.mark.extended
def test_one_bad_node_in_a_batch_stops_the_rollout(lab, pair, launch):
    later = launch()
    pair[1].sh(["nft", "-f", "-"], input=NO_FORWARDING)
    try:
        gated = {**QUICK, "vpcnet_verify": True, "vpcnet_serial": 2}
        play = lab.play(SITE, vars=gated, limit=[*pair, later], may_fail=True)
    finally:
        pair[1].sh("nft delete table ip theirs")
    assert f"{pair[1].name} failed" in play.output
    assert not later.exists("/opt/vpcnet")


@pytest.mark.extended
def test_a_node_stays_drained_through_site_until_it_is_undrained(lab, pair):
    node = pair[0]
    container = node.add()
    node.play("vpcnet.cni.drain")
    node.play(SITE, vars={**QUICK, "vpcnet_verify": True})
    assert held(node) == 1
    assert pair[1].run(["busybox", "ping", "-c1", "-w3", container.address]).returncode == 0
    node.play("vpcnet.cni.undrain")
    assert held(node) == 3
    container.stop()


@pytest.mark.extended
def test_a_node_without_credentials_is_drained_and_removed_by_the_controller(lab, launch):
    node = launch(credentials=False)
    settings = {**QUICK, "vpcnet_refill": "controller"}
    node.play(SITE, vars=settings)
    node.play("vpcnet.cni.drain", vars=settings)
    assert held(node) == 0
    node.play("vpcnet.cni.undrain", vars=settings)
    assert held(node) == 3
    node.play(REMOVE, vars=settings)
    assert (held(node), node.calls(), node.exists("/opt/vpcnet")) == (0, {}, False)
