"""A table that is listed as by nft --json and takes the three commands that edit it, and the words to write one in."""

import copy
import itertools
import re

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.linux.nftables import Listing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.firewalls import listings

ACCEPT, DROP, RETURN = {"accept": None}, {"drop": None}, {"return": None}
REJECT = {"reject": {"type": "icmpx", "expr": "port-unreachable"}}
COUNTER = {"counter": {"packets": 0, "bytes": 0}}
IIFNAME, OIFNAME = {"meta": {"key": "iifname"}}, {"meta": {"key": "oifname"}}
CT_STATE = {"ct": {"key": "state"}}

_DELETE = re.compile(r"delete rule (\S+ \S+) (\S+) handle (\d+)")
_ADD = re.compile(r'(add|insert) rule (\S+ \S+) (\S+)(?: position (\d+))? (.+ )accept comment "(.+)"')
_TEST = re.compile(r"([io]ifname|ct state|meta nfproto|ip6? [sd]addr) (!= )?(\S+) ")


def match(left, right, op="=="):
    return {"match": {"op": op, "left": left, "right": right}}


def field(protocol, name):
    return {"payload": {"protocol": protocol, "field": name}}


def prefix(address, length):
    return {"prefix": {"addr": address, "len": length}}


def vmap(key, verdicts):
    return {"vmap": {"key": key, "data": {"set": [[_value(each), verdict] for each, verdict in verdicts.items()]}}}


def jump(chain):
    return {"jump": {"target": chain}}


def goto(chain):
    return {"goto": {"target": chain}}


def _value(word):
    if found := re.fullmatch(r"([\da-f.:]+)/(\d+)", word):
        return prefix(found[1], int(found[2]))
    if found := re.fullmatch(r"([\da-f.:]+)-([\da-f.:]+)", word):
        return {"range": list(found.groups())}
    return word


def _tests(words):
    assert not _TEST.sub("", words)
    for subject, negated, word in _TEST.findall(words):
        kind, _, name = subject.rpartition(" ")
        left = field(kind, name) if kind.startswith("ip") else {kind or "meta": {"key": name}}
        yield match(left, _value(word.strip('"')), "!=" if negated else "in" if kind == "ct" else "==")


class Nftables:
    """Each rule is a list of statements, and their handles count from 1. The first chain is at the forward hook."""

    def __init__(self, chains, policy="accept", name="inet filter", flags=(), sets=()):
        self._name, self._policy, self._flags, self._sets = name, policy, flags, dict(sets)
        self._handles = itertools.count(1)
        self._chains = {}
        for chain, rules in chains.items():
            self._chains[chain] = [self._rule(chain, statements) for statements in rules]

    def load(self, script):
        for line in script.splitlines():
            if deletion := _DELETE.fullmatch(line):
                table, chain, handle = deletion.groups()
                del self._chains[chain][self._position(chain, handle)]
            else:
                verb, table, chain, handle, tests, comment = _ADD.fullmatch(line).groups()
                rule = {**self._rule(chain, [*_tests(tests), ACCEPT]), "comment": comment}
                position = self._position(chain, handle) if verb == "insert" else len(self._chains[chain])
                self._chains[chain].insert(position, rule)
            assert table == self._name

    def listing(self):
        hooked, *others = self._chains
        items = [{"chain": {"name": hooked, "type": "filter", "hook": "forward", "prio": 0, "policy": self._policy}}]
        items += [{"chain": {"name": chain}} for chain in others]
        for name, elements in self._sets.items():
            items.append({"set": {"name": name, "type": "ipv4_addr", "flags": ["interval"], "elem": elements}})
        for rules in self._chains.values():
            items += [{"rule": rule} for rule in rules]
        return copy.deepcopy(items)

    def table(self):
        return listings.from_nft(self._name, Listing(self.listing(), self._flags))

    def _rule(self, chain, statements):
        return {"chain": chain, "handle": next(self._handles), "expr": statements}

    def _position(self, chain, handle):
        return [rule["handle"] for rule in self._chains[chain]].index(int(handle))
