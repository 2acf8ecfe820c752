"""What on the host, outside the pool's own files and routes, keeps containers from starting or from having traffic."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ... import paths
from ...aws_node import record
from ...datapath import diversions
from ...datapath.model import KernelState
from ...errors import StoreDamaged
from ...node import aws_node, aws_node_traces, host_firewall
from ...node.host_firewall import Blockage
from ...node.session import Session
from ...pool.model import NodeState
from ...pool.settings import Settings
from ...pool.snapshot import PoolSnapshot
from ...pool.snapshots import take_snapshots
from ...pool.tags import DEFAULT_POOL
from .. import rules
from ..symptoms import Symptom

BY_TAKEOVER = "Run vpcnet.cni.takeover, which adopts all that aws-node has left."
_OF_IPVS = "kube-ipvs0"
_ROOM_FOR_A_LEASE = 64 * 1024  # a few pages of the store's log


def beside_aws_node() -> Iterator[Symptom]:
    if aws_node.is_running():
        yield Symptom(rules.AWS_NODE_RUNNING, "", "only one owner of the addresses", "aws-node is running")


def unfinished_takeover() -> Iterator[Symptom]:
    """aws-node may also have come back after a takeover, or have come to a node that was never its own."""
    takeover, node = record.load(), None
    with suppress(StoreDamaged):  # that is a finding of its own
        node = Session().peek()
    if takeover and takeover.phase != record.TAKEN_OVER:
        playbook = "takeover" if takeover.phase == record.ADOPTED else "handback"
        message, remedy = f"The playbook {playbook} has not finished on this node.", f"Run vpcnet.cni.{playbook} again."
        yield Symptom(rules.TAKEOVER_UNFINISHED, "", "finished", takeover.phase, remedy, message=message)
    elif node and (link := aws_node_traces.stray_link(node)):
        message = f"No container can start, since aws-node has started a pod on the link {link} beside the pool."
        yield Symptom(rules.TAKEOVER_UNFINISHED, "", "adopted", link, BY_TAKEOVER, severity="error", message=message)
    elif node and aws_node_traces.has_left_rules():
        message = "aws-node has left its rules on this node, and perhaps ENIs and addresses."
        yield Symptom(rules.TAKEOVER_UNFINISHED, "", "removed", "aws-node's rules", BY_TAKEOVER, message=message)


def disk() -> Iterator[Symptom]:
    """The agent is root, and so may use the blocks that are kept from others."""
    if not paths.STATE_DIR.is_dir():
        return
    status = os.statvfs(paths.STATE_DIR)
    if status.f_flag & os.ST_RDONLY:
        found, remedy = "read-only", "Repair that file system, and mount it for writing."
    elif status.f_blocks and status.f_bfree * status.f_frsize < _ROOM_FOR_A_LEASE:
        found, remedy = "full", "Free space on that disk."
    else:
        return
    message = f"The disk of {paths.STATE_DIR} is {found}, and no container starts unless its lease can be written."
    yield Symptom(rules.START_FAILS, str(paths.STATE_DIR), "a writable disk", found, remedy, message=message)


def unfinished_selftest() -> Iterator[Symptom]:
    """A power cut has left its journal, IAM did not let it clean up, or it is still running."""
    if (path := paths.SELFTEST_JOURNAL).exists():
        message = f"A self-test has not put back the ENI or address that {path} names."
        remedy = "Run vpcnet.cni.selftest on this node again."
        yield Symptom(rules.ADDRESS_UNTRACKED, str(path), "put back", "left", remedy, message=message)


def firewalls(
    node: NodeState | None, *, open_firewall: bool, address: str = "", once_opened: bool = False
) -> list[Symptom]:
    """With `once_opened`, only those that still block when the pool has opened what it may."""
    found = host_firewall.blockages(node, open_firewall=open_firewall, address=address)
    return [_blocked(each) for each in found if not (once_opened and each.we_open)]


def diverting_rules(node: NodeState, kernel: KernelState) -> Iterator[Symptom]:
    wanted = "containers' traffic reaches our rules"
    for pool in sorted({node.enis[block.eni].pool for block in node.blocks.values()}):
        blocks = {cidr: block for cidr, block in node.blocks.items() if node.enis[block.eni].pool == pool}
        for found in diversions.find(replace(node, blocks=blocks), kernel):
            symptom = Symptom(rules.FORWARD_BLOCKED, "routing rules", wanted, found, message=found, pool=pool)
            if pool == DEFAULT_POOL:
                yield replace(symptom, remedy=diversions.REMEDY, severity="warning")
            else:
                remedy = "Give that rule a higher number, so that ours fit before it."
                yield replace(symptom, rule=rules.ISOLATION_BROKEN, remedy=remedy)


def closed_services(settings: Settings, kernel: KernelState) -> Iterator[Symptom]:
    """Under IPVS each Service's address is one of the node's own, and those are closed to a named pool."""
    if settings.named_pools and _OF_IPVS in kernel.links:
        found = f"kube-proxy runs in IPVS mode, by its link {_OF_IPVS}"
        wanted = "kube-proxy in the mode iptables or nftables"
        yield Symptom(rules.SERVICES_CLOSED, "", wanted, found, rules.SERVICES_CLOSED.remedy)


def captured_addresses(snapshot: PoolSnapshot, kernel: KernelState) -> Iterator[Symptom]:
    """Those that a container has or may get, and that somebody has put on a link of the host."""
    node = snapshot.node
    pools = take_snapshots(node, snapshot.settings, snapshot.now).values()
    withheld = frozenset(address for pool in pools for address in pool.withheld)
    spared = withheld.union(address for address, lease in node.holders.items() if not lease.is_container)
    for each in sorted(kernel.addresses - kernel.labelled, key=str):
        if (block := node.block_of(each.local)) and block.exists and each.local not in spared:
            message = f"The host has the pool's address {each.local} on {each.link}, so no container can use it."
            remedy = (
                "Take it out of that link's settings, such as netplan's, and off the link; or give it to the host with "
                "vpcnet_exclude_addresses. If cloud-init put it there, take `boot` out of `updates` in the user data."
            )
            yield Symptom(
                rules.NETWORK_MANAGER, each.local, "free for containers", each.link, remedy, "error", message=message
            )


def _blocked(blockage: Blockage) -> Symptom:
    return Symptom(
        rules.FORWARD_BLOCKED,
        blockage.subject,
        "containers' traffic is accepted",
        blockage.found,
        blockage.remedy,
        severity=None if blockage.is_certain else "warning",
        grace_seconds=2 if blockage.we_open else 0,  # the agent follows a firewall's reload
        message=blockage.message,
    )
