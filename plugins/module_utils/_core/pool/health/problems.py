"""What keeps a node from doing its work, for `vpcnet status`, the metrics, a play's warnings and the audit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...ip_addresses import IPV4, family_of
from ..addresses import enclosing
from ..calls import backoff
from ..events import links
from ..leases import outlook
from ..planning import targets
from ..snapshot import PoolSnapshot
from ..tags import timestamp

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
}
_SLOW_DETACH = 120.0


@dataclass(frozen=True)
class Problem:
    cause: str  # a key of REMEDIES
    message: str


def problems(snapshot: PoolSnapshot) -> list[Problem]:
    found = [*_of_ec2(snapshot), *_of_leases(snapshot), *_of_subnets(snapshot), *_refusals(snapshot)]
    return list(dict.fromkeys(found))


def _of_ec2(snapshot: PoolSnapshot) -> Iterator[Problem]:
    for key, each in snapshot.backoffs.items():
        if key == backoff.LINK:
            yield Problem("link_missing", each.message)
        elif each.fatal:
            yield Problem("ec2_refused", each.message)
        else:
            yield Problem("ec2_failing", each.message)
    if slow := outlook.slow_call(snapshot):
        yield Problem("ec2_failing", slow)
    for eni in snapshot.enis:
        if eni.link_overdue:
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
        if lease.address not in snapshot.leases:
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


def _of_subnets(snapshot: PoolSnapshot) -> Iterator[Problem]:
    node = snapshot.node
    if node.drained or node.primary is None:
        return
    if snapshot.fallback and (shortage := outlook.shortage(replace(snapshot, fallback=False))):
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
            yield Problem("starts_refused", f"{starts} at {timestamp(each.at)} ({reason}): {each.detail}")
