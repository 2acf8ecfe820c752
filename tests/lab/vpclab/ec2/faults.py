"""Which calls go wrong, and how."""

import random
import threading
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from .interface import next_version

# The caller name of a test's own client: its calls are neither counted nor disturbed.
TEST = "test"

# The action name of requests to the metadata service.
METADATA = "Metadata"

READS = "DescribeNetworkInterfaces,DescribeInstances"
WRITES = "Assign*,Unassign*,Create*,Delete*,Attach*,Detach*,Modify*,*ssociateAddress,AllocateAddress,Release*"

# The burst and the rate of the token buckets that are in force without any fault.
RATE_LIMITS = {
    "CreateSubnetCidrReservation": (5, 1),
    "DeleteSubnetCidrReservation": (5, 1),
    "AssociateAddress": (50, 5),
}

# Kind -> the actions it applies to unless told otherwise, in the order that a call meets them.
KINDS = {
    "latency": "*",
    "hang": "*",
    "throttle": "*",
    "error": "*",
    "lost-reply": WRITES,
    "stale": f"{READS},DescribeAddresses",
    "partial": READS,
    "stale-metadata": METADATA,
    "slow-detach": "DetachNetworkInterface",
    "slow-hotplug": "AttachNetworkInterface",
}


@dataclass(frozen=True)
class Target:
    """What a call acts on. `tags` is None if it names no ENI or attachment, and empty if that one is gone."""

    eni: str | None = None
    subnet: str | None = None
    tags: dict | None = None


@dataclass(frozen=True)
class Fault:
    """docs/testing.md explains the fields."""

    kind: str
    action: str | None = None
    node: str | None = None
    eni: str | None = None
    subnet: str | None = None
    untagged: str | None = None
    count: int | None = None
    skip: int = 0
    duration: float | None = None
    probability: float = 1.0
    seed: int = 0
    code: str = "InternalError"
    message: str | None = None
    cause: str | None = None
    status: int | None = None
    rate: float | None = None
    burst: float | None = None
    seconds: float | None = None
    when: str = "before"
    drop: bool = False
    omit: tuple = ()

    def __post_init__(self):
        if self.kind not in KINDS:
            raise ValueError(f"unknown fault {self.kind!r}: choose from {', '.join(KINDS)}")
        if self.kind in ("latency", "slow-detach") and self.seconds is None:
            raise ValueError(f"the {self.kind} fault needs seconds")
        if self.when not in ("before", "after"):
            raise ValueError("when must be before or after")
        if not 0 <= self.probability <= 1:
            raise ValueError("probability must be from 0 to 1")

    def covers(self, action, caller, target):
        patterns = (self.action or KINDS[self.kind]).split(",")
        if caller == TEST or self.node not in (None, caller):
            return False
        if self.eni not in (None, target.eni) or self.subnet not in (None, target.subnet):
            return False
        if self.untagged and (target.tags is None or target.tags.keys() & self.untagged.split(",")):
            return False
        if action == METADATA:
            return METADATA in patterns
        return any(fnmatchcase(action, pattern) for pattern in patterns)


@dataclass
class Armed:
    """A fault in force, with what it has done so far."""

    fault: Fault
    since: float
    version: int = field(default_factory=next_version)
    cleared: threading.Event = field(default_factory=threading.Event)
    seen: int = 0
    fired: int = 0
    buckets: dict = field(default_factory=dict)

    def __post_init__(self):
        self.chance = random.Random(self.fault.seed)

    def fires(self, action, caller, target, now):
        fault = self.fault
        expired = fault.duration is not None and now >= self.since + fault.duration
        if expired or self.fired == fault.count or not fault.covers(action, caller, target):
            return False
        self.seen += 1
        if self.seen <= fault.skip or self.chance.random() >= fault.probability:
            return False
        if fault.rate is not None and self._take_token(action, now):
            return False
        self.fired += 1
        return True

    def _take_token(self, action, now):
        """Like EC2, keep one bucket for each action, shared by all callers."""
        size = self.fault.burst or max(1, self.fault.rate)
        tokens, then = self.buckets.get(action, (size, now))
        tokens = min(size, tokens + (now - then) * self.fault.rate)
        granted = tokens >= 1
        self.buckets[action] = (tokens - granted, now)
        return granted


class Faults:
    def __init__(self, clock):
        self._clock = clock
        self._armed = []
        self._limits = [
            Armed(Fault("throttle", action, burst=burst, rate=rate), clock())
            for action, (burst, rate) in RATE_LIMITS.items()
        ]

    def add(self, fault):
        self._armed.append(Armed(fault, self._clock()))

    def clear(self):
        for armed in self._armed:
            armed.cleared.set()
        self._armed = []

    def draw(self, action, caller, target):
        """Return kind -> fault for one call. A refused call uses up no fault of a later kind."""
        now, drawn = self._clock(), {}
        for kind in KINDS:
            of_kind = (armed for armed in self._armed + self._limits if armed.fault.kind == kind)
            if fired := next((armed for armed in of_kind if armed.fires(action, caller, target, now)), None):
                drawn[kind] = fired
                if kind in ("throttle", "error"):
                    break
        return drawn
