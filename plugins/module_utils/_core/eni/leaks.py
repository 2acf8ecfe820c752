"""Which of a fleet's pool ENIs have leaked."""

from __future__ import annotations

import calendar
import time
from collections.abc import Iterable
from dataclasses import dataclass

from ..pool import tags
from ..pool.steps import DescribedEni


@dataclass(frozen=True)
class UnattachedEni:
    """An unattached pool ENI of the fleet. It has leaked unless there is a `reason` to keep it."""

    eni: DescribedEni
    age: int | None
    reason: str = ""


def unattached_enis(enis: Iterable[DescribedEni], fleet: str, min_age: int, now: float) -> list[UnattachedEni]:
    """EC2's filters are not trusted with this: the tags are compared again, exactly."""
    ours = (
        eni
        for eni in enis
        if (eni.tags.get(tags.OWNER), eni.tags.get(tags.FLEET), eni.state) == ("pool", fleet, "unattached")
    )
    return [_judge(eni, min_age, now) for eni in sorted(ours, key=lambda eni: eni.id)]


def _judge(eni: DescribedEni, min_age: int, now: float) -> UnattachedEni:
    try:
        age = int(now) - calendar.timegm(time.strptime(eni.tags.get(tags.CREATED_AT, ""), "%Y-%m-%dT%H:%M:%SZ"))
    except ValueError:
        return UnattachedEni(eni, None, "no_timestamp")
    if eni.elastic:
        return UnattachedEni(eni, age, "elastic_ip")
    if age < min_age:
        return UnattachedEni(eni, age, "too_young")
    return UnattachedEni(eni, age)
