"""A node of a release meets today's modules without `site`, and an upgrade is killed in the middle of the migration."""

from contextlib import ExitStack, contextmanager

import pytest
from integration.nodes import STORE, agent_pid, containers_keep_starting, no_packet_lost
from integration.optional import require
from integration.tiers import first_of
from tools.release_node import FIRST, SECOND

VARIABLES = {
    "vpcnet_warm_ip_target": 3,
    "vpcnet_cooldown": 1,
    "vpcnet_chained_plugins": [{"type": "vpcnet-tuning", "txQLen": 500}],
}
OPTIONS = {"warm_ip_target": 3, "cooldown": 1}
FORMAT = f"import sqlite3; print(*sqlite3.connect('{STORE}').execute('PRAGMA user_version').fetchone())"
# A full history makes the migration last long enough to be hit.
FILL_HISTORY = f"""
import json, sqlite3
owner = dict(name="job", network="vpcnet", ifname="eth0") | {{"@": "Owner"}}
lease = dict(address="10.0.9.9", owner=owner, since=1, interface="vpcn-x", label="", mtu=0) | {{"@": "Lease"}}
rows = range(100, 19_000)
with sqlite3.connect("{STORE}") as store:
    store.execute("CREATE TABLE IF NOT EXISTS holders (id INTEGER PRIMARY KEY, lease TEXT, by_boot INTEGER)")
    store.executemany("INSERT INTO history VALUES (?, 1, 2)", [(row,) for row in rows])
    store.executemany("INSERT INTO holders VALUES (?, ?, 0)", [(row, json.dumps(lease)) for row in rows])
"""
# A migration holds SQLite's exclusive lock. This kills the upgrade, which has the pass lock, and then the migration.
KILLER = f"""
import fcntl, os, signal, struct, sys, time
os.nice(-20)
store, old_agent = os.open("{STORE}", os.O_RDONLY), int(sys.argv[1])
print("watching", flush=True)
while True:
    asked = struct.pack("hhqqi", fcntl.F_RDLCK, 0, 0x40000002, 510, 0)
    kind, *_range, migrating = struct.unpack("hhqqi", fcntl.fcntl(store, fcntl.F_GETLK, asked))
    if kind == fcntl.F_WRLCK and migrating != old_agent:
        break
    time.sleep(0.002)
os.kill(migrating, signal.SIGSTOP)
inode = f":{{os.stat('/run/vpcnet/reconcile.lock').st_ino}}"
locks = [words for words in map(str.split, open("/proc/locks")) if words[1] == "FLOCK"]
(upgrading,) = (words[4] for words in locks if words[5].endswith(inode))
os.kill(int(upgrading), signal.SIGKILL)
print(open(f"/proc/{{migrating}}/cmdline").read().split("\\0")[-2], int.from_bytes(os.pread(store, 4, 60), "big"))
os.kill(migrating, signal.SIGKILL)
"""


def installed(release, node):
    """Returns a container."""
    require(release.is_unpacked(), release.remedy)
    node.play("vpcnet.cni.site", vars=VARIABLES, env=release.environment)
    return node.add()


def store_format(node):
    return int(node.sh(["python3", "-IS", "-c", FORMAT]))


@contextmanager
def undisturbed(lab, node, container):
    def leased():
        return [
            (each["address"], each["owner"], each["since"])
            for each in node.status()["leases"]
            if each["kind"] == "container"
        ]

    before = leased()
    with ExitStack() as watching:
        watching.enter_context(no_packet_lost(lab, container.address))
        watching.enter_context(no_packet_lost(container, lab.outside_address))
        watching.enter_context(containers_keep_starting(node))
        yield
    assert leased() == before
    assert node.sh("ls /var/lib/vpcnet | grep -c damaged || true") == "0"


@pytest.mark.parametrize(
    ("release", "task"),
    first_of(
        [
            (FIRST, {"vpcnet.cni.ip_lease": {"name": "dns"}}),
            (SECOND, {"vpcnet.cni.warm_pool": OPTIONS}),
            (FIRST, {"vpcnet.cni.warm_pool": {**OPTIONS, "refill": "controller"}}),
            (SECOND, {"vpcnet.cni.ip_lease": {"name": "dns"}, "async": 300, "poll": 1}),
        ]
    ),
    ids=lambda each: getattr(each, "version", None) or next(iter(each)).rpartition(".")[2],
)
def test_a_playbook_of_one_module_upgrades_the_node_first_with_nothing_downloaded(lab, node, release, task, tmp_path):
    container = installed(release, node)
    offline = {"XDG_CACHE_HOME": f"{lab.directory}/cache-{tmp_path.name}", "PIP_FIND_LINKS": "file:///nowhere"}
    old = agent_pid(node), node.sh("realpath /opt/vpcnet/current"), store_format(node)
    if "async" not in task:  # which has no check mode
        assert node.play([{**task, "check_mode": True}], env=offline).changed
        assert (agent_pid(node), node.sh("realpath /opt/vpcnet/current"), store_format(node)) == old

    with undisturbed(lab, node, container):
        first = node.play([task], env=offline)
    assert first.changed
    assert "earlier release" in first.output
    assert (agent_pid(node) not in (0, old[0]), store_format(node)) == (True, 3)
    assert node.cni("CHECK", container.name).ok
    assert "earlier release" not in node.play([task], env=offline).output

    node.play("vpcnet.cni.site", vars=VARIABLES)
    assert len(node.sh("ls /opt/vpcnet/releases").split()) == 1


@pytest.mark.extended
@pytest.mark.parametrize("release", [SECOND, FIRST], ids=lambda release: release.version)
def test_an_upgrade_that_is_killed_during_the_migration_loses_no_packet_or_start_and_is_finished_later(
    lab, node, release
):
    container = installed(release, node)
    node.sh(["python3", "-IS", "-c", FILL_HISTORY])
    with undisturbed(lab, node, container):
        with node.popen(["python3", "-IS", "-c", KILLER, str(agent_pid(node))]) as killer:
            try:
                assert killer.stdout.readline() == "watching\n"
                assert not node.play("vpcnet.cni.site", vars=VARIABLES, may_fail=True).ok
                assert killer.communicate(timeout=60)[0] == "agent 1\n"
            finally:
                killer.kill()
        node.add().stop()
        assert (node.exists("/opt/vpcnet/upgrading"), store_format(node)) == (True, 3)
        node.play("vpcnet.cni.site", vars=VARIABLES)
    assert not node.exists("/opt/vpcnet/upgrading")
    assert len(node.sh("vpcnet history").splitlines()) > 18_900
    node.sh("vpcnet doctor")


@pytest.mark.extended
@pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda release: release.version)
def test_going_back_is_a_removal_and_a_new_installation(node, release):
    """The first removal is of a node that still has the release."""
    installed(release, node).stop()
    node.play("vpcnet.cni.remove")
    assert node.sh("ls -d /opt/vpcnet /etc/vpcnet /var/lib/vpcnet 2>/dev/null || true") == ""
    assert installed(release, node).ping("10.0.0.1")


@pytest.mark.extended
def test_an_earlier_site_on_an_upgraded_node_fails_and_cuts_nobody_off_and_todays_mends_it(lab, node):
    container = installed(SECOND, node)
    node.play("vpcnet.cni.site", vars=VARIABLES)
    before = node.status()["leases"]
    with no_packet_lost(lab, container.address):
        earlier = node.play("vpcnet.cni.site", vars=VARIABLES, env=SECOND.environment, may_fail=True)
        assert (earlier.ok, "format version 3" in earlier.output) == (False, True)
        node.play("vpcnet.cni.site", vars=VARIABLES)
    assert node.status()["leases"] == before
    assert node.add().ping("10.0.0.1")


@pytest.mark.extended
def test_site_upgrades_and_mends_a_node_whose_agent_keeps_crashing(node):
    installed(SECOND, node)
    node.sh("sed -i 's/vpcnet agent$/& --wrong/' /etc/systemd/system/vpcnet-agent.service; systemctl daemon-reload")
    assert not node.succeeds("systemctl restart vpcnet-agent")
    node.play("vpcnet.cni.site", vars=VARIABLES)
    assert node.add().ping("10.0.0.1")
