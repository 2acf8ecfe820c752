"""A reserved address with an Elastic IP goes from one node to another, which has been at rest."""

import itertools
import time
from statistics import median

from integration.reserved_addresses import as_pod, elastic_ip, reserved

from .containers import PAUSE, nodes, take_turns, wait_for_rest
from .figures import Figure

OWNER, RUNS, LIMIT = "shop/db-0", 3, 5
# The settings, and the other containers on each node. Eight leave an m5.large's ENI only the slot that is kept empty.
CASES = {
    "": ({}, 1),
    " in prefix mode": ({"mode": "prefix"}, 1),
    " to a full ENI": ({"max_eni": 1, "warm_ip_target": 9}, 8),
}

_uids = itertools.count()


def moves(options):
    for case, (settings, neighbours) in CASES.items():
        with nodes(2, "m5.large", **settings) as (holder, other):
            lab = holder.lab
            address, public = reserved(lab), elastic_ip(lab)
            entry = {"address": address, "owner": OWNER, "elastic_ip": public.allocation_id}
            for is_dead, what in ((False, "An orderly move"), (True, "A take from a dead node")):
                for node in (holder, other):
                    node.add_policies("elastic-ip")
                    node.call("warm_pool", settings | {"reserved_addresses": [entry | {"allow_reassignment": is_dead}]})
                lab.use_cold_fill_delays()
                times = []
                for _run in range(RUNS):
                    times.append(_move(holder, other, public, neighbours, is_dead))
                    holder, other = other, holder
                yield Figure(f"{what}{case}: from the start to traffic, s", median(times), at_most=LIMIT)


def ordinary_starts(options):
    settings = {"minimum_ip_target": 60, "cooldown": 0}
    with nodes(2, **settings) as (plain, reserving):
        entries = [{"address": f"10.0.14.{host}", "owner": f"shop/db-{host}"} for host in range(200)]
        reserving.module("warm_pool", settings | {"reserved_addresses": entries})
        for node in (plain, reserving):
            _start(node)
            wait_for_rest(node)
        times = take_turns([reserving, plain], rounds=30, pause=PAUSE)
        yield Figure(
            "An ordinary ADD beside 200 reserved addresses, median ms", times[0], "beside none", times[1], 1.05
        )


def _move(holder, other, public, neighbours, is_dead):
    for node in (holder, other):
        if missing := neighbours - sum(not each.call.env for each in node.containers):
            node.add_many(missing)
    server = next((each for each in holder.containers if each.call.env), None) or _start(holder)
    for node in (holder, other):
        wait_for_rest(node)
    if is_dead:
        holder.power_off()
    else:
        server.stop()
    started = time.monotonic()
    server = _start(other)
    if not other.lab.outside.ping(public, wait=30):
        raise RuntimeError(f"{public.address} does not answer on {other.name}")
    seconds = time.monotonic() - started
    if server.fetch(other.lab.outside) != public.address:
        raise RuntimeError(f"the container on {other.name} does not send under {public.address}")
    if is_dead:
        holder.power_on()
        holder.sh("vpcnet wait-ready --timeout 120")
    return seconds


def _start(node):
    return node.add(env=as_pod(OWNER, f"uid-{next(_uids)}"))
