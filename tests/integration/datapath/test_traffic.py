"""Real runtimes, egress, chained plugins and the guards."""

import pytest
from integration.nodes import (
    add_in_device_order,
    audit,
    configure,
    fetch,
    kill_agent,
    link_of,
    on_both_enis,
    peer_echo,
)
from integration.settling import settle
from vpclab import layout
from vpclab.testing import wait_until
from vpclab.testing.node import IMAGE


@pytest.fixture(scope="module")
def far(boot_shared):
    """A container on another node, with a server that tells callers their address."""
    container = boot_shared().add()
    with peer_echo(container, 80):
        yield container


@pytest.fixture(scope="module")
def near(boot_shared):
    return boot_shared()


@pytest.fixture(scope="module")
def pair(near):
    return on_both_enis(near)


@pytest.fixture
def reconfigure(near):
    def rules():
        return near.sh("nft list table ip vpcnet")

    def change(**settings):
        configure(near, **settings)
        wait_until(lambda: rules() != usual)

    settle(near)
    usual = rules()
    yield change
    configure(near)
    wait_until(lambda: rules() == usual)


@pytest.fixture(scope="module", params=[0, 1], ids=["primary ENI", "secondary ENI"])
def runtime_node(request, boot_shared):
    return boot_shared(use_primary_eni=request.param == 0), request.param


def report(lab, far):
    """For a container: its address, and the sources that the far container and the outside host see."""
    own = "ip -4 -o address show eth0 | grep -o '10[.0-9]*' | head -n1"
    return f"echo $({own}) $(wget -qO- {far.address}) $(wget -qO- {lab.outside_address})"


def check_report(text, node, device):
    own, seen_in_vpc, seen_outside = text.split()
    assert (seen_in_vpc, seen_outside) == (own, node.address)
    assert own in [each["PrivateIpAddress"] for each in node.enis()[device]["PrivateIpAddresses"][1:]]


@pytest.mark.parametrize("runtime", ["podman run --rm --network vpcnet {}", "ctr run --rm --cni {} probe"])
@pytest.mark.extended
def test_container_keeps_its_address_in_the_vpc_and_has_the_nodes_outside(lab, far, runtime_node, runtime):
    node, device = runtime_node
    text = node.sh([*runtime.format(IMAGE).split(), "sh", "-c", report(lab, far)], timeout=120)
    check_report(text.splitlines()[-1], node, device)
    assert node.status()["leases"] == []


@pytest.mark.extended
def test_kubelet_pod_keeps_its_address_in_the_vpc_and_has_the_nodes_outside(kubelet, lab, far, runtime_node):
    node, device = runtime_node
    main = {"name": "main", "image": IMAGE, "imagePullPolicy": "Never"}
    main["command"] = ["sh", "-c", f"{report(lab, far)}; exec sleep 999"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}}
    pod["spec"] = {"containers": [main], "terminationGracePeriodSeconds": 1}
    node.put("/etc/kubernetes/manifests/web.json", pod)
    node.start_kubelet()
    line = wait_until(lambda: node.run("cat /var/log/pods/*/main/*.log").stdout.strip(), 180)
    check_report(line.split(" F ")[1], node, device)
    assert [lease["pod"] for lease in node.status()["leases"]] == [f"shop/web-{node.name}"]
    node.sh("rm /etc/kubernetes/manifests/web.json")
    wait_until(lambda: node.status()["leases"] == [], 120)
    node.sh("systemctl stop kubelet")


def translation(lab, container):
    """The source that a connection to the outside host leaves the node with."""
    container.node.run(["conntrack", "--delete", "--orig-src", container.address])
    fetch(container, lab.outside_address, 0.5)
    (flow,) = container.node.sh(f"conntrack -L -s {container.address} -d {lab.outside_address}").splitlines()
    return [word for word in flow.split() if word.startswith("dst=")][1].removeprefix("dst=")


@pytest.mark.parametrize("settings", [{"snat": False}, {"snat_exclude_cidrs": ["198.51.100.0/24"]}], ids=str)
def test_untranslated_traffic_keeps_its_address_and_its_eni(lab, near, pair, far, reconfigure, settings):
    assert [fetch(each, lab.outside_address) for each in pair] == [near.address] * 2
    reconfigure(**settings)
    near.sh("nft 'add table ip seen; add chain ip seen out { type filter hook postrouting priority 200; }'")
    for container, eni in zip(pair, near.enis()):
        match = f"ip saddr {container.address} ip daddr {lab.outside_address} oif {link_of(near, eni)}"
        near.sh(f"nft flush chain ip seen out; nft add rule ip seen out {match} counter")
        assert translation(lab, container) == container.address
        assert "packets 0" not in near.sh("nft list table ip seen")
        assert fetch(container, far.address) == container.address
    near.sh("nft delete table ip seen")


def test_excluding_one_cidr_leaves_the_rest_translated(lab, near, pair, reconfigure):
    reconfigure(snat_exclude_cidrs=["203.0.113.0/24", "10.0.0.0/8"])
    assert [fetch(each, lab.outside_address) for each in pair] == [near.address] * 2


def chain(*plugins):
    return {"cniVersion": "1.0.0", "name": "vpcnet", "plugins": [{"type": "vpcnet"}, *plugins]}


@pytest.mark.parametrize("rp_filter", [0, 1], ids=["no rp_filter", "strict rp_filter"])
@pytest.mark.extended
def test_host_port_answers_on_every_eni_for_a_container_on_any(lab, boot, far, rp_filter):
    node = boot()
    node.sh(f"sysctl -w net.ipv4.conf.all.rp_filter={rp_filter} net.ipv4.conf.default.rp_filter={rp_filter}")

    def published(port):
        mapping = {"hostPort": port, "containerPort": 80, "protocol": "tcp"}
        return node.add(config=chain({"type": "portmap", "runtimeConfig": {"portMappings": [mapping]}}))

    first = published(8000)
    add_in_device_order(node, 8)
    second = published(8001)
    devices = node.devices()
    assert [devices[first.address], devices[second.address]] == [0, 1]
    settle(node)
    node.sh(f"sysctl -w net.ipv4.conf.eth0.rp_filter={rp_filter} net.ipv4.conf.eth1.rp_filter={rp_filter}")

    def every_way_works():
        for port, container in ((8000, first), (8001, second)):
            for eni in node.enis():
                # The VPC drops a reply that leaves by another ENI than the one that has its source address.
                assert fetch(far, f"{eni['PrivateIpAddress']}:{port}", 2) == far.address, (port, eni["Attachment"])
            assert fetch(container, lab.outside_address, 2) == node.address
        return True

    with peer_echo(first, 80), peer_echo(second, 80):
        wait_until(every_way_works, 30)
        assert fetch(first, f"{node.address}:8001") == first.address
        assert fetch(node, f"{node.address}:8001")
    node.stop(first, second)
    assert "dport 800" not in node.sh("iptables-save -t nat")


def test_bandwidth_shapes_a_container_that_still_reaches_everything(lab, near, pair, far):
    limits = {"ingressRate": 8_000_000, "ingressBurst": 800_000, "egressRate": 4_000_000, "egressBurst": 800_000}
    container = near.add(config=chain({"type": "bandwidth", **limits}))
    queues = near.json("tc -json qdisc")
    rates = {each["dev"] == container.veth: each["options"]["rate"] for each in queues if each["kind"] == "tbf"}
    assert rates == {True: 1_000_000, False: 500_000}
    assert fetch(container, far.address) == container.address
    assert fetch(container, lab.outside_address) == near.address
    container.stop()
    assert "tbf" not in near.sh("tc qdisc")


def arrives_with_forged_source(sender, victim, receiver):
    def received():
        return int(receiver.sh("nstat --ignore --zero --noupdate IcmpInEchos").split()[-2])

    before = received()
    sender.sh(f"ip address add {victim.address}/32 dev eth0")
    sender.ping(receiver, source=victim.address, wait=1)
    sender.sh(f"ip address del {victim.address}/32 dev eth0")
    return received() > before


def test_container_cannot_send_from_anothers_address_unless_the_guard_is_off(near, pair, far, reconfigure):
    sender, victim = pair
    neighbour = near.add()
    assert not any(arrives_with_forged_source(sender, victim, each) for each in (far, neighbour, near))
    reconfigure(source_guard=False)
    assert all(arrives_with_forged_source(sender, victim, each) for each in (far, neighbour, near))
    neighbour.stop()


def test_container_cannot_reach_the_metadata_service_unless_the_guard_is_off(lab, near, pair, reconfigure):
    def code(place, address):
        return place.run(f"curl -sm5 -o /dev/null -w '%{{http_code}}' http://{address}/latest/meta-data/").stdout

    assert code(near, layout.METADATA_ADDRESS) == "401"
    assert [code(each, layout.METADATA_ADDRESS) for each in pair] == ["000"] * 2
    assert [code(each, lab.outside_address) for each in pair] == ["200"] * 2
    reconfigure(metadata_guard=False)
    assert [code(each, layout.METADATA_ADDRESS) for each in pair] == ["401"] * 2


def flows(node, address):
    return [line for line in node.sh("conntrack -L").splitlines() if f"={address} " in line]


def test_release_forgets_that_containers_connections_alone(lab, near, pair, far):
    container = near.add()
    with peer_echo(container, 80):
        assert fetch(far, container.address)
    for each in (container, pair[0]):
        assert fetch(each, lab.outside_address)
    assert len(flows(near, container.address)) == 2
    container.stop()
    wait_until(lambda: not flows(near, container.address))
    assert flows(near, pair[0].address)


def test_stale_conntrack_on_reuse(lab, boot):
    node = boot(max_addresses=1, cooldown=8)
    billing = node.add("billing")
    fetch(billing, "198.51.100.99", 0.3)
    (flow,) = flows(node, billing.address)
    assert "SYN_SENT" in flow and f"dst={node.address}" in flow
    billing.stop()
    (cooling,) = node.status()["cooling"]
    # As if the agent had died between the release and the flush.
    node.sh("systemctl kill --signal STOP vpcnet-agent")
    node.sh(f"conntrack -I -p tcp -s {billing.address} -d 198.51.100.99 --sport 9 --dport 80 --state SYN_SENT -t 120")
    kill_agent(node)
    search = node.add("search")
    assert search.address == billing.address
    assert node.status()["leases"][0]["since"] >= cooling["until"]
    assert flows(node, search.address) == []


@pytest.mark.extended
def test_mtu_only_partly_applied(boot, far):
    node = boot()
    older = node.add()
    configure(node, mtu=1400)
    settle(node)
    assert node.read("/sys/class/net/eth0/mtu") == "1400\n"
    newer = node.add_many(10)
    mtus = {link["ifname"]: link["mtu"] for link in node.json("ip -json link")}
    assert [mtus[link_of(node, eni)] for eni in node.enis()] == [1400, 1400]
    assert {mtus[each.veth] for each in newer} == {1400}
    assert {each.sh("ip link show eth0").split()[4] for each in newer} == {"1400"}
    assert mtus[older.veth] == 9001
    assert newer[-1].run(f"ping -c1 -w3 -Mdo -s1372 {far.address}").returncode == 0
    (finding,) = [each for each in audit(node, mtu=1400) if "mtu" in each["rule"]]
    assert (finding["rule"], older.name in str(finding)) == ("container_mtu_drift", True)
