"""Write and read an nftables table through netlink.

The nft command reads every set on the node before any change, and older versions crash on some sets of newer ones. It
also notes in each set how that was declared, which is what they crash on. The sets that are made here have no notes.
"""

from __future__ import annotations

import errno
import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..errors import KernelError
from ..ip_addresses import SOCKET_FAMILIES
from . import netlink, nf_tables, nft_expressions
from .netlink import Message, MessageClass, Netlink, Request
from .nft_expressions import Expression, Field
from .pyroute2 import core, nftsocket

PREROUTING, OUTPUT, POSTROUTING = 0, 3, 4
_ACCEPT = 1
_ELEMENTS_IN_A_MESSAGE = 100  # pyroute2 takes 10 KiB for each while it builds the message

Elements = dict[tuple[str, bytes], bytes]  # by set and key, the value; empty unless the set is a map


@dataclass(frozen=True)
class Chain:
    name: str
    kind: str
    hook: int
    priority: int
    policy: int = _ACCEPT


@dataclass(frozen=True)
class Set:
    name: str
    key: tuple[Field, ...]
    value: tuple[Field, ...] = ()


@dataclass(frozen=True)
class Rule:
    chain: str
    expressions: Sequence[Expression]

    @property
    def digest(self) -> str:
        """Its comment, which outlasts a ruleset's being saved and loaded."""
        return hashlib.sha256(repr(self).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Table:
    """All but its elements."""

    family: str
    name: str
    sets: Sequence[Set]
    chains: Sequence[Chain]
    rules: Sequence[Rule]  # in the order of their chains


@dataclass(frozen=True)
class Found:
    """What the kernel has under a table's name."""

    is_dormant: bool
    chains: Sequence[Chain]
    comments: Sequence[str]  # of each rule
    elements: Elements

    def has_rules_of(self, table: Table) -> bool:
        digests = [rule.digest for rule in table.rules]
        return not self.is_dormant and list(self.chains) == list(table.chains) and list(self.comments) == digests


class NfTables(Netlink):
    """Each change is one transaction. Closing the socket after one can wait for the kernel, so it is best kept."""

    def __init__(self) -> None:
        super().__init__(netfilter=True)
        self._socket.bind((0, 0))
        self.port_id: int = self._socket.getsockname()[0]  # the kernel's events name it as their cause

    def __enter__(self) -> NfTables:
        return self

    def add_table(self, table: Table, elements: Elements, *, replace: bool = False) -> None:
        """Without `replace`, one that exists is a KernelError."""
        removal = _removal(table) if replace else ()
        filling = _elements(table, nftsocket.NFT_MSG_NEWSETELEM, elements)
        self.transact(f"install the nftables table {table.name}", itertools.chain(removal, _creation(table), filling))

    def delete_table(self, table: Table) -> None:
        self.transact(f"delete the nftables table {table.name}", _removal(table))

    def change(self, table: Table, before: Elements, after: Elements) -> None:
        """Touches only the elements that differ."""
        gone = {key: b"" for key, value in before.items() if after.get(key) != value}
        new = {key: value for key, value in after.items() if before.get(key) != value}
        deleting = _elements(table, nftsocket.NFT_MSG_DELSETELEM, gone)
        adding = _elements(table, nftsocket.NFT_MSG_NEWSETELEM, new)
        self.transact(f"change the nftables table {table.name}", itertools.chain(deleting, adding))

    def read(self, table: Table) -> Found | None:
        contents = nf_tables.read(self, table.family, table.name)
        if contents is None:
            return None
        elements: Elements = {}
        for each in table.sets:
            elements.update(self._read_elements(table, each.name))
        return Found(contents.is_dormant, list(self._read_chains(table)), contents.comments, elements)

    def _read_chains(self, table: Table) -> Iterator[Chain]:
        for answer in self._ask(nftsocket.NFT_MSG_GETCHAIN, nftsocket.nft_chain_msg, table.family, {}):
            if table.name.encode() not in answer:  # kube-proxy has thousands
                continue
            chain = netlink.parse(nftsocket.nft_chain_msg, answer)
            if chain.get_attr("NFTA_CHAIN_TABLE") != table.name:
                continue
            name, hook = chain.get_attr("NFTA_CHAIN_NAME"), chain.get_attr("NFTA_CHAIN_HOOK")
            if hook is None:
                yield Chain(name, "", 0, 0)
            else:
                number, priority = hook.get_attr("NFTA_HOOK_HOOKNUM"), hook.get_attr("NFTA_HOOK_PRIORITY")
                yield Chain(
                    name, chain.get_attr("NFTA_CHAIN_TYPE"), number, priority, chain.get_attr("NFTA_CHAIN_POLICY")
                )

    def _read_elements(self, table: Table, name: str) -> Iterator[tuple[tuple[str, bytes], bytes]]:
        naming = {"NFTA_SET_ELEM_LIST_TABLE": table.name, "NFTA_SET_ELEM_LIST_SET": name}
        for answer in self._ask(nftsocket.NFT_MSG_GETSETELEM, nftsocket.nft_set_elem_list_msg, table.family, naming):
            listed = netlink.parse(nftsocket.nft_set_elem_list_msg, answer).get_attr("NFTA_SET_ELEM_LIST_ELEMENTS")
            for element in listed or ():
                yield (name, _value(element, "NFTA_SET_ELEM_KEY")), _value(element, "NFTA_SET_ELEM_DATA")

    def _ask(self, command: int, of: MessageClass, family: str, naming: Mapping[str, object]) -> list[bytes]:
        """What does not exist has no answer."""
        request = netlink.build(of, naming, nfgen_family=SOCKET_FAMILIES[family])
        try:
            return self.dump("read nftables", nf_tables.kind_of(command), request)
        except KernelError as error:
            if error.errno != errno.ENOENT:
                raise
            return []


def _removal(table: Table) -> Iterator[Request]:
    """It is added first, since deleting one that is missing would fail."""
    for command in (nftsocket.NFT_MSG_NEWTABLE, nftsocket.NFT_MSG_DELTABLE):
        yield _request(command, nftsocket.nft_table_msg, table, {"NFTA_TABLE_NAME": table.name})


def _creation(table: Table) -> Iterator[Request]:
    exclusive = core.NLM_F_CREATE | core.NLM_F_EXCL
    yield _request(
        nftsocket.NFT_MSG_NEWTABLE, nftsocket.nft_table_msg, table, {"NFTA_TABLE_NAME": table.name}, exclusive
    )
    for number, each in enumerate(table.sets, 1):
        described: dict[str, object] = {
            "NFTA_SET_TABLE": table.name,
            "NFTA_SET_NAME": each.name,
            "NFTA_SET_ID": number,
            "NFTA_SET_KEY_TYPE": nft_expressions.datatype_of(each.key),
            "NFTA_SET_KEY_LEN": nft_expressions.size_of(each.key),
        }
        if each.value:
            described["NFTA_SET_FLAGS"] = ("NFT_SET_MAP",)
            described["NFTA_SET_DATA_TYPE"] = nft_expressions.datatype_of(each.value)
            described["NFTA_SET_DATA_LEN"] = nft_expressions.size_of(each.value)
        yield _request(nftsocket.NFT_MSG_NEWSET, nftsocket.nft_set_msg, table, described, exclusive)
    for chain in table.chains:
        described = {
            "NFTA_CHAIN_TABLE": table.name,
            "NFTA_CHAIN_NAME": chain.name,
            "NFTA_CHAIN_TYPE": chain.kind,
            "NFTA_CHAIN_HOOK": netlink.nested({"NFTA_HOOK_HOOKNUM": chain.hook, "NFTA_HOOK_PRIORITY": chain.priority}),
            "NFTA_CHAIN_POLICY": chain.policy,
        }
        yield _request(nftsocket.NFT_MSG_NEWCHAIN, nftsocket.nft_chain_msg, table, described, exclusive)
    for rule in table.rules:
        expressions = [
            netlink.nested({"NFTA_EXPR_NAME": each.name, "NFTA_EXPR_DATA": netlink.nested(each.attributes)})
            for each in rule.expressions
        ]
        described = {
            "NFTA_RULE_TABLE": table.name,
            "NFTA_RULE_CHAIN": rule.chain,
            "NFTA_RULE_EXPRESSIONS": expressions,
            "NFTA_RULE_USERDATA": rule.digest,
        }
        last = core.NLM_F_CREATE | core.NLM_F_APPEND
        yield _request(nftsocket.NFT_MSG_NEWRULE, nftsocket.nft_rule_msg, table, described, last)


def _elements(table: Table, command: int, elements: Elements) -> Iterator[Request]:
    flags = core.NLM_F_CREATE if command == nftsocket.NFT_MSG_NEWSETELEM else 0
    for each in table.sets:
        own = [(key, value) for (name, key), value in elements.items() if name == each.name]
        for start in range(0, len(own), _ELEMENTS_IN_A_MESSAGE):
            listed = {
                "NFTA_SET_ELEM_LIST_TABLE": table.name,
                "NFTA_SET_ELEM_LIST_SET": each.name,
                "NFTA_SET_ELEM_LIST_ELEMENTS": [
                    _element(*pair) for pair in own[start : start + _ELEMENTS_IN_A_MESSAGE]
                ],
            }
            yield _request(command, nftsocket.nft_set_elem_list_msg, table, listed, flags)


def _element(key: bytes, value: bytes) -> dict[str, object]:
    held = nft_expressions.data(value) if value else None
    return netlink.nested({"NFTA_SET_ELEM_KEY": nft_expressions.data(key), "NFTA_SET_ELEM_DATA": held})


def _value(element: Message, name: str) -> bytes:
    held = element.get_attr(name)
    return bytes(held.get_attr("NFTA_DATA_VALUE", b"")) if held else b""


def _request(command: int, of: MessageClass, table: Table, attributes: Mapping[str, object], flags: int = 0) -> Request:
    return nf_tables.kind_of(command), flags, netlink.build(of, attributes, nfgen_family=SOCKET_FAMILIES[table.family])
