"""A takeover must not take rules that it cannot read for rules that are not there."""

import subprocess

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import KernelError, VpcnetError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.takeover import their_firewall


def test_a_table_of_aws_nodes_that_nft_cannot_list_is_an_error(sealed, break_nft):
    subprocess.run(["nft", "add table ip aws-cni"], check=True)
    assert list(their_firewall.find()) == ["nft ip aws-cni"]
    break_nft()

    with pytest.raises(KernelError, match="list table ip aws-cni` failed"):
        their_firewall.find()


def test_a_host_that_has_that_table_and_no_nft_is_told_what_to_install(sealed, monkeypatch):
    subprocess.run(["nft", "add table ip aws-cni"], check=True)
    monkeypatch.setattr(their_firewall.programs, "find", lambda program: None)

    with pytest.raises(VpcnetError, match="install nftables"):
        their_firewall.find()


def test_without_that_table_nft_is_not_needed(sealed, break_nft):
    break_nft()

    assert their_firewall.find() == {}
