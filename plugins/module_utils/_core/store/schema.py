"""The store's tables, and how a node's state is kept in them."""

from __future__ import annotations

import dataclasses
import ipaddress
import sqlite3
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..ip_addresses import IPV4, IPV6, family_of
from ..pool.model import Block, EndedLease, Eni, Lease, NodeState, PoolState
from ..pool.tags import DEFAULT_POOL
from .records import CODEC

APPLICATION_ID = 0x7670636E  # "vpcn"
FORMAT = 3
HISTORY_ROWS = 20_000

# These mappings of NodeState have a table each, so that a lease writes few rows. Its other fields are rows of `node`.
_TABLES = ("pools", "enis", "blocks", "leases", "cooling")
_OTHER_FIELDS = [field.name for field in dataclasses.fields(NodeState) if field.name not in _TABLES]


def create(connection: sqlite3.Connection) -> None:
    for table in ("node", *_TABLES):
        connection.execute(f"CREATE TABLE {table} (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID")
    connection.execute(
        "CREATE TABLE history (id INTEGER PRIMARY KEY, started REAL NOT NULL, ended REAL NOT NULL, "
        "by_boot INTEGER NOT NULL DEFAULT 0, ipv4 TEXT, ipv6 TEXT, lease TEXT, pool TEXT)"
    )
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT}")


def format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def load(connection: sqlite3.Connection) -> NodeState:
    fields = _load_rows(connection, "node")
    for table in _TABLES:
        fields[table] = _load_rows(connection, table)
    node = NodeState(**fields)
    _check(node)
    return node


def save(connection: sqlite3.Connection, old: NodeState | None, new: NodeState) -> None:
    """Write the rows that differ."""
    before = _tables(old) if old else {}
    for table, rows in _tables(new).items():
        _save_rows(connection, table, before.get(table, {}), rows)
    if old is None or old.leases is new.leases:
        return
    for address in old.leases.keys() - new.leases.keys():
        lease = old.leases[address]
        if old.boot_id != new.boot_id:
            _remember(connection, lease, max(lease.since, time.time()), old.pool_of(address), by_boot=True)
        elif address in new.cooling:
            _remember(connection, lease, new.cooling[address], old.pool_of(address), by_boot=False)


def history(connection: sqlite3.Connection) -> list[EndedLease]:
    rows = connection.execute("SELECT started, ended, lease, by_boot, pool FROM history ORDER BY started")
    return [
        EndedLease(started, ended, _ended_lease(text), bool(by_boot), pool or DEFAULT_POOL)
        for started, ended, text, by_boot, pool in rows
    ]


def last_holder(connection: sqlite3.Connection, address: str) -> Lease | None:
    """Callers ask for an address that is cooling, whose row is among the last. So no index is needed."""
    column = "ipv6" if family_of(address) == IPV6 else "ipv4"
    query = f"SELECT lease FROM history WHERE {column} = ? ORDER BY id DESC LIMIT 1"
    row = connection.execute(query, (address,)).fetchone()
    return _ended_lease(row[0]) if row else None


def ended_since(connection: sqlite3.Connection, moment: float) -> list[Lease]:
    rows = connection.execute("SELECT lease FROM history WHERE ended >= ? AND NOT by_boot ORDER BY id", (moment,))
    return [lease for (text,) in rows if (lease := _ended_lease(text))]


def _ended_lease(text: str | None) -> Lease | None:
    """A damaged entry of the history is not worth a new store, so it counts as one that has only its times."""
    with suppress(ValueError):
        lease = CODEC.loads(text) if text else None
        if isinstance(lease, Lease):
            return lease
    return None


def _check(node: NodeState) -> None:
    """SQLite checks its pages' structure but not their text, and a lease under another key would free its address."""
    for table, kind, name in (("enis", Eni, "id"), ("blocks", Block, "cidr"), ("leases", Lease, "address")):
        for key, row in getattr(node, table).items():
            if not isinstance(row, kind) or getattr(row, name) != key:
                raise ValueError(f"a row of {table} does not match its key")
    if not all(isinstance(pool, PoolState) for pool in node.pools.values()):
        raise ValueError("a row of pools is no pool")
    for lease in node.leases.values():
        if lease.is_container != bool(lease.owner.network):  # only a container's owner has a network
            raise ValueError(f"the lease of {lease.address} is of no known kind")
        for address in lease.addresses[1:]:  # no key vouches for this one
            ipaddress.ip_address(address)


def _tables(node: NodeState) -> dict[str, Mapping[str, Any]]:
    tables = {table: getattr(node, table) for table in _TABLES}
    tables["node"] = {name: getattr(node, name) for name in _OTHER_FIELDS}
    return tables


def _load_rows(connection: sqlite3.Connection, table: str) -> dict[str, Any]:
    return {key: CODEC.loads(text) for key, text in connection.execute(f"SELECT key, value FROM {table}")}


def _save_rows(connection: sqlite3.Connection, table: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    if old is new:
        return
    for key in old.keys() - new.keys():
        connection.execute(f"DELETE FROM {table} WHERE key = ?", (key,))
    for key, value in new.items():
        if key not in old or (old[key] is not value and old[key] != value):
            connection.execute(f"REPLACE INTO {table} VALUES (?, ?)", (key, CODEC.dumps(value)))


def _remember(connection: sqlite3.Connection, lease: Lease, ended: float, pool: str, *, by_boot: bool) -> None:
    row = connection.execute(
        "INSERT INTO history (started, ended, by_boot, ipv4, ipv6, lease, pool) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            lease.since,
            ended,
            by_boot,
            lease.address_in(IPV4) or None,
            lease.address_in(IPV6) or None,
            CODEC.dumps(lease),
            pool,
        ),
    ).lastrowid
    connection.execute("DELETE FROM history WHERE id <= ?", ((row or 0) - HISTORY_ROWS,))
