"""Faults of a node's processes, disk, clock and settings."""

import time

from vpclab.testing import wait_until

from .ec2_faults import hold_a_call, never
from .ledger import say
from .workload import STATE

_AGENT = "$(systemctl show --property MainPID --value vpcnet-agent)"
_KILL_AGENT = "systemctl kill --signal KILL --kill-who main vpcnet-agent"
# The reconcile process is the agent's only child, and comes and goes.
_KILL_RECONCILER = f"""
agent={_AGENT}
[ "$agent" != 0 ] && child=$(cat /proc/$agent/task/*/children) && [ -n "$child" ] && kill -KILL $child
"""
_RUNNING_AGENT = (
    "systemctl is-active --quiet vpcnet-agent && systemctl show --property InvocationID --value vpcnet-agent"
)
_WRITES = "Assign*,Unassign*,Associate*,Create*,Delete*,Attach*,Detach*,Modify*"
# Within what EC2 accepts, beyond it, and beyond the life of an instance profile's credentials.
_JUMPS = (90, 600, 3600, 86400)

_TARGETS = (
    {},
    {"max_idle_addresses": 12},
    {"warm_ip_target": 1},
    {"warm_ip_target": 4, "minimum_ip_target": 12},
    {"warm_eni_target": 1},
    {"mode": "prefix"},
    {"mode": "prefix", "warm_prefix_target": 1},
    {"mode": "prefix", "warm_ip_target": 5},
    {"mode": "auto"},
    {"mode": "auto", "warm_ip_target": 2},
    {"mode": "auto", "max_idle_addresses": 12},
)
_FAMILIES = (["ipv4"], ["ipv4", "ipv6"], ["ipv6", "ipv4"], ["ipv6"])
_OTHER_SETTINGS = {
    "selection": ("lowest_device", "fullest", "spread", "random"),
    "cooldown": (0, 1, 2),
    "release_delay": (0, 0, 3),
    "max_eni": (2, 3, 3),
    "use_primary_eni": (True, True, False),
    "ip_families": _FAMILIES,
}


def _end_agent(workload, command):
    """Whether the command did it. The agent counts as down until systemd has another one running."""
    node = workload.node
    with workload.traffic.agent_down(node.name):
        before = node.run(_RUNNING_AGENT).stdout
        ended = node.run(command).returncode == 0
        if ended and never(lambda: node.run(_RUNNING_AGENT).stdout not in ("", before), 120):
            workload.ledger.breach(f"the agent of {node.name} did not come back within 120 s")
    return ended


def kill_agent(workload, chance):
    wait_until(lambda: _end_agent(workload, _KILL_AGENT), 300)


def kill_reconciler(workload, chance):
    return never(lambda: workload.node.run(_KILL_RECONCILER).returncode == 0, 10)


def kill_during_a_write(workload, chance):
    """EC2 carries the call out, and nobody is left to hear the answer."""
    if not hold_a_call(workload.node, action=_WRITES, seconds=2, when=chance.choice(["before", "after"])):
        return True
    if chance.random() < 0.5:
        return not _end_agent(workload, _KILL_AGENT)
    return workload.node.run(_KILL_RECONCILER).returncode != 0


def restart_agent(workload, chance):
    _end_agent(workload, "systemctl restart vpcnet-agent")


def reboot(workload, chance):
    workload.reboot()


def full_disk(workload, chance):
    workload.node.run(f"head --bytes 32M /dev/zero >{STATE}/filler")  # more than its small disk holds
    time.sleep(chance.uniform(1, 4))
    workload.node.sh(f"rm -f {STATE}/filler")


def damaged_store(workload, chance):
    store = f"{STATE}/pool.db"
    workload.node.sh(chance.choice([f"rm -f {store}", f"truncate --no-create --size 0 {store}"]))


def clock_jumps(workload, chance):
    """Away and back, so once in each direction."""
    seconds = chance.choice(_JUMPS) * chance.choice([-1, 1])
    say(f"the clock of {workload.node.name} is {seconds:+} s off")
    workload.shift_clock(seconds)
    time.sleep(chance.uniform(2, 6))
    workload.shift_clock(0)


def play(workload, chance):
    _try_site(workload)


def new_settings(workload, chance):
    subnets = chance.sample(workload.subnets, chance.randint(0, len(workload.subnets)))
    others = {name: chance.choice(values) for name, values in _OTHER_SETTINGS.items()}
    workload.has_left_its_subnet |= bool(subnets) and workload.node.subnet_id not in subnets
    if workload.entries and "ipv4" not in others["ip_families"]:
        others["ip_families"] = ["ipv6", "ipv4"]
    workload.settings = {**chance.choice(_TARGETS), **others, "subnets": subnets}
    drawn = {name: chance.choice(_TARGETS) for name in workload.served if name in workload.pool_options}
    workload.pool_options = workload.pool_options | drawn
    say(f"{workload.node.name} gets {workload.settings} {drawn}")
    workload.has_its_settings = _try_site(workload, args=["--tags=pool"])


def ipv6_replies_lost(workload, chance):
    """IPv6 comes or goes, which is when the pool asks for its /80s or returns them. One reply of each is lost."""
    for action in ("AssignIpv6Addresses", "UnassignIpv6Addresses"):
        workload.node.fault("lost-reply", action=action, count=1, drop=chance.random() < 0.5)
    has_ipv6 = "ipv6" in workload.settings.get("ip_families", ())
    workload.settings = workload.settings | {"ip_families": ["ipv4"] if has_ipv6 else chance.choice(_FAMILIES[1:3])}
    say(f"{workload.node.name} gets {workload.settings}")
    workload.has_its_settings = _try_site(workload, args=["--tags=pool"])


def _try_site(workload, **options):
    """It may fail for another fault's sake, but only with a message."""
    done = workload.play("site", vars={"vpcnet_wait_timeout": 10}, may_fail=True, **options)
    for task in done.failed:
        say(f"the play failed on {workload.node.name}: {task.name}: {task.result.get('msg')}")
    if "Traceback" in done.output or "MODULE FAILURE" in done.output:
        workload.ledger.breach(f"a play crashed on {workload.node.name}: {done.output[-2000:]}")
    return done.ok


ON_DISK = (reboot, full_disk, damaged_store, play, new_settings, ipv6_replies_lost)
KILLS = (kill_agent, kill_reconciler, kill_during_a_write, restart_agent)
KINDS = (*KILLS, clock_jumps, *ON_DISK)
