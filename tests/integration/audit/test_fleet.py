"""The audit of a mixed fleet: busy, unreachable and foreign nodes, batches, waivers, and slices."""

import json
import shlex
import threading
from pathlib import Path

import pytest
import yaml
from integration.nodes import add_in_device_order
from integration.settling import settle
from vpclab.testing import wait_until

from ansible_collections.vpcnet.cni.plugins.modules import audit_merge, node_audit

pytestmark = pytest.mark.extended

INVENTORY = "/run/lab/inventory/hosts.yml"
HOSTILE = "<img src=x onerror=alert(1)>{{ 7 * 7 }}"
# No cooldown and small targets keep EC2 as busy as can be.
HOSTS = {
    "busy": {"vpcnet_warm_ip_target": 2},
    "pinned": {"vpcnet_warm_ip_target": 1},
    "keyless": {"vpcnet_refill": "controller", "vpcnet_mode": "prefix", "vpcnet_minimum_ip_target": 32},
}
INTROSPECTION = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/v1/enis" else 404)
        self.end_headers()
        self.wfile.write(open("/run/enis.json", "rb").read())
http.server.HTTPServer(("127.0.0.1", 61679), Handler).serve_forever()
"""


def imitate_aws_node(node, *, introspection):
    """Two full ENIs, as WARM_ENI_TARGET=1 leaves them, with three pods on the first and one on the second."""
    ec2 = node.lab.ec2
    tags = [{"Key": "node.k8s.amazonaws.com/instance_id", "Value": node.instance_id}]
    second = ec2.create_network_interface(
        SubnetId=node.subnet_id, TagSpecifications=[{"ResourceType": "network-interface", "Tags": tags}]
    )["NetworkInterface"]["NetworkInterfaceId"]
    attached = ec2.attach_network_interface(NetworkInterfaceId=second, InstanceId=node.instance_id, DeviceIndex=1)
    ec2.modify_network_interface_attribute(
        NetworkInterfaceId=second, Attachment={"AttachmentId": attached["AttachmentId"], "DeleteOnTermination": True}
    )
    enis, allocations = {}, []
    for device, (eni_id, pods) in enumerate([(node.eni_id, 3), (second, 1)]):
        answer = ec2.assign_private_ip_addresses(NetworkInterfaceId=eni_id, SecondaryPrivateIpAddressCount=9)
        addresses = [each["PrivateIpAddress"] for each in answer["AssignedPrivateIpAddresses"]]
        blocks = {f"{address}/32": {"IPAddresses": {}} for address in addresses}
        for address in addresses[:pods]:
            blocks[f"{address}/32"]["IPAddresses"][address] = {"IPAMKey": {"networkName": "aws-cni", "containerID": ""}}
            allocations.append({"ipv4": address, "metadata": {"k8sPodNamespace": "shop", "k8sPodName": HOSTILE}})
        enis[eni_id] = {"DeviceNumber": device, "AvailableIPv4Cidrs": blocks}
    node.put("/var/run/aws-node/ipam.json", {"version": "vpc-cni-ipam/1", "allocations": allocations})
    if introspection:
        node.put("/run/enis.json", {"0": {"ENIs": enis}})
        node.sh(["systemd-run", "python3", "-c", INTROSPECTION])
        wait_until(lambda: node.succeeds("curl --silent --fail --noproxy '*' http://127.0.0.1:61679/v1/enis"))


@pytest.fixture(scope="module")
def fleet(lab, installed, tmp_path_factory):
    """Returns the inventory. Its first host cannot be reached."""
    names = ["ended", *HOSTS, "bare", "aws-asked", "aws-silent"]
    nodes = {name: lab.launch(name=name, credentials=name != "keyless", ssh=name == "pinned") for name in names}
    hosts = json.loads(lab.sh(["cat", INVENTORY]))["vpcnet"]["hosts"]
    hosts = {"absent": {"ansible_connection": "lab"}} | {
        name: hosts[name] | HOSTS.get(name, {}) | {"vpcnet_cooldown": 0} for name in names
    }
    path = tmp_path_factory.mktemp("inventory") / "hosts.yml"
    path.write_text(json.dumps({"vpcnet": {"hosts": hosts}}))
    nodes["ended"].terminate()
    lab.play("vpcnet.cni.site", limit=list(HOSTS), args=[f"-i{path}"], env=installed)
    imitate_aws_node(nodes["aws-asked"], introspection=True)
    imitate_aws_node(nodes["aws-silent"], introspection=False)

    first = add_in_device_order(nodes["pinned"], 9)
    nodes["pinned"].add("straggler")
    nodes["pinned"].stop(*first[:5])
    in_order = sorted(nodes["keyless"].add_many(17), key=lambda each: [*map(int, each.address.split("."))])
    nodes["keyless"].stop(*in_order[1:6])
    return path


@pytest.fixture(scope="module")
def whole(lab, fleet, audit):
    settle(lab.node("pinned"), ready=1)
    lab.reset_calls()
    done = audit(args=[f"-i{fleet}"], vars={"vpcnet_serial": 1})
    return done, lab.call_log()


def test_nodes_that_cannot_be_audited_are_reported_apart_and_end_nothing(whole):
    done, _calls = whole
    assert {node["name"]: node["status"] for node in done.report["nodes"] if node["status"] != "audited"} == {
        "absent": "not_audited",
        "ended": "in_transition",
    }
    assert {each["node"]: each["rule"] for each in done.report["findings"] if each["severity"] != "info"} == {
        "absent": "node_not_audited",
        "bare": "not_installed",
    }
    finding = done.finding("absent", "node_not_audited")
    assert (finding["category"], finding["found"]) == ("coverage", "absent is not running")
    assert "terminated" in done.finding("ended", "node_in_transition")["found"]
    assert "Audit FAILED: 1 error, 1 warning" in done.play.output


def test_ec2_is_read_once_and_by_the_controller_even_in_batches_of_one(whole):
    done, calls = whole
    assert {call["caller"] for call in calls} == {"controller"}
    assert done.report["ec2_calls"]["DescribeNetworkInterfaces"] == 2  # by instance, and by subnet for the map
    assert sum(done.report["ec2_calls"].values()) == len(calls)


def test_the_containers_that_pin_an_eni_or_a_prefix_are_named(whole, lab):
    done, _calls = whole
    finding = done.finding("pinned", "eni_pinned")
    assert (finding["severity"], finding["subject"]) == ("info", lab.node("pinned").enis()[1]["NetworkInterfaceId"])
    assert "straggler" in finding["found"]
    assert done.finding("keyless", "prefix_pinned")["found"].startswith("1 of 16 addresses in use")


@pytest.mark.parametrize("name", ["aws-asked", "aws-silent"])
def test_aws_node_is_audited_with_nothing_installed(whole, lab, name):
    done, _calls = whole
    node = done.node(name)
    assert (node["cni"], node["leased"], node["ready"]) == ("aws-node", 4, 14)
    assert [lease["name"] for lease in node["leases"]] == [f"shop/{HOSTILE}"] * 4
    assert 4 < node["projected"] < 18
    assert "14 are idle" in done.finding(name, "aws_node_idle")["found"]
    assert f"shop/{HOSTILE}" in done.finding(name, "eni_pinned")["found"]
    assert not lab.node(name).exists("/opt/vpcnet")


@pytest.mark.parametrize("introspection", [True, False])
def test_a_pod_of_aws_node_whose_address_ec2_has_taken_is_a_finding(node, introspection):
    imitate_aws_node(node, introspection=introspection)
    checkpoint = node.json("cat /var/run/aws-node/ipam.json")
    checkpoint["allocations"].append(
        {"ipv4": "10.0.9.9", "metadata": {"k8sPodNamespace": "shop", "k8sPodName": "cart"}}
    )
    node.put("/var/run/aws-node/ipam.json", checkpoint)
    result = node.call("node_audit")
    (finding,) = [each for each in result["findings"] if each["severity"] != "info"]
    assert (finding["rule"], finding["subject"], result["node"]["leased"]) == ("lease_address_lost", "10.0.9.9", 5)
    assert "'shop/cart' still uses it" in finding["message"]


def timeless(part):
    if not isinstance(part, list):
        return part
    return [{key: value for key, value in entry.items() if key not in ("audited_at", "read_at")} for entry in part]


def test_two_slices_through_ansible_runner_merge_to_the_findings_of_one_run(
    whole, lab, fleet, audit, installed, tmp_path
):
    """Each slice gets every other host, as in AWX, and its report comes back both as files and as an artifact."""
    hosts = list(json.loads(fleet.read_text())["vpcnet"]["hosts"].items())
    published = {}
    for number in (0, 1):
        job = tmp_path / f"job{number}"
        files = {
            "project/audit.yml": [{"import_playbook": "vpcnet.cni.audit"}],
            "inventory/hosts.yml": {"vpcnet": {"hosts": dict(hosts[number::2])}},
            "env/extravars": {
                "vpcnet_audit_dir": "{{ lookup('env', 'AWX_ISOLATED_DATA_DIR') }}",
                "vpcnet_audit_fail_on": "never",
                "vpcnet_audit_publish": True,
            },
        }
        for name, content in files.items():
            (job / name).parent.mkdir(parents=True)
            (job / name).write_text(json.dumps(content))
        sent, worker, back = (shlex.quote(str(tmp_path / f"{role}{number}")) for role in ("job", "worker", "slices/"))
        lab.sh(
            f"mkdir -p {back}; ansible-runner transmit {sent} -p audit.yml"
            f" | ansible-runner worker --private-data-dir {worker} | ansible-runner process {back}",
            env=installed,
        )
        events = (json.loads(path.read_text()) for path in (tmp_path / f"slices/{number}").rglob("job_events/*.json"))
        published |= next(each for each in events if each["event"] == "playbook_on_stats")["event_data"][
            "artifact_data"
        ]

    from_files = audit("vpcnet.cni.audit_merge", vars={"vpcnet_audit_slices": str(tmp_path / "slices")})
    from_artifacts = audit("vpcnet.cni.audit_merge", vars=published | {"vpcnet_audit_slice_count": 2})
    for merged in (from_files, from_artifacts):
        for part in ("findings", "nodes", "totals", "subnets", "passed"):
            assert timeless(merged.report[part]) == timeless(whole[0].report[part])

    tasks = yaml.safe_load(audit_merge.EXAMPLES)
    (tmp_path / "example.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    lab.sh(f"cd {shlex.quote(str(tmp_path))} && ansible-playbook example.yml", env=installed)
    assert json.loads(Path(tmp_path, "merged/audit.json").read_text())["findings"] == whole[0].report["findings"]


def test_the_role_in_a_serial_play_with_a_limit_and_waivers(whole, fleet, audit):
    waivers = [
        {"fingerprint": whole[0].finding("bare", "not_installed")["fingerprint"], "until": "2999-01-01"},
        {"rule": "node_not_audited", "node": "abs*", "until": "2999-01-01", "reason": "being rebuilt"},
        {"rule": "eni_pinned", "until": "2020-01-01"},
    ]
    play = [
        {
            "hosts": "vpcnet",
            "serial": 1,
            "order": "reverse_sorted",
            "gather_facts": False,
            "roles": ["vpcnet.cni.audit"],
        }
    ]
    done = audit(
        play,
        args=[f"-i{fleet}"],
        become=True,
        limit=["absent", "bare", "pinned"],
        vars={"vpcnet_audit_waivers": waivers},
    )
    assert done.report["passed"]
    assert [node["name"] for node in done.report["nodes"]] == ["absent", "bare", "pinned"]
    assert {each["rule"] for each in done.report["findings"] if each["waived"]} == {"not_installed", "node_not_audited"}


def test_a_node_that_ec2_cannot_be_read_for_says_so_and_no_key_is_written(fleet, lab, audit):
    lab.fault("error", code="UnauthorizedOperation", node="controller")
    keys = {"vpcnet_access_key": "AKIAEXAMPLEONLY", "vpcnet_secret_key": "never-to-be-seen"}
    done = audit(args=[f"-i{fleet}", "-vvv"], limit="keyless", vars=keys)
    assert done.problems("keyless") == {("check_failed", "EC2")}
    assert "ec2:DescribeNetworkInterfaces" in done.finding("keyless", "check_failed")["found"]
    assert not any(
        "never-to-be-seen" in text for text in (done.play.output, *map(Path.read_text, done.folder.iterdir()))
    )


def test_the_modules_examples_run_as_tasks_of_their_own(fleet, lab, installed):
    tasks = yaml.safe_load(node_audit.EXAMPLES)
    play = lab.play(tasks, limit="keyless", args=[f"-i{fleet}"], env=installed)
    assert {each["severity"] for each in play.result("against the inventory")["findings"]} == {"info"}
    other = play.result("against other settings")
    assert {each["subject"] for each in other["findings"] if each["rule"] == "settings_drift"} == {
        "mtu",
        "warm_ip_target",
    }
    assert other["node"]["leased"] == 12
    assert not play.changed


def test_a_wrong_variable_on_the_first_host_or_no_reachable_host_still_gives_a_report(audit, tmp_path):
    hosts = {
        "typo": {"ansible_connection": "lab", "vpcnet_warm_ip_target": "many"},
        "absent": {"ansible_connection": "lab"},
    }
    (tmp_path / "hosts.yml").write_text(json.dumps({"vpcnet": {"hosts": hosts}}))
    done = audit(args=[f"-i{tmp_path}/hosts.yml"])
    assert done.report["totals"]["nodes"]["not_audited"] == 2
    assert "vpcnet_warm_ip_target" in done.finding("typo", "node_not_audited")["found"]


def test_a_frozen_agent_is_down(fleet, lab, installed):
    node = lab.node("keyless")
    node.sh("systemctl kill --kill-whom=main --signal=STOP vpcnet-agent")
    try:
        options = {"args": [f"-i{fleet}"], "env": installed, "may_fail": True}
        play = lab.play([{"vpcnet.cni.node_audit": {"fail_on": "error", "ec2": False}}], limit=node, **options)
    finally:
        node.sh("systemctl kill --kill-whom=main --signal=CONT vpcnet-agent")
    result = play.failed[0].result
    assert (result["msg"], result["findings"][0]["found"]) == ("the audit found agent_down", "frozen")


def test_a_busy_node_is_green(whole, fleet, lab, audit):
    """Containers start and stop, addresses and an ENI come and go, and one container dies without a DEL."""
    node, stop, rounds = lab.node("busy"), threading.Event(), []

    def churn():
        while not stop.is_set():
            node.stop(*node.add_many(10 if len(rounds) % 3 == 2 else 3))
            rounds.append(True)

    node.sh(["ip", "netns", "delete", node.add().name])
    thread = threading.Thread(target=churn)
    thread.start()
    try:
        lab.fault("latency", seconds=1, node="controller")
        runs = []
        while len(runs) < 2 or (thread.is_alive() and len(rounds) < 2):
            runs.append(audit(args=[f"-i{fleet}"], limit="busy"))
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()
    assert len(rounds) >= 2
    assert [run.problems(node) for run in runs] == [set()] * len(runs)
