"""What happens to containers' packets."""

import operator
import re
from functools import reduce

from integration.histories.table import variable
from integration.nodes import link_of
from vpclab import layout
from vpclab.testing import wait_until

_FIREWALL = "table inet theirs { chain forward { type filter hook forward priority 5; policy drop; }; }"


def _has_ipv4(step):
    return step.has_ipv4


def _mtu_of(node, name):
    return node.json(["ip", "-json", "link", "show", name])[0]["mtu"]


# With a small one, a connection to EC2 that is open across the change loses a reply, which costs 30 seconds.
@variable("mtu", 8800, 8900, on_containers=True)
def _(scene, value):
    of_containers = (scene.step["container_tuning"] or {}).get("mtu", value or 9001)
    for (container, eni), view in zip(scene.containers, scene.views, strict=True):
        assert _mtu_of(scene.node, link_of(scene.node, eni)) == (value or 9001)
        assert view["link"]["mtu"] == _mtu_of(scene.node, container.veth) == of_containers


@variable("link_prefix", "eni", "cali", on_containers=True)
def _(scene, value):
    for container, _eni in scene.containers:
        assert container.veth.startswith(value or "vpcn-")
        assert scene.node.exists(f"/sys/class/net/{container.veth}")


@variable("mark_mask", "0x7c", 0x1F0, shows=lambda step: step["mark_mask"])
def _(scene, value):
    masks = re.findall(r"fwmark \w+/(\w+)", scene.node.sh("ip -4 rule; ip -6 rule"))
    assert reduce(operator.or_, (int(mask, 16) for mask in masks)) == int(str(value), 0)


def _is_translated(scene, wanted):
    """The lab lets only a node's primary address out of the VPC."""
    for view in scene.views:
        assert view["reaches the VPC"]
        assert view["seen outside as"] == (scene.node.address if wanted else False)


_OUTSIDE = [f"{layout.OUTSIDE_ADDRESS}/32"]


@variable(
    "snat", False, True, on_containers=True, shows=lambda step: step.has_ipv4 and step["snat_exclude_cidrs"] != _OUTSIDE
)
def _(scene, value):
    _is_translated(scene, value is not False)


@variable(
    "snat_exclude_cidrs",
    *(_OUTSIDE, ["198.51.100.128/25", "172.31.0.0/16"]),
    on_containers=True,
    shows=lambda step: step.has_ipv4 and step["snat"] is not False,
)
def _(scene, value):
    _is_translated(scene, value != _OUTSIDE)


@variable("source_guard", False, True, on_containers=True, shows=_has_ipv4)
def _(scene, value):
    for view in scene.views:
        assert view["can forge its source"] == (value is False)


@variable(
    "metadata_guard", False, True, on_containers=True, shows=lambda step: step.has_ipv4 and step["snat"] is not False
)
def _(scene, value):
    for view in scene.views:
        assert view["reaches the metadata service"] == (value is False)


@variable("open_firewall", True, False, on_containers=True, moment="limit", shows=lambda step: not step.has_residents)
def _(scene, value):
    """The operator loads a firewall that forwards nothing, and takes it away again."""
    node = scene.node
    containers = [container for container, _eni in scene.subject.one_of_each_kind(scene.subject.probes).values()]

    def is_reported():
        return any("theirs" in str(problem) for problem in node.status()["problems"])

    node.sh(["nft", _FIREWALL])
    try:
        if not value:
            wait_until(is_reported, 30)
        for container in containers:
            assert node.lab.ping(container, wait=20 if value else 1) == bool(value)
    finally:
        node.sh("nft delete table inet theirs")
    wait_until(lambda: not is_reported(), 30)
