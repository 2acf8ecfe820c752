"""The role's networks follow vpcnet_cni_conf_dir, and leave the former folder as it was before them."""

import pytest
from unit.install.test_cni_files import disk, run  # noqa: F401

from ansible_collections.vpcnet.cni.plugins.module_utils._core import paths
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install import operations
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.cni import declared, obstacles, plan
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.runtimes import podman
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes import record

OURS = ["10-vpcnet.conflist", "50-second.conflist"]


@pytest.fixture
def node(disk, monkeypatch):  # noqa: F811
    monkeypatch.setattr(record, "PATH", paths.CONFIG_DIR / record.PATH.name)
    monkeypatch.setattr(podman, "PLUGIN", disk.root / "netavark/vpcnet")
    monkeypatch.setattr(obstacles, "find", lambda *_given, **_options: [])  # it needs a kernel to try things on
    return disk


def role(node, folder, **variables):
    given = {"cni_conf_dir": str(folder), "cni_bin_dir": str(node.bin), "networks": [{"name": "second"}]}
    networks = declared.from_variables({**given, "runtimes": [], **variables})
    operations.apply(declared.plan_all(run, networks, check=False).changes)
    declared.record(networks)
    assert declared.plan_all(run, networks, check=False).changes == []


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("before", [{"take_over": True}, {"cni_state": "staged"}], ids=str)
def test_the_former_folder_is_as_it_was(node, before):
    node.network("05-rival.conflist", "rival")
    role(node, node.conf, **before)
    role(node, node.root / "other.d")
    assert (names_in(node.conf), names_in(node.root / "other.d")) == (["05-rival.conflist"], OURS)


def test_another_name_of_the_same_folder_removes_nothing(node):
    (node.root / "link.d").symlink_to(node.conf)
    role(node, node.conf)
    role(node, node.root / "link.d")
    assert names_in(node.conf) == OURS


def test_a_tasks_conflist_of_the_same_name_stays(node):
    node.apply()
    plan.record(node.wanted())
    role(node, node.root / "other.d")
    assert names_in(node.conf) == OURS[:1]
