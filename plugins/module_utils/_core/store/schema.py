"""The store's tables, and the way from each format version to the next."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from ..pool.model import Block, EndedLease, Eni, Lease, NodeState
from .records import BASE_CODEC, CODEC, POOL, POOL_ADDITIONS, version_for

APPLICATION_ID = 0x7670636E  # "vpcn"
HISTORY_ROWS = 20_000

# Pool's large mappings have a table each, so that a lease writes one row. Its other fields are rows of `node`.
_TABLES = ("enis", "blocks", "leases", "cooling")

# A row whose value has additions (see records.py) is here once more, in full. That counts only while the row still has
# the text `base`, so whatever the first release has written since wins. A field that it lacks has an empty `base`.
_ADDITIONS = (
    "CREATE TABLE IF NOT EXISTS additions "
    "(place TEXT, key TEXT, base TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (place, key)) WITHOUT ROWID"
)
_TABLES_WITH_ADDITIONS = ("node", "enis")

# Whose lease a row of `history` was. The first release adds to `history` alone, and never looks here.
_HOLDERS = "CREATE TABLE IF NOT EXISTS holders (id INTEGER PRIMARY KEY, lease TEXT NOT NULL, by_boot INTEGER NOT NULL)"


def _version_1(connection: sqlite3.Connection) -> None:
    for table in ("node", "enis", "blocks", "leases", "cooling"):
        connection.execute(f"CREATE TABLE {table} (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID")
    connection.execute("CREATE TABLE history (id INTEGER PRIMARY KEY, started REAL NOT NULL, ended REAL NOT NULL)")


def _version_2(connection: sqlite3.Connection) -> None:
    """Its rows may have the names for IPv6. Those of version 1 stay as they are."""
    connection.execute(_ADDITIONS)
    connection.execute(_HOLDERS)


# A new format appends its step. A new store takes them in turn, so they cannot drift from what an upgrade does.
MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [_version_1, _version_2]
# A store is brought to this version when it is opened, and to a later one only when its pool needs that.
OLDEST = 1


def version_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def migrate(connection: sqlite3.Connection, needed: int = 1) -> None:
    """Inside a transaction. The way back from version 2 takes no step, once the last of IPv6 has gone."""
    found, wanted = version_of(connection), max(OLDEST, needed)
    for step in MIGRATIONS[found:wanted]:
        step(connection)
    if found != wanted:
        connection.execute(f"PRAGMA user_version = {wanted}")


def load(connection: sqlite3.Connection) -> NodeState:
    fields = {**_load_rows(connection, "node"), **{table: _load_rows(connection, table) for table in _TABLES}}
    # SQLite checks its pages' structure but not their text, and a lease under another key would free its address.
    for table, kind, name in (("enis", Eni, "id"), ("blocks", Block, "cidr"), ("leases", Lease, "address")):
        if not all(isinstance(row, kind) and getattr(row, name) == key for key, row in fields[table].items()):
            raise ValueError(f"a row of {table} does not match its key")
    node: NodeState = POOL.from_fields(fields)
    return node


def save(connection: sqlite3.Connection, old: NodeState | None, new: NodeState) -> None:
    """Write the rows that differ."""
    before = _tables(old) if old else {}
    migrate(connection, version_for(new))
    connection.execute(_ADDITIONS)
    for table, rows in _tables(new).items():
        _save_rows(connection, table, before.get(table, {}), rows, POOL_ADDITIONS if table == "node" else ())
    if old and old.leases is not new.leases:
        for address in old.leases.keys() - new.leases.keys():
            lease = old.leases[address]
            if old.boot_id != new.boot_id:
                _remember(connection, lease, max(lease.since, time.time()), by_boot=True)
            elif address in new.cooling:
                _remember(connection, lease, new.cooling[address], by_boot=False)


def history(connection: sqlite3.Connection) -> list[EndedLease]:
    holders: dict[int, tuple[Lease, bool]] = {}
    if _has_table(connection, "holders"):
        for row, text, by_boot in connection.execute("SELECT id, lease, by_boot FROM holders"):
            with suppress(ValueError):  # a later release's additions
                holders[row] = CODEC.loads(text), bool(by_boot)
    rows = connection.execute("SELECT id, started, ended FROM history ORDER BY started")
    return [EndedLease(started, ended, *holders.get(row, (None, False))) for row, started, ended in rows]


def last_holder(connection: sqlite3.Connection, address: str) -> Lease | None:
    if _has_table(connection, "holders"):
        query = "SELECT lease FROM holders WHERE instr(lease, ?) ORDER BY id DESC LIMIT 1"
        for (text,) in connection.execute(query, (f'address":"{address}"',)).fetchall():
            with suppress(ValueError):  # a later release's additions
                lease: Lease = CODEC.loads(text)
                return lease
    return None


def _has_table(connection: sqlite3.Connection, table: str) -> bool:
    return bool(connection.execute(f"PRAGMA table_info({table})").fetchall())


def _tables(node: NodeState) -> dict[str, Mapping[str, Any]]:
    fields = dict(POOL.to_fields(node))
    return {**{table: fields.pop(table) for table in _TABLES}, "node": fields}


def _load_rows(connection: sqlite3.Connection, table: str) -> dict[str, Any]:
    texts = dict(connection.execute(f"SELECT key, value FROM {table}"))
    rows = {key: CODEC.loads(text) for key, text in texts.items()}
    if table in _TABLES_WITH_ADDITIONS and _has_table(connection, "additions"):
        for key, base, text in connection.execute("SELECT key, base, value FROM additions WHERE place = ?", (table,)):
            if texts.get(key, "") == base and (base or key in POOL_ADDITIONS):
                with suppress(ValueError):  # a later release's additions
                    rows[key] = CODEC.loads(text)
    return rows


def _save_rows(
    connection: sqlite3.Connection, table: str, old: Mapping[str, Any], new: Mapping[str, Any], added: Collection[str]
) -> None:
    """The keys in `added` have no row of their own."""
    if old is new:
        return
    gone = old.keys() - new.keys()
    changed = [key for key, value in new.items() if key not in old or (old[key] is not value and old[key] != value)]
    bases = {key: BASE_CODEC.dumps(new[key]) for key in changed if key not in added}
    connection.executemany(f"DELETE FROM {table} WHERE key = ?", [(key,) for key in gone])
    connection.executemany(f"REPLACE INTO {table} VALUES (?, ?)", bases.items())
    if table in _TABLES_WITH_ADDITIONS:
        stale = [(table, key) for key in (*gone, *changed)]
        connection.executemany("DELETE FROM additions WHERE place = ? AND key = ?", stale)
        in_full = [(table, key, bases.get(key, ""), CODEC.dumps(new[key])) for key in changed]
        connection.executemany(
            "INSERT INTO additions VALUES (?, ?, ?, ?)", [row for row in in_full if row[2] != row[3]]
        )


def _remember(connection: sqlite3.Connection, lease: Lease, ended: float, *, by_boot: bool) -> None:
    row = connection.execute("INSERT INTO history (started, ended) VALUES (?, ?)", (lease.since, ended)).lastrowid
    connection.execute(_HOLDERS)
    connection.execute("REPLACE INTO holders VALUES (?, ?, ?)", (row, CODEC.dumps(lease), by_boot))
    for table in ("history", "holders"):
        connection.execute(f"DELETE FROM {table} WHERE id <= ?", ((row or 0) - HISTORY_ROWS,))
