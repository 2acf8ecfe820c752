"""Nodes, the router and the Python handle."""

import json

import pytest
from vpclab import layout
from vpclab.testing import CniCall, LabError, wait_until

pytestmark = pytest.mark.extended

LAB = {"nodes": 2}


def link_of(node, eni):
    links = node.json("ip -json link")
    return next((link for link in links if link.get("address") == eni["MacAddress"]), None)


def attach(lab, node, device=1, **options):
    eni = lab.ec2.create_network_interface(**{"SubnetId": node.subnet_id, "Groups": [lab.security_group_id], **options})
    eni = eni["NetworkInterface"]
    attachment = lab.ec2.attach_network_interface(
        NetworkInterfaceId=eni["NetworkInterfaceId"], InstanceId=node.instance_id, DeviceIndex=device
    )
    return eni | {"AttachmentId": attachment["AttachmentId"]}


def assign(lab, eni_id):
    reply = lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=eni_id, SecondaryPrivateIpAddressCount=1)
    return reply["AssignedPrivateIpAddresses"][0]["PrivateIpAddress"]


def metadata(place, path):
    url = f"http://{layout.METADATA_ADDRESS}/latest"
    token = place.sh(f"curl -fsm9 -XPUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' {url}/api/token")
    return place.run(f"curl -fsm9 -H 'X-aws-ec2-metadata-token: {token}' {url}/meta-data/{path}").stdout


def install_ptp_network(lab, node):
    """Upstream's ptp on a /28 of the primary ENI stands in for a VPC network."""
    reply = lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=node.eni_id, Ipv4PrefixCount=1)
    prefix = reply["AssignedIpv4Prefixes"][0]["Ipv4Prefix"]
    ipam = {"type": "host-local", "subnet": prefix, "routes": [{"dst": "0.0.0.0/0"}]}
    plugins = [{"type": "ptp", "ipam": ipam}, {"type": "tuning", "mtu": 1400}]
    conflist = {"cniVersion": "1.0.0", "name": "vpcnet", "plugins": plugins}
    node.put("/etc/cni/net.d/10-vpcnet.conflist", conflist)
    node.sh("mkdir -p /opt/cni/bin && cp -s /usr/lib/cni/* /opt/cni/bin")


def test_a_node_starts_like_a_fresh_instance(lab):
    node = lab.node("node1")
    (eth0,) = node.json("ip -4 -json address show eth0")
    assert (eth0["mtu"], eth0["addr_info"][0]["local"]) == (9001, node.address)
    assert node.sh("systemctl is-system-running --wait") == "running"
    assert node.sh("sysctl -n net.ipv4.ip_forward") == "0"
    assert node.sh("ls /etc/cni/net.d") == ""
    assert node.run("command -v pip || command -v cc || python3 -c 'import boto3'").returncode
    assert node.sh("findmnt -no OPTIONS /proc/sys/vm").startswith("ro,")
    assert node.ping(lab.node("node2"))


def test_services_on_a_node_know_the_lab_endpoints(lab):
    variables = lab.node().sh("systemd-run --quiet --pipe env").splitlines()
    assert {f"{name}={value}" for name, value in layout.ENDPOINTS.items()} <= set(variables)


def test_metadata_knows_the_caller_and_credentials_can_be_switched(lab):
    first, second = lab.nodes
    assert [metadata(node, "instance-id") for node in lab.nodes] == [
        first.instance_id,
        second.instance_id,
    ]
    first.set_credentials(False)
    assert metadata(first, "iam/security-credentials/") == ""
    assert metadata(second, "iam/security-credentials/") == "node"
    first.set_credentials(True)
    assert json.loads(metadata(first, "iam/security-credentials/node"))["Code"] == "Success"


def test_router_carries_only_addresses_that_the_eni_holds(lab, node):
    peer, address = lab.node(), assign(lab, node.eni_id)
    node.sh(f"ip address add {address}/32 dev lo")
    assert peer.ping(address)
    lab.ec2.unassign_private_ip_addresses(NetworkInterfaceId=node.eni_id, PrivateIpAddresses=[address])
    assert not peer.ping(address, wait=1)
    # The reply has no route either, so count what arrives.
    echoes = "nstat -asz IcmpInEchos"
    before = peer.sh(echoes)
    node.ping(peer, source=address, wait=1)
    assert peer.sh(echoes) == before
    assert node.ping(peer)
    assert peer.sh(echoes) != before


def test_an_eni_is_hot_plugged_routed_and_unplugged(lab, node):
    eni = attach(lab, node, SubnetId=lab.create_subnet("10.0.16.0/24"))
    link = wait_until(lambda: link_of(node, eni))
    assert (link["ifname"], link["mtu"], link["operstate"]) == ("eth1", 1500, "DOWN")
    address, peer = eni["PrivateIpAddress"], lab.node()
    node.sh(f"ip link set eth1 up && ip address add {address}/32 dev eth1")
    assert not peer.ping(address, wait=1), "the reply left by an ENI that lacks the address"
    node.sh("ip route add default via 10.0.16.1 dev eth1 onlink table 2")
    node.sh(f"ip rule add from {address} lookup 2")
    assert peer.ping(address)
    lab.ec2.detach_network_interface(AttachmentId=eni["AttachmentId"])
    assert link_of(node, eni) is None


def test_slow_hot_plug_holds_the_link_back(lab, node):
    lab.fault("slow-hotplug", count=1)
    eni = lab.ec2.create_network_interface(SubnetId=node.subnet_id)["NetworkInterface"]
    lab.client("controller").attach_network_interface(
        NetworkInterfaceId=eni["NetworkInterfaceId"], InstanceId=node.instance_id, DeviceIndex=1
    )
    with pytest.raises(AssertionError, match="waited"):
        wait_until(lambda: link_of(node, eni), timeout=0.5)
    lab.clear_faults()
    wait_until(lambda: link_of(node, eni))
    lab.sh(["lab", "link", eni["NetworkInterfaceId"], "off"])
    assert (link_of(node, eni), node.enis()[1]["Attachment"]["Status"]) == (None, "attached")
    lab.set_link(eni["NetworkInterfaceId"], True)
    assert link_of(node, eni)


def test_a_subnet_in_a_cidr_that_the_vpc_gained_is_routed(lab, launch):
    lab.ec2.associate_vpc_cidr_block(VpcId=lab.vpc_id, CidrBlock="100.64.0.0/16")
    assert launch(subnet_id=lab.create_subnet("100.64.0.0/24")).ping(lab.node())


def test_only_a_primary_address_reaches_the_outside_host(lab, node):
    assert node.sh(f"curl -sm9 {lab.outside_address}") == node.address
    assert node.sh(f"busybox nc {lab.outside_address} 7000") == node.address
    address = assign(lab, node.eni_id)
    node.sh(f"ip address add {address}/32 dev lo")
    assert not node.ping(lab.outside_address, source=address, wait=1)


def test_reboot_keeps_the_disk_and_the_enis_and_nothing_else(lab, node):
    eni, boot_id = attach(lab, node), "cat /proc/sys/kernel/random/boot_id"
    wait_until(lambda: link_of(node, eni))
    node.put("/etc/sysctl.d/90-test.conf", "net.ipv4.ip_forward = 1\n")
    node.sh("touch /run/gone && ip link set eth1 up")
    before = node.sh(boot_id)
    node.reboot()
    assert node.sh(boot_id) != before
    assert not node.exists("/run/gone")
    assert node.sh("sysctl -n net.ipv4.ip_forward") == "1"
    assert link_of(node, eni)["operstate"] == "DOWN"
    assert node.ping(lab.node())


def test_a_clone_is_a_new_instance_with_a_copy_of_the_disk(lab, launch):
    original = launch("m5.xlarge")
    original.sh("echo one >/var/lib/note && rm /usr/bin/ping")
    clone = launch(clone=original)
    original.put("/var/lib/note", "two")
    assert clone.read("/var/lib/note") == "one\n"
    assert not clone.exists("/usr/bin/ping")
    assert metadata(clone, "instance-id") == clone.instance_id != original.instance_id
    assert clone.instance_type == "m5.xlarge"


def test_terminating_through_ec2_stops_the_node(lab, node):
    lab.ec2.terminate_instances(InstanceIds=[node.instance_id])
    assert node.run("true").returncode == 255
    assert node.name not in lab.sh("cat $ANSIBLE_INVENTORY")
    with pytest.raises(LabError, match="no node called"):
        node.reboot()


def test_containers_of_every_kind_reach_another_node(lab, node):
    install_ptp_network(lab, node)
    peer = lab.node()
    containers = [node.podman_run(), *node.add_many(3)]
    assert len({container.address for container in containers}) == 4
    assert all(container.ping(peer) for container in containers)
    assert "mtu 1400" in containers[1].sh("ip link show eth0")
    assert metadata(containers[0], "instance-id") == node.instance_id
    node.sh(f"ctr run --rm --cni localhost/bb:1 pinger ping -c1 -w9 {peer.address}")
    node.stop(*containers)
    assert node.sh("ip -br link show type veth | cut -d@ -f1") == "eth0"


def test_podman_works_again_after_a_reboot_and_on_a_clone(lab, launch):
    node = launch()
    install_ptp_network(lab, node)
    node.podman_run()
    clone = launch(clone=node)
    node.reboot()
    node.sh("rm -r /var/lib/cni/networks")
    assert node.sh("podman ps --quiet") == clone.sh("podman ps --quiet") == ""
    assert node.podman_run().ping(clone)
    assert clone.sh("podman run --rm --network none localhost/bb:1 echo hello") == "hello"


def test_cni_calls_report_what_the_plugin_said(lab):
    version, broken = lab.node().cni_many(
        [CniCall("VERSION", config={"type": "ptp"}), CniCall("DEL", "a", config="{", plugin="ptp")]
    )
    assert "1.0.0" in version.json["supportedVersions"]
    assert (broken.ok, broken.json["code"]) == (False, 6)


def test_kubelet_runs_a_static_pod(kubelet, lab, node):
    install_ptp_network(lab, node)
    container = {"name": "main", "image": "localhost/bb:1", "imagePullPolicy": "Never"}
    container["command"] = ["sh", "-c", f"ping -c1 -w9 {lab.node().address} && sleep 999"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}
    node.put("/etc/kubernetes/manifests/web.json", pod | {"spec": {"containers": [container]}})
    node.start_kubelet()
    wait_until(lambda: "1 packets received" in node.run("cat /var/log/pods/*/main/*.log").stdout, 120)


def test_a_play_gives_its_recap_results_and_diff(lab):
    tasks = [
        {"name": "write", "copy": {"dest": "/root/id", "content": "{{ instance_id }} {{ word }}"}},
        {"name": "stop", "fail": {"msg": "no"}, "when": "inventory_hostname == 'node2'"},
    ]
    play = lab.play(tasks, vars={"word": "hello"}, diff=True, become=True, may_fail=True)
    assert lab.node().read("/root/id") == f"{lab.node().instance_id} hello"
    assert play.recap["node1"]["changed"] == 1
    assert play.result("write", "node1")["diff"][0]["after"].endswith("hello")
    assert [(task.host, task.result["msg"]) for task in play.failed] == [("node2", "no")]


def test_a_module_gives_its_result_and_honours_check_mode(lab):
    arguments = {"path": "/root/made", "state": "directory"}
    result = lab.node().module("ansible.builtin.file", arguments, check=True)
    assert (result["changed"], result["failed"]) == (True, False)
    assert not lab.node().exists("/root/made")


def test_ansible_over_sshd_with_sudo_knows_the_lab_endpoints(launch):
    show = "echo $USER $AWS_ENDPOINT_URL $AWS_EC2_METADATA_SERVICE_ENDPOINT"
    tasks = [{"name": "plain", "shell": show}, {"name": "sudo", "shell": show, "become": True}]
    play = launch(ssh=True).play(tasks)
    assert play.result("plain")["stdout"].split() == ["admin", *layout.ENDPOINTS.values()]
    assert play.result("sudo")["stdout"].split() == ["root", *layout.ENDPOINTS.values()]


def test_networkd_can_be_started(node):
    assert node.run("systemctl is-active systemd-networkd").stdout == "inactive\n"
    node.sh("systemctl start systemd-networkd")
    assert "eth0" in node.sh("networkctl list")


def test_the_command_line_sets_faults_and_counts_calls(lab):
    call = ["python", "-c", "import boto3; boto3.client('ec2').describe_subnets()"]
    lab.reset_calls()
    lab.sh("lab fault throttle --action DescribeSubnets --count 1")
    lab.sh(call)
    assert json.loads(lab.sh("lab calls")) == {"DescribeSubnets": 2}
    log = json.loads(lab.sh("lab log --node controller"))
    assert [entry["outcome"] for entry in log] == ["RequestLimitExceeded", "ok"]
    refused = lab.run("lab fault latency")
    assert (refused.returncode, refused.stderr) == (1, "lab: the latency fault needs seconds\n")


def test_a_background_command_ends_with_its_handle(lab):
    process = lab.node().popen(["sleep", "4321"])
    running = ["pgrep", "-xf", "sleep 4321"]
    wait_until(lambda: lab.node().succeeds(running))
    process.kill()
    process.communicate()
    wait_until(lambda: lab.node().run(running).returncode == 1)


def test_a_debian_13_node_runs_docker_and_podman_5_and_so_does_its_clone(launch):
    original = launch(os="debian13")
    assert original.sh("podman --version").startswith("podman version 5.")
    original.sh("docker volume create kept")
    clone = launch(clone=original)
    assert (clone.os, clone.sh("docker volume ls --quiet")) == ("debian13", "kept")
    assert clone.sh("docker run --rm localhost/bb:1 echo hello") == "hello"
    with pytest.raises(LabError, match="has debian13"):
        launch(clone=original, os="debian12")
