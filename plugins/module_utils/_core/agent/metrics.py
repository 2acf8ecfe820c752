"""The pool's metrics, in the text format of Prometheus.

prometheus_client would add a wheel and several megabytes to the resident agent for these few lines of text.
"""

from __future__ import annotations

import json
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..ip_addresses import FAMILIES
from ..pool.health import problems, reserved, status_report
from ..pool.model import NodeState
from ..pool.settings import Settings
from ..pool.snapshot import PoolSnapshot
from ..pool.snapshots import take_snapshots
from ..pool.tags import DEFAULT_POOL

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, float("inf"))
_RESULTS = ("ok", "error", "at_capacity", "cooling", "in_flight", "subnet_exhausted", "no_free_prefix", "empty")

_Sample = tuple[Mapping[str, object], float]


class AddMetrics:
    """The counts and times of ADD calls, which only the running agent knows."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # increase() misses the step with which a series first appears, so each result starts at 0.
        self._results: Counter[str] = Counter(dict.fromkeys(_RESULTS, 0))
        self._buckets: Counter[float] = Counter()
        self._seconds = 0.0
        self._waits = 0

    def count_add(self, result: str, seconds: float, *, waited: bool) -> None:
        with self._lock:
            self._results[result] += 1
            self._buckets.update(bound for bound in _BUCKETS if seconds <= bound)
            self._seconds += seconds
            self._waits += waited

    def lines(self) -> list[str]:
        with self._lock:
            results = [({"result": result}, count) for result, count in sorted(self._results.items())]
            buckets = [({"le": str(bound).replace("inf", "+Inf")}, self._buckets[bound]) for bound in _BUCKETS]
            return [
                *_family("adds_total", "counter", "ADD calls by result.", results),
                *_family("add_waits_total", "counter", "ADD calls that found nothing ready.", [({}, self._waits)]),
                *_family("add_seconds", "histogram", "Time that the agent spent on an ADD.", []),
                *_samples("add_seconds_bucket", buckets),
                *_samples("add_seconds_sum", [({}, self._seconds)]),
                *_samples("add_seconds_count", [({}, sum(self._results.values()))]),
            ]


def render(node: NodeState, settings: Settings, add_metrics: AddMetrics, now: float, blockages: int = 0) -> str:
    """`blockages` counts the chains of other people's firewalls that drop containers' traffic."""
    snapshots = list(take_snapshots(node, settings, now).values())
    found = status_report.of_pools(snapshots)
    calls, errors = _ec2_calls(node)
    used = {eni.subnet for eni in node.enis.values() if eni.is_ours and eni.exists}
    headroom = [({"subnet": subnet.id}, subnet.free) for subnet in node.subnets.values() if subnet.id in used]
    prefixes = [({"pool": each.name}, len(each.ipv6.blocks)) for each in snapshots]
    # A removed pool has no room by design, and must not look nearly full.
    capacities = [({"pool": each.name}, each.counts.capacity) for each in snapshots if not each.is_removed]

    def by_pool(name: str, meaning: str, samples: Iterable[_Sample]) -> Iterator[str]:
        """A label would end every series of a node that has only the default pool, and spoil queries that join them."""
        return _family(name, "gauge", meaning, samples if len(snapshots) > 1 else _without_pool(samples))

    lines = [
        *by_pool("addresses", "Addresses by state.", _by_state(found["pools"])),
        *by_pool("eni_addresses", "Addresses by ENI and state.", _by_eni(found["enis"])),
        *by_pool("leased_addresses", "Leased addresses by IP family.", _by_family(snapshots)),
        *by_pool("ipv6_prefixes", "The /80s that the pool holds.", prefixes),
        *by_pool("capacity_addresses", "The most addresses that the pool can hold.", capacities),
        *_family("drained", "gauge", "1 if the node is drained.", [({}, int(node.drained))]),
        *_family("problems", "gauge", "Problems that vpcnet status lists.", [({}, len(found["problems"]) + blockages)]),
        *by_pool("problems_by_cause", "The same problems, by cause.", _by_cause(snapshots, blockages)),
        *_family("ec2_calls_total", "counter", "EC2 calls.", calls),
        *_family("ec2_errors_total", "counter", "EC2 calls that failed.", errors),
        *_family("subnet_free_addresses", "gauge", "Free addresses in the node's subnets, as last read.", headroom),
        *_family("updated_timestamp_seconds", "gauge", "When these figures were taken.", [({}, round(now))]),
        *add_metrics.lines(),
    ]
    if reserved.is_in_use(node, settings):
        states = Counter(each["state"] for each in found["reserved"])
        samples = [({"state": state}, states[state]) for state in reserved.STATES]
        lines += _family("reserved_addresses", "gauge", "Reserved addresses by their state on this node.", samples)
    return "\n".join(lines) + "\n"


def _without_pool(samples: Iterable[_Sample]) -> Iterator[_Sample]:
    for labels, value in samples:
        yield {key: label for key, label in labels.items() if key != "pool"}, value


def _by_state(pools: Mapping[str, Mapping[str, Any]]) -> Iterator[_Sample]:
    for name, pool in pools.items():
        for state, count in pool["counts"].items():
            if state != "capacity":
                yield {"pool": name, "state": state}, count


def _by_family(snapshots: Sequence[PoolSnapshot]) -> Iterator[_Sample]:
    for snapshot in snapshots:
        in_use = Counter(family for lease in snapshot.leases.values() for family in lease.families)
        for family in FAMILIES:
            yield {"pool": snapshot.name, "family": family}, in_use[family]


def _by_cause(snapshots: Sequence[PoolSnapshot], blockages: int) -> Iterator[_Sample]:
    """A problem of the whole node counts once, for the default pool."""
    present = Counter((each.pool or DEFAULT_POOL, each.cause) for each in problems.of_node(snapshots))
    present[DEFAULT_POOL, "firewall_blocks"] = blockages
    has_reserved = reserved.is_in_use(snapshots[0].node, snapshots[0].settings)
    remedies = {**problems.REMEDIES, **(reserved.REMEDIES if has_reserved else {})}
    for snapshot in snapshots:
        for cause, remedy in remedies.items():
            yield {"pool": snapshot.name, "cause": cause, "remedy": remedy}, present[snapshot.name, cause]


def _by_eni(enis: Iterable[Mapping[str, Any]]) -> Iterator[_Sample]:
    for eni in enis:
        if eni["role"] == "foreign":
            continue
        labels = {"pool": eni["pool"], "eni": eni["id"], "network_card": eni["network_card"], "device": eni["device"]}
        for state in ("leased", "cooling", "ready"):
            yield {**labels, "state": state}, eni[state]


def _ec2_calls(node: NodeState) -> tuple[list[_Sample], list[_Sample]]:
    """All calls by action, and those that failed by action and code."""
    calls: list[_Sample] = []
    errors: list[_Sample] = []
    for key, count in sorted(node.calls.items()):
        action, has_code, code = key.partition(" ")
        if has_code:
            errors.append(({"action": action, "code": code}, count))
        else:
            calls.append(({"action": action}, count))
    return calls, errors


def _family(name: str, kind: str, meaning: str, samples: Iterable[_Sample]) -> Iterator[str]:
    yield f"# HELP vpcnet_{name} {meaning}"
    yield f"# TYPE vpcnet_{name} {kind}"
    yield from _samples(name, samples)


def _samples(name: str, samples: Iterable[_Sample]) -> Iterator[str]:
    for labels, value in samples:
        pairs = ",".join(f"{key}={json.dumps(str(label))}" for key, label in labels.items())
        selector = "{" + pairs + "}" if pairs else ""
        yield f"vpcnet_{name}{selector} {value}"
