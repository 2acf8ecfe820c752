"""The agent's socket, journal and metrics, and where credentials must not show."""

import json
import re
from pathlib import Path

import pytest
import yaml
from integration.nodes import START, STATE, STOP, configure, fetch, running, said
from integration.settling import settle
from prometheus_client.parser import text_string_to_metric_families
from vpclab.testing import wait_until

ALERTS = Path(__file__).parents[3] / "examples/prometheus/alerts.yml"
SOCKET = "/run/vpcnet/agent.sock"
CONFIG = {"cniVersion": "1.1.0", "name": "vpcnet", "type": "vpcnet"}
STALL = f"""
import socket, time
clients = [socket.socket(socket.AF_UNIX) for _ in range(50)]
for number, client in enumerate(clients):
    client.connect({SOCKET!r})
    client.sendall(b"CNI_COMMAND=ADD"[:number])
print("stalled", flush=True)
print(sum(client.recv(1) == b"1" for client in clients), flush=True)
"""


@pytest.fixture(scope="module")
def node(boot_shared):
    return boot_shared()


def test_the_socket_serves_root_only(node):
    def as_nobody(*command):
        words = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *command]
        return node.run(words, input=json.dumps(CONFIG), env={"CNI_COMMAND": "STATUS"}).stdout

    assert node.sh(f"stat -c '%a %U' {SOCKET}") == "600 root"
    assert "Permission denied" in as_nobody("/opt/cni/bin/vpcnet")
    folder = node.sh("stat -c %a /run/vpcnet")
    node.sh(f"chmod 755 /run/vpcnet; chmod 666 {SOCKET}")
    try:
        listen = f"import socket; s = socket.socket(socket.AF_UNIX); s.connect({SOCKET!r}); print(s.recv(999))"
        assert "serves root only" in as_nobody("python3", "-IS", "-c", listen)
        assert "run the plugin as root" in as_nobody("/opt/cni/bin/vpcnet")
    finally:
        node.sh(f"chmod {folder} /run/vpcnet; chmod 600 {SOCKET}")


def nested(depth):
    return json.dumps(CONFIG)[:-1] + ', "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(json.dumps(CONFIG).ljust(1 << 20), None, id="1 MiB"),
        pytest.param(json.dumps(CONFIG).ljust((1 << 20) + 1), "over 1 MiB", id="a byte more"),
        pytest.param(json.dumps(CONFIG).ljust(8 << 20), "over 1 MiB", id="8 MiB"),
        pytest.param(nested(64), None, id="64 deep"),
        pytest.param(nested(65), "over 64 deep", id="65 deep"),
        pytest.param(nested(400_000), "over 64 deep", id="400,000 deep"),
    ],
)
def test_a_request_past_the_limits_is_refused_at_once(node, text, cause):
    result = node.cni("STATUS", config=text)
    assert result.ok if cause is None else (result.json["code"], cause in result.json["msg"]) == (6, True)
    assert result.seconds < 5


def test_stalled_clients_hold_up_nobody_and_are_dropped(node):
    with running(node, ["python3", "-IS", "-c", STALL]) as stalled:
        container = node.add()
        assert int(node.sh("ss -x | grep -c agent.sock")) >= 50
        container.stop()
        assert stalled.stdout.readline() == "50\n"


def test_each_decision_is_one_line_of_the_journal(node):
    settle(node, ready=3)
    before = len(said(node))
    container = node.add("web")
    settle(node, ready=3)
    container.stop()
    settle(node, ready=3)
    node.cni("ADD", "bad", env={"CNI_NETNS": "/absent\nlease 10.0.0.1 to nobody"})
    entries = [f"{priority} {text}" for priority, text in said(node)[before:] if not text.startswith("read the ENIs")]
    expected = [
        rf"6 lease {container.address} to vpcnet/web/eth0",
        rf"6 assign 1 address to {node.eni_id}\b.*: 10\.0\.\S+",
        r"6 kernel: set .*",
        rf"6 release {container.address} of vpcnet/web/eth0",
        rf"6 return 10\.0\.\S+ from {node.eni_id}\b.*: done",
        r"6 kernel: remove .*",
        r"4 refuse 'ADD' of 'bad': .*/absent lease 10.0.0.1 to nobody.*",
    ]
    assert len(entries) == len(expected), entries
    assert all(any(re.fullmatch(pattern, entry) for entry in entries) for pattern in expected), entries


def parsed(text):
    families = text_string_to_metric_families(text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


@pytest.mark.extended
def test_metrics_as_a_textfile_and_on_a_port(lab, launch):
    node, textfile = launch(), "/var/lib/node_exporter/vpcnet.prom"
    settings = {"warm_ip_target": 2, "max_addresses": 4, "metrics_textfile": textfile, "metrics_listen": "9477"}
    node.play("vpcnet.cni.site", vars={f"vpcnet_{name}": value for name, value in settings.items()})
    node.fault("throttle", action="AssignPrivateIpAddresses", count=1)
    node.add_many(4)[0].stop()
    node.cni("ADD", "bad", env={"CNI_NETNS": "/absent"})
    free = lab.ec2.describe_subnets(SubnetIds=[node.subnet_id])["Subnets"][0]["AvailableIpAddressCount"]
    wanted = {
        ("vpcnet_addresses", "leased"): 3,
        ("vpcnet_addresses", "cooling"): 1,
        ("vpcnet_eni_addresses", node.eni_id, "0", "0", "leased"): 3,
        ("vpcnet_capacity_addresses",): 4,
        ("vpcnet_adds_total", "ok"): 4,
        ("vpcnet_adds_total", "error"): 1,
        ("vpcnet_adds_total", "at_capacity"): 0,
        ("vpcnet_add_waits_total",): 2,
        ("vpcnet_add_seconds_bucket", "+Inf"): 5,
        ("vpcnet_ec2_calls_total", "AssignPrivateIpAddresses"): node.calls()["AssignPrivateIpAddresses"],
        ("vpcnet_ec2_errors_total", "AssignPrivateIpAddresses", "RequestLimitExceeded"): 1,
        ("vpcnet_subnet_free_addresses", node.subnet_id): free,
    }

    def shows_all(text):
        found = parsed(text)
        assert {key: found.get(key) for key in wanted} == wanted
        return found

    found = wait_until(lambda: shows_all(fetch(node, "127.0.0.1:9477/metrics")), 20)
    wait_until(lambda: shows_all(node.run(["cat", textfile]).stdout), 30)
    assert node.sh(["stat", "-c", "%a", textfile]) == "644"
    assert not fetch(lab, f"{node.address}:9477/metrics")
    expressions = " ".join(rule["expr"] for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"])
    assert set(re.findall(r"vpcnet_\w+", expressions)) <= {key[0] for key in found}

    configure(node, metrics_listen=f"{node.address}:9478")
    wait_until(lambda: fetch(lab, f"{node.address}:9478/metrics"))
    assert not fetch(node, "127.0.0.1:9477/metrics")
    assert not node.exists(textfile)


def test_no_credential_reaches_a_log_diff_result_report_or_store(lab, launch):
    node = launch()
    secrets = ["play-s3cret", "play-t0ken", "agent-s3cret", "lab-instance-secret", "lab-instance-token"]
    variables = {
        "vpcnet_access_key": "AKIAPLAY",
        "vpcnet_secret_key": "play-s3cret",
        "vpcnet_session_token": "play-t0ken",
        "vpcnet_agent_environment": {"FTP_PROXY": "http://user:agent-s3cret@127.0.0.1:9"},
        "vpcnet_warm_ip_target": 1,
        "vpcnet_audit_dir": f"{lab.directory}/reports",
    }
    options = {"vars": variables, "diff": True, "args": ["-vv"]}
    plays = [node.play("vpcnet.cni.site", **options)]
    node.add_many(2)
    lab.fault("error", code="AuthFailure")
    node.add()
    plays += [node.play(f"vpcnet.cni.{name}", may_fail=True, **options) for name in ("site", "audit")]
    assert "AuthFailure" in plays[1].output
    wait_until(lambda: "AuthFailure" in node.journal("vpcnet-agent"))
    places = {
        "output": "".join(play.output for play in plays),
        "results": str([play.tasks for play in plays]),
        "journal": node.journal(),
        "files": node.sh(f"cat {STATE}/pool.db* {STATE}/rescue.json /etc/vpcnet/pool.json /run/vpcnet/*.json"),
        "status": node.sh("vpcnet status --json; systemctl show vpcnet-agent"),
        "reports": lab.sh(f"cat {lab.directory}/reports/audit.*"),
    }
    assert [(place, secret) for place, text in places.items() for secret in secrets if secret in text] == []
    assert node.sh("stat -c %a /etc/vpcnet/agent.env") == "600"


@pytest.mark.extended
def test_status_passes_while_the_node_has_containers_and_verify_tells_of_a_drain(boot):
    """containerd 2 makes a node NotReady whose STATUS fails, and its pods are then evicted."""
    node = boot(mode="prefix")
    container = node.add()
    status = {"cniVersion": "1.1.0", "name": "vpcnet", "type": "vpcnet"}
    node.sh("vpcnet drain")
    assert node.cni("STATUS", config=status).ok
    assert "drained" in node.play("vpcnet.cni.verify", may_fail=True).failed[0].result["msg"]
    node.sh(STOP)
    assert node.cni("STATUS", config=status).ok and node.lab.ping(container)
    node.sh(START)
    container.stop()
    refused = node.cni("STATUS", config=status).json
    assert (refused["code"], "drained" in refused["msg"]) == (50, True)
    node.sh("vpcnet undrain")
    assert node.cni("STATUS", config=status).ok
    node.sh(STOP)
    assert node.cni("STATUS", config=status).json["code"] == 50
