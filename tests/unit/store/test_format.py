"""The store's format: the first release's files stay readable, a newer one is refused, and damage is recognised."""

import dataclasses
import random
import shutil
import sqlite3
import typing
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
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import steps
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.calls import jobs
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Job, Lease, NodeState, Owner, Refusal
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store import records, rescue, schema
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store.database import Store

VERSION_1 = Path(__file__).parents[2] / "data/store-v1"
LEASES = {"10.0.0.10": "vpcnet/web/eth0", "10.0.0.17": "dns"}


@pytest.fixture
def path(tmp_path):
    return shutil.copytree(VERSION_1, tmp_path / "state") / "pool.db"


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
        assert (pool.jobs[0].step.count, pool.creations[0].token, pool.demand.batch) == (2, "job-0", 1)
        store.verify()
        store.update(lambda pool: leasing.release(pool, Owner("dns"), 1_800_000_009))
    assert list(read(path).leases) == ["10.0.0.10"]


def test_a_version_1_rescue_copy_has_the_named_leases_and_the_blocks(path):
    copy = rescue.load(path)
    assert (owners(copy), copy.blocks) == ({"10.0.0.17": "dns"}, read(path).blocks)


def test_what_is_written_is_byte_for_byte_what_the_first_release_wrote(path, tmp_path):
    """So an agent of that release, which runs until its restart, can read what a newer module stores."""
    again = tmp_path / "again/pool.db"
    with closing(Store(again)) as store:
        store.create(read(path))
    for table in ("node", "enis", "blocks", "leases", "cooling"):
        assert sql(again, f"SELECT * FROM {table}") == sql(path, f"SELECT * FROM {table}")
    assert records.CODEC.dumps((1, rescue.load(path))) == path.with_name("rescue.json").read_text()


def test_every_step_has_a_stored_name():
    assert set(typing.get_args(steps.Step)) <= {each.kind for each in records.RECORD_TYPES}


@pytest.mark.parametrize("record_type", records.RECORD_TYPES, ids=lambda each: each.name)
def test_no_attribute_is_left_out_of_the_format(record_type):
    value = record_type.kind(**{field.name: field.name for field in dataclasses.fields(record_type.kind)})
    if record_type.kind is Lease:
        value = replace(value, kind="container", owner=Owner("a", "b", "c"), addresses=("10.0.0.1",))
    if record_type.kind is NodeState:
        creations = tuple(steps.Create("subnet-1", (), {}, 1, token=token) for token in "ab")
        value = replace(value, creations=creations, jobs=tuple(Job(each.token, each, 1, 2) for each in creations))
    assert records.CODEC.loads(records.CODEC.dumps(value)) == value


def test_a_newer_rescue_copy_is_refused_and_a_damaged_one_is_passed_over(path):
    path.with_name("rescue.json").write_text("[3, {}]")
    with pytest.raises(NewerFormat, match="format version 3"):
        rescue.load(path)
    for text in ("", "[]", "[1]", "[1, 2]", '"text"', "{}"):
        path.with_name("rescue.json").write_text(text)
        assert rescue.load(path) is None


def relabel(connection):
    connection.execute("UPDATE leases SET value = replace(value, 'shop/web', 'migrated')")


def test_a_later_release_migrates_once_and_a_reader_leaves_the_file_alone(path, monkeypatch):
    runs = []
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, relabel, runs.append])
    monkeypatch.setattr(schema, "OLDEST", len(schema.MIGRATIONS))
    before = path.read_bytes()
    assert read(path, read_only=True).leases["10.0.0.10"].label == "migrated"
    assert path.read_bytes() == before
    runs.clear()
    assert [read(path).leases["10.0.0.10"].label for _time in range(2)] == ["migrated"] * 2
    assert (len(runs), sql(path, "PRAGMA user_version")) == (1, [(len(schema.MIGRATIONS),)])


def test_a_migration_that_fails_changes_nothing(path, monkeypatch):
    def run_out_of_space(connection):
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, relabel, run_out_of_space])
        patch.setattr(schema, "OLDEST", len(schema.MIGRATIONS))
        with pytest.raises(StoreError, match="disk is full"):
            read(path)
    assert read(path).leases["10.0.0.10"].label == "shop/web"


@pytest.mark.parametrize("read_only", [False, True])
def test_a_newer_store_is_refused_untouched(path, read_only):
    sql(path, f"PRAGMA user_version = {len(schema.MIGRATIONS) + 1}")
    sql(path, "DROP TABLE leases")
    before = {file.name: file.read_bytes() for file in path.parent.iterdir()}
    with pytest.raises(StoreError, match="install the newer release") as refusal:
        read(path, read_only=read_only)
    assert not isinstance(refusal.value, StoreDamaged)
    assert {file.name: file.read_bytes() for file in path.parent.iterdir()} == before


def test_no_cut_or_overwritten_stretch_reads_as_fewer_leases(path):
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


def test_a_store_that_is_behind_its_rescue_copy_is_damaged(path):
    older = path.read_bytes()
    with closing(Store(path)) as store:
        store.update(lambda pool: pool.with_blocks([replace(pool.blocks["10.0.0.12/32"], leaving=True)]))
    path.write_bytes(older)
    with pytest.raises(StoreDamaged, match="lacks its latest changes"):
        Store(path).verify()


def test_a_running_container_takes_its_address_back_from_an_owner_that_has_gone(path, monkeypatch):
    heir = Owner("heir", "vpcnet", "eth0")
    link = Link(9, "vpcn-adopted", "", 9001, 0, True, False, False, alias_of(heir))
    kernel = KernelState({link.name: link}, frozenset({Address(link.name, GATEWAY, "10.0.0.10")}))
    monkeypatch.setattr(repair.veth, "exists", lambda name: name == link.name)
    assert owners(repair.with_running(read(path), kernel)) == LEASES | {"10.0.0.10": str(heir)}


def with_additions(pool):
    pool = pool.with_eni("eni-0", timeouts=steps.Timeouts(900), link_overdue=True)
    job = replace(pool.jobs[0], step=steps.SetTimeouts("eni-0", steps.Timeouts(900)))
    return replace(pool, jobs=(job,), refusals={"empty": Refusal("none is ready", 1_800_000_000)})


def test_additions_are_stored_only_where_the_first_release_does_not_look(path):
    with closing(Store(path)) as store:
        written = store.update(with_additions)
    assert read(path) == written
    assert rescue.load(path).enis == written.enis
    rows = dict(sql(path, "SELECT * FROM node")) | dict(sql(path, "SELECT * FROM enis"))
    assert "refusals" not in rows
    assert not [text for text in rows.values() if "imeouts" in text or "link_overdue" in text]


def test_a_row_that_the_first_release_has_written_since_outweighs_its_additions(path):
    with closing(Store(path)) as store:
        store.update(with_additions)
    sql(path, "UPDATE enis SET value = replace(value, '\"primary\"', '\"pool\"')")
    eni = read(path).enis["eni-0"]
    assert (eni.role, eni.timeouts) == ("pool", steps.Timeouts())


def test_the_first_release_sees_one_of_several_calls_and_its_giving_that_up_ends_them_all(path):
    more = steps.Create("subnet-1", (), {}, 1, place=(0, 2))
    keys = dict(sql(path, "SELECT * FROM node")).keys()
    with closing(Store(path)) as store:
        written = store.update(lambda pool: jobs.reserve(pool, more, "job-2", 1_800_000_001))
    assert (read(path), len(written.jobs), len(written.creations)) == (written, 2, 2)
    rows = dict(sql(path, "SELECT * FROM node"))
    assert rows.keys() == keys
    assert (records.BASE_CODEC.loads(rows["job"]).id, "place" in rows["creating"]) == ("job-1", False)
    sql(path, "UPDATE node SET value = 'null' WHERE key = 'job'")
    assert (read(path).jobs, read(path).creations) == ((), written.creations)
