"""Debian 11, which has the oldest systemd, nft and Python that a node may have."""

import pytest
from integration.systems.life import live

pytestmark = pytest.mark.extended

LAB = {"system": "debian11"}


def test_a_nodes_whole_life(launch, tmp_path):
    node = launch("t3.small")
    versions = node.sh("systemctl --version; nft --version; python3 --version")
    assert all(each in versions for each in ("systemd 247", "nftables v0.9.8", "Python 3.9."))
    live(node, tmp_path, engines=("podman", "docker"))
