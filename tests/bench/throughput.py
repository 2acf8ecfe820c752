"""TCP between containers on two nodes: on our network, and on Docker's bridge with a published port."""

import ipaddress
import random
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from vpclab.testing import Lab, wait_until

from .containers import wait_for_rest
from .figures import Figure

STREAMS = "/usr/local/bin/streams.py"
CONTAINERS = 700
ROUNDS = 41
MEASURES = {"send": "TCP between two nodes, Gbit/s", "ask": "Requests on one connection, 1,000/s"}


def throughput(options):
    """The bridges have two nodes of their own with nothing of ours, so they pay for none of our rules.

    On every network but its default one, Docker tracks connections within each container too, for its name server.
    """
    with Lab.start(nodes=4, instance_type="m5.24xlarge", system="debian13") as lab, ExitStack() as stack:
        ours, bridged = lab.nodes[:2], lab.nodes[2:]
        _scatter_free_addresses(lab)
        for node in ours:
            node.play("vpcnet.cni.site")
        for node in lab.nodes:
            node.put(STREAMS, Path(__file__).with_name("streams.py").read_text(), 0o755)
        rivals = []
        for port, network in enumerate(("own", "bridge"), 5001):
            for node in bridged if network == "own" else ():
                node.sh("docker network create own")
            server, client = (node.docker_run(network=network, options=["-p", f"{port}:5001"]) for node in bridged)
            stack.enter_context(_serving(server))
            rivals.append((client, bridged[0].address, port))
        yield from _figures("", ours, rivals)
        ours[0].play("vpcnet.cni.site", vars={"vpcnet_warm_ip_target": 60, "vpcnet_mode": "secondary"})
        while (missing := CONTAINERS - 1 - len(ours[0].status()["leases"])) > 0:
            ours[0].add_many(min(missing, wait_until(lambda: ours[0].status()["counts"]["ready"], 120)))
        yield from _figures(f", beside {CONTAINERS} containers", ours, rivals)


def _scatter_free_addresses(lab):
    """EC2 hands addresses out from all over a subnet, and the emulation from its start. A quarter stays free."""
    chance = random.Random(1)
    for start in range(256, 4096 - 32, 32):
        taken = ipaddress.ip_network((int(ipaddress.ip_address("10.0.0.0")) + start, 27))
        for cidr in taken.address_exclude(chance.choice(list(taken.subnets(new_prefix=29)))):
            lab.ec2.create_subnet_cidr_reservation(SubnetId=lab.subnet_id, Cidr=str(cidr), ReservationType="explicit")


@contextmanager
def _serving(server):
    with server.popen([STREAMS, "serve"]) as process:
        process.stdout.readline()
        try:
            yield
        finally:
            process.kill()


def _figures(suffix, nodes, rivals):
    """The containers are the last to start, so on a full node theirs are the last rules."""
    server, client = (node.docker_run() for node in nodes)
    for node in nodes:
        wait_for_rest(node)
    ways = [(client, server.address, 5001), *rivals]
    with _serving(server):
        for task, measure in MEASURES.items():
            rounds = [[float(caller.sh([STREAMS, task, *target])) for caller, *target in ways] for _ in range(ROUNDS)]
            ours, own, default = map(median, zip(*rounds, strict=True))
            yield Figure(measure + suffix, ours, "a bridge network of Docker's", own, at_least=1)
            yield Figure(measure + suffix, ours, "its default bridge", default)
    server.stop()
    client.stop()
