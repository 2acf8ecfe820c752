"""Turn the listings of iptables-save and nft into tables."""

from __future__ import annotations

import ipaddress
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..datapath.linux.nftables import Listing
from . import narrow_tests
from .chains import FORWARD, NFT, OUR_CHAIN, OUR_COMMENT, Match, Rule, Table

_OPTIONS = {"-i": "iif", "-o": "oif", "-s": "saddr", "-d": "daddr", "--ctstate": "state", "--state": "state"}
_HARMLESS = ("-m", "--comment", "--reject-with")
_TARGETS = {"ACCEPT": "accept", "DROP": "drop", "REJECT": "drop", "RETURN": "return", "NFQUEUE": "unknown"}
_NFT_VERDICTS = ("accept", "drop", "reject", "return", "jump", "goto")
_NFT_ACTIONS = ("counter", "log", "mangle", "flow", "set", "notrack", "dup")  # they test nothing, and end nothing
_NEEDS_MARK = re.compile("(?<!!) --mark 0x0*[1-9a-f]")
_FAMILIES = {"ip": "ipv4", "ip6": "ipv6"}
_KEYS = {"iifname": "iif", "iif": "iif", "oifname": "oif", "oif": "oif", "state": "state", "nfproto": "family"}
_CATCH_ALL = ("*",)  # the key of a verdict map's entry for whatever has no other


def from_iptables(program: str, saved: str) -> Table:
    """From iptables-save's listing of the filter table."""
    policies: dict[str, str] = {}
    chains: dict[str, list[Rule]] = {}
    for line in saved.splitlines():
        if line.startswith(":"):
            name, policy = line[1:].split()[:2]
            chains[name] = []
            if name == FORWARD:
                policies[name] = policy.lower()
        elif line.startswith("-A "):
            rule = iptables_rule(line)
            chains.setdefault(rule.chain, []).append(rule)
    return Table(program.removesuffix("-nft"), program, policies, chains)


def from_nft(name: str, listing: Listing) -> Table:
    """From nft's JSON listing of one table."""
    policies: dict[str, str] = {}
    chains: dict[str, list[Rule]] = {}
    for chain in listing.of_kind("chain"):
        chains[chain["name"]] = []
        if chain.get("hook") == "forward" and "dormant" not in listing.flags:
            policies[chain["name"]] = chain.get("policy", "accept")
    sets = {each["name"]: each.get("elem", []) for kind in ("set", "map") for each in listing.of_kind(kind)}
    for rule in listing.of_kind("rule"):
        needs_mark = any(map(_nft_needs_mark, rule.get("expr", ())))
        chains[rule["chain"]] += [replace(each, needs_mark=needs_mark) for each in _nft_rules(rule, sets)]
    return Table(name, NFT, policies, chains, is_locked="owner" in listing.flags)


def iptables_rule(line: str) -> Rule:
    chain = line.split()[1]
    try:
        all_words = shlex.split(line) if '"' in line else line.split()  # shlex is slow
    except ValueError:
        return Rule(chain, (), "", source=line, is_partial=True)
    words = iter(zip(all_words[2:], [*all_words[3:], ""]))
    matches = []
    verdict = target = ""
    negated = is_partial = is_narrow = False
    for word, value in words:
        if word in _OPTIONS:
            values = value.lower() if _OPTIONS[word] == "state" else value
            matches.append(Match(_OPTIONS[word], tuple(values.split(",")), negated))
        elif word in ("-j", "-g"):
            target = value
            verdict = _TARGETS.get(target, "jump" if word == "-j" else "goto")
        elif word not in ("!", *_HARMLESS):
            is_partial = True
            is_narrow = is_narrow or narrow_tests.in_iptables(chain, word, value, negated=negated)
        if word in (*_OPTIONS, "-j", "-g", *_HARMLESS):
            next(words, None)
        negated = word == "!"
    is_partial = is_partial or verdict == "unknown"
    rule = Rule(chain, tuple(matches), verdict, target, line, is_partial, is_narrow, OUR_CHAIN in (chain, target))
    return replace(rule, needs_mark=True) if is_partial and _NEEDS_MARK.search(line) else rule


def _nft_rules(listed: Mapping[str, Any], sets: Mapping[str, Any]) -> Iterator[Rule]:
    """A verdict map is one rule for each of its entries."""
    matches: list[Match] = []
    is_partial = is_narrow = False
    verdict = ""
    for statement in listed.get("expr", ()):
        ((kind, body),) = statement.items()
        if kind == "match" and body["op"] in ("==", "!=", "in") and _nft_field(body["left"]):
            values = _nft_values(body["right"], sets)
            matches += _implied(body["left"])
            matches.append(Match(_nft_field(body["left"]), values, negated=body["op"] == "!="))
        elif kind == "vmap" and _nft_field(body["key"]) and isinstance(body["data"], dict):
            for key, end in _nft_entries(body, sets):
                rule = _nft_rule(listed, [*matches, *_implied(body["key"]), *key], end)
                yield replace(rule, key=key, is_partial=is_partial, is_narrow=is_narrow)
            return
        elif kind in _NFT_VERDICTS:
            yield replace(_nft_rule(listed, matches, statement), is_partial=is_partial, is_narrow=is_narrow)
            return
        elif kind not in _NFT_ACTIONS:
            is_partial, is_narrow = True, is_narrow or narrow_tests.in_nft(kind, body)
            if kind == "queue" or (kind == "vmap" and _has_entries(body, sets)):
                verdict = "unknown"
    source = str(listed["handle"])
    yield Rule(listed["chain"], tuple(matches), verdict, source=source, is_partial=True, is_narrow=is_narrow)


def _nft_needs_mark(statement: Mapping[str, Any]) -> bool:
    test = statement.get("match", {})
    is_of_mark = test.get("left") in ({"meta": {"key": "mark"}}, {"ct": {"key": "mark"}})
    return is_of_mark and test["op"] == "==" and isinstance(test["right"], int) and test["right"] > 0


def _has_entries(vmap: Mapping[str, Any], sets: Mapping[str, Any]) -> bool:
    return not isinstance(vmap["data"], str) or bool(sets.get(vmap["data"][1:]))


def _nft_entries(vmap: Mapping[str, Any], sets: Mapping[str, Any]) -> Iterator[tuple[tuple[Match, ...], Any]]:
    """Each entry's key as matches, and its verdict. No packet matches two keys."""
    field = _nft_field(vmap["key"])
    implied = _implied(vmap["key"])
    entries = [(_nft_values(key, sets), verdict) for key, verdict in vmap["data"]["set"]]
    for values, verdict in entries:
        if values == _CATCH_ALL:
            tests = [Match(field, other, negated=True) for other, _ in entries if other and other != _CATCH_ALL]
        else:
            tests = [Match(field, values)]
        matches = []
        for test in tests:
            matches += [*implied, test]
        yield tuple(matches), verdict


def _nft_rule(listed: Mapping[str, Any], matches: Sequence[Match], statement: Mapping[str, Any]) -> Rule:
    ((kind, body),) = statement.items()
    verdict = {"reject": "drop", "continue": ""}.get(kind, kind)
    target = body.get("target", "") if body else ""
    is_ours = listed.get("comment") == OUR_COMMENT
    return Rule(listed["chain"], tuple(matches), verdict, target, str(listed["handle"]), is_ours=is_ours)


def _implied(left: Mapping[str, Any]) -> list[Match]:
    """A test of one family's address never holds for a packet of the other, even if it is negated."""
    family = _FAMILIES.get(left.get("payload", {}).get("protocol"))
    return [Match("family", (family,))] if family else []


def _nft_field(left: Mapping[str, Any]) -> str:
    payload = left.get("payload", {})
    if payload.get("protocol") in _FAMILIES and payload.get("field") in ("saddr", "daddr"):
        return str(payload["field"])
    for kind in ("meta", "ct"):
        if kind in left:
            return _KEYS.get(left[kind].get("key"), "")
    return ""


def _nft_values(value: Any, sets: Mapping[str, Any]) -> tuple[str, ...]:
    if isinstance(value, list):
        found: list[str] = []
        for item in value:
            found += _nft_values(item, sets)
        return tuple(found)
    if isinstance(value, str) and value.startswith("@"):
        return _nft_values(sets.get(value[1:], []), {})
    if not isinstance(value, dict):
        return (str(value),)
    if "prefix" in value:
        return (f"{value['prefix']['addr']}/{value['prefix']['len']}",)
    if "range" in value:
        first, last = value["range"]
        networks = ipaddress.summarize_address_range(ipaddress.ip_address(first), ipaddress.ip_address(last))
        return tuple(str(network) for network in networks)
    if "set" in value:
        return _nft_values(value["set"], sets)
    if "elem" in value:  # an element with a timeout, a counter or a comment
        return _nft_values(value["elem"].get("val", []), sets)
    return ()
