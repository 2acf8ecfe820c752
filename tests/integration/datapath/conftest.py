"""A host with two ENIs in a sealed namespace, for tests of the datapath that need neither EC2 nor an agent."""

import subprocess
import time
from contextlib import closing
from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core import paths
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import plan
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.linux import claims_file, dependents, unmanaged
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import repair
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node.datapath import Datapath
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Block, Eni, Identity, NodeState
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import Settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Limits, Subnet
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store.database import Store
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning.apply import host_tuning

LINKS = """
ip link add eth0 address 02:00:00:00:00:01 up type veth peer router0
ip link add eth1 address 02:00:00:00:00:02 type veth peer router1
ip link set router0 up; ip link set router1 up
ip address add 10.0.0.4/20 dev eth0; ip route add default via 10.0.0.1
echo 0 >/proc/sys/net/ipv4/ip_forward
"""


class Host:
    settings = Settings(cooldown=0)

    def __init__(self, store, folder):
        self.store, self.folder = store, folder

    def sh(self, script):
        return subprocess.run(["sh", "-ec", script], check=True, capture_output=True, text=True).stdout.strip()

    def repair(self):
        """Returns why each fix failed."""
        datapath = Datapath(self.store)
        datapath.repair(self.settings)
        return list(datapath.failed.values())

    def drift(self):
        pool = self.store.read()
        return [str(fix) for fix in plan.fixes(pool, self.settings, repair.observe(pool))]


@pytest.fixture
def host(sealed, tmp_path, monkeypatch):
    """10.0.0.10 is on the primary ENI and 10.0.0.20 on the second. The host's files are in `folder`."""
    monkeypatch.setattr(paths, "STORE", tmp_path / "pool.db")
    monkeypatch.setattr(claims_file, "_RECORD", tmp_path / "routing.json")
    monkeypatch.setattr(claims_file, "_IPROUTE2", (tmp_path,))
    monkeypatch.setattr(dependents, "_SYSCTL_FOLDERS", (tmp_path,))
    monkeypatch.setattr(dependents, "_SYSCTL_CONF", tmp_path / "sysctl.conf")
    monkeypatch.setattr(unmanaged, "declare", lambda macs: None)
    monkeypatch.setattr(host_tuning, "tune_eni", lambda name: None)
    primary = Eni("eni-0", "primary", "02:00:00:00:00:01", "10.0.0.4", "subnet-0", device=0)
    second = replace(primary, id="eni-1", role="pool", mac="02:00:00:00:00:02", address="10.0.0.5", device=1)
    pool = NodeState(
        Identity("i-0", "m5.large", vpc_cidrs=("10.0.0.0/16",)),
        paths.BOOT_ID.read_text().strip(),
        Limits(3, 9, (3,), True),
        enis={eni.id: eni for eni in (primary, second)},
        subnets={"subnet-0": Subnet("subnet-0", "10.0.0.0/20", 4000)},
        read_at=time.time(),
    )
    with closing(Store(paths.STORE)) as store:
        store.create(pool.with_blocks([Block("10.0.0.10/32", "eni-0"), Block("10.0.0.20/32", "eni-1")]))
        made = Host(store, tmp_path)
        made.sh(LINKS)
        yield made
