"""Findings that are accepted until a date."""

from __future__ import annotations

import datetime
import difflib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from ...errors import InvalidInput
from ..records import Waiver
from ..rules import RULES

_KEYS = tuple(Waiver.__dataclass_fields__)


def parse(given: Sequence[object] | None) -> tuple[Waiver, ...]:
    return tuple(_waiver(item, f"waiver {number}") for number, item in enumerate(given or (), 1))


def latest(waivers: Sequence[Waiver], node: str, rule: str, subject: str, fingerprint: str) -> Waiver | None:
    """Of those that name the finding, the one that ends last, even if it has ended."""
    naming = (
        waiver
        for waiver in waivers
        if waiver.rule in ("", rule)
        and waiver.fingerprint in ("", fingerprint)
        and _matches(node, waiver.node)
        and _matches(subject, waiver.subject)
    )
    return max(naming, key=lambda waiver: waiver.until, default=None)


def _matches(text: str, pattern: str) -> bool:
    return text == pattern or fnmatchcase(text, pattern)


def _waiver(item: object, where: str) -> Waiver:
    if not isinstance(item, Mapping):
        raise InvalidInput(f"{where} is {item!r}: write a mapping with rule or fingerprint, and until")
    for key, value in item.items():
        if key not in _KEYS:
            raise InvalidInput(f"{where} has the key {key!r}: use {', '.join(_KEYS)}")
        if key != "reason" and (value is None or isinstance(value, (list, Mapping)) or not str(value).strip()):
            raise InvalidInput(f"the {key} of {where} is {value!r}: give one value, and another waiver for each other")
    fields = {key: str(value).strip() for key, value in item.items() if value is not None}
    if not {"rule", "fingerprint"} & set(fields):
        raise InvalidInput(f"{where} would hide every finding: give it a rule or a fingerprint")
    if "rule" in fields and fields["rule"] not in RULES:
        nearest = difflib.get_close_matches(fields["rule"].lower(), RULES, 1, cutoff=0)[0]
        raise InvalidInput(f"{where} names the rule {fields['rule']!r}, which does not exist: write {nearest}")
    if "fingerprint" in fields and not re.fullmatch("[a-z2-7]{16}", fields["fingerprint"]):
        raise InvalidInput(
            f"{where} has the fingerprint {fields['fingerprint']!r}: copy its 16 characters from a report"
        )
    return Waiver(**{**fields, "until": _date(fields.get("until"), where)})


def _date(text: str | None, where: str) -> str:
    """Only the year first is the same date everywhere. A time of day, as YAML may add one, is dropped."""
    day = re.split("[T ]", text or "")[0]
    for form in ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"):
        with suppress(ValueError):
            return datetime.datetime.strptime(day, form).date().isoformat()
    found = "no until" if text is None else f"until: {text}"
    raise InvalidInput(f"{where} has {found}: write its last day as YYYY-MM-DD")
