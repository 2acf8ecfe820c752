"""Faults that cut containers off until the agent mends the kernel."""

import time
from contextlib import suppress

from vpclab.testing import LabError

from .ec2_faults import blocks_of, hold_a_call, never

_WIPE = """
nft flush ruleset
for family in -4 -6; do
    while ip $family rule del priority 512; do :; done
    while ip $family rule del priority 1536; do :; done
    ip $family route flush table all proto 86
done
"""
_FLAP = """
link=$(ip -brief link | awk -v mac="$1" '$3 == mac { sub("@.*", "", $1); print $1 }')
ip link set "$link" down && ip link set "$link" up
"""


def _busy_pool_eni(workload, chance):
    """One that carries a live container, or None if the node has none within a few seconds."""
    found = []

    def look():
        node = workload.node
        found.extend(eni for eni in node.enis()[1:] if workload.ledger.has_holder_in(node.name, blocks_of(eni)))
        return found

    return None if never(look, 5) else chance.choice(found)


def wiped_kernel(workload, chance):
    with workload.traffic.broken(workload.node.name):
        workload.node.run(_WIPE)


def link_flaps(workload, chance):
    """The kernel drops a link's routes when it goes down."""
    if not (eni := _busy_pool_eni(workload, chance)):
        return True
    with workload.traffic.broken(workload.node.name):
        return workload.node.run(["sh", "-c", _FLAP, "flap", eni["MacAddress"]]).returncode != 0


def _ec2_hangs(workload):
    """For longer than containers may be silent, so that a repair which waits for the call is a breach."""
    return hold_a_call(workload.node, seconds=workload.traffic.limit + 5)


def link_flaps_while_ec2_hangs(workload, chance):
    return not (_busy_pool_eni(workload, chance) and _ec2_hangs(workload)) or link_flaps(workload, chance)


def wiped_kernel_while_ec2_hangs(workload, chance):
    return not _ec2_hangs(workload) or wiped_kernel(workload, chance)


def link_lost(workload, chance):
    """It comes back as a new link, down and with no address. The containers' time runs from then."""
    if not (eni := _busy_pool_eni(workload, chance)):
        return True
    node, eni_id = workload.node, eni["NetworkInterfaceId"]
    with workload.traffic.broken(node.name):
        try:
            node.lab.set_link(eni_id, False)
        except LabError:  # the node has detached it meanwhile
            return True
        blocks = [block for each in node.enis() if each["NetworkInterfaceId"] == eni_id for block in blocks_of(each)]
        with workload.traffic.unplugged(node.name, blocks), suppress(LabError):
            time.sleep(chance.uniform(1, 10))
            node.lab.set_link(eni_id, True)
    return False


DURING_A_HANG = (wiped_kernel_while_ec2_hangs, link_flaps_while_ec2_hangs)
KINDS = (wiped_kernel, link_flaps, link_lost, *DURING_A_HANG)
