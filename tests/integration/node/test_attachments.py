"""Attaching without any runtime's protocol, in a sealed namespace, and leases whose links have other names."""

import os
import subprocess
import time
from contextlib import closing
from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.linux import veth
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import (
    AlreadyAttached,
    NoAddress,
    StoreError,
    VpcnetError,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node.attachments import Attachments, AttachRequest
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node.datapath import Datapath
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.events import lifecycle
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import dry_run
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import Settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Limits
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store import rescue
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store.database import Store

SETTINGS = Settings(cooldown=0).with_default_pool(warm_ip_target=2)
WEB = Owner("web", "net", "eth0")


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def store(sealed, tmp_path):
    pool = dry_run.predict_run(dry_run.new_node_pool(Limits(3, 9, (3,), True)), SETTINGS, time.time())[0]
    with closing(Store(tmp_path / "pool.db")) as made:
        made.create(pool)
        yield made


@pytest.fixture
def namespace(sealed):
    ip("netns", "add", "web")
    descriptor = os.open("/run/netns/web", os.O_RDONLY)
    yield descriptor
    os.close(descriptor)


def attach(attachments, namespace, owner=WEB):
    with attachments.attempt(AttachRequest(owner)) as attempt:
        attachments.refuse_duplicate(AttachRequest(owner), namespace)
        return attachments.connect(attempt, attachments.reserve(attempt, SETTINGS, 0), namespace)


def test_an_address_can_be_reserved_before_there_is_a_link(store, namespace):
    attachments = Attachments(store)
    with attachments.attempt(AttachRequest(WEB, "shop/web")) as attempt:
        reserved = attachments.reserve(attempt, SETTINGS, 0)
    assert (reserved.kind, reserved.label, veth.exists(reserved.link)) == ("container", "shop/web", False)

    made = attach(attachments, namespace)
    assert (made.lease.addresses, made.host_end.name) == (reserved.addresses, reserved.link)
    assert reserved.address in ip("-n", "web", "address", "show", "eth0")
    assert attachments.check(AttachRequest(WEB), namespace) == (made.lease, [])


def test_a_reply_that_fails_undoes_the_link_and_the_lease(store, namespace):
    attachments = Attachments(store)
    with pytest.raises(BrokenPipeError), attachments.attempt(AttachRequest(WEB)) as attempt:
        made = attachments.connect(attempt, attachments.reserve(attempt, SETTINGS, 0), namespace)
        raise BrokenPipeError
    assert (veth.exists(made.host_end.name), store.read().leases, store.read().cooling) == (False, {}, {})


@pytest.mark.parametrize("leased", [True, False])
def test_a_link_with_another_name_is_found_by_its_lease_or_else_by_its_alias(store, namespace, leased):
    attachments = Attachments(store)
    lease = attach(attachments, namespace).lease
    ip("link", "set", lease.link, "down")
    ip("link", "set", lease.link, "name", "vpcn-adopted")
    leases = {lease.address: replace(lease, link="vpcn-adopted")} if leased else {}
    store.update(lambda pool: replace(pool, leases=leases))
    assert attachments.without_link() == []

    attachments.detach(WEB)
    assert (veth.exists("vpcn-adopted"), store.read().leases) == (False, {})


def test_detaching_twice_spares_another_interface_whose_alias_was_cut_to_the_same(store, namespace):
    attachments = Attachments(store)
    first, second = (Owner("x" * 300, "net", name) for name in ("eth0", "eth1"))
    kept = attach(attachments, namespace, second).lease
    attach(attachments, namespace, first)
    with pytest.raises(AlreadyAttached):
        attach(attachments, namespace, first)
    for _time in range(2):
        attachments.detach(first)
    assert (veth.exists(kept.link), list(store.read().leases.values())) == (True, [kept])


def rebuild(store):
    store.set_aside()
    store.create(lifecycle.from_rescue_copy(rescue.load(store.path), time.time()))


def test_a_process_that_outlives_its_store_finds_the_running_containers_again(store, namespace):
    ip("link", "add", "eth0", "address", "02:00:00:00:00:01", "up", "type", "veth", "peer", "router")
    store.update(lambda pool: pool.with_eni(pool.primary.id, mac="02:00:00:00:00:01", address="10.0.0.4"))
    lease = attach(Attachments(store), namespace).lease
    repair = Datapath(store)
    repair(SETTINGS)
    rebuild(store)
    repair(SETTINGS)
    assert all(block.configured for block in store.read().blocks.values())
    assert {address: each.owner for address, each in store.read().leases.items()} == {lease.address: WEB}


def test_a_start_fails_if_the_store_loses_its_lease_before_the_link_is_made(store, namespace):
    attachments = Attachments(store)
    with pytest.raises(StoreError, match="lost the lease"), attachments.attempt(AttachRequest(WEB)) as attempt:
        lease = attachments.reserve(attempt, SETTINGS, 0)
        rebuild(store)
        store.read()
        attachments.connect(attempt, lease, namespace)
    assert (veth.exists(lease.link), store.read().leases) == (False, {})


@pytest.mark.parametrize("jump", [3600, -3600])
def test_setting_the_clock_neither_ends_nor_stretches_the_wait_for_an_address(store, monkeypatch, jump):
    store.update(lambda pool: replace(pool, blocks={}))
    attachments, deadline, real = Attachments(store), time.monotonic() + 600, time.time
    with attachments.attempt(AttachRequest(WEB)) as attempt:
        assert attachments.reserve(attempt, SETTINGS, deadline) is None
        monkeypatch.setattr(time, "time", lambda: real() + jump)
        assert attachments.reserve(attempt, SETTINGS, deadline) is None
        with pytest.raises(NoAddress):
            attachments.reserve(attempt, SETTINGS, deadline - 601)


def test_a_second_link_cannot_get_a_running_containers_address_even_from_a_wrong_store(store, namespace):
    attachments = Attachments(store)
    first = attach(attachments, namespace).lease
    only_its_block = {cidr: block for cidr, block in store.read().blocks.items() if first.address in block}
    store.update(lambda pool: replace(pool, leases={}, blocks=only_its_block))
    with pytest.raises(VpcnetError):
        attach(attachments, namespace, Owner("other", "net", "net1"))
    assert [line.split()[2] for line in ip("route", "show", first.address).splitlines()] == [first.link]
