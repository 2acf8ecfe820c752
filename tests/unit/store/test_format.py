"""The store's format: earlier ones are migrated, a newer one is refused, and damage is recognised."""

import json
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.model import (
    GATEWAY,
    Address,
    KernelState,
    alias_of,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NewerFormat, StoreDamaged, StoreError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.links import Link
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import repair
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store import (
    database,
    migrations,
    records,
    rescue,
    schema,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store.database import Store

DATA = Path(__file__).parents[2] / "data"
LEASES = {"10.0.0.10": "vpcnet/web/eth0", "10.0.0.17": "dns"}


@pytest.fixture
def path(tmp_path):
    return shutil.copytree(DATA / "store-v1", tmp_path / "state") / "pool.db"


@pytest.fixture
def current(tmp_path):
    return shutil.copytree(DATA / "store-v3", tmp_path / "current") / "pool.db"


def read(path, **options):
    with closing(Store(path, **options)) as store:
        return store.read()


def owners(pool):
    return {address: str(lease.owner) for address, lease in pool.leases.items()}


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_a_version_1_store_is_read_and_written(path):
    with closing(Store(path)) as store:
        pool = store.read()
        assert owners(pool) == LEASES
        assert [(lease.kind, lease.link) for lease in pool.leases.values()] == [
            ("container", "vpcn-enraajs6cz"),
            ("named", "lo"),
        ]
        assert (pool.identity.instance_id, pool.primary.id, pool.mtu) == ("i-1", "eni-0", 9001)
        assert (pool.block_of("10.0.0.17").cidr, pool.blocks["10.0.0.13/32"].state) == ("10.0.0.16/28", "returned")
        assert pool.cooling == {"10.0.0.11": 1_800_000_005}
        assert [(each.started, each.ended) for each in store.history()] == [(1_800_000_000, 1_800_000_005)]
        assert (pool.jobs[0].step.count, pool.creations[0].token, pool.pool("default").demand.batch) == (2, "job-0", 1)
        store.verify()
        store.update(lambda pool: leasing.release(pool, Owner("dns"), 1_800_000_009))
    assert list(read(path).leases) == ["10.0.0.10"]


def test_a_version_1_rescue_copy_has_the_named_leases_and_the_blocks(path):
    copy = rescue.load(path)
    assert (owners(copy), copy.blocks) == ({"10.0.0.17": "dns"}, read(path).blocks)


def test_what_is_written_is_byte_for_byte_the_recorded_store_of_this_format(current, tmp_path):
    """If a class or a field was renamed, users' stores need a migration. tests/tools/store_fixture.py records one."""
    again = tmp_path / "again/pool.db"
    (clock,) = sql(current, "SELECT value FROM node WHERE key = 'clock'")[0]
    with closing(Store(current, read_clock=lambda: tuple(json.loads(clock)))) as store:
        recorded = store.read()
    with closing(Store(again, read_clock=lambda: recorded.clock)) as store:
        store.create(recorded)
    for table in ("node", "pools", "enis", "blocks", "leases", "cooling"):
        assert sql(again, f"SELECT * FROM {table}") == sql(current, f"SELECT * FROM {table}")
    assert records.CODEC.dumps([3, rescue.load(current)]) == current.with_name("rescue.json").read_text()


def test_the_recorded_store_has_every_record(current):
    text = "".join(
        str(sql(current, f"SELECT * FROM {table}")) for table in ("node", "pools", "enis", "blocks", "leases")
    )
    assert [kind.__name__ for kind in records.KINDS if f'"@":"{kind.__name__}"' not in text] == ["NodeState"]


def test_a_migrated_store_has_the_tables_and_columns_of_a_new_one(path, current):
    def columns(file):
        tables = sql(file, "SELECT name FROM sqlite_master")
        return {table: sql(file, f"PRAGMA table_info({table})") for (table,) in tables}

    read(path)
    assert columns(path) == columns(current)


def test_a_newer_rescue_copy_is_refused_and_a_damaged_one_is_passed_over(path):
    path.with_name("rescue.json").write_text("[4, {}]")
    with pytest.raises(NewerFormat, match="format version 4"):
        rescue.load(path)
    for text in ("", "[]", "[1]", "[1, 2]", "[3]", "[3, 2]", '"text"', "{}"):
        path.with_name("rescue.json").write_text(text)
        assert rescue.load(path) is None


def files_beside(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


def test_a_writer_migrates_both_files_and_a_reader_leaves_them_alone(path):
    before = files_beside(path)
    looked_at, copy = read(path, read_only=True), rescue.load(path)
    assert files_beside(path) == before
    assert replace(read(path), clock=looked_at.clock) == looked_at
    assert rescue.load(path) == copy
    assert (sql(path, "PRAGMA user_version"), json.loads(files_beside(path)["rescue.json"])[0]) == ([(3,)], 3)
    assert "metadata-filter.json" in files_beside(path)


def test_no_store_is_migrated_while_another_process_has_it_open(path, monkeypatch):
    monkeypatch.setattr(database, "_ALONE_SECONDS", 0.1)
    holding = "import sqlite3, sys; held = sqlite3.connect(sys.argv[1]); held.execute('SELECT 1 FROM node').fetchall()"
    command = [sys.executable, "-c", f"{holding}; print(flush=True); sys.stdin.read()", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(StoreError, match="still has it open"):
            read(path)
        assert (sql(path, "PRAGMA user_version"), owners(read(path, read_only=True))) == ([(1,)], LEASES)
    assert (owners(read(path)), sql(path, "PRAGMA user_version")) == (LEASES, [(3,)])


def test_a_migration_that_fails_changes_nothing(path, monkeypatch):
    def run_out_of_space(connection):
        raise sqlite3.OperationalError("database or disk is full")

    before = files_beside(path)
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "_merge_history", run_out_of_space)
        with pytest.raises(StoreError, match="disk is full"):
            read(path)
    assert files_beside(path) == before
    assert owners(read(path)) == LEASES


@pytest.mark.parametrize("read_only", [False, True])
def test_a_newer_store_is_refused_untouched(path, read_only):
    sql(path, f"PRAGMA user_version = {schema.FORMAT + 1}")
    sql(path, "DROP TABLE leases")
    before = files_beside(path)
    with pytest.raises(StoreError, match="install the newer release") as refusal:
        read(path, read_only=read_only)
    assert not isinstance(refusal.value, StoreDamaged)
    assert files_beside(path) == before


@pytest.mark.parametrize("fixture", ["path", "current"])
def test_no_cut_or_overwritten_stretch_reads_as_fewer_leases(request, fixture):
    path = request.getfixturevalue(fixture)
    sound, chance = path.read_bytes(), random.Random(1)
    written = [at for at in range(100, len(sound)) if sound[at]]
    outcomes = set()
    for _trial in range(300):
        at, size = chance.choice(written), chance.choice([1, 8, 512])
        patch = chance.choice([bytes(size), chance.randbytes(size), None])
        path.write_bytes(sound[:at] if patch is None else sound[:at] + patch + sound[at + size :])
        try:
            assert read(path, read_only=True).leases.keys() == LEASES.keys(), (at, patch)
            outcomes.add("read")
        except StoreDamaged:
            outcomes.add("damaged")
    assert outcomes == {"read", "damaged"}


@pytest.mark.parametrize("migrated", [False, True])
def test_a_store_that_is_behind_its_rescue_copy_is_damaged(path, migrated):
    older = path.read_bytes()
    with closing(Store(path)) as store:
        store.update(lambda pool: pool.with_blocks([replace(pool.blocks["10.0.0.12/32"], leaving=True)]))
    path.write_bytes(older)
    if migrated:
        read(path)
    with pytest.raises(StoreDamaged, match="lacks its latest changes"):
        Store(path).verify()


def test_a_running_container_takes_its_address_back_from_an_owner_that_has_gone(path, monkeypatch):
    heir = Owner("heir", "vpcnet", "eth0")
    link = Link(9, "vpcn-adopted", "", 9001, 0, True, False, False, alias_of(heir))
    kernel = KernelState({link.name: link}, frozenset({Address(link.name, GATEWAY, "10.0.0.10")}))
    monkeypatch.setattr(repair.veth, "exists", lambda name: name == link.name)
    assert owners(repair.with_running(read(path), kernel)) == LEASES | {"10.0.0.10": str(heir)}
