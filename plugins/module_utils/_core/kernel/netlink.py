"""Send pyroute2's messages to the kernel, and hand its answers to pyroute2's classes.

The socket is ours. With IPRoute a veth with its addresses and routes takes 11.5 ms, and with the same classes on a
plain socket 3 ms. IPRoute also adds 9 MiB to the agent, and does not repeat a listing that was interrupted.

An answer stays bytes until it is needed, and is then converted alone: 701 parsed links at once take 12 MiB. No message
object is shared between threads.
"""

from __future__ import annotations

import errno
import fcntl
import os
import socket
import struct
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from .. import retry
from ..errors import KernelError
from .pyroute2 import core, nfnetlink

# An instance of one of pyroute2's message classes, and such a class. They have no annotations.
Message = Any
MessageClass = Any
Request = tuple[int, int, Message]  # its kind and flags too

LARGEST_DATAGRAM = 65536
_DUMP_TRIES = 100
# Neither pyroute2 nor the socket module has names for these.
_BATCH_BEGIN, _BATCH_END = 0x10, 0x11
_SO_SNDBUFFORCE = 32
_SIOCGIFINDEX, _IFREQ = 0x8933, struct.Struct("16si20x")
_RECENT: dict[object, bytes] = {}
_MOST_RECENT = 128


def build(message_class: MessageClass, attributes: Mapping[str, object], **fields: int) -> Message:
    """An attribute whose value is None is left out."""
    message = message_class()
    message.update(fields)
    message.update(nested(attributes))
    return message


def nested(attributes: Mapping[str, object]) -> dict[str, Any]:
    """The value of an attribute that holds others."""
    return {"attrs": [(name, value) for name, value in attributes.items() if value is not None]}


def parse(message_class: MessageClass, data: bytes) -> Message:
    message = message_class(data)
    message.decode()
    # A message and each attribute list themselves in `chain`, which we do not use, and so would wait for the garbage
    # collector. That made the agent grow by 2 MiB in 5,000 starts.
    message.chain = None
    for each in message["attrs"]:
        _name, attribute = each.cell
        attribute.chain = None
    return message


def attributes(message: Message, wanted: Container[str]) -> dict[str, Any]:
    """pyroute2 decodes a value only when it is asked for, so no other attribute can fail."""
    return {each.name: each.value for each in message["attrs"] if each.name in wanted}


def text(value: str | bytes) -> str:
    """A name as the os module has it. pyroute2 leaves one that is not UTF-8 as bytes."""
    if isinstance(value, str):
        value = value.encode()
    return os.fsdecode(value)


def narrowed(message_class: MessageClass, types: Mapping[str, str]) -> MessageClass:
    """A class with the same fields that knows only these attributes, each as the pyroute2 type that is given."""
    numbers = {entry[0]: number for number, entry in enumerate(message_class.nla_map)}
    nla_map = tuple((numbers[name], name, type_name) for name, type_name in types.items())
    # A subclass would inherit the table of attributes that pyroute2 has compiled for its parent.
    return type(message_class.__name__, (core.nlmsg,), {"fields": message_class.fields, "nla_map": nla_map})


def fields(message_class: MessageClass, data: bytes) -> dict[str, int]:
    """The fixed part alone, by pyroute2's layout. That takes 0.6 µs, and parsing a route 22, so filters ask this."""
    names, layout = _layout(message_class.fields)
    header_size = _layout(core.nlmsg.header)[1].size
    return dict(zip(names, layout.unpack_from(data, header_size)))


def split(datagram: bytes) -> Iterator[tuple[dict[str, int], bytes]]:
    """The header of each message, and all of its bytes."""
    names, layout = _layout(core.nlmsg.header)
    offset = 0
    while offset + layout.size <= len(datagram):
        header = dict(zip(names, layout.unpack_from(datagram, offset)))
        length = max(header["length"], layout.size)
        yield header, datagram[offset : offset + length]
        offset += length + -length % core.nlmsg.align


@cache
def _layout(declared: tuple[tuple[str, str], ...]) -> tuple[list[str], struct.Struct]:
    names = [name for name, code in declared if code != "x"]  # padding has no value
    return names, struct.Struct("".join(code for _name, code in declared))


def _encoded(kind: int, flags: int, message: Message) -> bytes:
    message["header"]["type"] = kind
    message["header"]["flags"] = flags | core.NLM_F_REQUEST
    message.encode()
    return bytes(message.data)


def _encoded_again(kind: int, flags: int, message: Message) -> bytes:
    """Inside their namespaces all containers' links get the same few requests, and encoding is most of their cost."""
    key = type(message), kind, flags, repr(message)
    data = _RECENT.get(key)
    if data is None:
        if len(_RECENT) >= _MOST_RECENT:
            _RECENT.clear()
        data = _RECENT[key] = _encoded(kind, flags, message)
    return data


@cache
def _bracket(kind: int) -> bytes:
    return _encoded(kind, 0, build(nfnetlink.nfgen_msg, {}, res_id=nfnetlink.NFNL_SUBSYS_NFTABLES))


class Netlink:
    """A socket for one thread at a time. It stays bound to the network namespace that it was opened in.

    Each `purpose` completes "cannot ...".
    """

    def __init__(self, *, netfilter: bool = False) -> None:
        protocol = core.NETLINK_NETFILTER if netfilter else core.NETLINK_ROUTE
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)

    def __enter__(self) -> Netlink:
        return self

    def __exit__(self, *exception: object) -> None:
        self._socket.close()

    def request(self, purpose: str, kind: int, message: Message, flags: int = 0) -> list[bytes]:
        """Send one request and return its answers.

        A listing that a change interrupted may lack entries, so it is asked for again.
        """
        data = _encoded_again(kind, flags | core.NLM_F_ACK, message)
        for _attempt in retry.attempts(0.001, 0.05, tries=_DUMP_TRIES):
            self._socket.send(data)
            answers, is_whole = self._receive(purpose)
            if is_whole:
                return answers
        raise KernelError(f"cannot {purpose}: they keep changing; try again", errno.EAGAIN)

    def index_of(self, name: str) -> int:
        """Of a link in this socket's namespace. No message has to be built or parsed for it."""
        try:
            answer = fcntl.ioctl(self._socket, _SIOCGIFINDEX, _IFREQ.pack(os.fsencode(name), 0))
        except OSError as error:
            raise KernelError(f"cannot find the link {name}: {error.strerror}", error.errno or 0) from error
        return int(_IFREQ.unpack(answer)[1])

    def dump(self, purpose: str, kind: int, message: Message) -> list[bytes]:
        return self.request(purpose, kind, message, core.NLM_F_DUMP)

    def create(self, purpose: str, kind: int, message: Message, *, replace: bool = False) -> None:
        """Without `replace`, what exists already is a KernelError with EEXIST."""
        if_it_exists = core.NLM_F_REPLACE if replace else core.NLM_F_EXCL
        self.request(purpose, kind, message, core.NLM_F_CREATE | if_it_exists)

    def transact(self, purpose: str, requests: Iterable[Request]) -> None:
        """Changes to nftables. The kernel makes all of them or none while they are sent, and answers only a failure."""
        batch = b"".join([_bracket(_BATCH_BEGIN), *(_encoded(*each) for each in requests), _bracket(_BATCH_END)])
        try:
            if len(batch) > LARGEST_DATAGRAM:
                self._socket.setsockopt(socket.SOL_SOCKET, _SO_SNDBUFFORCE, len(batch))
            self._socket.send(batch)
        except OSError as error:
            raise KernelError(f"cannot {purpose}: {error.strerror}", error.errno or 0) from error
        if codes := list(self._failures()):
            raise KernelError(f"cannot {purpose}: {os.strerror(codes[0])}", codes[0])

    def _failures(self) -> Iterator[int]:
        while True:
            try:
                answers = split(self._socket.recv(LARGEST_DATAGRAM, socket.MSG_DONTWAIT))
            except BlockingIOError:
                return
            except OSError as error:
                if error.errno != errno.ENOBUFS:  # more have failed than there is room for
                    raise
                yield errno.ENOBUFS
            else:
                yield from (-fields(core.nlmsgerr, data)["error"] for _header, data in answers)

    def _receive(self, purpose: str) -> tuple[list[bytes], bool]:
        answers: list[bytes] = []
        is_whole = True
        while True:
            for header, data in split(self._socket.recv(LARGEST_DATAGRAM)):
                if header["flags"] & core.NLM_F_DUMP_INTR:
                    is_whole = False
                if header["type"] not in (core.NLMSG_ERROR, core.NLMSG_DONE):
                    answers.append(data)
                    continue
                code = -fields(core.nlmsgerr, data)["error"]
                if code:
                    raise KernelError(f"cannot {purpose}: {os.strerror(code)}", code)
                return answers, is_whole
