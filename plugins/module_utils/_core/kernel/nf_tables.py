"""Read the chains and rules of an nftables table as the kernel has it, and put such a table in another's place.

Nothing here understands a rule. Each attribute stays the bytes that the kernel gave.
"""

from __future__ import annotations

import errno
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from ..errors import KernelError
from ..ip_addresses import SOCKET_FAMILIES
from . import netlink
from .netlink import Message, MessageClass, Netlink, Request
from .pyroute2 import core, nfnetlink, nftsocket

# For each kind of object, pyroute2's class and the attributes that define one. Handles and counts are the kernel's.
_KINDS = {
    "TABLE": ("nft_table_msg", "NFTA_TABLE_", ("NAME", "FLAGS")),
    "CHAIN": ("nft_chain_msg", "NFTA_CHAIN_", ("TABLE", "NAME", "HOOK", "POLICY", "TYPE")),
    "RULE": ("nft_rule_msg", "NFTA_RULE_", ("TABLE", "CHAIN", "EXPRESSIONS", "USERDATA")),
}
_IS_MISSING = errno.ENOENT, errno.EINVAL, errno.EOPNOTSUPP  # the table has just gone, or the kernel lacks nftables
_DORMANT = 0x1
_DROP = bytes(4)
_COMMENT = 0  # the type of one among a rule's user data

_Object = Mapping[str, bytes]


@dataclass(frozen=True)
class Contents:
    family: str
    table: _Object
    chains: Sequence[_Object]
    rules: Sequence[_Object]  # chain by chain

    @property
    def is_dormant(self) -> bool:
        return bool(int.from_bytes(self.table["FLAGS"], "big") & _DORMANT)

    @property
    def drops_by_policy(self) -> bool:
        return any(chain.get("POLICY") == _DROP for chain in self.chains)

    @property
    def chain_names(self) -> list[str]:
        return [_text(chain["NAME"]) for chain in self.chains]

    @property
    def comments(self) -> list[str]:
        """Of each rule; empty where it has none."""
        return [_comment(rule.get("USERDATA", b"")) for rule in self.rules]


def read(channel: Netlink, family: str, name: str) -> Contents | None:
    """None if there is no such table."""
    table = name.encode() + b"\0"
    try:
        tables = [each for each in _list(channel, family, "TABLE", table, {}) if each["NAME"] == table]
        if not tables:
            return None
        chains = [each for each in _list(channel, family, "CHAIN", table, {}) if each["TABLE"] == table]
        rules = _list(channel, family, "RULE", table, {"TABLE": table})
    except KernelError as error:
        if error.errno in _IS_MISSING:
            return None
        raise
    return Contents(family, tables[0], chains, rules)


def replace(channel: Netlink, family: str, name: str, contents: Contents | None, purpose: str) -> None:
    """In one transaction, so every packet meets the old table or the new. Without contents, none is left."""
    table = {"NAME": name.encode() + b"\0"}
    requests = [_change("NEW", "TABLE", family, table), _change("DEL", "TABLE", family, table)]
    if contents:
        requests.append(_change("NEW", "TABLE", family, contents.table))
        requests += [_change("NEW", "CHAIN", family, each) for each in contents.chains]
        requests += [_change("NEW", "RULE", family, each) for each in contents.rules]
    channel.transact(purpose, requests)


def empty_chain(channel: Netlink, family: str, table: str, chain: str) -> None:
    """A chain that is not there has no rules already."""
    request = _change("DEL", "RULE", family, _naming(table, chain))
    try:
        channel.transact(f"empty the chain {chain} of the table {table}", [request])
    except KernelError as error:
        if error.errno != errno.ENOENT:
            raise


def comments(channel: Netlink, family: str, table: str, chain: str) -> list[str]:
    """That of each rule in anybody's chain."""
    naming = _naming(table, chain)
    try:
        return [_comment(rule.get("USERDATA", b"")) for rule in _list(channel, family, "RULE", naming["TABLE"], naming)]
    except KernelError as error:
        if error.errno not in _IS_MISSING:
            raise
        return []


def kind_of(command: int) -> int:
    return int(nfnetlink.NFNL_SUBSYS_NFTABLES << 8 | command)


def _naming(table: str, chain: str) -> _Object:
    return {"TABLE": table.encode() + b"\0", "CHAIN": chain.encode() + b"\0"}


def _list(channel: Netlink, family: str, kind: str, table: bytes, wanted: _Object) -> list[_Object]:
    """The kernel lists the chains of every table, and kube-proxy may have very many."""
    _class_name, prefix, names = _KINDS[kind]
    found: list[_Object] = []
    for data in channel.dump("list nftables", _command("GET", kind), _build(kind, family, wanted)):
        if table in data:
            parsed = netlink.attributes(netlink.parse(_message_class(kind), data), {prefix + name for name in names})
            found.append({name.removeprefix(prefix): bytes(value) for name, value in parsed.items()})
    return found


def _change(verb: str, kind: str, family: str, attributes: _Object) -> Request:
    flags = core.NLM_F_CREATE if verb == "NEW" else 0
    if (verb, kind) == ("NEW", "RULE"):
        flags |= core.NLM_F_APPEND
    return _command(verb, kind), flags, _build(kind, family, attributes)


def _build(kind: str, family: str, attributes: _Object) -> Message:
    prefix = _KINDS[kind][1]
    named = {prefix + name: value for name, value in attributes.items()}
    return netlink.build(_message_class(kind), named, nfgen_family=SOCKET_FAMILIES[family])


def _command(verb: str, kind: str) -> int:
    return kind_of(getattr(nftsocket, f"NFT_MSG_{verb}{kind}"))


@cache
def _message_class(kind: str) -> MessageClass:
    class_name, prefix, names = _KINDS[kind]
    return netlink.narrowed(getattr(nftsocket, class_name), {prefix + name: "cdata" for name in names})


def _comment(user_data: bytes) -> str:
    while len(user_data) >= 2:
        kind, length = user_data[:2]
        if kind == _COMMENT:
            return _text(user_data[2 : 2 + length])
        user_data = user_data[2 + length :]
    return ""


def _text(data: bytes) -> str:
    return netlink.text(data.rstrip(b"\0"))
