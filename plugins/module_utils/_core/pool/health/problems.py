"""What keeps a node from doing its work, for `vpcnet status`, the metrics, a play's warnings and the audit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...ip_addresses import IPV4, family_of
from ...listing import some_of
from ..addresses import enclosing
from ..calls import backoff
from ..events import links
from ..leases import outlook
from ..planning import targets
from ..settings import in_pool
from ..snapshot import PoolSnapshot
from ..tags import timestamp
from . import reserved, strays

# Each cause is a public label of a metric, with a remedy that is short enough for an alert.
REMEDIES = {
    "ec2_refused": "change the IAM policy, quota or setting that vpcnet status names",
    "ec2_failing": "check the node's route to the EC2 API, its credentials and its clock",
    "link_missing": "look in dmesg for the ENA driver",
    "address_lost": "restart the owner that vpcnet status names",
    "slow_detach": "look for a program that holds the ENI's link",
    "prefix_fallback": "add a subnet or make a prefix reservation",
    "subnet_exhausted": "free addresses or add a subnet",
    "no_free_prefix": "add a subnet or make a prefix reservation",
    "no_subnet": "correct subnets",
    "starts_refused": "vpcnet status gives the reason; a full node needs fewer containers or prefix mode",
    "firewall_blocks": "open the firewall with the commands that vpcnet status gives",
    "no_eni_place": "stop another pool's containers, or use prefix mode or a larger instance type",
    "pool_removed": "move the containers that vpcnet status names to another pool",
    "wrong_pool": "restart the containers that vpcnet status names",
}
_SLOW_DETACH = 120.0


@dataclass(frozen=True)
class Problem:
    cause: str  # a key of REMEDIES, or of reserved.REMEDIES
    message: str
    pool: str | None = None  # None for one of the whole node


def of_node(snapshots: Sequence[PoolSnapshot]) -> list[Problem]:
    """Each once. Where the node has several pools, the message of a pool's problem begins with its name."""
    found = dict.fromkeys(problem for snapshot in snapshots for problem in problems(snapshot))
    if len(snapshots) == 1:
        return list(found)
    return [replace(each, message=f"pool {each.pool}: {each.message}") if each.pool else each for each in found]


def problems(snapshot: PoolSnapshot) -> list[Problem]:
    """Those of this pool, and those of the whole node."""
    own = [*_of_enis(snapshot), *_of_leases(snapshot), *_of_strays(snapshot)]
    own += (Problem(each.cause, f"{each.fact}: {each.remedy}") for each in reserved.faults(snapshot))
    if not snapshot.is_removed:
        own += [*_of_subnets(snapshot), *_of_places(snapshot)]
    own += _refusals(snapshot)
    return list(dict.fromkeys([*_of_calls(snapshot), *(replace(each, pool=snapshot.name) for each in own)]))


def without_place(snapshot: PoolSnapshot) -> str | None:
    """Why a pool that has no ENI would not get one even for a waiting start, if the other pools are the cause."""
    node = snapshot.node
    if len(snapshot.settings.pools) == 1 or node.drained or not (node.limits and node.primary):
        return None
    asking = replace(snapshot, node=node.with_pool(snapshot.name, wants_place=True))
    if asking.usable or asking.creating or snapshot.name in asking.shares.promised:
        return None
    return outlook.crowded_out(asking)


def _of_calls(snapshot: PoolSnapshot) -> Iterator[Problem]:
    for key, each in snapshot.backoffs.items():
        pool = _pool_of_failure(snapshot, key)
        if pool not in (None, snapshot.name):
            continue
        if key == backoff.LINK:
            yield Problem("link_missing", each.message, pool)
        elif each.fatal:
            yield Problem("ec2_refused", each.message, pool)
        else:
            yield Problem("ec2_failing", each.message, pool)
    if slow := outlook.slow_call(snapshot):
        yield Problem("ec2_failing", slow)


def _pool_of_failure(snapshot: PoolSnapshot, key: str) -> str | None:
    """The pool whose creation failed, or that of the ENI which the key names."""
    if key in snapshot.pool_state.backoffs:
        return snapshot.name
    enis = snapshot.node.enis
    return next((enis[word].pool for word in key.split() if word in enis and enis[word].exists), None)


def _of_enis(snapshot: PoolSnapshot) -> Iterator[Problem]:
    for eni in snapshot.enis:
        if eni.link_overdue and eni.is_ours:
            yield Problem("link_missing", links.overdue(eni))
        elif eni.role == "pool" and eni.state == "detaching" and eni.since and snapshot.now > eni.since + _SLOW_DETACH:
            yield Problem(
                "slow_detach",
                f"{eni.id} has been detaching since {timestamp(eni.since)}, and its place cannot be used meanwhile: "
                "look in `dmesg` for what holds its link, or detach it by force",
            )


def _of_leases(snapshot: PoolSnapshot) -> Iterator[Problem]:
    node = snapshot.node
    if node.primary is None:
        return
    for address, lease in node.holders.items():
        if lease.address not in snapshot.leases or node.has_lost(address):
            continue
        blocks = (node.blocks[cidr] for cidr in enclosing(address) if cidr in node.blocks)
        if any(block.state in ("held", "sighted") for block in blocks):
            continue
        if lease.is_container:
            remedy = "restart that owner to give it another address"
        elif family_of(address) == IPV4:
            remedy = "run ip_lease for it again"
        else:
            remedy = "release it, and lease anew"
        yield Problem("address_lost", f"EC2 does not list {address}, which {lease.holder} holds: {remedy}")


def _of_strays(snapshot: PoolSnapshot) -> Iterator[Problem]:
    if snapshot.is_removed and snapshot.leases:
        names = sorted(lease.name for lease in snapshot.leases.values())
        yield Problem(
            "pool_removed",
            f"it is no longer declared, and still serves {some_of(names)}: "
            "move them to another pool, or declare it again",
        )
    for stray in strays.find(snapshot):
        lease = stray.lease
        yield Problem("wrong_pool", f"{lease.name} has {lease.address} of this pool, but {stray.reason}: restart it")


def _of_places(snapshot: PoolSnapshot) -> Iterator[Problem]:
    """More pools may be declared than fit at once, so it is a problem only for one that somebody asks for."""
    state = snapshot.pool_state
    is_asked_for = not snapshot.is_dormant or any(each.is_recent(snapshot.now) for each in state.refusals.values())
    if is_asked_for and (cause := without_place(snapshot)):
        yield Problem("no_eni_place", f"it cannot get an ENI, since {cause}")


def _of_subnets(snapshot: PoolSnapshot) -> Iterator[Problem]:
    node = snapshot.node
    if node.drained or node.primary is None:
        return
    is_making_do = snapshot.fallback and snapshot.pool.prefixes
    if is_making_do and (shortage := outlook.shortage(replace(snapshot, fallback=False))):
        message = f"using single addresses until a prefix is free ({shortage.reason}): {shortage.detail}"
        yield Problem("prefix_fallback", message)
    lacking = min(targets.need(snapshot).blocks, snapshot.room) * snapshot.size
    if lacking > 0 and (shortage := outlook.shortage(snapshot)):
        yield Problem(shortage.reason, f"the pool is {lacking} addresses short ({shortage.reason}): {shortage.detail}")
    if unmatched := outlook.no_subnet(snapshot):
        yield Problem("no_subnet", unmatched)


def _refusals(snapshot: PoolSnapshot) -> Iterator[Problem]:
    for reason, each in snapshot.pool_state.refusals.items():
        if each.is_recent(snapshot.now):
            starts = "1 start was refused" if each.count == 1 else f"{each.count} starts were refused, the last"
            detail = each.detail.removeprefix(in_pool(snapshot.name, ""))
            yield Problem("starts_refused", f"{starts} at {timestamp(each.at)} ({reason}): {detail}")
