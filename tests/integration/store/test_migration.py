"""Whatever release 0.2.0's own code stores opens whole, also when the migration is killed at any statement."""

import dataclasses
import importlib.util
import os
import shutil
import signal
import sqlite3
import sys
import tempfile
import typing
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from integration.optional import require
from tools.release_node import RELEASES, SECOND

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import model
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store import records, rescue
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store.database import Store

TODAY = {kind.__name__: kind for kind in records.KINDS}
TODAY.update(Assign=TODAY["AssignIpv4"], Unassign=TODAY["UnassignIpv4"])
CLOCK = {"read_clock": lambda: ("boot", 0.0)}
TEXT = st.sampled_from(["", "@", "a", "items", "wired", "eth*", "ü \"'"])
BACKOFF_KEYS = ["CreateNetworkInterface", "CreateNetworkInterface subnet-1", "AssignPrivateIpAddresses", "link"]
OWNERS = [("dns", "", ""), ("web", "net", "eth0"), ("7f3a", "net", "eth*"), ("docker-reservation-1", "net", "eth*")]


@pytest.fixture(scope="module")
def old():
    """The release's core, under a name of its own."""
    require(SECOND.is_unpacked(), SECOND.remedy)
    spec = importlib.util.spec_from_file_location(
        "released", SECOND.collection / "plugins/module_utils/_core/__init__.py"
    )
    sys.modules["released"] = importlib.util.module_from_spec(spec)
    return SimpleNamespace(
        model=importlib.import_module("released.pool.model"),
        Store=importlib.import_module("released.store.database").Store,
    )


def values_of(kind):
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return st.builds(kind, **{field.name: values_of(hints[field.name]) for field in dataclasses.fields(kind)})
    if origin is tuple and parts[-1] is ...:
        return st.lists(values_of(parts[0]), max_size=3).map(tuple)
    if origin is tuple:
        return st.tuples(*map(values_of, parts))
    if origin is Mapping:
        return st.dictionaries(TEXT, values_of(parts[1]), max_size=2)
    if origin is typing.Literal:
        return st.sampled_from(parts)
    if origin:
        return st.one_of(*map(values_of, parts))
    return {str: TEXT, int: st.integers(0, 9), float: st.floats(0, 2e9), bool: st.booleans(), type(None): st.none()}[
        kind
    ]


def draw_pool(draw, old):
    pool = draw(values_of(old.model.Pool))
    leases = {}
    for number, (name, network, ifname) in enumerate(draw(st.lists(st.sampled_from(OWNERS), unique=True))):
        ipv4, ipv6 = f"10.0.0.{number}", f"2001:db8::{number + 1}"
        addresses = draw(st.sampled_from([(ipv4,), (ipv6,), (ipv4, ipv6), (ipv6, ipv4)]))
        kind, owner = "container" if network else "named", old.model.Owner(name, network, ifname)
        leases[addresses[0]] = replace(draw(values_of(old.model.Lease)), kind=kind, owner=owner, addresses=addresses)
    codes = st.sampled_from(["RequestLimitExceeded", "InvalidGroup.NotFound"])
    backoffs = {key: replace(draw(values_of(old.model.Backoff)), code=draw(codes)) for key in BACKOFF_KEYS}
    return replace(
        pool,
        clock=("boot", 0.0),
        enis={eni.id: eni for eni in pool.enis.values()},
        blocks={block.cidr: block for block in pool.blocks.values()},
        leases=leases,
        backoffs=backoffs,
    )


def in_todays_classes(value):
    if isinstance(value, tuple):
        return tuple(map(in_todays_classes, value))
    if isinstance(value, dict):
        return {key: in_todays_classes(item) for key, item in value.items()}
    if not dataclasses.is_dataclass(value):
        return value
    name = type(value).__name__
    fields = {field.name: in_todays_classes(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if name == "Lease":
        fields.update(runtime_moves_link=value.owner.ifname == "eth*", only_reserved="reservation" in value.owner.name)
    if name != "Pool":
        return TODAY[name](**fields)
    backoffs = fields["backoffs"]
    of_pool = {key: backoffs.pop(key) for key in BACKOFF_KEYS[:2] if backoffs[key].code != "RequestLimitExceeded"}
    moved = {key: fields.pop(key) for key in ("demand", "waiting", "refusals", "surplus_since", "surplus_is_due")}
    return model.NodeState(**fields, pools={"default": model.PoolState(**moved, backoffs=of_pool)})


@settings(max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_any_state_and_history_of_the_release_open_whole(old, data):
    pool = draw_pool(data.draw, old)
    ended = data.draw(st.lists(st.sampled_from([*pool.leases, ""]), unique=True))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pool.db")
        with closing(old.Store(path, **CLOCK)) as store:
            store.create(pool)
            staying = {address: lease for address, lease in pool.leases.items() if address not in ended}
            stored = store.update(lambda pool: replace(pool, leases=staying, cooling=dict.fromkeys(ended, 5.0)))
            history = store.history()
        copy = in_todays_classes(sys.modules["released.store.rescue"].load(path))
        for read_only in (True, False):
            assert rescue.load(path) == copy
            with closing(Store(path, read_only=read_only, **CLOCK)) as store:
                assert store.read() == in_todays_classes(stored)
                found = [(each.started, each.ended, each.lease, each.by_boot) for each in store.history()]
                assert found == [
                    (each.started, each.ended, in_todays_classes(each.lease), each.by_boot) for each in history
                ]
                for each in history:
                    for address in each.lease.addresses:
                        assert store.last_holder(address) == in_todays_classes(each.lease)
        assert rescue.load(path) == copy


def migrate_until(path, statement):
    """In a process that is killed just before that statement of SQL. False if the migration ended first."""
    pid = os.fork()
    if pid == 0:
        connect, seen = sqlite3.connect, []

        def count(text):
            seen.append(text)
            if len(seen) == statement:
                os.kill(os.getpid(), signal.SIGKILL)

        def traced(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.set_trace_callback(count)
            return connection

        sqlite3.connect = traced
        try:
            Store(path, **CLOCK).read()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(pid, 0)[1])


def contents(path, **options):
    with closing(Store(path, **CLOCK, **options)) as store:
        return store.read(), store.history(), rescue.load(path)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.version)
def test_a_migration_that_is_killed_at_any_statement_loses_nothing(release, tmp_path):
    recorded = release.fixtures / "node/var/lib/vpcnet"
    whole = contents(recorded / "pool.db", read_only=True)
    formats, statement, was_killed = set(), 0, True
    while was_killed:
        statement += 1
        path = shutil.copytree(recorded, tmp_path / str(statement)) / "pool.db"
        was_killed = migrate_until(path, statement)
        with closing(sqlite3.connect(path)) as connection:
            formats.add(connection.execute("PRAGMA user_version").fetchone()[0])
        assert contents(path) == whole, statement
    assert (len(formats), max(formats)) == (2, 3)
