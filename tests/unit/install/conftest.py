import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.cni import plan


@pytest.fixture(autouse=True)
def _no_starts_under_way(monkeypatch):
    monkeypatch.setattr(plan, "_SECONDS_FOR_STARTS_UNDER_WAY", 0)
