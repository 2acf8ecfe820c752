"""The recorded decisions of upstream's pool and aws-node's published tables, through our planner."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.addresses import members
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import (
    Block,
    Lease,
    LeaseRequest,
    Owner,
    PendingAssignment,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import sizing, targets
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning.dry_run import new_node_pool, predict_run
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import OPTIONS, parse
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.snapshots import take_snapshot
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Assign, Limits

pytestmark = pytest.mark.conformance
NOW = 1_000_000.0


def pytest_generate_tests(metafunc):
    name = {"decision": "pool_decisions.jsonl", "row": "target_tables.jsonl"}
    for argument in set(name) & set(metafunc.fixturenames):
        path = Path(metafunc.config.getoption("--cases")) / name[argument]
        lines = path.read_text(encoding="utf-8-sig").splitlines() if path.exists() else []
        cases = [pytest.param(json.loads(line), id=f"line{n}") for n, line in enumerate(lines, 1) if line.strip()]
        metafunc.parametrize(argument, cases)


def settings_of(case):
    return parse({name: value for name, value in case.items() if name in OPTIONS})


def pool_of(case):
    size = 16 if case["mode"] == "prefix" else 1
    pool = new_node_pool(Limits(1, case["capacity"] // size, (1,), True))
    blocks, leases, cooling = [], {}, {}
    states = case["blocks"] + [None] * (case["pending_delete"] // size)
    for number, state in enumerate(states):
        cidr = f"10.{number >> 8}.{number & 255}.0/{28 if size > 1 else 32}"
        blocks.append(Block(cidr, pool.primary.id, configured=True, leaving=state is None))
        leased, cool = state[:2] if state else (0, 0)
        leases.update((each, Lease("named", Owner(each), (each,), 0)) for each in members(blocks[-1].cidr)[:leased])
        cooling.update(dict.fromkeys(members(blocks[-1].cidr)[leased : leased + cool], NOW))
    pending_assignments = (
        (PendingAssignment(pool.primary.id, case["pending_create"] // size, size > 1, NOW),)
        if case["pending_create"]
        else ()
    )
    return replace(
        pool.with_blocks(blocks),
        leases=leases,
        cooling=cooling,
        pending_assignments=pending_assignments,
        drained=case["draining"],
    )


def test_decision(decision):
    pool, settings = pool_of(decision), settings_of(decision)
    snapshot = take_snapshot(pool, settings, NOW)
    step = next(sizing.steps(snapshot, targets.need(snapshot)), None)
    if step is None:
        found = {"action": "none", "blocks": 0}
    elif isinstance(step, Assign):
        found = {"action": "create", "blocks": step.count}
    else:
        found = {"action": "delete", "blocks": len(step.cidrs)}
    try:
        leasing.lease(pool, settings, LeaseRequest("named", Owner("new")), NOW)
        found["assign"] = "ok"
    except NoAddress as refusal:
        found["assign"] = refusal.reason
    assert found == decision["expected"]


@pytest.fixture(scope="module")
def limits_of():
    from moto.ec2.models.instance_types import INSTANCE_TYPES

    def look_up(name):
        network = INSTANCE_TYPES[name]["NetworkInfo"]
        cards = tuple(card["MaximumNetworkInterfaces"] for card in network["NetworkCards"])
        return Limits(network["MaximumNetworkInterfaces"], network["Ipv4AddressesPerInterface"] - 1, cards, True)

    return look_up


def test_table_row(row, limits_of):
    settings = settings_of(row)
    pool = predict_run(new_node_pool(limits_of(row["instance_type"])), settings, NOW)[0]
    for number in range(row["leases"]):
        wanted, now = LeaseRequest("named", Owner(f"c{number}")), NOW + 10 * (number + 1)
        if not take_snapshot(pool, settings, now).ready:
            pool = predict_run(leasing.wait(pool, settings, wanted, now, now + 5), settings, now)[0]
        pool = predict_run(leasing.lease(pool, settings, wanted, now)[0], settings, now)[0]
    snapshot = take_snapshot(pool, settings, NOW)
    per_eni = sorted((sum(block.eni == eni.id for block in snapshot.blocks) for eni in snapshot.enis), reverse=True)
    assert {"enis": len(snapshot.enis), "blocks_per_eni": per_eni, "ready": snapshot.counts.ready} == row["expected"]
