"""The playbook remove gives back all that we took, and nothing that others need."""

import pytest
from integration.nodes import STATE, STOP, assigned
from integration.optional import require
from integration.settling import settle
from tools.release_node import FIRST

SITE, REMOVE = "vpcnet.cni.site", "vpcnet.cni.remove"
QUICK = {"vpcnet_cooldown": 0, "vpcnet_minimum_ip_target": 3}
TWO_ENIS = {**QUICK, "vpcnet_minimum_ip_target": 12}
ELSEWHERE = {
    "vpcnet_cni_bin_dir": "/srv/first/bin",
    "vpcnet_cni_conf_dir": "/srv/first/net.d",
    "vpcnet_metrics_textfile": "/srv/first/metrics/pool.prom",
}
FORWARDING = {"sysctl": {"net.ipv4.ip_forward": 1}}
BRIDGE = {"type": "bridge", "bridge": "b0", "ipam": {"type": "host-local", "subnet": "192.168.77.0/24"}}


def files(node):
    """Every file and link where the roles may write, with its mode and content, and all else that has our name."""
    return node.sh(
        "places='/etc /opt /srv /usr/local'; find $places ! -type d -printf '%p %m %l\\n' | sort;"
        "find $places -type f | sort | xargs -d '\\n' cksum;"
        "find $places /run /var/lib -iname '*vpcnet*' -not -path '/run/lab-cni/*'"
    ).splitlines()


def tagged_enis(node):
    ours = [{"Name": "tag:vpcnet:instance", "Values": [node.instance_id]}]
    return node.lab.ec2.describe_network_interfaces(Filters=ours)["NetworkInterfaces"]


def warnings(play):
    return " ".join(play.output.split())


@pytest.mark.extended
def test_other_networks_that_need_our_plugins_stop_the_removal_unless_it_is_forced(boot):
    second, chained = "/etc/cni/net.d/20-second.conflist", "/etc/cni/net.d/tenant/50-b.conflist"
    node = boot()
    settle(node)
    node.put(second, {"cniVersion": "1.0.0", "name": "second", "plugins": [{"type": "vpcnet"}]})
    node.put(chained, {"cniVersion": "1.0.0", "name": "b", "plugins": [BRIDGE, {"type": "vpcnet-tuning"}]})
    before = files(node)

    play = node.play(REMOVE, may_fail=True)
    assert not play.ok
    assert [word for word in (second, chained, "vpcnet_force") if word not in play.failed[0].result["msg"]] == []
    assert (play.changed, files(node)) == ([], before)
    assert node.add(network="second").ping("10.0.0.1")

    play = node.play(REMOVE, vars={"vpcnet_force": True})
    assert f"no container can start on the network in {second}, {chained}" in warnings(play)
    assert [node.exists(path) for path in (second, chained, "/opt/cni/bin/vpcnet")] == [True, True, False]


@pytest.mark.parametrize(
    ("refill", "loss", "kernel_knows"),
    [
        ("node", f"rm -r {STATE}", True),
        ("controller", f"rm -r {STATE}/*; echo junk >{STATE}/pool.db; ip route flush type unreachable", False),
    ],
)
@pytest.mark.extended
def test_without_its_store_remove_returns_the_tagged_enis_and_names_the_rest(lab, launch, refill, loss, kernel_knows):
    node, variables = launch(credentials=refill == "node"), {**TWO_ENIS, "vpcnet_refill": refill}
    before = files(node)
    node.play(SITE, vars=variables)
    primary, attached = node.enis()
    tags = [{"ResourceType": "network-interface", "Tags": attached["TagSet"]}]
    lab.ec2.create_network_interface(SubnetId=node.subnet_id, TagSpecifications=tags)
    theirs = lab.ec2.create_network_interface(SubnetId=node.subnet_id)["NetworkInterface"]["NetworkInterfaceId"]
    lab.ec2.attach_network_interface(NetworkInterfaceId=theirs, InstanceId=node.instance_id, DeviceIndex=2)
    node.sh(f"{STOP}; {loss}")

    writes = lab.writes()
    assert node.play(REMOVE, vars=variables, check=True).changed
    assert lab.writes() == writes

    play = node.play(REMOVE, vars=variables)
    assert [eni["NetworkInterfaceId"] for eni in node.enis()] == [node.eni_id, theirs]
    assert [eni for eni in tagged_enis(node) if eni["NetworkInterfaceId"] != node.eni_id] == []
    assert len(assigned(node)) == (0 if kernel_knows else len(primary["PrivateIpAddresses"]) - 1)
    named = warnings(play).partition(f"the primary ENI {node.eni_id} keeps ")[2].partition(", which")[0]
    assert set(named.replace(",", "").split()) == assigned(node)
    assert files(node) == before
    assert node.sh("ip rule | wc -l; ip route show table all proto 86; nft list tables") == "3"


def test_without_its_store_remove_still_refuses_a_node_with_a_container(boot):
    node = boot()
    container = node.add()
    node.sh(f"{STOP}; rm -r {STATE}")
    play = node.play(REMOVE, may_fail=True)
    assert not play.ok
    assert "1 address is leased" in play.failed[0].result["msg"]
    assert (play.changed, container.ping("10.0.0.1")) == ([], True)


@pytest.mark.parametrize("first", [None, FIRST.environment], ids=["this release", "the first release"])
@pytest.mark.extended
def test_no_file_is_left_wherever_an_earlier_run_put_it(lab, node, first):
    require(not first or FIRST.is_unpacked(), FIRST.remedy)
    before = files(node)
    node.play(SITE, vars={**QUICK, **ELSEWHERE}, env=first)
    lab.wait_until(lambda: node.exists(ELSEWHERE["vpcnet_metrics_textfile"]))
    node.play(SITE, vars={**QUICK, "vpcnet_metrics_textfile": "/var/lib/node_exporter/vpcnet.prom"})
    node.play(REMOVE)
    assert files(node) == before


def test_files_that_were_in_our_places_come_back_and_files_beside_ours_stay(node):
    theirs = {
        "/usr/local/bin/vpcnet": "#!/bin/sh\necho an operator's script\n",
        "/opt/cni/bin/vpcnet-tuning": "#!/bin/sh\n",
        "/etc/udev/rules.d/99-vpcnet-tune.rules": "# an operator's rule\n",
        "/etc/cni/tuning/allowlist.conf": "^net\\.ipv4\\.\n",
        "/srv/metrics/node.prom": "backups_total 3\n",
        "/etc/vpcnet/credentials": "[default]\n",
    }
    for path, text in theirs.items():
        node.put(path, text, 0o750)
    before = files(node)
    variables = {
        "vpcnet_metrics_textfile": "/srv/metrics/node.prom",
        "vpcnet_tuning_allowlist": ["net.core.somaxconn"],
        "vpcnet_host_tuning": {"enis": {"txqlen": 2000}},
    }
    assert "it is kept as /usr/local/bin/vpcnet.vpcnet-saved" in warnings(node.play(SITE, vars={**QUICK, **variables}))
    node.add().stop()
    assert "/etc/vpcnet stays, since it holds files that are not ours: credentials" in warnings(node.play(REMOVE))
    assert files(node) == before
    assert node.play(REMOVE).changed == []
    assert files(node) == before


@pytest.mark.parametrize("first", ["pool", "tuning"])
@pytest.mark.extended
def test_forwarding_stays_on_for_a_container_on_podmans_bridge_and_the_play_says_so(lab, node, first):
    """`first` is the role that turns forwarding on."""
    variables = {**QUICK, "vpcnet_host_tuning": FORWARDING if first == "tuning" else {}}
    if first == "tuning":
        node.play(SITE, vars=variables, args=["--tags", "tuning"])
    node.play(SITE, vars=variables)
    container = node.podman_run(network="podman")
    assert container.ping(lab.outside_address)
    play = node.play(REMOVE)
    assert container.ping(lab.outside_address)
    assert "ip_forward stays 1 and does not go back to 0, because the link cni-podman0 may need it" in warnings(play)


@pytest.mark.extended
def test_forwarding_that_the_role_tuning_turned_on_goes_off_after_the_pool(node):
    variables = {**QUICK, "vpcnet_host_tuning": FORWARDING}
    node.play(SITE, vars=variables, args=["--tags", "tuning"])
    node.play(SITE, vars=variables)
    assert "WARNING" not in node.play(REMOVE).output
    assert node.sh("sysctl -n net.ipv4.ip_forward") == "0"
