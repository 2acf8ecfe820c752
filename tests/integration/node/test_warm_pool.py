"""warm_pool and ip_lease on real nodes, with the agent running beside them."""

import pytest
from integration.settling import settle
from vpclab.testing import wait_until

STORE_DIGEST = "cat /var/lib/vpcnet/pool.db /var/lib/vpcnet/pool.db-wal /etc/vpcnet/pool.json | sha256sum"


def site(node, **settings):
    return node.play("vpcnet.cni.site", vars={f"vpcnet_{name}": value for name, value in settings.items()})


def held(node):
    """Secondary addresses and prefixes of each attached ENI, as EC2 has them."""
    return [(len(eni["PrivateIpAddresses"]) - 1, len(eni.get("Ipv4Prefixes", []))) for eni in node.enis()]


def predicted_then_run(node, module, arguments):
    """Check mode says what the run then does, and changes nothing itself."""
    settle(node)
    before = node.sh(STORE_DIGEST), node.lab.writes(node)
    predicted = node.call(module, arguments, check=True, diff=True)
    assert (node.sh(STORE_DIGEST), node.lab.writes(node)) == before
    done = node.call(module, arguments, diff=True)
    assert (predicted["changed"], predicted["diff"]) == (done["changed"], done["diff"])
    return done


@pytest.mark.extended
def test_three_full_enis_cost_the_node_eleven_calls_at_most_and_the_high_ones_empty_out(node):
    node.lab.reset_calls()
    site(node, warm_eni_target=3, cooldown=0)
    assert held(node) == [(9, 0)] * 3
    assert all(eni["Attachment"]["DeleteOnTermination"] for eni in node.enis()[1:])
    assert sum(node.lab.calls(node).values()) <= 11  # one is the proof of the agent
    of_controller = node.lab.calls() - node.lab.calls(node)
    assert of_controller == {"DescribeNetworkInterfaces": 1, "DescribeSubnets": 1, "GetSubnetCidrReservations": 1}
    tags = {tag["Key"]: tag["Value"] for tag in node.enis()[1]["TagSet"]}
    assert tags.pop("vpcnet:created-at").endswith("Z")
    assert tags == {
        "vpcnet:fleet": "default",
        "vpcnet:instance": node.instance_id,
        "vpcnet:owner": "pool",
        "node.k8s.amazonaws.com/no_manage": "true",
    }

    containers = node.add_many(27)
    refused = node.cni("ADD", "one-too-many")
    assert (refused.json["code"], "at_capacity" in refused.json["msg"], refused.seconds < 10) == (11, True, True)
    node.call("warm_pool", {"warm_eni_target": 1, "cooldown": 0})
    devices = node.devices()
    few = [[each for each in containers if devices[each.address] == device][0] for device in (0, 1, 2)]  # noqa: RUF015
    node.stop(*(each for each in containers if each not in few))
    assert len(node.enis()) == 3
    for container in few:
        node.add()
        container.stop()
    settle(node)
    assert held(node) == [(9, 0)] * 2
    assert {lease["device"] for lease in node.status()["leases"]} == {0}


@pytest.mark.extended
def test_check_mode_predicts_growth_mode_switch_and_drain(boot):
    node = boot(warm_ip_target=9, max_eni=1)
    two = node.add_many(2)
    assert not predicted_then_run(node, "warm_pool", {"warm_ip_target": 9, "cooldown": 0, "max_eni": 1})["changed"]

    predicted_then_run(node, "warm_pool", {"mode": "prefix", "warm_prefix_target": 7, "max_eni": 1, "cooldown": 0})
    assert held(node) == [(2, 7)]
    reads = node.calls()["DescribeNetworkInterfaces"]
    node.sh("systemctl restart vpcnet-agent")
    in_prefix = node.add()
    wait_until(lambda: node.calls()["DescribeNetworkInterfaces"] > reads, what="the read that follows a start")
    predicted_then_run(node, "warm_pool", {"warm_ip_target": 10, "cooldown": 0})
    assert held(node) == [(8, 1), (4, 0)]
    assert all(container.ping(node.lab.outside_address) for container in (*two, in_prefix))
    assert not [call for call in node.lab.call_log(node) if "LimitExceeded" in str(call["outcome"])]

    assert predicted_then_run(node, "warm_pool", {"state": "drained"})["pool"]["drained"]
    assert held(node) == [(2, 1)]
    node.stop(*two, in_prefix)
    settle(node)
    assert held(node) == [(0, 0)]
    site(node, warm_ip_target=10, cooldown=0)
    assert held(node) == [(0, 0)]
    assert "drained" in node.cni("ADD", "late").json["msg"]
    node.sh("vpcnet undrain")
    settle(node)
    assert held(node) == [(9, 0), (1, 0)]
    node.sh("vpcnet drain --wait")
    assert held(node) == [(0, 0)]


@pytest.mark.extended
def test_named_lease_is_reachable_from_another_node_and_outlasts_a_reboot(boot, launch):
    node, peer = boot(minimum_ip_target=10, warm_ip_target=None, cooldown=None), launch()
    settle(node)
    plug = "ip netns add vm; ip link add tap0 up type veth peer name eth0 netns vm; ip -n vm link set eth0 up"
    node.sh(plug)
    node.add_many(9)
    wanted = {"name": "vm one", "interface": "tap0"}
    lease = predicted_then_run(node, "ip_lease", wanted)["lease"]
    assert lease["device"] == 1
    guest = (
        f"ip -n vm addr add {lease['address']}/32 dev eth0; ip -n vm route add default via 169.254.1.1 dev eth0 onlink"
    )
    node.sh(guest)
    assert peer.ping(lease["address"])
    assert not predicted_then_run(node, "ip_lease", wanted)["changed"]
    taken = node.call("ip_lease", {"name": "thief", "address": lease["address"]}, may_fail=True)
    assert "leased to vm one" in taken["msg"]

    service = predicted_then_run(node, "ip_lease", {"name": "dns", "address": "10.0.9.53", "interface": "lo"})
    assert service["address"] == "10.0.9.53"
    assert peer.ping("10.0.9.53")
    in_use = node.call("ip_lease", {"name": "clash", "address": peer.address}, may_fail=True)
    assert f"{peer.address} cannot be leased" in in_use["msg"]

    node.reboot()
    node.sh(f"vpcnet wait-ready --timeout 60; {plug}; {guest}")
    assert {each["owner"] for each in node.status()["leases"]} == {"vm one", "dns"}
    wait_until(lambda: peer.ping(lease["address"]) and peer.ping("10.0.9.53"))
    for name in ("vm one", "dns"):
        assert predicted_then_run(node, "ip_lease", {"name": name, "state": "absent"})["changed"]
    assert not node.call("ip_lease", {"name": "dns", "state": "absent"})["changed"]
    assert "10.0.9.53" not in node.sh("ip addr")
    assert lease["address"] not in node.sh("ip addr; ip route show dev tap0")


def test_settings_that_do_not_suit_the_instance_change_nothing(boot):
    node = boot("t2.medium", warm_ip_target=2)
    settle(node)
    before = node.read("/etc/vpcnet/pool.json"), node.lab.writes(node)
    for arguments, cause in [
        ({"mode": "prefix"}, "needs a Nitro"),
        ({"subnets": ["subnet-0123"]}, "none of subnets"),
        ({"warm_ip_target": -1}, "negative"),
    ]:
        assert cause in node.call("warm_pool", arguments, may_fail=True)["msg"]
    node.set_credentials(False)
    assert "no AWS credentials" in node.call("warm_pool", {"warm_ip_target": 5}, may_fail=True)["msg"]
    assert (node.read("/etc/vpcnet/pool.json"), node.lab.writes(node)) == before


@pytest.mark.extended
def test_containers_stay_out_of_the_nodes_subnet_and_a_new_tag_ends_a_shortage(node, launch):
    lab, peer = node.lab, launch()
    small = lab.create_subnet("10.0.32.0/28", tags={"pods": "yes"})
    large = lab.create_subnet("10.0.33.0/24")
    run = site(node, subnets=[{"pods": "yes"}], use_primary_eni=False, warm_ip_target=12, tags={"team": "a b"})
    assert small in run.output
    assert "subnet_exhausted" in run.output
    assert held(node) == [(0, 0), (9, 0)]
    assert {"Key": "team", "Value": "a b"} in node.enis()[1]["TagSet"]
    container = node.add()
    assert container.address.startswith("10.0.32.")
    assert container.ping(peer.address)
    lab.ec2.create_tags(Resources=[large], Tags=[{"Key": "pods", "Value": "yes"}])
    wait_until(lambda: held(node) == [(0, 0), (9, 0), (4, 0)], timeout=120, interval=1)
    assert node.enis()[2]["SubnetId"] == large


@pytest.fixture
def without_credentials(launch):
    return launch(credentials=False)


@pytest.mark.extended
def test_controller_refills_a_node_that_has_no_credentials(without_credentials):
    node = without_credentials
    settings = {
        "refill": "controller",
        "minimum_ip_target": 11,
        "access_key": "AKIDCONTROLLER",
        "secret_key": "hush-hush",
    }
    site(node, **settings)
    assert held(node) == [(9, 0), (2, 0)]
    assert [each.ping(node.lab.outside_address) for each in node.add_many(11)] == [True] * 11
    refused = node.cni("ADD", "more")
    assert ("only a play refills" in refused.json["msg"], refused.seconds < 10) == (True, True)
    assert not predicted_then_run(node, "warm_pool", settings)["changed"]

    stranger = node.call("warm_pool", {**settings, "instance_id": "i-0123456789abcdef0"}, may_fail=True)
    assert "not for i-0123456789abcdef0" in stranger["msg"]

    # A play that dies after EC2 did the work, and before the node heard of it.
    more = {**settings, "minimum_ip_target": 14}
    node.lab.fault("hang", action="AssignPrivateIpAddresses", when="after")
    arguments = " ".join(f"{name}={value}" for name, value in more.items())
    play = node.lab.sh(
        f"ansible {node.name} -m vpcnet.cni.warm_pool -a '{arguments}' >/dev/null 2>&1 & echo $!"
    ).strip()
    wait_until(lambda: held(node) == [(9, 0), (5, 0)], timeout=180)
    node.lab.sh(f"kill -KILL $(pgrep -P {play}) {play}")
    node.lab.clear_faults()
    assert node.call("warm_pool", more)["pool"]["counts"]["ready"] == 3
    assert held(node) == [(9, 0), (5, 0)]
    assert not node.calls()
    assert node.run("grep -rs hush-hush /etc/vpcnet /var/lib/vpcnet /var/log /run/log").stdout == ""
