"""`vpcnet who` for a person: the time that they give, and the answer."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from datetime import timezone
from typing import Any

from ..errors import InvalidInput
from ..pool.tags import DEFAULT_POOL
from ..terminal import wrapped
from . import reserved_text

_LAST_SECOND = 1e11  # the year 5138, so a larger number counts milliseconds, as CloudWatch does
_CLOCK_ERROR = 60
_STATES = {
    "leased": "",
    "cooling": "It was released a moment ago, and is cooling on {eni}.",
    "unused": "It is unused in this node's pool, on {eni}.",
    "node": "It is this node's own address, on {eni}.{translated}",
    "eni": "It is the own address of {eni}, which no container gets.",
    "foreign": "It is on this node's {eni}, but is not the pool's.",
    "absent": "It is not on this node now. The report of vpcnet.cni.audit finds an address in the whole fleet.",
}


def parse_time(given: str) -> float:
    """Seconds since 1970 as a flow log has them, or ISO 8601, which is in UTC unless it names a zone."""
    from dateutil import parser  # Python 3.9 reads only the ISO 8601 that it writes itself

    text = given.strip()
    try:
        if re.fullmatch(r"[0-9]{9,13}(\.[0-9]+)?", text):
            moment = float(text) / (1000 if float(text) > _LAST_SECOND else 1)
        elif re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ][0-9]{2}:", text):
            parsed = parser.isoparse(re.sub(r" *(UTC|GMT)$| +(?=[+-][0-9:]+$)", "", text))
            moment = parsed.replace(tzinfo=parsed.tzinfo or timezone.utc).timestamp()
        else:
            raise ValueError(text)
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"--at is {given[:40]!r}: write seconds since 1970, or a time such as 2026-01-31T12:00:00Z"
        ) from None
    if moment > time.time() + _CLOCK_ERROR:
        raise InvalidInput(f"--at is {given!r}, which is still to come: a time without a zone is taken as UTC")
    return float(moment)


def who(found: Mapping[str, Any]) -> list[str]:
    address, at = found["address"], found["at"]
    lines: list[str] = []
    for holder in found["holders"]:
        lines += wrapped(f"At {at}, {address} was leased to {holder['name']}." if at else _now(found, holder))
        lines += _details(holder)
    as_reserved = reserved_text.who(found["reserved"]) if found["reserved"] else ""
    if found["holders"]:
        return lines + (wrapped(as_reserved) if as_reserved else [])
    if at is None:
        verdict = f"No container or named lease has {address}."
    elif found["previous"] or (found["records_since"] and found["records_since"] <= at):
        verdict = f"At {at}, nothing on this node had a lease of {address}."
    else:
        reach = f"reach back only to {found['records_since']}" if found["records_since"] else "have no lease yet"
        verdict = f"Who had {address} at {at} is not known: this node's records {reach}."
    eni = found["eni"] if found["pool"] in (None, DEFAULT_POOL) else f"{found['eni']} (pool {found['pool']})"
    lines += wrapped(
        f"{verdict} {as_reserved or _STATES[found['state']].format(eni=eni, translated=_translated(found))}"
    )
    for key, words in (("previous", "Before that"), ("next", "After that")):
        if found[key]:
            lines += [*wrapped(f"{words}, it was leased to {found[key]['name']}."), *_details(found[key])]
    return lines


def _translated(found: Mapping[str, Any]) -> str:
    if ":" in found["address"]:
        return ""
    exempt = ", except from those that have an Elastic IP" if found["untranslated"] else ""
    return f" Containers' traffic that leaves the VPC is translated to it{exempt}."


def _now(found: Mapping[str, Any], holder: Mapping[str, Any]) -> str:
    place = f", on {found['eni']}," if found["eni"] else ""
    return f"{found['address']}{place} is leased to {holder['name']}."


def _details(holder: Mapping[str, Any]) -> list[str]:
    if holder["container_id"]:
        lines = wrapped(holder["container_id"], "  Container: ")
        lines += wrapped(f"{holder['ifname']} on the network {holder['network']}", "  Interface: ")
    else:
        lines = ["  Kind:      a named lease"]
    if holder["pool"] != DEFAULT_POOL:
        lines.append(f"  Pool:      {holder['pool']}")
    until = f"when the node went down, before {holder['until']}" if holder["ended_by_boot"] else holder["until"]
    return [*lines, f"  From:      {holder['since']}", f"  Until:     {until or 'now'}"]
