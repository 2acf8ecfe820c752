"""Whether a packet's fate depends on a test that we cannot make, such as of a mark or of an ipset."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from .chains import DEPTH, Packet, Rule, Table, holds

_RETURN = "return"
_Ends = dict[str, "Rule | None"]  # each way in which a chain may end, with the first such test on that way


def of_packets(
    table: Table, hooked: str, packets: Iterable[Packet], sets_marks: Callable[[], bool]
) -> dict[Packet, Rule]:
    """Each packet that is neither certain to pass nor certain not to, with a rule on which that depends."""
    unsure = [rule for rule in table.rules if rule.is_partial and rule.verdict and not rule.is_narrow]
    if not unsure:
        return {}
    may_be_marked = any(rule.needs_mark for rule in unsure) and sets_marks()
    found = {}
    for packet in packets:
        if packet.family in table.families:
            ends = _Walk(table, packet, may_be_marked).through(hooked, 0)
            verdicts = {table.policies[hooked] if end == _RETURN else end for end in ends}
            if len(verdicts) > 1:
                found[packet] = next(filter(None, ends.values()))
    return found


@dataclass
class _Walk:
    table: Table
    packet: Packet
    may_be_marked: bool
    known: dict[str, _Ends] = field(default_factory=dict)

    def through(self, chain: str, depth: int) -> _Ends:
        if depth >= DEPTH:
            return {_RETURN: None}
        if chain not in self.known:
            self.known[chain] = self._follow(chain, depth)
        return self.known[chain]

    def _follow(self, chain: str, depth: int) -> _Ends:
        ends: _Ends = {}
        led_here: Rule | None = None  # a test without which the packet might not have come back to this chain
        for rule in self.table.chains.get(chain, ()):
            if not self._may_hold(rule):
                continue
            found = self._of(rule, depth)
            comes_back = rule.verdict == "jump" and _RETURN in found
            for end, cause in found.items():
                if comes_back and end == _RETURN:
                    led_here = cause or led_here
                else:
                    ends[end] = ends.get(end) or (rule if rule.is_partial else cause) or led_here
            if not (rule.is_partial or comes_back):
                return ends
        ends[_RETURN] = ends.get(_RETURN) or led_here
        return ends

    def _may_hold(self, rule: Rule) -> bool:
        if rule.is_narrow or not rule.verdict or (rule.needs_mark and not self.may_be_marked):
            return False
        return all(holds(match, self.packet) for match in rule.matches)

    def _of(self, rule: Rule, depth: int) -> _Ends:
        if rule.verdict in ("jump", "goto"):
            return self.through(rule.target, depth + 1)
        if rule.verdict == "unknown":
            return {"accept": rule, "drop": rule}
        return {rule.verdict: None}
