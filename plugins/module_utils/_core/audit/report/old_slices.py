"""A report of an earlier release, with the fields that have been added since."""

from __future__ import annotations

from typing import Any

_NODE = {"mode": None, "subnet_threshold": None, "leases_left_out": False, "leases": None}


def completed(document: dict[str, Any]) -> dict[str, Any]:
    """A field that the report has is kept, so today's reports pass through unchanged."""
    moment = document["generated_at"]
    return {
        **document,
        "findings": list(map(_finding, document["findings"])),
        "nodes": [_with(each, audited_at=moment, pools={}, **_NODE) for each in document["nodes"]],
        "subnets": [_with(each, read_at=moment, unseen_addresses=None) for each in document["subnets"]],
    }


def _finding(finding: dict[str, Any]) -> dict[str, Any]:
    found = finding if "message" in finding else {**finding, "message": _message(finding)}
    return _with(found, pool=None)


def _with(entry: dict[str, Any], **defaults: object) -> dict[str, Any]:
    return {**entry, **{key: value for key, value in defaults.items() if key not in entry}}


def _message(finding: dict[str, Any]) -> str:
    title = f"{finding['title']} ({finding['subject']})" if finding["subject"] else finding["title"]
    found = finding["found"].rstrip(".")
    if finding["category"] == "coverage":
        return f"{title}: {found}."
    return f"{title}. The audit wanted {finding['wanted']}, and found {found}."
