"""Findings that are accepted until a date."""

from __future__ import annotations

import datetime
import difflib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from ... import schemas
from ...errors import InvalidInput, MissingLibrary
from ..records import Waiver
from ..rules import RULES

_KEYS = tuple(Waiver.__dataclass_fields__)
_FINGERPRINT = "^[a-z2-7]{16}$"
_ONE_VALUE = {
    "type": "string",
    "minLength": 1,
    "refusal": "it is {value}, so give one value, and another waiver for each other",
}

# Of one waiver, once its values are text.
SCHEMA = {
    "type": "object",
    "refusal": "it is {value}, so write a mapping with rule or fingerprint, and until",
    "propertyNames": {"enum": list(_KEYS), "refusal": "it has the key {value}, but the keys are " + ", ".join(_KEYS)},
    "properties": {
        **dict.fromkeys(("until", "rule", "node", "subject", "pool"), _ONE_VALUE),
        "fingerprint": {
            "type": "string",
            "pattern": _FINGERPRINT,
            "refusal": "it is {value}, so copy its 16 characters from a report",
        },
    },
    "allOf": [
        {"required": ["until"], "refusal": "it has no until, so write its last day as YYYY-MM-DD"},
        {
            "anyOf": [{"required": ["rule"]}, {"required": ["fingerprint"]}],
            "refusal": "it would hide every finding, so give it a rule or a fingerprint",
        },
    ],
}


def parse(given: Sequence[object] | None) -> tuple[Waiver, ...]:
    return tuple(_waiver(item, f"waiver {number}") for number, item in enumerate(given or (), 1))


def latest(
    waivers: Sequence[Waiver], node: str, rule: str, subject: str, fingerprint: str, pool: str = ""
) -> Waiver | None:
    """Of those that name the finding, the one that ends last, even if it has ended."""
    naming = (
        waiver
        for waiver in waivers
        if waiver.rule in ("", rule)
        and waiver.fingerprint in ("", fingerprint)
        and _matches(node, waiver.node)
        and _matches(subject, waiver.subject)
        and _matches(pool, waiver.pool)
    )
    return max(naming, key=lambda waiver: waiver.until, default=None)


def _matches(text: str, pattern: str) -> bool:
    return text == pattern or fnmatchcase(text, pattern)


def _waiver(item: object, where: str) -> Waiver:
    fields: Any = _as_text(item) if isinstance(item, Mapping) else item
    try:
        schemas.check(fields, SCHEMA, where)
    except MissingLibrary:
        if not _is_well_formed(fields):
            raise InvalidInput(
                f"{where} is {item!r}: give it until, a rule or a fingerprint of 16 characters, and perhaps node, "
                "subject, pool and reason, each with one value. "
                "After `pip install jsonschema`, this message names the fault"
            ) from None
    if "rule" in fields and fields["rule"] not in RULES:
        nearest = difflib.get_close_matches(fields["rule"].lower(), RULES, 1, cutoff=0)[0]
        raise InvalidInput(f"{where} names the rule {fields['rule']!r}, which does not exist: write {nearest}")
    return Waiver(**{**fields, "until": _date(fields["until"], where)})


def _as_text(item: Mapping[Any, Any]) -> dict[Any, Any]:
    """YAML makes dates and numbers of what was meant as text. A reason may be anything, or nothing."""
    fields = dict(item)
    for key, value in item.items():
        if key == "reason":
            fields[key] = "" if value is None else str(value).strip()
        elif value is not None and not isinstance(value, (list, Mapping)):
            fields[key] = str(value).strip()
    return fields


def _is_well_formed(fields: object) -> bool:
    """The schema's verdict, for a controller without jsonschema: a wrong waiver could hide more than was meant."""
    if not isinstance(fields, dict) or not set(fields) <= set(_KEYS):
        return False
    if not all(isinstance(value, str) and value for key, value in fields.items() if key != "reason"):
        return False
    if "until" not in fields:
        return False
    if "fingerprint" in fields:
        return bool(re.match(_FINGERPRINT, fields["fingerprint"]))
    return "rule" in fields


def _date(text: str, where: str) -> str:
    """Only the year first is the same date everywhere. A time of day, as YAML may add one, is dropped."""
    day = re.split("[T ]", text)[0]
    for form in ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"):
        with suppress(ValueError):
            return datetime.datetime.strptime(day, form).date().isoformat()
    raise InvalidInput(f"{where} has until: {text}: write its last day as YYYY-MM-DD")
