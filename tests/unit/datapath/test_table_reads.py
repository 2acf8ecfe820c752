"""Our table is read in three parts, and another repair may replace it between them."""

from contextlib import nullcontext

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.linux import nftables
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import nf_tables


@pytest.mark.parametrize(("chains", "is_ours"), [([], True), ([b"steer\0"], True), ([b"theirs\0"], False)])
def test_only_other_peoples_chains_make_it_theirs(monkeypatch, chains, is_ours):
    read = nf_tables.Contents("ipv4", {"FLAGS": bytes(4)}, [{"NAME": name} for name in chains], [{}])
    monkeypatch.setattr(nftables, "Netlink", lambda **_options: nullcontext())
    monkeypatch.setattr(nf_tables, "read", lambda *_arguments: read)
    assert ("ipv4" in nftables.digests()) == is_ours
