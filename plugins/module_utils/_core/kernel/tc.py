"""Classic BPF filters on a link's way in or out, in the kernel's traffic control."""

from __future__ import annotations

import errno
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from ..errors import KernelError
from . import netlink
from .links import Link
from .netlink import Message, MessageClass, Netlink
from .pyroute2 import core, rtnl

INGRESS, EGRESS = 0xFFFFFFF2, 0xFFFFFFF3
_CLSACT_PARENT, _CLSACT_HANDLE = 0xFFFFFFF1, 0xFFFF0000
_EVERY_PROTOCOL = socket.htons(3)
_DIRECT_ACTION = 1  # the program's result is the verdict
_INSTRUCTION_BYTES = 8
_PRIORITIES = range(1, 17)


@dataclass(frozen=True)
class Filter:
    hook: int  # INGRESS or EGRESS
    handle: int
    program: bytes
    priority: int = 0  # as listed


def add_qdisc(channel: Netlink, link: Link) -> None:
    """That which filters need, unless the link has one. For a moment, the kernel drops all that the link is to send."""
    qdisc = _request(link, _CLSACT_PARENT, _CLSACT_HANDLE, {"TCA_KIND": "clsact"})
    try:
        channel.create(f"put a filter on {link.name}", rtnl.RTM_NEWQDISC, qdisc)
    except KernelError as error:
        if error.errno != errno.EEXIST:
            raise


def delete_qdisc(channel: Netlink, link: Link) -> None:
    """With its filters, and at the same cost as adding it."""
    channel.request(
        f"take the filters off {link.name}", rtnl.RTM_DELQDISC, _request(link, _CLSACT_PARENT, _CLSACT_HANDLE, {})
    )


def add(channel: Netlink, link: Link, wanted: Filter) -> None:
    """As early as it can go. One of the same handle and priority is replaced in one step."""
    purpose = f"put a filter on {link.name}"
    options = {
        "TCA_BPF_OPS_LEN": len(wanted.program) // _INSTRUCTION_BYTES,
        "TCA_BPF_OPS": wanted.program,
        "TCA_BPF_FLAGS": _DIRECT_ACTION,
    }
    attributes = {"TCA_KIND": "bpf", "TCA_OPTIONS": netlink.nested(options)}
    for priority in [wanted.priority] if wanted.priority else _PRIORITIES:
        request = _request(link, wanted.hook, wanted.handle, attributes, priority)
        try:
            channel.create(purpose, rtnl.RTM_NEWTFILTER, request, replace=True)
            return
        except KernelError as error:
            # A priority holds filters of one kind only.
            if error.errno != errno.EINVAL or priority in (wanted.priority, _PRIORITIES[-1]):
                raise


def find(channel: Netlink, link: Link, hook: int, handle: int) -> Filter | None:
    for data in channel.dump(f"list the filters of {link.name}", rtnl.RTM_GETTFILTER, _request(link, hook, 0, {})):
        fields = netlink.fields(message_class(), data)
        if fields["handle"] != handle:
            continue
        message = netlink.parse(message_class(), data)
        if message.get_attr("TCA_KIND") == "bpf":
            program = message.get_attr("TCA_OPTIONS").get_attr("TCA_BPF_OPS", b"")
            return Filter(hook, handle, program, fields["info"] >> 16)
    return None


def delete(channel: Netlink, link: Link, found: Filter) -> None:
    request = _request(link, found.hook, found.handle, {"TCA_KIND": "bpf"}, found.priority)
    channel.request(f"take a filter off {link.name}", rtnl.RTM_DELTFILTER, request)


@cache
def message_class() -> MessageClass:
    """pyroute2's tcmsg takes a classic program for a number, and imports a module for each kind of qdisc."""
    options = ((4, "TCA_BPF_OPS_LEN", "uint16"), (5, "TCA_BPF_OPS", "cdata"), (8, "TCA_BPF_FLAGS", "uint32"))
    numbers = (("index", "i"), ("handle", "I"), ("parent", "I"), ("info", "I"))
    layout = {
        "fields": (("family", "B"), ("pad1", "B"), ("pad2", "H"), *numbers),
        "nla_map": ((1, "TCA_KIND", "asciiz"), (2, "TCA_OPTIONS", "bpf_options")),
        "bpf_options": type("bpf_options", (core.nla,), {"nla_map": options}),
    }
    return type("tcmsg", (core.nlmsg,), layout)


def _request(link: Link, parent: int, handle: int, attributes: Mapping[str, object], priority: int = 0) -> Message:
    info = priority << 16 | _EVERY_PROTOCOL if priority else 0
    return netlink.build(message_class(), attributes, index=link.index, parent=parent, handle=handle, info=info)
