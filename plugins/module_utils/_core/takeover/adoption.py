"""The node's two steps of a takeover: the pool gets the pods and ENIs, and once it serves them aws-node's rules go.

The roles install the pool in between. Each step can be cut off and run again, and none takes a packet's way from it.
"""

from __future__ import annotations

import errno
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .. import paths, programs, retry
from ..aws_node import record
from ..changes import Change, RunResult
from ..datapath import plan
from ..datapath.linux import routing
from ..datapath.model import alias_of
from ..errors import KernelError, StoreDamaged, VpcnetError
from ..install import agent_units
from ..ip_addresses import single, within
from ..node import repair
from ..node.session import Session
from ..pool import tags
from ..pool.addresses import members
from ..pool.calls import jobs
from ..pool.events import lifecycle
from ..pool.model import Lease, NodeState, Owner, without
from ..pool.planning import planner
from ..pool.settings import Settings
from ..pool.steps import DescribedEni, Outcome
from . import their_firewall, their_routing
from .survey import Survey, refuse

# The agent repairs the kernel within two.
_REPAIR_SECONDS = 15


def adopt(found: Survey, settings: Settings, timeout: float) -> RunResult:
    """The record comes last. With it a play may start the pool, which must know every pod by then."""
    theirs = [pod.lease for pod in found.pods if not pod.is_ours]
    refuse(_duplicates(theirs))
    changes = [Change(f"adopt the pod {lease.name} at {lease.address}, on {lease.link}") for lease in theirs]
    changes += [Change(f"adopt {_in_words(eni)}") for eni in found.enis]
    if changes:
        changes[0] = replace(changes[0], apply=partial(_adopt, found, settings, timeout))
    if record.load() is None and Session().has_pool:  # its agent started before aws-node's folder was there
        restart = partial(programs.run, "systemctl", "try-restart", agent_units.SERVICE)
        changes.append(Change("restart the agent, so that it may write aws-node's checkpoint", restart))
    if found.takeover != record.load():
        saved = f"save aws-node's network name, chained plugins and firewall rules in {paths.TAKEOVER}"
        changes.append(Change(saved, partial(record.save, found.takeover)))
    return RunResult(changes)


def later_steps(found: Survey) -> list[str]:
    """In words, for the plan."""
    if found.takeover.phase == record.TAKEN_OVER:
        return []
    steps = [f"install the pool, with a conflist that keeps the network's name {found.takeover.network}"]
    if found.conflist:
        steps.append(f"keep {found.conflist.path} under another name")
    return [*steps, "remove aws-node's routing and firewall rules, once ours carry every pod"]


def finish() -> RunResult:
    """Only when the pool's own rules carry every pod."""
    session, takeover = Session(), record.load()
    if takeover is None:
        raise VpcnetError(f"{paths.TAKEOVER} has gone: run vpcnet.cni.takeover again")
    session.refuse_beside_aws_node()
    if takeover.phase == record.TAKEN_OVER:
        return RunResult()
    node = _serving_pool(session)
    addresses = {*node.leases, *takeover.addresses}
    changes = their_firewall.removals(their_firewall.find())
    changes += their_routing.removals(node, routing.node_links(), addresses)
    done = replace(takeover, phase=record.TAKEN_OVER, addresses=())
    return RunResult([*changes, Change("note that the node is taken over", partial(record.save, done))])


def _duplicates(theirs: Sequence[Lease]) -> Iterator[str]:
    """On a node that was never its own, aws-node has no checkpoint to tell it of the pool's leases."""
    node, links = None, routing.node_links()
    with suppress(StoreDamaged):
        node = Session().peek()
    for pod in theirs:
        other = node.holders.get(pod.address) if node else None
        if other and other.link != pod.link and (other.link in links or not other.is_container):
            yield f"aws-node has given the pod {pod.name} the address {pod.address} of {other.holder}: delete that pod"


def _adopt(found: Survey, settings: Settings, timeout: float) -> None:
    session = Session(adopts_pods=True)
    with session.writing(timeout):
        for pod in found.pods:
            try:
                if not pod.is_ours:
                    their_routing.take_link(pod, alias_of(pod.lease.owner))
            except KernelError as error:
                if error.errno != errno.ENODEV:  # the pod has just ended
                    raise
        with session.store.edit() as draft:
            draft.node = _with_pods_and_enis(draft.node, found, settings, time.time())
            their_routing.keep_eni_addresses(draft.node, routing.node_links())
    paths.AWS_NODE_DIR.mkdir(exist_ok=True)  # a running agent can write there only if it was there at its start


def _with_pods_and_enis(node: NodeState, found: Survey, settings: Settings, now: float) -> NodeState:
    theirs = [pod.lease for pod in found.pods if not pod.is_ours]
    links = {lease.link for lease in theirs}
    stale = [address for address, lease in node.leases.items() if lease.link in links]
    primary = found.enis[0]
    # A single address of the primary ENI can stay somebody else's. Any other belongs to a block or an ENI of the pool.
    foreign = {single(address) for address in found.unexplained} & set(primary.cidrs)
    held = [
        Lease("named", Owner(f"held-{address}"), (address,), now)
        for address in found.unexplained
        if single(address) not in foreign and address not in node.leases
    ]
    leases = {**without(node.leases, *stale), **{lease.address: lease for lease in (*theirs, *held)}}
    node = replace(jobs.abandon(node, now), leases=leases, adopted_prefix=found.takeover.link_prefix)
    if node.primary is None:
        node = replace(node, has_open_metadata=True)
    ours = tags.ownership("pool", settings.fleet, node.identity.instance_id, now)
    seen = tuple(
        eni if eni.is_primary or tags.of_pool(eni.tags, node.identity.instance_id) else replace(eni, tags=ours)
        for eni in found.enis
    )
    adopted = tuple(
        cidr for cidr in primary.cidrs if cidr not in foreign and not within(cidr, settings.exclude_addresses)
    )
    node = jobs.record_read(
        node, replace(settings, adopt_addresses=adopted), planner.describe(node), Outcome(enis=seen), now
    )
    # aws-node does not store which of its addresses were cooling.
    idle: set[str] = set()
    for eni in seen:
        for cidr in eni.cidrs:
            idle.update(address for address in members(cidr) if address not in leases)
    cooling = {**without(node.cooling, *leases), **dict.fromkeys(idle, now)}
    return lifecycle.follow_settings(replace(node, cooling=cooling, read_wanted=True), settings)


def _serving_pool(session: Session) -> NodeState:
    for _attempt in retry.attempts(0.2, 2, deadline=time.monotonic() + _REPAIR_SECONDS):
        node = session.preview()
        kernel = repair.observe(node)
        unmade = [str(fix) for fix in plan.fixes(node, session.settings(), kernel) if not fix.remove]
        blocks = {address: node.block_of(address) for address in node.leases}
        unmade += [f"route {address}" for address, block in blocks.items() if not (block and block.configured)]
        if kernel.firewall and not unmade:
            return node
    raise VpcnetError(
        f"aws-node's rules stay, since the pool has yet to {', '.join(unmade[:3]) or 'set up the node'}: "
        "see `vpcnet doctor`, and run vpcnet.cni.takeover again"
    )


def _in_words(eni: DescribedEni) -> str:
    count = sum(len(members(cidr)) for cidr in eni.cidrs)
    if eni.is_primary:
        return f"the {count} secondary addresses of the primary ENI {eni.id}"
    return f"{eni.id} at device {eni.device}, with {count} addresses"
