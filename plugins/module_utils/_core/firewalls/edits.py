"""Change our rules in somebody else's table, in one transaction."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Sequence
from functools import partial

from .. import programs
from ..changes import Change
from . import openings
from .chains import FORWARD, NFT, OUR_CHAIN, OUR_COMMENT, Match, Rule, Table

_ADDRESSES = ("saddr", "daddr")


def changes(found: Table, wanted: Table) -> list[Change]:
    """`wanted` differs from `found` in our rules alone."""
    if openings.layout(found) == openings.layout(wanted):
        return []
    if found.program == NFT:
        apply = partial(programs.run, NFT, "--file", "-", script="\n".join(_nft(found, wanted)) + "\n")
    else:
        apply = partial(_restore, found, *_iptables(found, wanted))
    chains = sorted({rule.chain for rule in openings.ours(wanted) if not openings.only_isolates(rule)} - {OUR_CHAIN})
    if chains:
        return [Change(f"let containers' traffic through {found.name} {' and '.join(chains)}", apply)]
    if openings.ours(wanted):
        return [Change(f"keep containers off Docker's bridges in {found.name}", apply)]
    return [Change(f"take our rules out of {found.name}", apply)]


def close(found: Table, wanted: Table) -> None:
    """Make iptables' policy DROP, together with the rules of ours that it calls for."""
    _restore(found, f":{FORWARD} DROP [0:0]", *_iptables(found, wanted))


def _restore(table: Table, *lines: str) -> str:
    return programs.run(
        f"{table.program}-restore", "--wait", "--noflush", script="\n".join(("*filter", *lines, "COMMIT\n"))
    )


def _iptables(found: Table, wanted: Table) -> Iterator[str]:
    yield f":{OUR_CHAIN} - [0:0]"  # makes the chain, or empties it
    for rule in openings.ours(found):
        if rule.chain != OUR_CHAIN:
            yield "-D" + rule.source.removeprefix("-A")
    for chain, rules in wanted.chains.items():
        for position, rule in enumerate(rules):
            if not rule.is_ours:
                continue
            if _first_of_theirs(rules[position:]):
                yield rule.source.replace(f"-A {chain}", f"-I {chain} {position + 1}", 1)
            else:
                yield rule.source
    if OUR_CHAIN not in wanted.chains:
        yield f"-X {OUR_CHAIN}"


def _nft(found: Table, wanted: Table) -> Iterator[str]:
    for rule in openings.ours(found):
        yield f"delete rule {found.name} {rule.chain} handle {rule.source}"
    for chain, rules in wanted.chains.items():
        for position, rule in enumerate(rules):
            if not rule.is_ours:
                continue
            words = f'{" ".join(_nft_tests(rule.matches))} accept comment "{OUR_COMMENT}"'
            following = _first_of_theirs(rules[position:])
            if following:
                yield f"insert rule {found.name} {chain} position {following.source} {words}"
            else:
                yield f"add rule {found.name} {chain} {words}"


def _first_of_theirs(rules: Sequence[Rule]) -> Rule | None:
    for rule in rules:
        if not rule.is_ours:
            return rule
    return None


def _nft_tests(matches: Sequence[Match]) -> Iterator[str]:
    """In words that are listed as the same matches again, or the rule would be replaced at every pass."""
    has_address = any(match.field in _ADDRESSES for match in matches)  # which implies its family
    for match in matches:
        operator = "!= " if match.negated else ""
        if match.field in _ADDRESSES:
            first = ipaddress.ip_network(match.values[0], strict=False)
            last = ipaddress.ip_network(match.values[-1], strict=False)
            addresses = match.values[0] if first == last else f"{first[0]}-{last[-1]}"  # a range is several networks
            ip = "ip" if first.version == 4 else "ip6"
            yield f"{ip} {match.field} {operator}{addresses}"
        elif match.field == "state":
            yield f"ct state {operator}{','.join(match.values)}"
        elif match.field in ("iif", "oif"):
            yield f'{match.field}name {operator}"{match.values[0]}"'
        elif not has_address:
            yield f"meta nfproto {operator}{match.values[0]}"
