"""A node's symptoms as findings. Every key is public."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterable
from typing import Any

from ..records import NodeObservation
from ..rules import SEVERITIES, reaches
from ..symptoms import Symptom, in_words
from . import waivers

Finding = dict[str, Any]

_MAX_ITEMS = 250


def of(observation: NodeObservation, today: str) -> list[Finding]:
    groups: dict[tuple[str, str], list[Symptom]] = {}
    for symptom in observation.symptoms:
        groups.setdefault((symptom.rule.name, symptom.subject), []).append(symptom)
    return sorted((_finding(observation, group, today) for group in groups.values()), key=order)


def fingerprint(node: str, rule: str, subject: str) -> str:
    """Base 32, since YAML would read some hexadecimal ones as numbers."""
    return base64.b32encode(hashlib.sha256(json.dumps([node, rule, subject]).encode()).digest()[:10]).decode().lower()


def order(finding: Finding) -> tuple[object, ...]:
    return (
        finding["waived"],
        SEVERITIES.index(finding["severity"]),
        finding["rule"],
        finding["node"],
        finding["subject"],
    )


def fails(finding: Finding, threshold: str) -> bool:
    return not finding["waived"] and reaches(finding["severity"], threshold)


def _finding(observation: NodeObservation, group: list[Symptom], today: str) -> Finding:
    node, first = observation.node, group[0]
    rule = first.rule
    mark = fingerprint(node.name, rule.name, first.subject)
    waiver = waivers.latest(observation.waivers, node.name, rule.name, first.subject, mark)
    return {
        "rule": rule.name,
        "severity": min((each.effective_severity for each in group), key=SEVERITIES.index),
        "category": rule.category,
        "node": node.name,
        "subject": first.subject,
        "title": rule.title,
        "message": in_words(group),
        "wanted": _joined(each.wanted for each in group),
        "found": _joined(each.found for each in group),
        "remedy": first.effective_remedy,
        "fingerprint": mark,
        "account": node.account,
        "region": node.region,
        "instance_id": node.instance_id,
        "waived": waiver is not None and today <= waiver.until,
        "waiver": {"until": waiver.until, "reason": waiver.reason} if waiver else None,
    }


def _joined(texts: Iterable[str]) -> str:
    items = sorted(set(texts))
    shown = items[:_MAX_ITEMS]
    if len(items) > _MAX_ITEMS:
        shown.append(f"and {len(items) - _MAX_ITEMS} more")
    return "; ".join(shown)
