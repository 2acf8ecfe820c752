"""A container's start and stop on a lab node, and what the agent weighs."""

import json
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from vpclab.testing import Lab, wait_until
from vpclab.testing.node import IMAGE

from .figures import Figure
from .fleet import reads_of_an_idle_node

TUNING = {"sysctl": {"net.core.somaxconn": "1024", "net.ipv4.tcp_keepalive_time": "300"}, "mtu": 1400}
OURS = {"cniVersion": "1.0.0", "name": "vpcnet", "plugins": [{"type": "vpcnet", "guardAtOnce": True, "tuning": TUNING}]}
IPAM = {"type": "host-local", "subnet": "172.30.0.0/20", "routes": [{"dst": "0.0.0.0/0"}]}
GO = {"cniVersion": "1.0.0", "name": "go", "plugins": [{"type": "ptp", "ipam": IPAM}, {"type": "tuning", **TUNING}]}
GO_NAME = "Go plugins"
TIMER = "/usr/local/bin/timer.py"
PAUSE = 0.06


@contextmanager
def nodes(count=1, instance_type="m5.4xlarge", system="debian12", **options):
    with Lab.start(nodes=count, instance_type=instance_type, system=system) as lab:
        lab.play("vpcnet.cni.site", vars={f"vpcnet_{name}": value for name, value in options.items()})
        for node in lab.nodes:
            node.put(TIMER, Path(__file__).with_name("timer.py").read_text(), 0o755)
            wait_for_rest(node)
        yield lab.nodes


def timer(node, task, **arguments):
    return json.loads(node.sh([TIMER, task], input=json.dumps(arguments), timeout=3600))


def wait_for_rest(node):
    """Until the reconcile process has ended, and the one that follows the agent's start has had its turn."""
    time.sleep(3)
    wait_until(lambda: len(processes(node)) == 1, timeout=120, interval=1)


def processes(node):
    main = node.sh("systemctl show --value --property MainPID vpcnet-agent.service")
    return [main, *node.run(["pgrep", "--parent", main]).stdout.split()]


def resident_mib(node):
    pages = node.sh(["cat", *(f"/proc/{pid}/statm" for pid in processes(node))]).splitlines()
    return sum(int(line.split()[1]) for line in pages) * int(node.sh("getconf PAGESIZE")) / 2**20


def milliseconds(times):
    return 1000 * median(times)


def cni(options):
    with nodes(minimum_ip_target=120, cooldown=0) as (node,):
        times = timer(node, "one_by_one", chains={"ours": OURS, "go": GO}, rounds=51, pause=PAUSE)
        for verb, goal in (("ADD", 1), ("DEL", 0.6)):
            ours, theirs = (milliseconds(times[name][verb]) for name in ("ours", "go"))
            yield Figure(f"{verb}, median ms", ours, GO_NAME, theirs, goal)
        bursts = defaultdict(list)
        for conflist in [OURS, GO] * 9:
            time.sleep(2)  # the kernel takes namespaces down in the background
            bursts[conflist["name"]].append(timer(node, "all_at_once", conflist=conflist, count=110))
        yield Figure("110 ADDs at once, s", median(bursts["vpcnet"]), GO_NAME, median(bursts["go"]), 0.9)


def chained_tuning(options):
    """Each tuning plugin by itself, on a link that the Go plugin ptp has made."""
    with nodes() as (node,):
        plugins = {name: {"type": name, **TUNING} for name in ("vpcnet-tuning", "tuning")}
        main = {**GO, "plugins": GO["plugins"][:1]}
        times = timer(node, "chained", main=main, plugins=plugins, rounds=51, pause=PAUSE)
        for verb in ("ADD", "DEL"):
            ours, theirs = (milliseconds(times[name][verb]) for name in plugins)
            yield Figure(f"Chained tuning plugin: {verb}, median ms", ours, "the Go plugin", theirs)


def runtimes(options):
    for system, engines in (
        ("debian13", {"docker": "Docker", "podman": "podman 5"}),
        ("debian12", {"podman": "podman 4"}),
    ):
        with nodes(system=system, minimum_ip_target=120) as (node,):
            for engine, name in engines.items():
                node.sh([engine, "run", "--rm", IMAGE, "true"])  # loads the image, and makes the bridge
                for words, ports in (("", []), (" with a port", ["-p", "8080:80"])):
                    run = [f"/usr/bin/{engine}", "run", "--rm", *ports]
                    both = {"ours": [*run, "--network=vpcnet", IMAGE, "true"], "bridge": [*run, IMAGE, "true"]}
                    times = timer(node, "commands", by_name=both, rounds=31, pause=0.3)
                    ours, theirs = (milliseconds(times[each]) for each in both)
                    yield Figure(f"{name}: run to exit{words}, ms", ours, "its default bridge", theirs, 1.1)
            if system == "debian13":
                node.docker_run(options=["-p", "8080:80"])
                node.podman_run(options=["-p", "8081:80"])
                wait_for_rest(node)
                yield Figure("Idle agent after Docker and podman 5, MiB", resident_mib(node), at_most=40)


def slow_ec2(options):
    """Every ADD finds an address ready, and leaves the pool wanting one more from an EC2 that does not give it."""
    faults = {"takes 5 s": ("latency", {"seconds": 5}), "throttles": ("error", {"code": "RequestLimitExceeded"})}
    for words, (kind, details) in faults.items():
        with nodes(2, warm_ip_target=60, cooldown=0) as (calm, troubled):
            calm.module("warm_pool", {"minimum_ip_target": 60, "cooldown": 0})
            wait_for_rest(calm)
            troubled.fault(kind, **details)
            times = take_turns([troubled, calm], rounds=8, pause=PAUSE)
            yield Figure(f"ADD while EC2 {words}, ms", times[0], "no refill due", times[1])


def many_leases(options):
    with nodes(2, mode="prefix", minimum_ip_target=32, cooldown=0) as (few, many):
        many.module("warm_pool", {"mode": "prefix", "minimum_ip_target": 720, "cooldown": 0})
        few.add_many(10)
        for _batch in range(14):
            many.add_many(50)
        wait_for_rest(many)
        times = take_turns([many, few], rounds=12, pause=0)
        yield Figure("ADD with 700 leases, ms", times[0], "10 leases", times[1], 1.2)
        yield Figure("Idle agent with 700 leases, MiB", resident_mib(many), at_most=45)


def many_ports(options):
    """Beside none, a port also makes the table and deletes it again. Beside one it does not."""
    with nodes(3, minimum_ip_target=20, cooldown=0) as (many, none, one):
        for first in (10000, 14000):
            many.add(extra=publishing("tcp", range(first, first + 4000)))
        one.add(extra=publishing("tcp", [10000]))
        for protocol in ("tcp", "udp"):
            conflist = {**OURS, "plugins": [OURS["plugins"][0] | publishing(protocol, [8080])]}
            times = {node: defaultdict(list) for node in (many, none, one)}
            for _round in range(10):
                for node, own in times.items():
                    for verb, taken in timer(node, "in_and_out", conflist=conflist, rounds=5, pause=PAUSE).items():
                        own[verb] += taken
            for verb in ("ADD", "DEL"):
                measure = f"{verb} with a {protocol.upper()} port beside 8,000, ms"
                for words, node in (("beside none", none), ("beside one", one)):
                    yield Figure(measure, milliseconds(times[many][verb]), words, milliseconds(times[node][verb]), 1.5)
        wait_for_rest(many)
        yield Figure("Idle agent with 8,000 ports, MiB", resident_mib(many), "with none", resident_mib(none))


def publishing(protocol, ports):
    mappings = [{"hostPort": port, "containerPort": 80, "protocol": protocol} for port in ports]
    return {"runtimeConfig": {"portMappings": mappings}}


def take_turns(contenders, rounds, pause):
    """Each node's median ADD, five at a time."""
    times = [[] for _node in contenders]
    for _round in range(rounds):
        for node, own in zip(contenders, times, strict=True):
            own += timer(node, "one_by_one", chains={"ours": OURS}, rounds=5, pause=pause)["ours"]["ADD"]
            time.sleep(0.3)
    return [milliseconds(own) for own in times]


def memory(options):
    with nodes(mode="prefix", minimum_ip_target=320, cooldown=2) as (node,):
        yield Figure("Idle agent, MiB resident", resident_mib(node), at_most=40)
        weights = []
        for pairs in (500, 5000):
            timer(node, "churn", conflist=OURS, pairs=pairs, lanes=4)
            wait_for_rest(node)
            weights.append(resident_mib(node))
        yield Figure("After 5,000 more ADD and DEL pairs, MiB", weights[1], "after the first 500", weights[0], 1.02)


def dual_stack(options):
    settings = {"minimum_ip_target": 60, "cooldown": 0}
    with nodes(2, **settings) as (ipv4, both):
        both.module("warm_pool", settings | {"ip_families": ["ipv4", "ipv6"]})
        wait_for_rest(both)
        times = take_turns([both, ipv4], rounds=20, pause=PAUSE)
        yield Figure("Dual-stack ADD, median ms", times[0], "IPv4 alone", times[1], 1.2)
        for node in (ipv4, both):
            timer(node, "churn", conflist=OURS, pairs=1000, lanes=4)
            node.add_many(50)
            wait_for_rest(node)
        yield Figure(
            "Idle dual-stack agent, MiB more than with IPv4", resident_mib(both) - resident_mib(ipv4), at_most=2
        )


def named_pools(options):
    """The two nodes hold as many addresses, one in the default pool alone and one in four pools."""
    each = {"minimum_ip_target": 58}
    further = dict.fromkeys(("front", "back", "payments"), each)
    with nodes(2, minimum_ip_target=4 * 58, cooldown=0) as (plain, pooled):
        pooled.module("warm_pool", each | {"cooldown": 0, "pools": further})
        wait_for_rest(pooled)
        named = {**OURS, "name": "payments", "plugins": [OURS["plugins"][0] | {"pool": "payments"}]}
        times = {"default": [], "named": []}
        for _round in range(3):
            found = timer(pooled, "one_by_one", chains={"default": OURS, "named": named}, rounds=50, pause=PAUSE)
            for name, own in times.items():
                own += found[name]["ADD"]
        ours, theirs = milliseconds(times["named"]), milliseconds(times["default"])
        yield Figure("ADD on a named pool, median ms", ours, "the default pool", theirs, 1.1)

        for node in (plain, pooled):  # so that neither carries more of a past than the other
            node.sh("systemctl restart vpcnet-agent")
            node.sh("vpcnet wait-ready --timeout 120")
        timer(plain, "fill", conflist=OURS, count=40)
        for name in ("default", *further):
            timer(pooled, "fill", conflist={**named, "plugins": [OURS["plugins"][0] | {"pool": name}]}, count=10)
        for node in (plain, pooled):
            wait_for_rest(node)
        more = (resident_mib(pooled) - resident_mib(plain)) / len(further)
        yield Figure("Idle agent, MiB for each further pool", more, at_most=1)
    reads = [reads_of_an_idle_node(24, each | {"pools": pools}) for pools in (further, {})]
    yield Figure("EC2 reads of an idle node with four pools, an hour", reads[0], "with one", reads[1], 1)
