"""A node of a later release is refused untouched, and one that an earlier release has damaged is mended."""

import json

import pytest
from integration.install.test_site import installed_files
from integration.nodes import no_packet_lost
from integration.optional import require
from tools.release_node import RELEASES

SITE = "vpcnet.cni.site"
MANIFEST = "/opt/vpcnet/current/release.json"
ROLES = ["runtime", "host", "agent", "pool", "tuning", "cni"]


def with_manifest(**fields):
    return lambda node: node.put(MANIFEST, {**json.loads(node.read(MANIFEST)), "core": "later", **fields})


def with_later_store(node):
    with_manifest()(node)
    script = "import sqlite3; sqlite3.connect('/var/lib/vpcnet/pool.db').execute('PRAGMA user_version = 99')"
    node.sh(["python3", "-c", script])


def with_later_settings(node):
    with_manifest()(node)
    node.put("/etc/vpcnet/pool.json", {"version": 99})


@pytest.mark.extended
@pytest.mark.parametrize(
    "make_later",
    [with_manifest(version="0.10.0"), with_manifest(node_format=99), with_later_store, with_later_settings],
    ids=["version", "node-format", "store", "settings"],
)
def test_every_play_and_role_refuses_a_later_node_before_any_change(boot, make_later):
    node = boot()
    node.sh("systemctl stop vpcnet-agent.socket vpcnet-agent.service")
    make_later(node)
    before, calls = installed_files(node), node.calls()
    attempts = [{"ansible.builtin.include_role": {"name": f"vpcnet.cni.{role}"}} for role in ROLES]
    attempts.append({"vpcnet.cni.ip_lease": {"name": "guest"}})
    rescued = [{"block": [task], "rescue": [{"ansible.builtin.meta": "noop"}]} for task in attempts]
    for playbook, failures in ((SITE, 1), ("vpcnet.cni.remove", 1), ("vpcnet.cni.drain", 1), (rescued, len(rescued))):
        play = node.play(playbook, may_fail=True)
        assert (play.changed, installed_files(node), node.calls()) == ([], before, calls)
        assert ["release" in task.result["msg"] for task in play.failed] == [True] * failures


@pytest.mark.extended
@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.version)
def test_site_mends_a_node_on_which_an_earlier_site_has_run(lab, boot, release):
    require(release.is_unpacked(), release.remedy)
    node = boot(warm_ip_target=None, cooldown=None)
    running = node.add()
    with no_packet_lost(running, "10.0.0.1"):
        earlier = node.play(SITE, env=release.environment, may_fail=True)
        assert (earlier.ok, bool(earlier.changed)) == (False, True)
        node.play(SITE)
    assert node.add().ping("10.0.0.1")
    assert running.address in node.devices()
    assert node.play(SITE).changed == []
    node.play("vpcnet.cni.audit", vars={"vpcnet_audit_dir": f"{lab.directory}/report"})
