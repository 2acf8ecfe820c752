"""What a report must hold to be merged.

That is less than the published schema promises of our own reports. A slice may come from another release, which has
other keys and values, or through a filter, and what the merge only copies is not its concern.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ... import schemas
from ...errors import InvalidInput, MissingLibrary
from ..rules import SEVERITIES
from .audit_json import FORMAT, Document

_TEXT = {"type": "string"}
_NUMBER = {"type": "number"}


def _entry(*required: str, **properties: object) -> dict[str, Any]:
    """Each of the properties is required too."""
    return {"type": "object", "required": [*required, *properties], "properties": properties}


def _list_of(entry: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": entry}


_FINDING = _entry(
    *("subject", "title", "wanted", "found", "remedy", "fingerprint", "account", "region", "instance_id", "waived"),
    rule=_TEXT,
    node=_TEXT,
    severity={"enum": list(SEVERITIES)},
)
_LEASE = {"type": "object", "required": ["address", "name", "kind", "container_id", "eni", "since", "lost"]}
_NODE = _entry(
    "status",
    name=_TEXT,
    leased=_NUMBER,
    cooling=_NUMBER,
    ready=_NUMBER,
    in_flight=_NUMBER,
    projected={"type": ["number", "null"]},
    enis=_list_of({"type": "object", "required": ["subnet_id"]}),
)
_POOL = _entry("mode", subnets=_list_of(_TEXT))
# Release 0.1.0 wrote none of these.
_NODE["properties"].update(
    audited_at=_TEXT,
    leases={"type": ["array", "null"], "items": _LEASE},
    pools={"type": "object", "additionalProperties": _POOL},
)

SCHEMA = _entry(
    generated_at=_TEXT,
    findings=_list_of(_FINDING),
    nodes=_list_of(_NODE),
    subnets=_list_of(_entry("id", cidr=_TEXT, free_addresses=_NUMBER)),
    ec2_calls={"type": ["object", "null"], "additionalProperties": _NUMBER},
)


def checked(document: object, name: str) -> Document:
    """Without jsonschema, a slice that lacks something fails in the merge, which cannot say where."""
    if not isinstance(document, dict) or not {"version", "findings", "nodes"} <= set(document):
        raise InvalidInput(f"{name} is not a report of the audit: give the audit.json of each slice")
    if document["version"] != FORMAT:
        raise InvalidInput(
            f"{name} has version {document['version']!r}, not {FORMAT}: merge with the release that wrote it"
        )
    with suppress(MissingLibrary):
        schemas.check(document, SCHEMA, f"the slice {name}", "audit that slice again")
    return document
