"""The power fails, and the guest loses all that it has not synced."""

import json
import secrets
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from integration.nodes import assigned, leases
from tools.release_node import FIRST
from vm.machines import (
    FOUR,
    PATIENCE,
    SITE,
    SMALL,
    assert_traffic,
    attach_own_eni,
    eventually,
    failed_units,
    host_addresses,
    start_four,
)
from vpclab.testing import wait_until

# A draft, which starts with a dot, and a release that is not current are read by nothing. `upgrading` is always empty.
FIND_DAMAGE = """
import json, pathlib, sqlite3
found = []
for folder in ("/etc", "/opt/cni", "/opt/vpcnet", "/var/lib/vpcnet"):
    for path in pathlib.Path(folder).rglob("*"):
        if "vpcnet" not in str(path) or "releases" in path.parts or path.name.startswith(".") or not path.is_file():
            continue
        if str(path) == "/opt/vpcnet/upgrading":
            continue
        if path.suffix in (".json", ".conflist"):
            json.loads(path.read_text())
        elif path.suffix == ".db":
            found += {*sqlite3.connect(path).execute("PRAGMA integrity_check").fetchone()} - {"ok"}
        elif "damaged" in path.name or (".db-" not in path.name and b"\\0" in (path.read_bytes() or b"\\0")):
            found.append(str(path))
print(json.dumps(found))
"""


def assert_undamaged(node):
    assert json.loads(node.sh(["python3", "-IS", "-c", FIND_DAMAGE])) == []
    if node.exists("/usr/local/bin/vpcnet"):
        node.sh("vpcnet --help")
    assert failed_units(node) == ""


def assert_store_agrees_with_ec2(node):
    def agrees():
        status = node.status()
        counts = status["counts"]
        assert (counts["in_flight"], counts["ready"] + counts["leased"] + counts["cooling"]) == (0, len(assigned(node)))
        assert all(eni["Status"] == "in-use" for eni in node.lab.ec2.describe_network_interfaces()["NetworkInterfaces"])
        return True

    eventually(agrees)


def until_on_node(node, test):
    """`read` is a sleep that starts no process."""
    node.sh(["bash", "-c", f"until {test}; do read -t 0.1 <> <(:) || true; done"], timeout=PATIENCE)


def cut_site(node, wait):
    """Run site until `wait` returns."""
    command = ["ansible-playbook", SITE, "--limit", node.name, "--extra-vars", json.dumps(FOUR)]
    with node.lab.popen(["setsid", "sh", "-c", 'echo $$; exec "$@"', "-", *command], stderr=subprocess.STDOUT) as play:
        group = play.stdout.readline().strip()
        with ThreadPoolExecutor() as threads:
            output = threads.submit(play.stdout.read)
            try:
                wait()
            finally:
                node.lab.run(["kill", "-KILL", "--", f"-{group}"])
            node.reboot()
    assert "PLAY RECAP" not in output.result(), "the play was over before the cut"
    assert_undamaged(node)


def test_a_cut_loses_what_was_not_synced_and_nothing_of_a_stream_of_adds(launch):
    node = launch(os="vm-network-manager")
    node.play(SITE, vars={**FOUR, "vpcnet_minimum_ip_target": 1})
    named = node.module("ip_lease", {"name": "dns", "interface": "lo"}, become=True)["address"]

    def stream(started, is_cut):
        while not is_cut.is_set():
            result = node.cni("ADD", secrets.token_hex(4))
            assert result.ok, result
            started.append(result.address)

    # The pool grows meanwhile: on the primary ENI, to a second one, and on that.
    for count in (3, 8, 12):
        started, is_cut = [], threading.Event()
        with ThreadPoolExecutor() as threads:
            streams = [threads.submit(stream, started, is_cut) for _ in range(2)]
            wait_until(lambda: len(started) >= count or any(each.done() for each in streams), PATIENCE, 0.05)  # noqa: B023
            assert [each.result() for each in streams if each.done()] == []
            node.sh(f"echo text >/root/unsynced{count}")
            is_cut.set()
            node.reboot()
        assert node.run(f"cat /root/unsynced{count}").stdout == ""
        assert len({named, *started}) == len(started) + 1
        assert_undamaged(node)
        node.sh(f"vpcnet wait-ready --timeout {PATIENCE}")
        assert leases(node) == {"dns": named}
        assert_store_agrees_with_ec2(node)

    containers = []
    for _ in range(13):
        node.sh(f"vpcnet wait-ready --timeout {PATIENCE}")
        containers.append(node.add())
    assert len({named, *(each.address for each in containers)}) == 14
    assert_traffic(node, containers, [named])
    node.sh("vpcnet doctor")


def test_a_first_site_that_is_cut_leaves_a_host_that_boots_and_that_the_next_run_finishes(launch):
    node = launch(SMALL, os="vm-ec2-net-utils")
    cut_site(node, lambda: until_on_node(node, "compgen -G '/opt/vpcnet/releases/*/lib/botocore'"))
    cut_site(node, lambda: until_on_node(node, "[ -e /etc/systemd/system/policy-routes@.service.d/90-vpcnet.conf ]"))
    assert_traffic(node, [])

    # EC2 has assigned addresses, and the node never hears which.
    node.fault("hang", action="AssignPrivateIpAddresses", when="after", count=1)
    cut_site(node, lambda: eventually(lambda: assigned(node)))
    assert_traffic(node, [])
    node.lab.clear_faults()

    cut_site(node, lambda: until_on_node(node, "compgen -G '/etc/cni/net.d/*vpcnet.conflist'"))
    node.sh(f"vpcnet wait-ready --timeout {PATIENCE}")
    assert_traffic(node, [node.add()])
    node.play(SITE, vars=FOUR)
    assert_store_agrees_with_ec2(node)
    assert_traffic(node, [node.podman_run(), *node.add_many(3)])
    node.sh("vpcnet doctor")


def test_an_upgrade_that_is_cut_leaves_a_node_that_serves_and_gives_ec2_net_utils_its_work_back(launch):
    node = launch(SMALL, os="vm-ec2-net-utils")
    node.play(SITE, vars=FOUR, env=FIRST.environment)
    old = node.sh("realpath /opt/vpcnet/current")
    for moment in (
        "(( $(compgen -G '/opt/vpcnet/releases/*/core' | wc -l) > 1 ))",
        f"! [ /opt/vpcnet/current -ef {old} ]",
        "! [ -L /etc/systemd/system/policy-routes@.service ]",
    ):
        cut_site(node, lambda: until_on_node(node, moment))  # noqa: B023
        node.sh(f"vpcnet wait-ready --timeout {PATIENCE}")
        containers = node.add_many(4)
        assert len({each.address for each in containers}) == 4
        assert_traffic(node, containers)

    node.play(SITE, vars=FOUR)
    _link, own = attach_own_eni(node, 2)
    node.reboot(orderly=True)
    eventually(lambda: set(own) <= host_addresses(node), "the operator's addresses")
    assert_traffic(node, start_four(node), own)
    node.sh("vpcnet doctor")
