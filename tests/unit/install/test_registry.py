"""The registry gives a start what the conflists say, whatever has installed, moved or damaged them."""

import json
from pathlib import Path

import pytest
from unit.install.test_cni_files import A, B, disk, sysctls  # noqa: F401

from ansible_collections.vpcnet.cni.plugins.module_utils._core import paths
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import (
    DamagedFile,
    InvalidInput,
    NewerFormat,
    NotReady,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install import operations, ownership
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.cni import plan, registry, removal
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.runtimes import restore
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import networks
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node.attachments import AttachRequest
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import Settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes import record
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning.settings import Tuning

RELEASE = Path(__file__).parents[2] / "data/release-0.2.0/node"
PLAIN = Settings()
OWN = {"tuning": {"mtu": 1400}}
SECOND = {"name": "second", "filename": "50-second.conflist", "tuning": {"mtu": 1300}}


@pytest.fixture
def node(disk, monkeypatch):  # noqa: F811
    """With the role's own network and a second one."""
    monkeypatch.setattr(record, "PATH", paths.CONFIG_DIR / record.PATH.name)
    install(disk, **OWN)
    install(disk, **SECOND)
    return disk


def planned(node, **given):
    adopted = [] if given.get("state") == "absent" else [node.wanted(**given).path]
    return registry.kept_true(node.plan(**given).changes, adopted)


def install(node, **given):
    before = node.files()
    changes = planned(node, **given)
    assert node.files() == before
    operations.apply(changes)
    plan.record(node.wanted(**given))
    assert planned(node, **given) == registry.from_installed_conflists() == []
    return [change.summary for change in changes]


def mtus():
    return [networks.of_a_user(name, PLAIN, "eth0", "", "").tuning.mtu for name in ("vpcnet", "second", "users-own")]


def test_a_network_has_its_own_tuning_and_an_unknown_one_that_of_the_role(node):
    assert networks.from_registry("second", PLAIN) == networks.Network("second", Tuning(mtu=1300), "default")
    assert mtus() == [1400, 1300, 1400]
    install(node, **SECOND, state="absent")
    assert mtus() == [1400, 1400, 1400]
    install(node, state="absent")
    assert not networks.registry_path().exists()
    with pytest.raises(NotReady, match="no conflist for the network second"):
        networks.of_a_user("second", PLAIN, "eth0", "", "")


def test_a_requests_pool_is_that_of_its_lease():
    assert AttachRequest(Owner("a", "vpcnet", "eth0"), pool="other").for_lease(None).pool == "other"


def test_the_interface_the_mac_and_the_allowlist_count_at_each_start_and_a_chained_plugin_does_not(node):
    chained = [{"type": "vpcnet-tuning", **sysctls(B)}]
    install(node, tuning=sysctls("net.ipv4.conf.IFNAME.arp_notify"), chained_plugins=chained)
    tuning = networks.from_registry("vpcnet", PLAIN, "net1", "02:00:00:00:00:01").tuning
    assert [each.path for each in tuning.sysctls] == ["net/ipv4/conf/net1/arp_notify"]
    assert tuning.mac == "02:00:00:00:00:01"
    paths.ALLOWLIST.write_text(f"^{A}$\n")
    with pytest.raises(InvalidInput, match="is not allowed"):
        networks.from_registry("vpcnet", PLAIN)


@pytest.mark.parametrize("writes", range(4))
def test_a_run_that_is_cut_off_leaves_the_old_tuning_or_the_new_and_the_next_run_finishes(node, monkeypatch, writes):
    staged = {**SECOND, "tuning": {"mtu": 1350}, "state": "staged"}
    write, made = operations.write_atomically, []

    def write_until_cut_off(*arguments):
        assert mtus()[1] in (1300, 1350)
        if len(made) == writes:
            raise KeyboardInterrupt
        made.append(write(*arguments))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(operations, "write_atomically", write_until_cut_off)
        operations.apply(planned(node, **staged))
    for change in planned(node, **staged):
        change.apply()
        assert mtus()[1] in (1300, 1350)
    assert mtus() == [1400, 1350, 1400]
    assert planned(node, **staged) == []


@pytest.mark.parametrize(
    "content",
    ["", "[]", '{"format": 1}', '{"format": 1, "networks": {"/x": {"name": "a", "config": [], "is_default": true}}}'],
)
def test_a_damaged_registry_refuses_starts_until_any_run_mends_all_of_it(node, content):
    networks.registry_path().write_text(content)
    with pytest.raises(DamagedFile, match=r"registry\.json is not valid .*run the playbook vpcnet\.cni\.site"):
        mtus()
    assert install(node, **OWN) == [f"write {networks.registry_path()}"]
    assert mtus() == [1400, 1300, 1400]


def test_a_conflist_that_is_edited_by_hand_counts_from_the_next_run_and_is_no_drift_of_the_registry(node):
    record.PATH.write_text(record.render(record.Record(docker=("vpcnet",))))
    second = node.conf / "50-second.conflist"
    second.write_text(second.read_text().replace("1300", "1350"))
    assert (mtus()[1], registry.drift()) == (1300, [])
    install(node, **OWN)
    assert mtus()[1] == 1350


def test_a_lost_registry_is_drift_only_where_a_runtime_may_need_it(node):
    networks.registry_path().unlink()
    assert registry.drift() == []
    record.PATH.write_text(record.render(record.Record(docker=("vpcnet",))))
    assert [change.summary for change in registry.drift()] == [f"write {networks.registry_path()}"]


def test_a_registry_of_a_newer_format_is_never_replaced(node):
    networks.registry_path().write_text('{"format": 2}')
    with pytest.raises(NewerFormat):
        planned(node, **OWN)


def test_a_lost_record_of_our_files_costs_no_network_its_tuning(node):
    (paths.CONFIG_DIR / ownership.RECORD).unlink()
    assert install(node, **OWN) == []
    assert mtus() == [1400, 1300, 1400]


def test_a_renamed_conflist_is_switched_off_and_a_pruned_one_comes_back(node):
    second = node.conf / "50-second.conflist"
    off = second.rename(f"{second}.off")
    assert (mtus()[1], install(node, **OWN)) == (1400, [])
    assert networks.from_registry("second", PLAIN).tuning.mtu == 1400
    off.rename(second)
    assert mtus()[1] == 1300
    second.unlink()
    restore.put_back()
    assert mtus()[1] == 1300


def test_a_namesake_counts_only_while_no_take_over_has_moved_it_aside(node):
    install(node, filename="05-twin.conflist", tuning={"mtu": 1280})
    assert mtus() == [1280, 1300, 1400]
    install(node, **OWN, take_over=True)
    assert mtus() == [1400, 1300, 1400]
    install(node, **OWN, state="staged")
    assert mtus() == [1280, 1300, 1400]


def test_a_removal_unregisters_a_conflist_whose_place_another_takes_back(disk):  # noqa: F811
    disk.network("10-vpcnet.conflist", "theirs")
    install(disk, **OWN)
    operations.apply(removal.of_role(removal.survey(disk.conf)).changes)
    assert disk.networks() == ["10-vpcnet.conflist"]
    assert not networks.registry_path().exists()


def test_a_node_of_the_second_release_gets_a_registry_of_its_conflists(disk):  # noqa: F811
    paths.CONFIG_DIR.mkdir()
    for name in ("taken.json", "networks.json"):
        text = (RELEASE / "etc/vpcnet" / name).read_text()
        (paths.CONFIG_DIR / name).write_text(text.replace("/etc/cni/net.d", str(RELEASE / "etc/cni/net.d")))
    operations.apply(registry.from_installed_conflists())
    assert registry.from_installed_conflists() == []
    for filename in ("10-vpcnet.conflist", "50-batch.conflist"):
        document = json.loads((RELEASE / "etc/cni/net.d" / filename).read_text())
        wanted = networks.from_config(document["name"], document["plugins"][0], PLAIN, "eth0")
        assert networks.from_registry(document["name"], PLAIN) == wanted
    assert networks.from_registry("vpcnet", PLAIN).tuning != networks.from_registry("batch", PLAIN).tuning
