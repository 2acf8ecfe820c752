"""ADD edits the store without a sync, and waits for one before it replies."""

import errno
import os
import threading
from contextlib import ExitStack
from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import StoreError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Identity, NodeState
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store.database import Store


@pytest.fixture
def store(tmp_path):
    made = Store(tmp_path / "pool.db")
    made.create(NodeState(Identity("i-1", "m5.large")))
    made.update(lambda pool: replace(pool, mtu=1234567), synced=False)
    yield made
    made.close()


def test_the_file_that_holds_the_edit_is_synced_while_other_edits_go_on(store, monkeypatch):
    edited, synced = threading.Event(), []

    def slow_disk(descriptor):
        assert edited.wait(30)
        synced.append(os.pread(descriptor, 1 << 20, 0))

    monkeypatch.setattr(os, "fdatasync", slow_disk)
    with store.syncing():
        store.update(lambda pool: replace(pool, drained=True), synced=False)
        edited.set()
    assert b"1234567" in synced[0]


def test_a_sync_that_fails_is_an_error_of_the_store(store, monkeypatch):
    def broken_disk(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fdatasync", broken_disk)
    with pytest.raises(StoreError, match="Input/output error"), store.syncing():
        pass


def test_an_edit_is_never_left_to_a_sync_that_began_before_it(store, monkeypatch):
    began, edited, synced = threading.Event(), threading.Event(), []

    def slow_disk(descriptor):
        synced.append(os.pread(descriptor, 1 << 20, 0))
        began.set()
        assert edited.wait(30)

    monkeypatch.setattr(os, "fdatasync", slow_disk)
    with ExitStack() as starts:
        starts.enter_context(store.syncing())
        assert began.wait(30)
        for mtu in (7654321, 7654322):
            store.update(lambda pool, mtu=mtu: replace(pool, mtu=mtu), synced=False)
            starts.enter_context(store.syncing())
        edited.set()
    assert [b"7654322" in log for log in synced] == [False, True]
