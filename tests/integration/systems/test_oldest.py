"""Debian 11, which has the oldest systemd, nft and Python that a node may have."""

import pytest
from integration.runtimes.workloads import SERVER, peer_seen
from integration.systems.life import live
from vpclab.testing import wait_until

pytestmark = pytest.mark.extended

LAB = {"system": "debian11"}


def test_a_nodes_whole_life(launch, tmp_path):
    node = launch("t3.small")
    versions = node.sh("systemctl --version; nft --version; python3 --version")
    assert all(each in versions for each in ("systemd 247", "nftables v0.9.8", "Python 3.9."))
    live(node, tmp_path, engines=("podman", "docker"))


def test_a_firewall_that_was_saved_with_all_our_tables_loads_at_the_next_boot(lab, launch):
    """nft refuses the whole file for one rule that it cannot read, and the host would then have no firewall."""
    node = launch()
    pools = {"payments": {"security_groups": [lab.security_group_id]}}
    node.play("vpcnet.cni.site", vars={"vpcnet_ip_families": ["ipv4", "ipv6"], "vpcnet_pools": pools})
    node.docker_run(options=["--restart=always", "-p", "8080:80", "-p", f"{node.address}:53:53/udp"], command=SERVER)
    node.docker_run(network="payments")
    node.sh("nft add table inet theirs")
    ours = [line for line in node.sh("nft list tables").splitlines() if "vpcnet" in line or "theirs" in line]
    assert len(ours) >= 5
    node.put("/etc/nftables.conf", "\n".join(node.sh(f"nft list {table}") for table in ours) + "\n")
    node.sh("systemctl enable nftables")
    node.reboot()
    assert "theirs" in node.sh("systemctl start nftables && nft list tables")
    wait_until(lambda: peer_seen(lab, f"{node.address}:8080") == "10.0.0.1")
    assert node.json("vpcnet doctor --json")["passed"]
