"""The pool's metrics, in the text format of Prometheus.

prometheus_client would add a wheel and several megabytes to the resident agent for these few lines of text.
"""

from __future__ import annotations

import json
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..ip_addresses import FAMILIES
from ..pool.health import problems, status_report
from ..pool.model import NodeState
from ..pool.planning import placement
from ..pool.settings import Settings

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
    found = status_report.report(node, settings, now)
    counts = dict(found["counts"])
    capacity = counts.pop("capacity")
    calls, errors = _ec2_calls(node)
    used = {eni.subnet for eni in node.enis.values() if eni.is_ours and eni.exists}
    headroom = [({"subnet": subnet.id}, subnet.free) for subnet in node.subnets.values() if subnet.id in used]
    present = Counter(each.cause for each in problems.problems(placement.take_snapshot(node, settings, now)))
    present["firewall_blocks"] = blockages
    causes = [({"cause": cause, "remedy": remedy}, present[cause]) for cause, remedy in problems.REMEDIES.items()]
    in_use = Counter(family for lease in node.leases.values() for family in lease.families)
    by_family = [({"family": family}, in_use[family]) for family in FAMILIES]
    lines = [
        *_family(
            "addresses", "gauge", "Addresses by state.", [({"state": key}, value) for key, value in counts.items()]
        ),
        *_family("eni_addresses", "gauge", "Addresses by ENI and state.", _by_eni(found["enis"])),
        *_family("leased_addresses", "gauge", "Leased addresses by IP family.", by_family),
        *_family("ipv6_prefixes", "gauge", "The /80s that the pool holds.", [({}, len(found["ipv6_prefixes"]))]),
        *_family("capacity_addresses", "gauge", "The most addresses that the node can hold.", [({}, capacity)]),
        *_family("drained", "gauge", "1 if the node is drained.", [({}, int(node.drained))]),
        *_family("problems", "gauge", "Problems that vpcnet status lists.", [({}, len(found["problems"]) + blockages)]),
        *_family("problems_by_cause", "gauge", "The same problems, by cause.", causes),
        *_family("ec2_calls_total", "counter", "EC2 calls.", calls),
        *_family("ec2_errors_total", "counter", "EC2 calls that failed.", errors),
        *_family("subnet_free_addresses", "gauge", "Free addresses in the node's subnets, as last read.", headroom),
        *_family("updated_timestamp_seconds", "gauge", "When these figures were taken.", [({}, round(now))]),
        *add_metrics.lines(),
    ]
    return "\n".join(lines) + "\n"


def _by_eni(enis: Iterable[Mapping[str, Any]]) -> Iterator[_Sample]:
    for eni in enis:
        if eni["role"] == "foreign":
            continue
        labels = {"eni": eni["id"], "network_card": eni["network_card"], "device": eni["device"]}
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
