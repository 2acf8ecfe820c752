"""The store's tables, and the way from each format version to the next."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Mapping
from typing import Any

from ..pool.model import Block, Eni, Lease, Pool
from .records import CODEC, POOL

APPLICATION_ID = 0x7670636E  # "vpcn"
HISTORY_ROWS = 20_000

# Pool's large mappings have a table each, so that a lease writes one row. Its other fields are rows of `node`.
_TABLES = ("enis", "blocks", "leases", "cooling")


def _version_1(connection: sqlite3.Connection) -> None:
    for table in ("node", "enis", "blocks", "leases", "cooling"):
        connection.execute(f"CREATE TABLE {table} (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID")
    connection.execute("CREATE TABLE history (id INTEGER PRIMARY KEY, started REAL NOT NULL, ended REAL NOT NULL)")


# A new format appends its step. A new store takes them all, so they cannot drift from what an upgrade does.
MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [_version_1]


def version_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def migrate(connection: sqlite3.Connection) -> None:
    """Inside a transaction."""
    for step in MIGRATIONS[version_of(connection) :]:
        step(connection)
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def load(connection: sqlite3.Connection) -> Pool:
    def rows(table: str) -> dict[str, Any]:
        return {key: CODEC.loads(value) for key, value in connection.execute(f"SELECT key, value FROM {table}")}

    fields = {**rows("node"), **{table: rows(table) for table in _TABLES}}
    # SQLite checks its pages' structure but not their text, and a lease under another key would free its address.
    for table, kind, name in (("enis", Eni, "id"), ("blocks", Block, "cidr"), ("leases", Lease, "address")):
        if not all(isinstance(row, kind) and getattr(row, name) == key for key, row in fields[table].items()):
            raise ValueError(f"a row of {table} does not match its key")
    pool: Pool = POOL.from_fields(fields)
    return pool


def save(connection: sqlite3.Connection, old: Pool | None, new: Pool) -> None:
    """Write the rows that differ."""
    before = _tables(old) if old else {}
    for table, rows in _tables(new).items():
        _save_rows(connection, table, before.get(table, {}), rows)
    if old and old.leases is not new.leases:
        for address in old.leases.keys() - new.leases.keys():
            if address in new.cooling:
                _remember(connection, old.leases[address], new.cooling[address])


def history(connection: sqlite3.Connection) -> list[tuple[float, float]]:
    return list(connection.execute("SELECT started, ended FROM history ORDER BY started"))


def _tables(pool: Pool) -> dict[str, Mapping[str, Any]]:
    fields = dict(POOL.to_fields(pool))
    return {**{table: fields.pop(table) for table in _TABLES}, "node": fields}


def _save_rows(connection: sqlite3.Connection, table: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    if old is new:
        return
    connection.executemany(f"DELETE FROM {table} WHERE key = ?", [(key,) for key in old.keys() - new.keys()])
    changed = [key for key, value in new.items() if key not in old or (old[key] is not value and old[key] != value)]
    connection.executemany(f"REPLACE INTO {table} VALUES (?, ?)", [(key, CODEC.dumps(new[key])) for key in changed])


def _remember(connection: sqlite3.Connection, lease: Lease, ended: float) -> None:
    row = connection.execute("INSERT INTO history (started, ended) VALUES (?, ?)", (lease.since, ended)).lastrowid
    connection.execute("DELETE FROM history WHERE id <= ?", ((row or 0) - HISTORY_ROWS,))
