"""Reserved addresses. Between the two values, one entry is taken out and the other passes to another owner."""

from integration.histories.steps import HOME_SUBNET
from integration.histories.table import variable
from integration.histories.world import RESERVED
from integration.reserved_addresses import wait_until_given_back
from vpclab import layout

_FIRST, _SECOND = RESERVED


def _can_have_one(step):
    """The addresses are the home subnet's, and only the node's own calls fetch them."""
    return step.has_ipv4 and step["refill"] != "controller" and step["subnets"] in (None, [HOME_SUBNET])


@variable(
    "reserved_addresses",
    [{"address": _FIRST, "owner": "default/db"}, {"address": _SECOND, "owner": "default/cache"}],
    [{"address": _SECOND, "owner": "default/db", "allow_reassignment": True}],
    moment="limit",
    needs=lambda step: _can_have_one(step) and step.lacks("max_eni", "max_addresses"),
    shows=lambda step: step["refill"] != "controller" and step.lacks("max_eni", "max_addresses"),
)
def _(scene, value):
    """An owner has its address only while it runs. A former owner is a container like any other."""
    lab, by_owner = scene.node.lab, {entry["owner"]: entry["address"] for entry in value or ()}
    for pod in ("db", "cache"):
        assert not any(map(lab.place_of, RESERVED.values()))
        started = scene.start(pod=pod)
        assert started, f"{pod} was refused: {scene.subject.refusals}"
        address, own = started[0].address, by_owner.get(f"default/{pod}")
        assert (address if address in RESERVED.values() else None) == own
        if own:
            assert lab.place_of(own).instance_id == scene.node.instance_id
            assert started[0].ping(layout.CONTROLLER_ADDRESS)
        scene.stop(started)
        if own:
            wait_until_given_back(lab, own)
