"""`vpcnet doctor` for a person."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...terminal import wrapped
from ..symptoms import counted


def render(found: Mapping[str, Any]) -> list[str]:
    if "paths" in found:
        return _paths(found)
    lines = []
    for finding in found["findings"]:
        lines += [f"{finding['severity']}: {finding['rule']}", *wrapped(finding["message"], "  ")]
        lines += [*wrapped(finding["remedy"], "  Remedy: "), ""]
    severities = [finding["severity"] for finding in found["findings"]]
    tally = " and ".join(counted(severities.count(name), name) for name in ("error", "warning"))
    return [*lines, "The node is healthy." if found["passed"] else f"The node has {tally}."]


def _paths(found: Mapping[str, Any]) -> list[str]:
    """The remedies come last, each once, in the order of the steps that call for them."""
    lines, rule_names = [], []
    for path in found["paths"]:
        lines += _path(path)
        for step in path["steps"]:
            rule_names += step["rules"]
    remedies = []
    for name in rule_names:
        remedies += [finding["remedy"] for finding in found["findings"] if finding["rule"] == name]
    for remedy in dict.fromkeys(remedies):
        lines += wrapped(remedy, "Remedy: ")
    return lines


def _path(path: Mapping[str, Any]) -> list[str]:
    lines = wrapped(f"The path of '{path['name']}' ({path['address']}):")
    for step in path["steps"]:
        rules = f" [{', '.join(step['rules'])}]" if step["rules"] else ""
        state = step["state"].upper() if step["state"] == "broken" else step["state"]
        lines += wrapped(step["message"] + rules, f"  {state:8}{step['step']:11}")
    if path["breaks_at"]:
        return [*lines, f"It breaks at: {path['breaks_at']}."]
    return [*lines, "Nothing breaks on this node. Beyond it lie security groups, network ACLs and route tables."]
