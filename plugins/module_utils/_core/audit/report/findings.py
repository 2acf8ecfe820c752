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
    groups: dict[tuple[str, str, str], list[Symptom]] = {}
    for symptom in observation.symptoms:
        groups.setdefault((symptom.rule.name, symptom.subject, symptom.named_pool), []).append(symptom)
    return sorted((_finding(observation, group, today) for group in groups.values()), key=order)


def fingerprint(node: str, rule: str, subject: str, named_pool: str = "") -> str:
    """Base 32, since YAML would read some hexadecimal ones as numbers."""
    parts = [node, rule, subject, named_pool] if named_pool else [node, rule, subject]
    return base64.b32encode(hashlib.sha256(json.dumps(parts).encode()).digest()[:10]).decode().lower()


def order(finding: Finding) -> tuple[object, ...]:
    return (
        finding["waived"],
        SEVERITIES.index(finding["severity"]),
        finding["rule"],
        finding["node"],
        finding["subject"],
        finding["pool"] or "",
    )


def fails(finding: Finding, threshold: str) -> bool:
    return not finding["waived"] and reaches(finding["severity"], threshold)


def _finding(observation: NodeObservation, group: list[Symptom], today: str) -> Finding:
    node, first = observation.node, group[0]
    rule = first.rule
    mark = fingerprint(first.vpc_id or node.name, rule.name, first.subject, first.named_pool)
    pool = max(each.pool for each in group)
    waiver = waivers.latest(observation.waivers, node.name, rule.name, first.subject, mark, pool)
    worst = min(group, key=lambda each: SEVERITIES.index(each.effective_severity))
    return {
        "rule": rule.name,
        "severity": worst.effective_severity,
        "category": rule.category,
        "node": node.name,
        "subject": first.subject,
        "pool": pool or None,
        "title": rule.title,
        "message": f"Pool {pool}: {in_words(group)}" if first.named_pool else in_words(group),
        "wanted": _joined(each.wanted for each in group),
        "found": _joined(each.found for each in group),
        "remedy": worst.effective_remedy,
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
