"""Write and read an nftables table through netlink.

The nft command reads every set on the node before any change, and older versions crash on some sets of newer ones. It
also notes in each set how that was declared, which is what they crash on. The sets that are made here have no notes.
"""

from __future__ import annotations

import errno
import hashlib
import os
import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from ..errors import KernelError
from ..ip_addresses import SOCKET_FAMILIES
from . import netlink, nft_expressions
from .netlink import Message, MessageClass, Netlink
from .nft_expressions import Expression, Field
from .pyroute2 import core, nfnetlink, nftsocket

PREROUTING, OUTPUT, POSTROUTING = 0, 3, 4
_ACCEPT = 1
_DORMANT = 1
_BATCH_BEGIN, _BATCH_END = 16, 17
_SO_SNDBUFFORCE = 32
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
        messages = list(_removal(table)) if replace else []
        messages += _creation(table)
        messages += _elements(table, nftsocket.NFT_MSG_NEWSETELEM, elements)
        self._commit(f"install the nftables table {table.name}", messages)

    def delete_table(self, table: Table) -> None:
        self._commit(f"delete the nftables table {table.name}", _removal(table))

    def change(self, table: Table, before: Elements, after: Elements) -> None:
        """Touches only the elements that differ."""
        gone = {key: b"" for key, value in before.items() if after.get(key) != value}
        new = {key: value for key, value in after.items() if before.get(key) != value}
        messages = [*_elements(table, nftsocket.NFT_MSG_DELSETELEM, gone)]
        messages += _elements(table, nftsocket.NFT_MSG_NEWSETELEM, new)
        self._commit(f"change the nftables table {table.name}", messages)

    def read(self, table: Table) -> Found | None:
        naming = {"NFTA_TABLE_NAME": table.name}
        answers = self._ask(nftsocket.NFT_MSG_GETTABLE, nftsocket.nft_table_msg, table.family, naming, flags=0)
        if not answers:
            return None
        flags = netlink.parse(nftsocket.nft_table_msg, answers[0]).get_attr("NFTA_TABLE_FLAGS", 0)
        elements: Elements = {}
        for each in table.sets:
            elements.update(self._read_elements(table, each.name))
        comments = self.comments(table.family, table.name)
        return Found(bool(flags & _DORMANT), list(self._read_chains(table)), comments, elements)

    def comments(self, family: str, table: str, chain: str | None = None) -> list[str]:
        """That of each rule in anybody's table or chain."""
        naming = {"NFTA_RULE_TABLE": table, "NFTA_RULE_CHAIN": chain}
        found = []
        for answer in self._ask(nftsocket.NFT_MSG_GETRULE, nftsocket.nft_rule_msg, family, naming):
            notes = netlink.parse(_rule_notes_message(), answer).get_attr("NFTA_RULE_USERDATA", b"")
            found.append(notes[2:].rstrip(b"\0").decode(errors="replace"))  # after the note's type and length
        return found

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

    def _ask(
        self, command: int, of: MessageClass, family: str, naming: Mapping[str, object], flags: int | None = None
    ) -> list[bytes]:
        """What does not exist has no answer."""
        request = netlink.build(of, naming, nfgen_family=SOCKET_FAMILIES[family])
        try:
            return self.request("read nftables", _kind(command), request, core.NLM_F_DUMP if flags is None else flags)
        except KernelError as error:
            if error.errno != errno.ENOENT:
                raise
            return []

    def _commit(self, purpose: str, messages: Iterable[bytes]) -> None:
        """The kernel does it all while it is sent, and answers only what failed."""
        batch = b"".join([_bracket(_BATCH_BEGIN), *messages, _bracket(_BATCH_END)])
        try:
            if len(batch) > netlink.LARGEST_DATAGRAM:
                self._socket.setsockopt(socket.SOL_SOCKET, _SO_SNDBUFFORCE, len(batch))
            self._socket.send(batch)
        except OSError as error:
            raise KernelError(f"cannot {purpose}: {error.strerror}", error.errno or 0) from error
        if codes := list(self._failures()):
            raise KernelError(f"cannot {purpose}: {os.strerror(codes[0])}", codes[0])

    def _failures(self) -> Iterator[int]:
        while True:
            try:
                answer = self._socket.recv(netlink.LARGEST_DATAGRAM, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                yield errno.ENOBUFS
            else:
                yield -netlink.fields(core.nlmsgerr, answer)["error"]


def _removal(table: Table) -> Iterator[bytes]:
    """It is added first, since deleting one that is missing would fail."""
    for command in (nftsocket.NFT_MSG_NEWTABLE, nftsocket.NFT_MSG_DELTABLE):
        yield _encoded(command, nftsocket.nft_table_msg, table, {"NFTA_TABLE_NAME": table.name})


def _creation(table: Table) -> Iterator[bytes]:
    exclusive = core.NLM_F_CREATE | core.NLM_F_EXCL
    yield _encoded(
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
        yield _encoded(nftsocket.NFT_MSG_NEWSET, nftsocket.nft_set_msg, table, described, exclusive)
    for chain in table.chains:
        described = {
            "NFTA_CHAIN_TABLE": table.name,
            "NFTA_CHAIN_NAME": chain.name,
            "NFTA_CHAIN_TYPE": chain.kind,
            "NFTA_CHAIN_HOOK": netlink.nested({"NFTA_HOOK_HOOKNUM": chain.hook, "NFTA_HOOK_PRIORITY": chain.priority}),
            "NFTA_CHAIN_POLICY": chain.policy,
        }
        yield _encoded(nftsocket.NFT_MSG_NEWCHAIN, nftsocket.nft_chain_msg, table, described, exclusive)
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
        yield _encoded(nftsocket.NFT_MSG_NEWRULE, nftsocket.nft_rule_msg, table, described, last)


def _elements(table: Table, command: int, elements: Elements) -> Iterator[bytes]:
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
            yield _encoded(command, nftsocket.nft_set_elem_list_msg, table, listed, flags)


def _element(key: bytes, value: bytes) -> dict[str, object]:
    held = nft_expressions.data(value) if value else None
    return netlink.nested({"NFTA_SET_ELEM_KEY": nft_expressions.data(key), "NFTA_SET_ELEM_DATA": held})


def _value(element: Message, name: str) -> bytes:
    held = element.get_attr(name)
    return bytes(held.get_attr("NFTA_DATA_VALUE", b"")) if held else b""


def _encoded(command: int, of: MessageClass, table: Table, attributes: Mapping[str, object], flags: int = 0) -> bytes:
    return _with_header(
        netlink.build(of, attributes, nfgen_family=SOCKET_FAMILIES[table.family]), _kind(command), flags
    )


@cache
def _bracket(kind: int) -> bytes:
    return _with_header(netlink.build(nfnetlink.nfgen_msg, {}, res_id=nfnetlink.NFNL_SUBSYS_NFTABLES), kind, 0)


def _with_header(message: Message, kind: int, flags: int) -> bytes:
    message["header"]["type"] = kind
    message["header"]["flags"] = flags | core.NLM_F_REQUEST
    message.encode()
    return bytes(message.data)


@cache
def _rule_notes_message() -> MessageClass:
    return netlink.narrowed(nftsocket.nft_rule_msg, {"NFTA_RULE_USERDATA": "cdata"})


def _kind(command: int) -> int:
    return nfnetlink.NFNL_SUBSYS_NFTABLES << 8 | command
