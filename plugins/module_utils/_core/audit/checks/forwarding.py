"""Whether other people's forward chains let a container's new connection through.

A rule is followed only as far as it tests links, addresses and the connection's state. One that tests anything else,
such as a port or a mark, is about some traffic and not all, and is passed over.
"""

from __future__ import annotations

import ipaddress
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..symptoms import Symptom

_DEPTH = 16  # the kernel's own limit on jumps
_OPTIONS = {"-i": "iif", "-o": "oif", "-s": "saddr", "-d": "daddr", "--ctstate": "state", "--state": "state"}
_HARMLESS = ("-m", "--comment", "--reject-with")
_TARGETS = {"ACCEPT": "accept", "DROP": "drop", "REJECT": "drop", "RETURN": "return"}
_KEYS = {"iifname": "iif", "iif": "iif", "oifname": "oif", "oif": "oif", "state": "state", "nfproto": "family"}


@dataclass(frozen=True)
class Packet:
    iif: str
    oif: str
    saddr: str
    daddr: str
    state: str = "new"
    family: str = "ipv4"


@dataclass(frozen=True)
class Match:
    field: str  # of a Packet
    values: tuple[str, ...]
    negated: bool = False


@dataclass(frozen=True)
class Rule:
    matches: tuple[Match, ...]
    verdict: str  # accept, drop, return, jump or goto
    target: str
    text: str


@dataclass(frozen=True)
class Table:
    name: str
    policies: Mapping[str, str]  # of the chains at the forward hook
    chains: Mapping[str, Sequence[Rule]]


def blocked(tables: Sequence[Table], packets: Sequence[Packet]) -> Iterator[Symptom]:
    for table in tables:
        for chain, policy in table.policies.items():
            for packet in packets:
                rule = _decisive(table, chain, packet, 0)
                if (rule.verdict if rule else policy) == "drop":
                    found = f"{rule.text if rule else 'its policy'} drops {packet.saddr} to {packet.daddr}"
                    yield Symptom("forward_blocked", f"{table.name} {chain}", "containers' traffic is accepted", found)
                    break


def from_iptables(name: str, saved: str) -> Table:
    """From iptables-save's listing of the filter table."""
    policies: dict[str, str] = {}
    chains: dict[str, list[Rule]] = {}
    for line in saved.splitlines():
        if line.startswith(":FORWARD "):
            policies["FORWARD"] = line.split()[1].lower()
        elif line.startswith("-A ") and (rule := _iptables_rule(line)):
            chains.setdefault(line.split()[1], []).append(rule)
    return Table(name, policies, chains)


def from_nft(name: str, items: Sequence[Mapping[str, Any]]) -> Table:
    """From nft's JSON listing of one table."""
    hooked = (item["chain"] for item in items if item.get("chain", {}).get("hook") == "forward")
    sets = {item["set"]["name"]: item["set"].get("elem", []) for item in items if "set" in item}
    chains: dict[str, list[Rule]] = {}
    for listed in (item["rule"] for item in items if "rule" in item):
        chains.setdefault(listed["chain"], []).extend(_nft_rules(listed, sets))
    return Table(name, {chain["name"]: chain.get("policy", "accept") for chain in hooked}, chains)


def _decisive(table: Table, chain: str, packet: Packet, depth: int) -> Rule | None:
    for rule in table.chains.get(chain, ()) if depth < _DEPTH else ():
        if not all(_holds(match, packet) for match in rule.matches):
            continue
        if rule.verdict in ("accept", "drop"):
            return rule
        found = None if rule.verdict == "return" else _decisive(table, rule.target, packet, depth + 1)
        if found or rule.verdict != "jump":
            return found
    return None


def _holds(match: Match, packet: Packet) -> bool:
    actual: str = getattr(packet, match.field)
    if match.field in ("saddr", "daddr"):
        try:
            found = any(ipaddress.ip_address(actual) in ipaddress.ip_network(each, False) for each in match.values)
        except ValueError:
            return False
    else:
        found = any(actual.startswith(each[:-1]) if each[-1:] in "*+" else actual == each for each in match.values)
    return found != match.negated


def _iptables_rule(line: str) -> Rule | None:
    try:
        words = iter(shlex.split(line)[2:])
    except ValueError:
        return None
    matches, verdict, target, negated = [], "", "", False
    for word in words:
        if word == "!":
            negated = True
            continue
        value = next(words, "")
        if word in _OPTIONS:
            values = value.lower() if _OPTIONS[word] == "state" else value
            matches.append(Match(_OPTIONS[word], tuple(values.split(",")), negated))
        elif word in ("-j", "-g"):
            verdict, target = _TARGETS.get(value, "jump" if word == "-j" else "goto"), value
        elif word not in _HARMLESS:
            return None
        negated = False
    return Rule(tuple(matches), verdict, target, f"`{line}`") if verdict else None


def _nft_rules(listed: Mapping[str, Any], sets: Mapping[str, Any]) -> Iterator[Rule]:
    """A verdict map is one rule for each of its entries."""
    text = f"the rule with handle {listed.get('handle')} in chain {listed['chain']}"
    matches: list[Match] = []
    for statement in listed.get("expr", ()):
        ((kind, body),) = statement.items()
        if kind == "match" and body["op"] in ("==", "!=", "in") and (field := _nft_field(body["left"])):
            matches.append(Match(field, _nft_values(body["right"], sets), body["op"] == "!="))
        elif kind == "vmap" and (field := _nft_field(body["key"])) and isinstance(body["data"], dict):
            for key, verdict in body["data"]["set"]:
                yield _nft_rule([*matches, Match(field, _nft_values(key, sets))], verdict, text)
        elif kind in ("accept", "drop", "reject", "return", "jump", "goto"):
            yield _nft_rule(matches, statement, text)
        elif kind not in ("counter", "log"):
            return


def _nft_rule(matches: Sequence[Match], statement: Mapping[str, Any], text: str) -> Rule:
    ((kind, body),) = statement.items()
    verdict = {"reject": "drop", "continue": "jump"}.get(kind, kind)
    return Rule(tuple(matches), verdict, (body or {}).get("target", ""), text)


def _nft_field(left: Mapping[str, Any]) -> str:
    payload = left.get("payload", {})
    if payload.get("protocol") == "ip" and payload.get("field") in ("saddr", "daddr"):
        return str(payload["field"])
    return _KEYS.get(left.get("meta", left.get("ct", {})).get("key"), "")


def _nft_values(value: Any, sets: Mapping[str, Any]) -> tuple[str, ...]:
    if isinstance(value, list):
        return tuple(each for item in value for each in _nft_values(item, sets))
    if not isinstance(value, dict):
        return _nft_values(sets.get(value[1:], []), {}) if str(value).startswith("@") else (str(value),)
    if "prefix" in value:
        return (f"{value['prefix']['addr']}/{value['prefix']['len']}",)
    if "range" in value:
        return tuple(map(str, ipaddress.summarize_address_range(*map(ipaddress.ip_address, value["range"]))))
    return _nft_values(value.get("set", value.get("elem", {}).get("val", [])), sets)
