"""How long the plugin waits for a missing socket."""

import os

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core import paths
from ansible_collections.vpcnet.cni.plugins.module_utils._core.bin import cni_plugin

NOW = 1_000_000


def test_the_plugin_looks_where_the_play_writes():
    assert list(map(str, (paths.SOCKET, paths.SOCKET_AWAY))) == [cni_plugin.SOCKET, cni_plugin.SOCKET_AWAY]


@pytest.mark.parametrize(("age", "seconds"), [(None, 2), (0, 60), (45, 15), (3600, 2), (-3600, 60)])
def test_a_plays_notice_holds_for_a_minute(tmp_path, monkeypatch, age, seconds):
    notice = tmp_path / "notice"
    if age is not None:
        notice.touch()
        os.utime(notice, (NOW - age, NOW - age))
    monkeypatch.setattr(cni_plugin, "SOCKET_AWAY", str(notice))
    monkeypatch.setattr(cni_plugin.time, "time", lambda: NOW)
    assert cni_plugin.patience() == seconds
