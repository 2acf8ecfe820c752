"""Hold the inventory against aws-node's settings. It may differ from them only by saying so."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...pool import settings
from ...pool.planning import subnets
from ...pool.settings import Settings
from .matching import POD_MTU, Match, TheirNode

_TEMPLATE = re.compile(r"\{[{%#]")


@dataclass(frozen=True)
class Comparison:
    text: str  # the variables that match aws-node, as YAML for an inventory
    refusals: Sequence[str]
    warnings: Sequence[str]


def compare(theirs: TheirNode, given: Mapping[str, Any]) -> Comparison:
    """`given` has the inventory's variables without their prefix, with None for those that it does not set."""
    declared, matches = settings.picked_from(given), theirs.matches()
    lines, unstated, warnings = [], [], []
    for match in matches:
        name = f"vpcnet_{match.option}"
        value = {**(given.get(POD_MTU) or {}), **match.value} if match.option == POD_MTU else match.value
        line = f"{name}: {'(as in the ENIConfig)' if value is None else _as_yaml(value)}"
        lines += [f"# {match.reason}", f"# {line}" if value is None else line]
        stated = _stated(match, given, declared)
        if stated is None and match.is_needed and not _follows(match, theirs, declared):
            unstated.append(f"`{line}`")
        elif stated is not None and value is not None and not _agrees(match, stated, theirs):
            warnings.append(f"{name} is {json.dumps(stated)}, and {json.dumps(match.value)} would match aws-node")
    refusals = list(theirs.obstacles())
    if declared.default_pool.subnets and not _named_subnets(declared.default_pool.subnets, theirs):
        refusals.append(f"vpcnet_subnets names no subnet in this node's zone, {theirs.primary.zone}")
    if unstated:
        refusals.append(
            "new pods would differ from aws-node's in a way that the inventory does not state. "
            f"Add {', '.join(unstated)} to keep what aws-node gave them, or give each the value that you want"
        )
    return Comparison("\n".join(lines), refusals, [*warnings, *_regrouped(theirs, declared)])


def _stated(match: Match, given: Mapping[str, Any], declared: Settings) -> Any:
    """None if the inventory is silent about it."""
    if match.option == POD_MTU:
        mtu = (given.get(POD_MTU) or {}).get("mtu")
        return None if mtu is None else {"mtu": int(mtu) if str(mtu).isdecimal() else mtu}
    return None if given.get(match.option) in (None, "") else declared.as_options()[match.option]


def _follows(match: Match, theirs: TheirNode, declared: Settings) -> bool:
    """Whether other variables leave this one nothing to say."""
    if match.option == "use_primary_eni":
        return declared.default_pool.security_groups not in ((), theirs.primary.groups)
    if match.option == "snat_exclude_cidrs":
        return not declared.snat
    return match.option == POD_MTU and declared.mtu == match.value["mtu"]


def _agrees(match: Match, stated: Any, theirs: TheirNode) -> bool:
    if match.option == "subnets":
        return (_named_subnets(stated, theirs) or {theirs.primary.subnet}) == set(match.value)
    if match.option == "tags":
        return bool(match.value.items() <= stated.items())
    if isinstance(stated, list):
        return set(stated) == set(match.value)
    return bool(stated == match.value)


def _named_subnets(selectors: Sequence[str | Mapping[str, str]], theirs: TheirNode) -> set[str]:
    return {subnet.id for subnet in theirs.subnets if any(subnets.matches(each, subnet) for each in selectors)}


def _regrouped(theirs: TheirNode, declared: Settings) -> Iterator[str]:
    groups = declared.default_pool.security_groups
    for eni in theirs.further:
        if groups and eni.groups != groups and eni.id in theirs.evidence.enis_with_pods:
            yield f"the running pods of {eni.id} get vpcnet_security_groups in place of {', '.join(eni.groups)}"


def _as_yaml(value: object) -> str:
    """JSON is YAML. A tag may hold text that Ansible would take for a template."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return f"!unsafe {text}" if _TEMPLATE.search(text) else text
