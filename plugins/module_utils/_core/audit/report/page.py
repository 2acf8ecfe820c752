"""A report for the browser: one file that holds its own data, style and script."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from dataclasses import dataclass

from ...pool.tags import DEFAULT_POOL
from .audit_json import Document, Entry

_LONG_ID = re.compile("[0-9a-f]{64}")


@dataclass(frozen=True)
class Page:
    """`markup` has the places @POLICY@, @STYLE@, @SCRIPT@ and @REPORT@."""

    markup: str
    style: str
    script: str


def html(document: Document, page: Page) -> bytes:
    """The script draws a page of rows at a time, as text. The policy lets nothing else run or load."""
    policy = f"default-src 'none'; style-src {_source(page.style)}; script-src {_source(page.script)}; img-src data:"
    parts = {
        "POLICY": policy,
        "STYLE": page.style,
        "SCRIPT": page.script,
        "REPORT": json.dumps(
            {**document, "nodes": list(map(_compact, document["nodes"]))}, separators=(",", ":")
        ).replace("<", "\\u003c"),
    }
    return re.sub(f"@({'|'.join(parts)})@", lambda place: parts[place[1]], page.markup).encode()


def _compact(node: Entry) -> Entry:
    """Leases are most of a large page. As rows with short container ids, they take half the space and time to load."""
    unsaid = DEFAULT_POOL if node.get("cni") == "vpcnet" else None  # in a slice of a release without pools
    return {**node, "leases": node["leases"] and [_row(each, each.get("pool", unsaid)) for each in node["leases"]]}


def _row(lease: Entry, pool: str | None) -> list[object]:
    """leases.js reads these in the same order."""
    container_id = lease["container_id"]
    if container_id and _LONG_ID.fullmatch(container_id):
        container_id = container_id[:12]
    row = [lease["address"], lease["name"], lease["kind"], container_id, lease["eni"], lease["since"], lease["lost"]]
    return [*row, pool, *lease.get("addresses", ())[1:]]


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
