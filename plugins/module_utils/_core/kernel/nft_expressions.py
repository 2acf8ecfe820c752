"""The tests and actions of an nftables rule, as the kernel takes them.

Each has the shape that nft gives it, so nft can list the rule, and load what it has listed.
"""

from __future__ import annotations

import socket
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..ip_addresses import IPV4, IPV6, SOCKET_FAMILIES, family_of, packed
from . import netlink

# Neither pyroute2 nor the socket module has names for these.
_VERDICT_REGISTER, _FIRST_REGISTER = 0, 8
_REGISTER_BYTES = 4
_BITS_OF_A_TYPE = 6
_EQUAL, _UNEQUAL = 0, 1
_NETWORK_HEADER, _TRANSPORT_HEADER = 1, 2
_META_IIFNAME, _META_OIFNAME, _META_L4PROTO = 6, 7, 16
_CT_STATUS, _IPS_DST_NAT = 2, 0x20
_CT_DST_IP6, _ORIGINAL = 22, 0
_FIB_DADDR, _RTN_LOCAL = 2, 2
# pyroute2 takes this number for a set of flags. These two make the 3 that asks for the address's type.
_FIB_ADDRTYPE = ("NFT_FIB_RESULT_UNSPEC", "NFT_FIB_RESULT_OIF")
_SNAT, _DNAT = 0, 1
_DROP = 0


@dataclass(frozen=True)
class Expression:
    name: str
    attributes: Mapping[str, object]  # by pyroute2's names


@dataclass(frozen=True)
class Field:
    """A value of a packet."""

    datatype: int  # nft's number for it
    size: int
    source: Expression
    register: str  # the attribute that says where it goes

    @property
    def registers(self) -> int:
        return -(-self.size // _REGISTER_BYTES)


def _meta(datatype: int, size: int, key: int) -> Field:
    return Field(datatype, size, Expression("meta", {"NFTA_META_KEY": key}), "NFTA_META_DREG")


def _payload(datatype: int, size: int, header: int, offset: int) -> Field:
    place = {"NFTA_PAYLOAD_BASE": header, "NFTA_PAYLOAD_OFFSET": offset, "NFTA_PAYLOAD_LEN": size}
    return Field(datatype, size, Expression("payload", place), "NFTA_PAYLOAD_DREG")


SOURCE = {IPV4: _payload(7, 4, _NETWORK_HEADER, 12), IPV6: _payload(8, 16, _NETWORK_HEADER, 8)}
DESTINATION = {IPV4: _payload(7, 4, _NETWORK_HEADER, 16), IPV6: _payload(8, 16, _NETWORK_HEADER, 24)}
PROTOCOL = _meta(12, 1, _META_L4PROTO)
PORT = _payload(13, 2, _TRANSPORT_HEADER, 2)
IN_LINK = _meta(41, 16, _META_IIFNAME)
OUT_LINK = _meta(41, 16, _META_OIFNAME)


def datatype_of(fields: Sequence[Field]) -> int:
    number = 0
    for field in fields:
        number = number << _BITS_OF_A_TYPE | field.datatype
    return number


def size_of(fields: Sequence[Field]) -> int:
    return _REGISTER_BYTES * sum(field.registers for field in fields)


def concatenated(*values: bytes) -> bytes:
    """As a set holds them: each fills whole registers."""
    return b"".join(value + bytes(-len(value) % _REGISTER_BYTES) for value in values)


def link_name(name: str) -> bytes:
    return name.encode().ljust(IN_LINK.size, b"\0")


def begins_with(field: Field, start: bytes, *, negated: bool = False) -> list[Expression]:
    """For a field of a header."""
    shortened = {**field.source.attributes, "NFTA_PAYLOAD_LEN": len(start), field.register: _FIRST_REGISTER}
    return [Expression("payload", shortened), _compare(start, negated=negated)]


def is_in(name: str, key: Sequence[Field], *, negated: bool = False) -> list[Expression]:
    lookup: dict[str, object] = {"NFTA_LOOKUP_SET": name, "NFTA_LOOKUP_SREG": _FIRST_REGISTER}
    if negated:
        lookup["NFTA_LOOKUP_FLAGS"] = ("NFT_LOOKUP_F_INV",)
    return [*_load(key), Expression("lookup", lookup)]


def has_protocol(number: int) -> list[Expression]:
    return [*_load([PROTOCOL]), _compare(bytes([number]))]


def is_for_the_node() -> list[Expression]:
    lookup = {"NFTA_FIB_DREG": _FIRST_REGISTER, "NFTA_FIB_RESULT": _FIB_ADDRTYPE, "NFTA_FIB_FLAGS": _FIB_DADDR}
    return [Expression("fib", lookup), _compare(_word(_RTN_LOCAL))]


def has_a_new_destination() -> list[Expression]:
    masking = {
        "NFTA_BITWISE_SREG": _FIRST_REGISTER,
        "NFTA_BITWISE_DREG": _FIRST_REGISTER,
        "NFTA_BITWISE_LEN": _REGISTER_BYTES,
        "NFTA_BITWISE_MASK": data(_word(_IPS_DST_NAT)),
        "NFTA_BITWISE_XOR": data(_word(0)),
    }
    status = Expression("ct", {"NFTA_CT_KEY": _CT_STATUS, "NFTA_CT_DREG": _FIRST_REGISTER})
    return [status, Expression("bitwise", masking), _compare(_word(0), negated=True)]


def drop() -> list[Expression]:
    verdict = netlink.nested({"NFTA_DATA_VERDICT": netlink.nested({"NFTA_VERDICT_CODE": _DROP})})
    return [Expression("immediate", {"NFTA_IMMEDIATE_DREG": _VERDICT_REGISTER, "NFTA_IMMEDIATE_DATA": verdict})]


def dnat_by(name: str, key: Sequence[Field], family: str) -> list[Expression]:
    """The map gives an address and a port."""
    lookup = {"NFTA_LOOKUP_SET": name, "NFTA_LOOKUP_SREG": _FIRST_REGISTER, "NFTA_LOOKUP_DREG": _FIRST_REGISTER}
    port = _FIRST_REGISTER + DESTINATION[family].registers
    translation = {**_translation(_DNAT, SOCKET_FAMILIES[family]), "NFTA_NAT_REG_PROTO_MIN": port}
    return [*_load(key), Expression("lookup", lookup), Expression("nat", translation)]


def snat_to(address: str) -> list[Expression]:
    value = {"NFTA_IMMEDIATE_DREG": _FIRST_REGISTER, "NFTA_IMMEDIATE_DATA": data(packed(address))}
    return [Expression("immediate", value), Expression("nat", _translation(_SNAT, SOCKET_FAMILIES[family_of(address)]))]


def snat_to_the_called_ipv6_address() -> list[Expression]:
    called = {"NFTA_CT_KEY": _CT_DST_IP6, "NFTA_CT_DIRECTION": _ORIGINAL, "NFTA_CT_DREG": _FIRST_REGISTER}
    return [Expression("ct", called), Expression("nat", _translation(_SNAT, SOCKET_FAMILIES[IPV6]))]


def data(value: bytes) -> dict[str, object]:
    return netlink.nested({"NFTA_DATA_VALUE": value})


def _translation(kind: int, family: socket.AddressFamily) -> dict[str, object]:
    return {"NFTA_NAT_TYPE": kind, "NFTA_NAT_FAMILY": int(family), "NFTA_NAT_REG_ADDR_MIN": _FIRST_REGISTER}


def _load(fields: Sequence[Field]) -> list[Expression]:
    loads = []
    register = _FIRST_REGISTER
    for field in fields:
        loads.append(Expression(field.source.name, {**field.source.attributes, field.register: register}))
        register += field.registers
    return loads


def _compare(value: bytes, *, negated: bool = False) -> Expression:
    operator = _UNEQUAL if negated else _EQUAL
    return Expression("cmp", {"NFTA_CMP_SREG": _FIRST_REGISTER, "NFTA_CMP_OP": operator, "NFTA_CMP_DATA": data(value)})


def _word(number: int) -> bytes:
    return number.to_bytes(_REGISTER_BYTES, sys.byteorder)
