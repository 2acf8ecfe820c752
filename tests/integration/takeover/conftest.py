import os

import pytest
from integration.takeover.pods import echo_server
from vpclab.testing.aws_node import AwsNode


@pytest.fixture(scope="module")
def targets(lab):
    """A pod on the second ENI of another node, and the host outside the VPC. Both echo."""
    other = AwsNode(lab.launch(name="other"))
    far = [other.add(name) for name in ("near", "far")][1]
    with echo_server(far), echo_server(lab, "ip", "netns", "exec", "outside"):
        yield far.address, lab.outside_address


@pytest.fixture
def break_nft(tmp_path, monkeypatch):
    """Once this is called, nft crashes, as an older one does on a set that kube-proxy's has made."""
    (tmp_path / "nft").write_text("#!/bin/sh\nkill -SEGV $$\n")
    (tmp_path / "nft").chmod(0o755)
    return lambda: monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
