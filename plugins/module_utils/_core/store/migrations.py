"""The way from formats 1 and 2 of the store and of rescue.json to format 3. No other code knows those two.

Format 2 is format 1 with the names for IPv6, so one step serves both. It works on the JSON and spells out what it
writes, so that it stays right when the classes change. A further format adds its own step after it.
"""

from __future__ import annotations

import json
import sqlite3
from contextlib import suppress
from typing import Any

_Json = Any

_RENAMED_RECORDS = {
    "Claim": "PendingAssignment",
    "Trouble": "Backoff",
    "Assign": "AssignIpv4",
    "Unassign": "UnassignIpv4",
}
_RENAMED_FIELDS = {"wired": "configured", "strangers": "foreign_blocks", "rushes": "bursts"}
_FIELDS_OF_A_POOL = ("demand", "waiting", "refusals", "surplus_since", "surplus_is_due")
_THROTTLES = ("RequestLimitExceeded", "Throttling", "ThrottlingException")


def store(connection: sqlite3.Connection) -> None:
    """Inside a transaction. Damaged rows raise ValueError, LookupError, TypeError or AttributeError."""
    fields, pool = _node_and_pool(_rows(connection, "node"))
    tables = {"node": fields, "pools": {"default": pool}}
    for table in ("enis", "blocks", "leases"):
        tables[table] = {key: _converted(value) for key, value in _rows(connection, table).items()}
    connection.execute("CREATE TABLE pools (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID")
    for table, rows in tables.items():
        connection.execute(f"DELETE FROM {table}")
        connection.executemany(f"INSERT INTO {table} VALUES (?, ?)", [(key, _text(rows[key])) for key in rows])
    _merge_history(connection)
    connection.execute("DROP TABLE IF EXISTS additions")
    connection.execute("PRAGMA user_version = 3")


def rescue_copy(document: _Json) -> _Json:
    """Where the old document has a second copy of the state, that is the complete one."""
    fields = dict(document[-1])
    if fields.pop("@") != "Pool":
        raise ValueError("it holds no pool")
    fields, pool = _node_and_pool(fields)
    return [3, {"@": "NodeState", **fields, "pools": _mapping({"default": pool})}]


def _rows(connection: sqlite3.Connection, table: str) -> dict[str, _Json]:
    """Release 0.2.0 kept a row once more in `additions` if it had names that 0.1.0 did not know.

    That copy counts only while the row still has the text `base`, since 0.1.0 may have written the row since. A field
    that 0.1.0 lacked has no row, and an empty `base`.
    """
    texts = dict(connection.execute(f"SELECT key, value FROM {table}"))
    if _has_table(connection, "additions"):
        for key, base, text in connection.execute("SELECT key, base, value FROM additions WHERE place = ?", (table,)):
            if texts.get(key, "") == base:
                texts[key] = text
    return {key: json.loads(text) for key, text in texts.items()}


def _node_and_pool(old: dict[str, _Json]) -> tuple[dict[str, _Json], _Json]:
    """The fields that stay the node's, and the default pool with the rest."""
    fields = {name: _converted(value) for name, value in old.items()}
    fields["pending_assignments"] = fields.pop("claims", [])
    fields["creations"] = fields.pop("earlier_creations", [])
    if last_creation := fields.pop("creating", None):
        fields["creations"].append(last_creation)
    fields["jobs"] = _jobs(fields.pop("job", None), fields.pop("jobs", []))
    of_node, of_pool = {}, {}
    for key, backoff in fields.pop("troubles", _mapping({}))["items"].items():
        if key.startswith("CreateNetworkInterface") and backoff["code"] not in _THROTTLES:
            of_pool[key] = backoff
        else:
            of_node[key] = backoff
    fields["backoffs"] = _mapping(of_node)
    pool = {name: fields.pop(name) for name in _FIELDS_OF_A_POOL if name in fields}
    return fields, {"@": "PoolState", **pool, "backoffs": _mapping(of_pool)}


def _jobs(oldest: _Json, every: list[_Json]) -> list[_Json]:
    """0.1.0 knew only the oldest job. If that is no longer the first of the list, 0.1.0 has given them all up."""
    if oldest is None:
        return []
    return every if every and every[0]["id"] == oldest["id"] else [oldest]


def _converted(value: _Json) -> _Json:
    if isinstance(value, list):
        return [_converted(item) for item in value]
    if not isinstance(value, dict):
        return value
    kind = value["@"]
    if not kind:
        return _mapping({key: _converted(item) for key, item in value["items"].items()})
    if kind == "Lease":
        return _lease(value)
    record = {_RENAMED_FIELDS.get(name, name): _converted(item) for name, item in value.items()}
    return {**record, "@": _RENAMED_RECORDS.get(kind, kind)}


def _lease(old: _Json) -> _Json:
    """What a lease was had to be told from its owner's names."""
    owner = old["owner"]
    addresses = [old["address"]]
    if "second_address" in old:
        addresses.append(old["second_address"])
    is_dockers = owner["ifname"] == "eth*"
    return {
        "@": "Lease",
        "kind": "container" if owner["network"] else "named",
        "owner": owner,
        "addresses": addresses,
        "since": old["since"],
        "link": old["interface"],
        "label": old["label"],
        "mtu": old["mtu"],
        "only_reserved": is_dockers and owner["name"].startswith("docker-reservation-"),
        "runtime_moves_link": is_dockers,
    }


def _merge_history(connection: sqlite3.Connection) -> None:
    """`history` had only the times. From 0.2.0 on, `holders` had the lease of each new row."""
    for column in ("by_boot INTEGER NOT NULL DEFAULT 0", "ipv4 TEXT", "ipv6 TEXT", "lease TEXT", "pool TEXT"):
        connection.execute(f"ALTER TABLE history ADD COLUMN {column}")
    if not _has_table(connection, "holders"):
        return
    for row, text, by_boot in connection.execute("SELECT id, lease, by_boot FROM holders").fetchall():
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # a damaged entry keeps its times
            lease = _lease(json.loads(text))
            ipv4 = next((address for address in lease["addresses"] if ":" not in address), None)
            ipv6 = next((address for address in lease["addresses"] if ":" in address), None)
            connection.execute(
                "UPDATE history SET by_boot = ?, ipv4 = ?, ipv6 = ?, lease = ? WHERE id = ?",
                (by_boot, ipv4, ipv6, _text(lease), row),
            )
    connection.execute("DROP TABLE holders")


def _has_table(connection: sqlite3.Connection, table: str) -> bool:
    return bool(connection.execute(f"PRAGMA table_info({table})").fetchall())


def _mapping(items: dict[str, _Json]) -> _Json:
    return {"@": "", "items": items}


def _text(value: _Json) -> str:
    return json.dumps(value, separators=(",", ":"))
