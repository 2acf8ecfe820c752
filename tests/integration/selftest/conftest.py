import json

import pytest


@pytest.fixture
def selftest(tmp_path):
    def run(node, may_fail=False, **variables):
        path = tmp_path / "report.json"
        play = node.play("vpcnet.cni.selftest", vars={"vpcnet_selftest_report": path, **variables}, may_fail=may_fail)
        return play, json.loads(path.read_text())

    return run
