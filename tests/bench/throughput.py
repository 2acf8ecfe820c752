"""TCP between containers on two nodes: on our network, and on Docker's bridge with a published port."""

import random
from pathlib import Path
from statistics import median

from vpclab.testing import Lab, wait_until

from .containers import wait_for_rest
from .figures import Figure

STREAMS = "/usr/local/bin/streams.py"
CONTAINERS = 700
ROUNDS = 41


def throughput(options):
    """The bridge has two nodes of its own with nothing of ours, so it pays for none of our rules."""
    with Lab.start(nodes=4, instance_type="m5.24xlarge", system="debian13") as lab:
        ours, bridged = lab.nodes[:2], lab.nodes[2:]
        _scatter_free_addresses(lab)
        for node in ours:
            node.play("vpcnet.cni.site", vars={"vpcnet_warm_ip_target": 60, "vpcnet_mode": "secondary"})
        for node in lab.nodes:
            node.put(STREAMS, Path(__file__).with_name("streams.py").read_text(), 0o755)
        server, client = (node.docker_run(network="bridge", options=["-p", "5001:5001"]) for node in bridged)
        with server.popen([STREAMS, "serve"]) as process:
            process.stdout.readline()
            theirs = client, bridged[0].address
            yield from _figures("", ours, theirs)
            while (missing := CONTAINERS - 1 - len(ours[0].status()["leases"])) > 0:
                ours[0].add_many(min(missing, wait_until(lambda: ours[0].status()["counts"]["ready"], 120)))
            yield from _figures(f" beside {CONTAINERS} containers", ours, theirs)
            process.kill()


def _scatter_free_addresses(lab):
    """EC2 hands addresses out from all over a subnet, and the emulation from its start."""
    chance = random.Random(1)
    for third in range(1, 16):
        for fourth in chance.sample(range(0, 256, 64), 3):
            cidr = f"10.0.{third}.{fourth}/26"
            lab.ec2.create_subnet_cidr_reservation(SubnetId=lab.subnet_id, Cidr=cidr, ReservationType="explicit")


def _figures(suffix, nodes, theirs):
    """The containers are the last to start, so on a full node theirs are the last rules."""
    server, client = (node.docker_run() for node in nodes)
    for node in nodes:
        wait_for_rest(node)
    with server.popen([STREAMS, "serve"]) as process:
        process.stdout.readline()
        for task, measure in (
            ("send", "TCP between two nodes, Gbit/s"),
            ("ask", "Requests on one connection, 1,000/s"),
        ):
            results = ([], [])
            for _round in range(ROUNDS):
                for (caller, address), found in zip(((client, server.address), theirs), results):
                    found.append(float(caller.sh([STREAMS, task, address])))
            yield Figure(measure + suffix, median(results[0]), "Docker's bridge", median(results[1]), at_least=1)
        process.kill()
    server.stop()
    client.stop()
