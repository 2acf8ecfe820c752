"""The main plugin and the paths between containers, on two nodes."""

import json

import pytest
from integration.settling import settle
from vpclab.testing import CniCall


def config(version="1.1.0", name="vpcnet", **more):
    return {"cniVersion": version, "name": name, "type": "vpcnet", **more}


def leftovers(node):
    return node.status()["leases"], node.sh("ip -o link | grep vpcn; ip route | grep vpcn; true")


@pytest.fixture(scope="module")
def fleet(boot_shared):
    return [boot_shared("m5.xlarge") for _number in range(2)]


@pytest.fixture
def one(fleet):
    return fleet[0]


def test_thirty_adds_at_once_get_thirty_addresses_and_every_path_carries_traffic(fleet):
    first, second = fleet
    here, there = first.add_many(30), second.add_many(16)
    assert len({container.address for container in here + there}) == 46

    def by_device(node, containers):
        """Those on the primary ENI, and on the fullest other one. A burst takes what EC2 answers first."""
        devices = node.devices()
        on = [[each for each in containers if devices[each.address] == device] for device in range(4)]
        return on[0], max(on[1:], key=len)

    (primary, secondary), (far_primary, far_secondary) = by_device(first, here), by_device(second, there)
    for source, neighbour in ((primary[0], primary[1]), (secondary[0], secondary[1])):
        for target in (neighbour, primary[2], secondary[2], far_primary[0], far_secondary[0], first, second):
            assert source.ping(target.address), f"{source.address} to {target.address}"
        assert first.ping(source.address)
        assert second.ping(source.address)

    # With ready addresses on two devices, the lower one serves.
    first.stop(primary[0], secondary[0])
    again = first.add()
    assert again.address == primary[0].address
    first.stop(again, *(each for each in here if each not in (primary[0], secondary[0])))
    second.stop(*there)
    for node in fleet:
        settle(node)
        assert [len(eni["PrivateIpAddresses"]) for eni in node.enis()] == [4]
        assert node.sh("ip rule | grep -cE '(from|to) 10[.0-9]* .*proto 86'") == "3"


@pytest.mark.parametrize("version", ["0.3.1", "0.4.0", "1.0.0", "1.1.0"])
def test_result_has_the_shape_of_its_version(one, version):
    container = one.add(config=config(version))
    result = container.result.json
    host, inside = result["interfaces"]
    assert result["cniVersion"] == version
    assert (inside["name"], inside["sandbox"]) == ("eth0", container.netns)
    assert inside["mac"] in container.sh("ip link show eth0")
    assert host["mac"] in one.sh(["ip", "link", "show", host["name"]])
    assert inside.get("mtu") == (9001 if version == "1.1.0" else None)
    family = {"version": "4"} if version < "1" else {}
    assert result["ips"] == [{"address": f"{container.address}/32", "gateway": "169.254.1.1", "interface": 1, **family}]
    scope = {"scope": 253} if version == "1.1.0" else {}
    assert result["routes"] == [{"dst": "0.0.0.0/0", "gw": "169.254.1.1"}, {"dst": "169.254.1.1/32", **scope}]
    container.stop()


def test_version_and_status(one):
    answer = one.cni("VERSION", config='{"cniVersion": "0.4.0"}', plugin="vpcnet").json
    assert answer["cniVersion"] == "0.4.0"
    assert {"0.3.1", "0.4.0", "1.0.0", "1.1.0"} <= set(answer["supportedVersions"])
    assert one.cni("STATUS", config=config()).ok


def test_repeated_add_fails_and_leaves_the_container_working(one):
    container = one.add()
    assert one.cni("ADD", container.name).json["code"] == 101
    one.sh("ip netns add elsewhere")
    assert one.cni("ADD", container.name, netns="/run/netns/elsewhere").json["code"] == 101
    assert container.ping(one.address)
    container.stop()
    assert one.cni("DEL", container.name, netns="").ok
    assert leftovers(one) == ([], "")


def test_owner_gets_the_same_address_in_a_new_namespace(one):
    blocker, container = one.add(), one.add()
    blocker.stop()
    one.sh(["ip", "netns", "del", container.name])
    again = one.add(container.name)
    assert again.address == container.address
    again.stop()


@pytest.mark.parametrize(
    "damage",
    [
        "ip addr flush eth0",
        "ip route del default",
        "ip route del 169.254.1.1",
        "ip link set eth0 down",
        "ip link del eth0",
    ],
)
def test_check_fails_after_drift(one, damage):
    container = one.add(config=config())
    check = {"config": config(prevResult=container.result.json)}
    assert one.cni("CHECK", container.name, **check).ok
    container.sh(damage)
    assert one.cni("CHECK", container.name, **check).json["code"] == 102
    container.stop()


def test_a_container_can_route_through_its_gateway_as_vpn_clients_do(lab, one):
    container = one.add()
    container.sh(f"ip route add {lab.outside_address}/32 via 169.254.1.1 dev eth0 && ip route del default")
    assert container.ping(lab.outside_address)
    container.stop()


def test_check_asks_for_no_route_to_the_gateway_that_the_result_did_not_give(one):
    container = one.add(config=config())
    container.sh("ip route del 169.254.1.1")
    as_of_first_release = {**container.result.json, "routes": [{"dst": "0.0.0.0/0", "gw": "169.254.1.1"}]}
    assert one.cni("CHECK", container.name, config=config(prevResult=as_of_first_release)).ok
    container.stop()


def test_gc_takes_only_its_networks_leases_whose_link_is_gone(one):
    live, dead, listed = one.add_many(3)
    other = one.add(config=config(name="other"))
    for container in (dead, listed, other):
        container.sh("ip link del eth0")
    valid = {"cni.dev/valid-attachments": [{"containerID": listed.name, "ifname": "eth0"}]}
    assert one.cni("GC", config=config(**valid)).ok
    assert {lease["container_id"] for lease in one.status()["leases"]} == {live.name, listed.name, other.name}
    one.stop(live, dead, listed, other)


def test_second_network_in_one_namespace_carries_its_own_traffic(fleet):
    first, second = fleet
    container = first.add()
    call = {"config": config(name="other"), "ifname": "net1", "netns": container.netns}
    address = first.cni("ADD", container.name, **call).json["ips"][0]["address"].removesuffix("/32")
    assert second.ping(address)
    assert second.ping(container.address)
    container.sh(f"ip route add {second.address}/32 via 169.254.1.1 dev net1")
    assert first.cni("DEL", container.name, **call).ok
    container.sh(f"ip route add {second.address}/32 via 169.254.1.1 dev eth0")
    container.stop()


def test_traffic_survives_a_new_mac_on_either_end(one):
    container = one.add()
    assert container.ping(one.address)
    one.sh(["ip", "link", "set", container.veth, "address", "02:00:00:00:01:01"])
    assert container.ping(one.address)
    container.sh("ip link set eth0 address 02:00:00:00:01:02")
    assert container.ping(one.address)
    container.stop()


BAD_CALLS = {
    "malformed": ({"config": '{"cniVersion": "1.0.0",', "plugin": "vpcnet"}, 6, "not valid JSON"),
    "no object": ({"config": "[]", "plugin": "vpcnet"}, 6, "JSON object"),
    "old version": ({"config": config("0.2.0")}, 1, "0.2.0"),
    "no name": ({"config": json.dumps({"cniVersion": "1.0.0"}), "plugin": "vpcnet"}, 7, "name"),
    "no id": ({"env": {"CNI_CONTAINERID": None}}, 4, "CNI_CONTAINERID"),
    "no namespace": ({"env": {"CNI_NETNS": None}}, 4, "CNI_NETNS"),
    "no command": ({"env": {"CNI_COMMAND": None}}, 4, "CNI_COMMAND"),
    "absent namespace": ({"env": {"CNI_NETNS": "/run/netns/absent"}}, 4, "No such file"),
    "plain file": ({"env": {"CNI_NETNS": "/etc/passwd"}}, 4, "not a network namespace"),
    "host namespace": ({"env": {"CNI_NETNS": "/proc/1/ns/net"}}, 4, "host's namespace"),
    "slash in name": ({"ifname": "a/b"}, 4, "CNI_IFNAME"),
    "fails late": ({"config": config(tuning={"sysctl": {"net.ipv4.ip_default_ttl": "999"}})}, None, "ip_default_ttl"),
}


def test_bad_calls_name_the_cause_and_leave_nothing_behind(one):
    calls = [CniCall("ADD", f"bad{number}", **options) for number, (options, *_) in enumerate(BAD_CALLS.values())]
    for (name, (_, code, cause)), result in zip(BAD_CALLS.items(), one.cni_many(calls)):
        assert (result.returncode, result.stderr) == (1, ""), name
        assert cause in result.json["msg"], name
        assert code in (None, result.json["code"]), name
    assert leftovers(one) == ([], "")
    assert one.status()["counts"]["cooling"] == 0


@pytest.mark.extended
def test_status_is_a_table_and_pool_info_returns_its_json(one):
    container = one.add(env={"CNI_ARGS": "IgnoreUnknown=1;K8S_POD_NAMESPACE=shop;K8S_POD_NAME=web"})
    row = next(line for line in one.sh("vpcnet status").splitlines() if line.startswith(container.address + " "))
    assert row.split()[1:2] + row.split()[3:] == ["0", container.name, "shop/web"]
    assert one.call("pool_info")["leases"] == one.status()["leases"]
    container.stop()
    header, *rows = one.sh("vpcnet history").splitlines()
    assert header == "node,start,end"
    assert rows[-1].startswith(f"{one.instance_id},")
    assert one.sh("vpcnet wait-ready && vpcnet max-pods && vpcnet max-pods --limit 20").split() == ["58", "20"]
