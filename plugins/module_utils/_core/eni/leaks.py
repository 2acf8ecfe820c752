"""Which of a fleet's pool ENIs have leaked."""

from __future__ import annotations

import calendar
import time
from collections.abc import Iterable
from dataclasses import dataclass

from ..pool import tags
from ..pool.steps import SeenEni


@dataclass(frozen=True)
class Stray:
    """An unattached pool ENI of the fleet. It has leaked unless there is a `reason` to keep it."""

    eni: SeenEni
    age: int | None
    reason: str = ""


def strays(enis: Iterable[SeenEni], fleet: str, min_age: int, now: float) -> list[Stray]:
    """EC2's filters are not trusted with this: the tags are compared again, exactly."""
    ours = (
        eni
        for eni in enis
        if (eni.tags.get(tags.OWNER), eni.tags.get(tags.FLEET), eni.state) == ("pool", fleet, "unattached")
    )
    return [_judge(eni, min_age, now) for eni in sorted(ours, key=lambda eni: eni.id)]


def _judge(eni: SeenEni, min_age: int, now: float) -> Stray:
    try:
        age = int(now) - calendar.timegm(time.strptime(eni.tags.get(tags.CREATED_AT, ""), "%Y-%m-%dT%H:%M:%SZ"))
    except ValueError:
        return Stray(eni, None, "no_timestamp")
    return Stray(eni, age, "elastic_ip" if eni.elastic else "too_young" if age < min_age else "")
