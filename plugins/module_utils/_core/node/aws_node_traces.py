"""What shows that aws-node has run beside the pool, once it has stopped again."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .. import paths
from ..datapath.linux import routing
from ..datapath.model import BY_MARK, MAIN
from ..errors import DamagedFile
from ..files import write_atomically
from ..ip_addresses import first, is_single
from ..kernel import routes
from ..kernel.netlink import Netlink
from ..kernel.routes import Rule
from ..pool import link_names
from ..pool.model import NodeState
from . import networks

MARK = 0x80
MARK_RULE = Rule(MAIN, BY_MARK, mark=MARK, mask=MARK)
# A checkpoint that we wrote begins with this. aws-node passes over the key, and drops it when it writes the file.
SIGNATURE = {"writtenBy": "vpcnet"}

_SIGNED = json.dumps(SIGNATURE).removesuffix("}").encode()
_ACCOUNTED_FOR = paths.RUN_DIR / "aws-node-checkpoint"
_THEIR_CONFLIST, _OUR_CONFLIST = "10-aws.conflist", "10-vpcnet.conflist"
_SUFFIXES = (".conf", ".conflist")


def new_checkpoint() -> str | None:
    """The stamp of a checkpoint that aws-node has written, unless the pool has taken account of that one."""
    try:
        with paths.AWS_NODE_CHECKPOINT.open("rb") as file:
            if file.read(len(_SIGNED)) == _SIGNED:
                return None
            status = os.fstat(file.fileno())
    except FileNotFoundError:
        return None
    stamp = f"{status.st_ino} {status.st_mtime_ns}"
    with suppress(FileNotFoundError):
        if _ACCOUNTED_FOR.read_text() == stamp:
            return None
    return stamp


def note_accounted_for(stamp: str) -> None:
    write_atomically(_ACCOUNTED_FOR, stamp.encode())


def stray_link(node: NodeState) -> str | None:
    """The link of a pod that aws-node has started, and whose address the pool would take for free."""
    if node.adopted_prefix:
        return next(_unknown_links(node.adopted_prefix), None)
    if not paths.AWS_NODE_CHECKPOINT.exists():
        return None
    # Here such a link may be of another network, which does no harm.
    unknown = {name for prefix in link_names.POD_PREFIXES for name in _unknown_links(prefix)}
    for address, link in routed_addresses().items() if unknown else ():
        if link in unknown and (block := node.block_of(address)) and block.exists:
            return link
    return None


def routed_addresses() -> dict[str, str]:
    """Each single address that the main table sends to a link, with that link's name."""
    names = {link.index: link.name for link in routing.node_links().values()}
    with Netlink() as channel:
        single = [each for each in routes.routes(channel) if each.table == MAIN and is_single(each.destination)]
    return {first(each.destination): names[each.link] for each in single if each.link in names}


def conflist_in_front() -> Path | None:
    """aws-node writes it at each start. Runtimes then give new pods to a daemon that is not there."""
    try:
        registered = [Path(name) for name in networks.read_registry()]
    except DamagedFile:  # the audit reports that
        return None
    for ours in registered:
        if ours.name == _OUR_CONFLIST and ours.exists():
            used = min(ours.parent.glob("*.conf*"), key=lambda path: (path.suffix not in _SUFFIXES, path.name))
            if used.name == _THEIR_CONFLIST:
                return used
    return None


def has_left_rules() -> bool:
    """They go only with a reboot, as does the checkpoint, which is the cheaper to look for."""
    if not paths.AWS_NODE_CHECKPOINT.exists():
        return False
    with Netlink() as channel:
        return any(replace(rule, takes_all=False) == MARK_RULE for rule in routes.rules(channel))


def _unknown_links(prefix: str) -> Iterator[str]:
    """Those that the pool neither made nor adopted. Ours have the gateway before they are up, and then an alias."""
    links = routing.node_links()
    ours = routing.with_gateway(links)
    for name, link in links.items():
        if link_names.prefix_of(name) == prefix and link.up and not (link.alias or name in ours):
            again = routing.node_links().get(name)  # one of ours may have just gone, or been made anew
            if again and again.index == link.index:
                yield name
