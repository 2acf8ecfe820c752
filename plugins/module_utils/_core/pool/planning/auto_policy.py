"""The auto policy: a reserve sized from the node's own recent starts.

docs/explanation/auto-policy.md gives the rule in words.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

# An assignment takes about a second, and may have to wait for the one before it.
BURST_SECONDS = 3
# Starts that are no further apart than this belong to one batch.
BATCH_GAP = 5.0
# While starts are closer together than this, more of them are on their way.
ARRIVAL_GAP = 0.06
MEMORY = 6 * 3600.0

# So many starts within BURST_SECONDS are a burst.
_BURST = 4
_FLOOR_IN_A_BURST = 8
_MIN_FLOOR, _MAX_FLOOR = 3, 20
# A step lasts twelve seconds at the pace of the moment, twice the time that a new ENI takes.
_BURSTS_IN_STEP, _MIN_STEP, _MAX_STEP = 4, 5, 24
# So many above the level are no surplus. Otherwise a slow load would pay a call for most containers that end.
_SLACK = 2
# A surplus is worth a call to EC2 once it has cost this many address-seconds.
_CALL_COST = 3600.0
_DELAYS = (120.0, 1800.0)
_DELAYS_IN_LOW_SUBNET = (60.0, 60.0)
# A node may hold one in so many of its subnets' free addresses.
_SUBNET_SHARE = 10
_LARGE_BATCH = 6
# A node that may hold fewer idle addresses attaches no ENI early.
_LEAST_FOR_EARLY_ENI = 8
# The next batch may be several times larger. But past the limit, new ENIs come in time while it runs.
_BATCHES_OF_ROOM, _MAX_ROOM = 4, 48
# An empty ENI costs one address; removing it and adding it again costs five calls.
_ROOMS_KEPT, _SLOTS_KEPT = 2, 6
_RECORDS_KEPT = 4
_QUIET_AFTER = 1800.0

_Records = tuple[tuple[float, int], ...]  # when and how many: the largest first, and each younger than the one before


@dataclass(frozen=True)
class Demand:
    """What the node remembers of its container starts. It is written with every lease, so its size is bounded."""

    last_start: float = 0.0
    seconds: tuple[int, ...] = ()  # starts in the second of the last start, and in the seconds before it
    batch: int = 0  # starts in the last batch
    bursts: _Records = ()
    batches: _Records = ()


@dataclass(frozen=True)
class Reserve:
    """In addresses: below `floor` ready, fill to `level`; after a delay above `ceiling`, return to `level`."""

    floor: int
    level: int
    ceiling: int
    room: int  # attach the next ENI when ready addresses and empty slots make fewer
    keep_slots: int  # keep an empty ENI unless this many are empty elsewhere
    reason: str
    pace: int  # the starts of the last BURST_SECONDS, while a batch runs
    delays: tuple[float, float] = _DELAYS  # the shortest and the longest

    def delay(self, surplus: int) -> float:
        return min(max(_CALL_COST / max(1, surplus), self.delays[0]), self.delays[1])


def note_start(demand: Demand, now: float) -> Demand:
    seconds = _seconds(demand, now)
    seconds = (seconds[0] + 1, *seconds[1:])
    batch = _running_batch(demand, now) + 1
    return Demand(now, seconds, batch, _note(demand.bursts, sum(seconds), now), _note(demand.batches, batch, now))


def aim(demand: Demand, now: float, eni_size: int) -> Reserve:
    """The reserve that recent starts call for, before any limit is applied. An ENI holds `eni_size` addresses."""
    burst, batch = _largest(demand.bursts, now), _largest(demand.batches, now)
    pace = sum(demand.seconds) if _running_batch(demand, now) else 0
    floor = min(max(burst // 2 + 2, _MIN_FLOOR), _MAX_FLOOR)
    level = floor + min(max(_BURSTS_IN_STEP * pace, _MIN_STEP), _MAX_STEP)
    if pace >= _BURST:  # the first seconds of a burst show only a part of its pace
        floor = max(floor, min(pace + 1, _FLOOR_IN_A_BURST))
    room = min(_BATCHES_OF_ROOM * batch, _MAX_ROOM) if batch >= _LARGE_BATCH else 0
    # No more than the primary ENI has beside the reserve, so that a node without containers ends up with that alone.
    keep = max(_ROOMS_KEPT * room, min(_SLOTS_KEPT, eni_size - level - _SLACK))
    return Reserve(floor, level, level + _SLACK, room, keep, _reason(burst, batch), pace)


def limit_to_cap(wanted: Reserve, cap: int, extra_enis: int, block_size: int) -> Reserve:
    most = ready_under(cap, extra_enis)
    # Whether to have a spare ENI must not depend on the ENIs there are, or it would come and go for ever.
    if cap < _LEAST_FOR_EARLY_ENI:
        wanted = replace(wanted, room=0, keep_slots=0)
    # One more block on top of the floor must still fit.
    wanted = replace(wanted, floor=min(wanted.floor, max(1, most - block_size + 1)))
    return _at_most(wanted, most, f"max_idle_addresses is {cap}")


def ready_under(cap: int, extra_enis: int) -> int:
    """The own address of an extra ENI is idle too, but never takes the place of the last ready one."""
    return max(cap - extra_enis, min(cap, 1))


def limit_to_subnet(wanted: Reserve, headroom: int) -> Reserve:
    """`headroom` is what the subnets have free plus what this node holds idle, so returning some does not change it."""
    share = max(1, headroom // _SUBNET_SHARE)
    if share < wanted.level:
        wanted = replace(wanted, delays=_DELAYS_IN_LOW_SUBNET)
    if share < _LEAST_FOR_EARLY_ENI:
        wanted = replace(wanted, room=0, keep_slots=0)
    return _at_most(wanted, share, "the subnet is running low")


def is_bursting(demand: Demand, now: float) -> bool:
    return sum(_seconds(demand, now)) >= _BURST


def are_arriving(demand: Demand, now: float) -> bool:
    return demand.batch > 1 and _is_within(demand.last_start, ARRIVAL_GAP, now)


def expects_refill(demand: Demand, now: float, supply: int) -> bool:
    """Whether a batch has just begun that may soon take the pool below its floor."""
    return 2 <= demand.batch <= _MAX_FLOOR and _is_within(demand.last_start, 1, now) and supply <= _MAX_FLOOR


def last_burst(demand: Demand, now: float) -> float:
    return max((at for at, size in demand.bursts if size >= _BURST and _is_within(at, MEMORY, now)), default=0.0)


def is_busy(demand: Demand, now: float) -> bool:
    return _is_within(demand.last_start, _QUIET_AFTER, now)


def next_change(demand: Demand, now: float) -> float | None:
    """When the passing of time alone will next change the reserve."""
    moments = [demand.last_start + BATCH_GAP, demand.last_start + _QUIET_AFTER]
    moments += [at + MEMORY for at, size in demand.bursts + demand.batches]
    return min((moment for moment in moments if moment > now), default=None)


def _at_most(wanted: Reserve, most: int, why: str) -> Reserve:
    wanted = replace(wanted, ceiling=min(wanted.ceiling, most), pace=min(wanted.pace, max(0, most - wanted.level)))
    if most >= wanted.level:
        return wanted
    floor = min(wanted.floor, most, max(1, 2 * most // 3))
    return replace(wanted, floor=floor, level=most, reason=f"{why}; {wanted.reason}")


def _reason(burst: int, batch: int) -> str:
    period = f"in the last {MEMORY / 3600:.0f} hours"
    if not burst:
        return f"no container started {period}"
    if batch < 2:
        return f"containers started one at a time {period}"
    return f"{period}, up to {burst} started within {BURST_SECONDS} s and up to {batch} in one batch"


def _seconds(demand: Demand, now: float) -> tuple[int, ...]:
    passed = min(BURST_SECONDS, abs(int(now) - int(demand.last_start)))
    return ((0,) * passed + demand.seconds + (0,) * BURST_SECONDS)[:BURST_SECONDS]


def _running_batch(demand: Demand, now: float) -> int:
    return demand.batch if _is_within(demand.last_start, BATCH_GAP, now) else 0


def _note(records: _Records, size: int, now: float) -> _Records:
    larger = [(at, other) for at, other in records if other > size and _is_within(at, MEMORY, now)]
    return (*larger[: _RECORDS_KEPT - 1], (now, size))


def _largest(records: _Records, now: float) -> int:
    return next((size for at, size in records if _is_within(at, MEMORY, now)), 0)


def _is_within(at: float, seconds: float, now: float) -> bool:
    """In either direction, so that what was noted while the clock was far ahead is forgotten too."""
    return at - seconds < now < at + seconds
