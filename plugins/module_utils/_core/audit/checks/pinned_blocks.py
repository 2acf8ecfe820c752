"""The few containers that keep a whole ENI or prefix from going back to the subnet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...pool.addresses import PREFIX_SIZE, members
from .. import rules
from ..symptoms import Symptom, counted

_FEW = 3


@dataclass(frozen=True)
class Holder:
    eni: str
    removable: bool
    cidrs: Sequence[str]


def pins(holders: Sequence[Holder], owners: Mapping[str, str], per_eni: int) -> Iterator[Symptom]:
    """`holders` come lowest device first. Something is pinned only if its containers would fit in what stays."""
    room = 0
    pinned = set()
    for holder in holders:
        addresses = [address for cidr in holder.cidrs for address in members(cidr)]
        used = [address for address in addresses if address in owners]
        if holder.removable and 0 < len(used) <= min(_FEW, max(1, per_eni // 3), room):
            room -= len(used)
            pinned.add(holder.eni)
            yield _pin(rules.ENI_PINNED, holder.eni, used, max(per_eni, len(addresses)), owners)
        elif used or not holder.removable:
            room += max(0, per_eni - len(used))
    prefixes = {}
    for holder in holders:
        for cidr in holder.cidrs:
            if holder.eni not in pinned and len(members(cidr)) > 1:
                prefixes[cidr] = [address for address in members(cidr) if address in owners]
    room = 0
    for cidr, used in sorted(prefixes.items(), key=lambda each: -len(each[1])):
        if 0 < len(used) <= min(_FEW, room):
            room -= len(used)
            yield _pin(rules.PREFIX_PINNED, cidr, used, PREFIX_SIZE, owners)
        elif used:
            room += PREFIX_SIZE - len(used)


def _pin(rule: rules.Rule, subject: str, used: Sequence[str], held: int, owners: Mapping[str, str]) -> Symptom:
    names = ", ".join(f"{owners[address]} ({address})" for address in used)
    return Symptom(rule, subject, "empty, or well used", f"{len(used)} of {counted(held, 'address')} in use: {names}")
