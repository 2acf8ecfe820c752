"""Which ENIs and addresses containers get, and what EC2 says of those."""

import ipaddress

from integration.histories.state import ena_express_of, tags_of, timeouts_of
from integration.histories.steps import HOME_SUBNET, POOL, PRIMARY, TIMEOUTS
from integration.histories.table import variable

_OUR_TAGS = ("vpcnet:", "node.k8s.amazonaws.com/")


def _has_pool_eni(step):
    return POOL in step.serving


def _small_subnet_suffices(step):
    return step.is_prefixed and not step.has_residents and step["refill"] != "controller"


@variable(
    "subnets",
    [HOME_SUBNET, "<subnet east>"],
    [{"role": "cont*"}],
    ["<subnet small>"],
    on_containers=True,
    needs=lambda step: step["subnets"] != ["<subnet small>"] or _small_subnet_suffices(step),
)
def _(scene, value):
    named = [each if isinstance(each, str) else "<subnet tagged>" for each in value or [HOME_SUBNET]]
    for eni in _bound_enis(scene):
        assert eni["SubnetId"] in scene.subject.resolve(named)


@variable("security_groups", ["<group nodes>"], ["<group web>", "<group db>"], on_containers=True)
def _(scene, value):
    for _container, eni in scene.containers:
        wanted = value or scene.subject.resolve(scene.step.outside.groups)
        assert {group["GroupId"] for group in eni["Groups"]} == set(wanted)


@variable("use_primary_eni", False, True)
def _(scene, _value):
    kinds = scene.subject.one_of_each_kind(scene.subject.probes)
    assert (PRIMARY in kinds) == scene.step.primary_suits


@variable("tags", {"team": "red", "cost": "1"}, {"team": "blue sky"}, shows=_has_pool_eni)
def _(scene, value):
    for eni in scene.pool_enis:
        assert {key: text for key, text in tags_of(eni).items() if not key.startswith(_OUR_TAGS)} == (value or {})


@variable("fleet", "north", "south", shows=_has_pool_eni)
def _(scene, value):
    for eni in scene.pool_enis:
        assert tags_of(eni)["vpcnet:fleet"] == (value or "default")


def _bound_enis(scene):
    """Those that serve a new container, but for a primary ENI that the inventory accepts as it is."""
    return scene.pool_enis if scene.step["use_primary_eni"] else [eni for _container, eni in scene.containers]


def _timeout(name, *values):
    """The first value is one that an event gives the primary ENI."""

    @variable(name, *values, shows=_has_pool_eni)
    def _(scene, value):
        for eni in _bound_enis(scene):
            assert timeouts_of(eni)[TIMEOUTS[name]] == (value or timeouts_of(scene.node.enis()[0])[TIMEOUTS[name]])


_timeout("tcp_established_timeout", 7200, 900)
_timeout("udp_stream_timeout", 150, 90)
_timeout("udp_timeout", 40, 45)


@variable("ena_express", True, False, shows=_has_pool_eni)
def _(scene, value):
    for eni in _bound_enis(scene):
        assert ena_express_of(eni)[0] == (bool(scene.step.outside.ena_express) if value is None else value)


@variable("ena_express_udp", True, False, needs=lambda step: step["ena_express"], shows=_has_pool_eni)
def _(scene, value):
    for eni in _bound_enis(scene):
        assert ena_express_of(eni)[1] == bool(value)


@variable("ip_families", ["ipv4", "ipv6"], ["ipv6"], ["ipv6", "ipv4"], on_containers=True)
def _(scene, _value):
    families = scene.step.families
    for (container, _eni), view in zip(scene.containers, scene.views, strict=True):
        assert [f"ipv{ipaddress.ip_address(each).version}" for each in container.result.addresses] == families
        assert (view["reaches the VPC"], view["reaches the VPC by IPv6"]) == ("ipv4" in families, "ipv6" in families)


@variable(
    "exclude_addresses",
    *("<free addresses>", "<more free addresses>"),
    on_containers=True,
    shows=lambda step: step["exclude_addresses"] and step.has_ipv4 and step.lacks("subnets"),
)
def _(scene, value):
    assert not {container.address for container in scene.subject.probes} & set(value)


@variable(
    "adopt_addresses",
    ["<an address of the operator's>"],
    ["<another address of the operator's>"],
    shows=lambda step: (
        step.serving == (PRIMARY, POOL)
        and not step.is_prefixed
        and step["selection"] != "spread"
        and step["refill"] != "controller"
    ),
)
def _(scene, value):
    """The containers have filled the primary ENI, so an adopted address is leased, or has gone back to EC2."""
    subject = scene.subject
    on_primary = {each["PrivateIpAddress"] for each in scene.node.enis()[0]["PrivateIpAddresses"]}
    idle = on_primary - {container.address for container in (*subject.probes, *subject.residents)}
    assert not idle & set(value or ())
    assert idle >= set(subject.own_addresses[2:])
