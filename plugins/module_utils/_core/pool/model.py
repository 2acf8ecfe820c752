"""All that a node knows about itself and its pools. Values never change: a transition returns a new NodeState."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

from ..ip_addresses import IPV4, IPV6, family_of, of_family, order, size
from .addresses import IPV6_PREFIX_SIZE, PREFIX_SIZE, enclosing, other_sizes
from .planning.auto_policy import Demand
from .reserved.state import Custody
from .steps import AssignIpv6, Create, EnaExpress, Limits, Step, Subnet, Timeouts
from .tags import DEFAULT_POOL

# Seconds between two reads that must agree before the pool changes its mind.
CONFIRM = 2.0
# AWS documents that reads can trail writes by this long.
READ_LAG = 300.0
# For so long after a caller got no address, that is listed as a problem.
REFUSAL_MEMORY = 300.0
# The client gives a call up after 30 seconds, and EC2 may act on it for as long again.
LATEST_RETURN = 60.0
_SILENCE = 5.0

# Every link so named is taken for a container's. The hyphen keeps out an operator's own vpcnet0.
LINK_PREFIX = "vpcn-"

# Names the container's interface where the runtime numbers that itself, and does not tell us. Docker does so.
ANY_ETH = "eth*"

# With its address, this names a named lease that was rebuilt from the kernel.
NAMELESS = "unnamed-"

LeaseKind = Literal["container", "named"]
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Identity:
    """What the metadata service says about this instance."""

    instance_id: str
    instance_type: str
    account: str = ""
    region: str = ""
    zone: str = ""
    vpc_id: str = ""
    vpc_cidrs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Eni:
    id: str
    role: Literal["primary", "pool", "foreign"]
    mac: str
    address: str
    subnet: str
    # unattached, attached or detaching; then deleted (by us) or gone (from EC2's answers), until reads have caught up.
    state: str = "attached"
    since: float = 0.0  # our last confirmed write to the state
    missed_at: float = 0.0  # a read omitted it
    leaving: bool = False
    configured: bool = False  # its link is on the node
    card: int = 0
    device: int = -1
    attachment: str = ""
    delete_on_termination: bool = False
    groups: tuple[str, ...] = ()
    elastic: tuple[str, ...] = ()  # addresses with an Elastic IP in the last read
    was_elastic: tuple[str, ...] = ()  # and in the one before
    foreign_blocks: Mapping[str, float] = field(default_factory=dict)  # other people's blocks, and when last listed
    taken: tuple[tuple[int, int], ...] = ()  # places that EC2 refused it
    unlinked_at: float = 0.0  # since when it has been attached without a link on the node
    link_overdue: bool = False  # that has lasted too long, so the pool does without it
    awaits_udev: bool = False  # its link has come, but is not ours to use yet
    timeouts: Timeouts = field(default_factory=Timeouts)
    ena_express: EnaExpress = field(default_factory=EnaExpress)
    reserved: tuple[int, int] | None = None  # the place that is kept for it until it is attached
    pool: str = DEFAULT_POOL  # as its tags say; it means nothing for a foreign ENI
    tags: Mapping[str, str] = field(default_factory=dict)  # of a pool ENI
    follows_groups: bool = False  # false while it has never had other groups than those that aws-node gave it
    silent_return_at: float = 0.0  # when a return of its blocks began that timed out

    @property
    def exists(self) -> bool:
        return self.state not in ("deleted", "gone")

    @property
    def is_ours(self) -> bool:
        return self.role != "foreign"

    @property
    def place(self) -> tuple[int, int]:
        """Network card and device index; an ENI without them sorts last."""
        return (self.card, self.device) if self.device >= 0 else (1 << 16, 0)


@dataclass(frozen=True)
class Block:
    """A range of addresses that EC2 assigns as one: a secondary address, a /28 or an IPv6 /80.

    `held` is the only state that is handed out. `missing` and `sighted` are what one read said, waiting for a second to
    agree. `lost` and `returned` are remembered until reads have caught up: a lost block can come back, a returned one
    cannot.
    """

    cidr: str
    eni: str
    state: Literal["held", "missing", "sighted", "lost", "returned"] = "held"
    since: float = 0.0
    leaving: bool = False
    configured: bool = False  # its rules and routes are in the kernel
    answered: bool = False  # EC2's answer to an assignment named it, at `since`

    def __contains__(self, address: str) -> bool:
        return self.cidr in enclosing(address)

    @cached_property
    def size(self) -> int:
        return size(self.cidr)

    @cached_property
    def start(self) -> int:
        """Its first address as a number, to sort by."""
        return order(self.cidr)

    @cached_property
    def family(self) -> str:
        return family_of(self.cidr)

    @property
    def is_prefix(self) -> bool:
        return self.size > 1

    @property
    def exists(self) -> bool:
        return self.state not in ("lost", "returned")

    @property
    def precedence(self) -> tuple[bool, bool, bool, float, str]:
        """The pool may still remember a prefix when EC2 gives it an address of that prefix, or the reverse."""
        return self.state == "held", self.exists, self.state == "lost", self.since, self.cidr


@dataclass(frozen=True)
class Owner:
    """Who holds a lease: one interface of a container on one network, or a name from ip_lease."""

    name: str
    network: str = ""
    ifname: str = ""

    @property
    def short_name(self) -> str:
        """Runtimes show the first 12 of an id's 64 digits."""
        return self.name[:12] if self.network and len(self.name) == 64 else self.name

    def __str__(self) -> str:
        return f"{self.network}/{self.name}/{self.ifname}" if self.network else self.name


@dataclass(frozen=True)
class Lease:
    kind: LeaseKind
    owner: Owner
    addresses: tuple[str, ...]  # at most one of each family, the main one first
    since: float
    link: str = ""  # the node's link that the addresses are routed to; a named lease may have none
    label: str = ""  # the name of the pod, container or job, where the runtime gives one
    mtu: int = 0  # set by the container's own tuning
    only_reserved: bool = False  # the owner is made up: the runtime asked for the address before it named a container
    runtime_moves_link: bool = False  # the runtime takes the container's end from the node, and names and addresses it
    container: str = ""  # its id, where the owner is only an endpoint of it
    is_rebuilt: bool = False  # from the kernel, which does not have the label

    @property
    def address(self) -> str:
        """The main address, under which the pool lists this lease."""
        return self.addresses[0]

    @property
    def families(self) -> tuple[str, ...]:
        return tuple(map(family_of, self.addresses))

    @property
    def in_words(self) -> str:
        return " and ".join(self.addresses)

    def address_in(self, family: str) -> str:
        """Empty if it has none."""
        return of_family(self.addresses, family)

    @property
    def is_container(self) -> bool:
        return self.kind == "container"

    @property
    def is_guest(self) -> bool:
        """A named lease whose owner is behind a link, and not the node itself."""
        return not self.is_container and self.link not in ("", "lo")

    @property
    def container_id(self) -> str:
        """Empty for a named lease."""
        return self.container or (self.owner.name if self.is_container else "")

    @property
    def name(self) -> str:
        """What people call the owner."""
        return self.label or self.owner.short_name

    @property
    def is_name_known(self) -> bool:
        """Not before Docker has told it, and not for a lease that was rebuilt from the kernel."""
        if not self.is_container:
            return self.owner != Owner(NAMELESS + self.address)
        return bool(self.label) or not (self.runtime_moves_link or self.is_rebuilt)

    @property
    def holder(self) -> str:
        """The owner in full, with its name."""
        return f"{self.owner} ({self.label})" if self.label else str(self.owner)


@dataclass(frozen=True)
class EndedLease:
    """An entry of the history. Old ones may have only the two times."""

    started: float
    ended: float
    lease: Lease | None = None
    by_boot: bool = False  # the node went down at an unknown time, and `ended` is when it came up again
    pool: str = DEFAULT_POOL


@dataclass(frozen=True)
class LeaseRequest:
    kind: LeaseKind
    owner: Owner
    chosen: tuple[str, ...] = ()  # these very addresses, rather than any; at most one of each family
    link: str = ""
    label: str = ""
    mtu: int = 0
    had_last: tuple[str, ...] = ()  # those of `chosen` that need not cool first
    is_reload: bool = False  # the runtime names them only to connect a running container again
    former: tuple[str, ...] = ()  # cooling since this container's last run; it gets them unless they no longer serve
    only_reserved: bool = False
    runtime_moves_link: bool = False
    pool: str = DEFAULT_POOL
    workload: str = ""  # a scheduler's id for the pod or allocation, which outlasts its containers
    is_restored: bool = False  # the runtime itself is starting, and brings back the containers that it had

    @property
    def ipv4(self) -> str:
        """The chosen address that EC2 can be asked for by name, if there is one."""
        return of_family(self.chosen, IPV4)

    def is_successor_of(self, ended: Lease) -> bool:
        """Whether this is the same container again, or a new one of its name.

        A runtime that moves links itself, as Docker does, does not say which container asks. So all of its containers
        count as one.
        """
        is_namesake = bool(self.label) and self.label == ended.label
        return self.owner == ended.owner or is_namesake or (self.runtime_moves_link and ended.runtime_moves_link)

    def granted(self, addresses: tuple[str, ...], since: float) -> Lease:
        return Lease(
            self.kind,
            self.owner,
            addresses,
            since,
            link=self.link,
            label=self.label,
            mtu=self.mtu,
            only_reserved=self.only_reserved,
            runtime_moves_link=self.runtime_moves_link,
        )


@dataclass(frozen=True)
class Waiter:
    until: float
    address: str = ""
    refusal: str = ""  # why EC2 will not assign that address
    since: float = 0.0  # only for a reserved address
    may_take: bool = False  # that one, from another node


@dataclass(frozen=True)
class PendingAssignment:
    """An assignment by count whose answer has not come. It explains new blocks on its ENI."""

    eni: str
    count: int
    prefixes: bool
    at: float
    ipv6: bool = False
    timed_out: bool = False  # EC2 may still act on it, even after calls that were made since

    @property
    def size(self) -> int:
        """Of each block that it asked for."""
        if self.ipv6:
            return IPV6_PREFIX_SIZE
        return PREFIX_SIZE if self.prefixes else 1


@dataclass(frozen=True)
class Job:
    id: str
    step: Step
    started: float
    expires: float
    remote: bool = False  # run by the controller, so the session's lock says nothing about it
    repeat: bool = False  # an earlier try may have done it
    replaced: tuple[Block, ...] = ()  # what the pool remembered of the blocks that an assignment names

    def has_timed_out(self, now: float) -> bool:
        """For one that has had no answer. It may not have reached EC2 yet."""
        return now - self.started >= _SILENCE


@dataclass(frozen=True)
class Backoff:
    """The last of `count` failures in a row."""

    code: str
    message: str
    count: int
    retry_at: float
    fatal: bool = False  # waiting will not mend it
    at: float = 0.0


@dataclass(frozen=True)
class Refusal:
    """The last of the callers who recently got no address for one reason."""

    detail: str
    at: float
    count: int = 1

    def is_recent(self, now: float) -> bool:
        return now < self.at + REFUSAL_MEMORY


@dataclass(frozen=True)
class Shortage:
    subnet: str
    prefixes: bool
    refused: int  # the fewest blocks that EC2 could not give
    until: float


@dataclass(frozen=True)
class PoolState:
    """What belongs to one pool alone. Its ENIs, blocks and leases are the node's: see NodeState.pool_of()."""

    demand: Demand = field(default_factory=Demand)
    waiting: Mapping[str, Waiter] = field(default_factory=dict)  # by owner
    refusals: Mapping[str, Refusal] = field(default_factory=dict)  # by reason
    backoffs: Mapping[str, Backoff] = field(default_factory=dict)  # of its creations
    surplus_since: float | None = None
    surplus_is_due: bool = False  # it has lasted long enough, and stays due until all of it has gone back
    tag_keys: tuple[str, ...] = ()  # those that the settings give its ENIs, or gave to one that still has them
    idle_since: float | None = None  # a named pool has ENIs, and nobody has used them since
    wants_place: bool = False  # a caller waits, and only a further ENI would serve it


_UNUSED_POOL = PoolState()


@dataclass(frozen=True)
class NodeState:
    identity: Identity
    boot_id: str = ""
    limits: Limits | None = None
    drained: bool = False
    mtu: int = 0  # of the ENIs, and so of new containers
    enis: Mapping[str, Eni] = field(default_factory=dict)
    blocks: Mapping[str, Block] = field(default_factory=dict)
    leases: Mapping[str, Lease] = field(default_factory=dict)  # by main address
    cooling: Mapping[str, float] = field(default_factory=dict)  # address to the time of its release
    chosen: Mapping[str, float] = field(default_factory=dict)  # the addresses that containers chose, and when last used
    custody: Mapping[str, Custody] = field(default_factory=dict)  # of the reserved addresses that were asked for here
    remnants: tuple[str, ...] = ()  # until the first read, the blocks that the kernel has from a store that was lost
    pools: Mapping[str, PoolState] = field(default_factory=dict)  # by name; one that has had no use may be missing
    subnets: Mapping[str, Subnet] = field(default_factory=dict)
    jobs: tuple[Job, ...] = ()  # the calls that are under way, the oldest first
    pending_assignments: tuple[PendingAssignment, ...] = ()
    # Each may have made an ENI that nothing else knows of, so it is sent again, with its token, until it is answered.
    creations: tuple[Create, ...] = ()
    backoffs: Mapping[str, Backoff] = field(default_factory=dict)  # calls/backoff.py has the keys
    shortages: tuple[Shortage, ...] = ()
    read_at: float = 0.0
    read_wanted: bool = True
    subnets_read_at: float = 0.0
    subnets_wanted: bool = True
    searched_at: float = 0.0  # when a read of the subnets last looked for vacant blocks
    calls: Mapping[str, int] = field(default_factory=dict)  # by "action" and "action code"
    originals: Mapping[str, str] = field(default_factory=dict)  # host settings as we found them
    unanswered_at: float = 0.0  # a creation that may have made an ENI was given up, so reads search by tag
    link_prefix: str = ""  # of new pods' links, if they are named as aws-node names them
    adopted_prefix: str = ""  # the one that aws-node used, on a node that was taken over
    has_open_metadata: bool = False  # as aws-node left it, on a node that had no pool before
    throttled_at: float = 0.0  # when EC2 last throttled a call
    throttles: int = 0  # of any action, since the last write that succeeded
    clock: tuple[str, float] = ("", 0.0)  # a boot's id, and when it began by the clock that all times here follow
    ip_families: tuple[str, ...] = (IPV4,)  # those of new leases, as the settings last said
    ipv6_takes_slot: bool = False  # EC2 has shown that a /80 leaves room for one IPv4 block less

    @cached_property
    def holders(self) -> Mapping[str, Lease]:
        """The leases by each of their addresses."""
        return {address: lease for lease in self.leases.values() for address in lease.addresses}

    @cached_property
    def leased_within(self) -> Mapping[str, list[str]]:
        """The leased addresses, by the CIDR of each block that they could be in."""
        found: dict[str, list[str]] = {}
        for address in self.holders:
            for cidr in enclosing(address):
                found.setdefault(cidr, []).append(address)
        return found

    @cached_property
    def families(self) -> tuple[str, ...]:
        """Those that the node works with. IPv6 stays among them until the last of it has gone back."""
        has_ipv6 = (
            IPV6 in self.ip_families
            or any(":" in "".join(keys) for keys in (self.blocks, self.holders, self.cooling))
            or any(pending.ipv6 for pending in self.pending_assignments)
            or any(step.ipv6 for step in self.creations)
            or any(isinstance(step, AssignIpv6) for step in self.running)
        )
        return (IPV4, IPV6) if has_ipv6 else (IPV4,)

    @property
    def running(self) -> list[Step]:
        return [job.step for job in self.jobs]

    @property
    def primary(self) -> Eni | None:
        return next((eni for eni in self.enis.values() if eni.role == "primary"), None)

    def lease_of(self, owner: Owner) -> Lease | None:
        for lease in self.leases.values():
            if lease.owner.name == owner.name and lease.owner == owner:  # the first test is only the faster
                return lease
        return None

    def pool(self, name: str) -> PoolState:
        return self.pools.get(name, _UNUSED_POOL)

    def pool_of(self, address: str) -> str:
        """That of its ENI. An address that is on none counts for the default pool."""
        block = self.block_of(address)
        return self.enis[block.eni].pool if block else DEFAULT_POOL

    def is_in_other_pool(self, address: str, pool: str) -> bool:
        """Now. What another pool has given back to EC2, or has lost, is anybody's."""
        block = self.block_of(address)
        return block is not None and block.exists and self.enis[block.eni].pool != pool

    @property
    def waiters(self) -> list[Waiter]:
        """Those of all pools."""
        return [waiter for pool in self.pools.values() for waiter in pool.waiting.values()]

    def block_of(self, address: str) -> Block | None:
        found = [self.blocks[cidr] for cidr in enclosing(address) if cidr in self.blocks]
        return max(found, key=lambda block: block.precedence, default=None)

    def has_lost(self, address: str) -> bool:
        """Whether it is a reserved address that another node has taken, so that nothing may lead to it here."""
        return address in self.custody and self.custody[address].state == "lost"

    def is_cut_off(self, lease: Lease) -> bool:
        """A container that has lost its reserved address must not go on under the node's, or under its IPv6 one."""
        return lease.is_container and any(map(self.has_lost, lease.addresses))

    def is_whole(self, block: Block) -> bool:
        """Whether it exists, and no block of the other size has taken over one of its addresses."""
        others = (self.blocks[cidr] for cidr in other_sizes(block.cidr) if cidr in self.blocks)
        return block.exists and not any(other.precedence > block.precedence for other in others)

    def leased_from(self, block: Block) -> list[str]:
        return [address for address in self.leased_within.get(block.cidr, ()) if self.block_of(address) == block]

    def blocks_on(self, eni_id: str) -> list[Block]:
        return [block for block in self.blocks.values() if block.eni == eni_id]

    def pending_on(self, eni_id: str) -> list[PendingAssignment]:
        return [pending for pending in self.pending_assignments if pending.eni == eni_id]

    def is_leased(self, block: Block) -> bool:
        """While a block may exist, any lease within it counts, since returning the block would cut that lease off."""
        if not block.exists:
            return bool(self.leased_from(block))
        return block.cidr in self.leased_within

    def is_leaving(self, block: Block) -> bool:
        return block.leaving or self.enis[block.eni].leaving

    def is_settled(self, block: Block) -> bool:
        """Whether EC2 and the kernel both have it, and it is to stay."""
        is_attached = self.enis[block.eni].state == "attached"
        return block.state == "held" and block.configured and is_attached and not self.is_leaving(block)

    def foreign_blocks(self, eni: Eni) -> list[str]:
        """Those that the last read showed."""
        return [cidr for cidr, listed in eni.foreign_blocks.items() if listed == self.read_at]

    def has_leases_on(self, eni_id: str) -> bool:
        return any(self.is_leased(block) for block in self.blocks_on(eni_id))

    def is_pinned(self, eni: Eni) -> bool:
        """Whether somebody depends on this very ENI."""
        return bool(eni.elastic) or self.has_leases_on(eni.id)

    def with_pool(self, name: str, **changes: Any) -> NodeState:
        return replace(self, pools={**self.pools, name: replace(self.pool(name), **changes)})

    def with_every_pool(self, **changes: Any) -> NodeState:
        return replace(self, pools={name: replace(pool, **changes) for name, pool in self.pools.items()})

    def with_subnet(self, subnet_id: str, **changes: Any) -> NodeState:
        if subnet_id not in self.subnets:
            return self
        return replace(self, subnets={**self.subnets, subnet_id: replace(self.subnets[subnet_id], **changes)})

    def with_eni(self, eni_id: str, **changes: Any) -> NodeState:
        return replace(self, enis={**self.enis, eni_id: replace(self.enis[eni_id], **changes)})

    def without_elastic(self, addresses: Collection[str]) -> NodeState:
        """As if no read had shown an Elastic IP on these."""
        node = self
        for eni in self.enis.values():
            if eni.elastic or eni.was_elastic:
                elastic = tuple(each for each in eni.elastic if each not in addresses)
                was_elastic = tuple(each for each in eni.was_elastic if each not in addresses)
                node = node.with_eni(eni.id, elastic=elastic, was_elastic=was_elastic)
        return node

    def with_blocks(self, blocks: Iterable[Block]) -> NodeState:
        return replace(self, blocks={**self.blocks, **{block.cidr: block for block in blocks}})


def without(mapping: Mapping[str, _Value], *keys: str) -> Mapping[str, _Value]:
    """The same object if it has none of the keys, so that the store sees no change."""
    if not any(key in mapping for key in keys):
        return mapping
    rest = dict(mapping)
    for key in keys:
        rest.pop(key, None)
    return rest
