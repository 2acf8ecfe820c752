"""How many addresses a node holds, and which of them a container gets."""

import ipaddress
import time

from integration.histories.steps import POOL, PRIMARY
from integration.histories.subject import FREE_SLOTS, SLOTS
from integration.histories.table import unobserved, variable
from vpclab.testing import wait_until

_TARGETS = ("warm_ip_target", "warm_prefix_target", "warm_eni_target")
_SMALL = ["<subnet small>"]


def _is_idle(step):
    """Running containers keep blocks that the settings would not."""
    return bool(step.serving) and step.has_ipv4 and not step.has_residents


def _is_exact(step):
    """Nothing lets the pool miss its target, and all that it holds can be told from the operator's addresses."""
    adopted = step["adopt_addresses"] or (step.previous and not _has_never_adopted(step.previous))
    return _is_idle(step) and not adopted and step.lacks("max_deviation", "release_delay", "max_eni", "max_addresses")


def _has_never_adopted(step):
    return step is None or (step.lacks("adopt_addresses") and _has_never_adopted(step.previous))


def _is_exact_in_singles(step):
    return _is_exact(step) and not step.is_prefixed


def _is_auto(step):
    return step["policy"] == "auto" or step.lacks("policy", "minimum_ip_target", *_TARGETS)


def _can_grow(step):
    return _is_idle(step) and not step.is_prefixed and step["refill"] != "controller"


@variable("mode", "prefix", "secondary", on_containers=True, shows=_is_idle)
def _(scene, value):
    for container, eni in scene.containers:
        prefixes = [ipaddress.ip_network(each["Ipv4Prefix"]) for each in eni.get("Ipv4Prefixes", ())]
        assert any(ipaddress.ip_address(container.address) in each for each in prefixes) == (value == "prefix")


@variable(
    "warm_ip_target", 3, 6, moment="rest", shows=lambda step: _is_exact_in_singles(step) and step["warm_ip_target"]
)
def _(scene, value):
    assert scene.held == max(value, scene.step["minimum_ip_target"] or 0)


@variable(
    "minimum_ip_target", 7, 8, moment="rest", shows=lambda step: _is_exact_in_singles(step) and not _is_auto(step)
)
def _(scene, value):
    assert not value or scene.held == value


@variable(
    "warm_prefix_target",
    *(2, 1),
    moment="rest",
    needs=lambda step: step.is_prefixed and step["subnets"] != _SMALL,
    shows=lambda step: (
        _is_exact(step) and step["warm_prefix_target"] and step.lacks("warm_ip_target", "minimum_ip_target")
    ),
)
def _(scene, value):
    assert scene.held == 16 * value


@variable(
    "warm_eni_target",
    *(1, 2),
    moment="rest",
    needs=lambda step: not step.is_prefixed and step.lacks("max_eni", "max_addresses"),
    shows=lambda step: (
        _is_exact(step) and step["warm_eni_target"] and step.lacks("warm_ip_target", "minimum_ip_target")
    ),
)
def _(scene, value):
    assert SLOTS * value <= scene.held < SLOTS * (value + 1)


@variable(
    "policy",
    *("fixed", "auto"),
    moment="rest",
    needs=lambda step: step["policy"] == "fixed" or step.lacks(*_TARGETS),
    shows=lambda step: _is_exact_in_singles(step) and step.lacks("minimum_ip_target", "max_idle_addresses", *_TARGETS),
)
def _(scene, value):
    assert scene.node.status()["policy"] == (value or "auto")
    assert scene.held == 3 if value == "fixed" else scene.held >= 3


@variable(
    "max_idle_addresses",
    *(1, 2),
    moment="rest",
    shows=lambda step: _is_exact_in_singles(step) and _is_auto(step) and step.lacks("minimum_ip_target"),
)
def _(scene, value):
    assert scene.held <= value if value else scene.held >= 3


@variable(
    "max_deviation",
    *(1, 2),
    moment="limit",
    needs=lambda step: step["refill"] != "controller",
    shows=lambda step: (
        _can_grow(step)
        and step["max_deviation"]
        and step["warm_ip_target"]
        and step.lacks("max_eni", "max_addresses", "minimum_ip_target", "release_delay")
    ),
)
def _(scene, value):
    """Of one start more than the deviation, only one makes the pool grow."""
    scene.subject.settle()
    sizes = {scene.held}
    for _start in range(value + 1):
        assert scene.start()
        scene.subject.settle()
        sizes.add(scene.held)
    assert len(sizes) <= 2


@variable(
    "release_delay",
    *(900, 1800),
    moment="limit",
    needs=lambda step: step.has_ipv4,  # or all that the node had of IPv4 would rightly stay that long
    shows=lambda step: (
        _can_grow(step)
        and step["warm_ip_target"]
        and step["cooldown"] == 0
        and step.lacks("max_eni", "max_addresses", "minimum_ip_target", "max_deviation")
    ),
)
def _(scene, value):
    started = scene.start(2)
    scene.subject.settle()
    held = scene.held
    scene.stop(started)
    scene.subject.settle()
    assert (scene.held == held) == bool(value)


def _max_addresses_fits(step):
    """Addresses do not move. So the limit may keep new ones from an ENI that had none, or that is as declared."""
    before = step.previous
    keeps_its_own = step.is_first or (before.primary_suits and before.has_ipv4 and not before.is_prefixed)
    return not (step.is_prefixed or step.has_residents) and (keeps_its_own or not step.primary_suits)


@variable(
    "max_addresses",
    *(9, 11),
    moment="limit",
    needs=_max_addresses_fits,
    shows=lambda step: _can_grow(step) and step["max_addresses"] and step["cooldown"] == 0 and step["max_eni"] != 1,
)
def _(scene, value):
    started = scene.start_until_refused(value)
    assert len(scene.subject.probes) == value
    scene.stop(started)


def _max_eni_fits(step):
    """A pool that cannot meet its target fails the play, and a running container may keep a useless ENI."""
    if step["max_eni"] == 2:
        return not step.has_residents
    is_small = step.is_prefixed or not step.has_ipv4
    return not step.has_residents and step.primary_suits and is_small


@variable(
    "max_eni", 1, 2, moment="limit", needs=_max_eni_fits, shows=lambda step: _is_idle(step) and step["max_eni"] == 1
)
def _(scene, value):
    scene.stop(scene.start_until_refused(16 * (FREE_SLOTS + 2)))
    assert len(scene.subject.default_enis()) == value


@variable(
    "prefix_fallback",
    *(False, True),
    moment="limit",
    shows=lambda step: _is_idle(step) and step["subnets"] == _SMALL and not step.primary_suits,
)
def _(scene, value):
    """The subnet has two whole /28s. Without single addresses, the next container gets the primary ENI or nothing."""
    started = scene.start(33 - len(scene.subject.probes))
    singles = [each for eni in scene.subject.pool_enis() for each in eni["PrivateIpAddresses"] if not each["Primary"]]
    assert bool(singles) == (value is not False)
    scene.stop(started)


@variable(
    "selection",
    *("spread", "lowest_device"),
    shows=lambda step: (
        _is_exact_in_singles(step)
        and step.serving == (PRIMARY, POOL)
        and (step["warm_ip_target"] or step["minimum_ip_target"])
    ),
)
def _(scene, value):
    """Both ENIs had addresses ready when the first two containers started."""
    kinds = set(scene.subject.one_of_each_kind(scene.subject.probes[:2]))
    assert kinds == ({PRIMARY, POOL} if value == "spread" else {PRIMARY})


@variable(
    "cooldown",
    0,
    1,
    on_containers=True,
    moment="limit",
    shows=lambda step: step["cooldown"] != 0 or step.before("cooldown"),
)
def _(scene, value):
    """An address is kept from others for no less than that time, and for no more if that is short."""
    candidates = [each for each in scene.subject.probes if each not in scene.subject.residents]
    ended = [container for container, _eni in scene.subject.one_of_each_kind(candidates).values()]
    began = time.monotonic()
    scene.stop(ended)

    def have_cooled():
        return not {each.address for each in ended} & {each["address"] for each in scene.node.status()["cooling"]}

    if value is None:
        taken = {each.address for each in ended} & {each.address for each in scene.start(2)}
        assert not (taken or have_cooled()) or time.monotonic() - began >= 30
    else:
        wait_until(have_cooled, 20)
        assert time.monotonic() - began >= value


# Beside `drained` the other options only add to the stored ones, so only a first step can be held to its inventory.
@variable(
    "state",
    "present",
    "drained",
    moment="rest",
    needs=lambda step: step["state"] == "present" or step.is_first,
    shows=lambda step: step.has_agent,
)
def _(scene, value):
    if value == "drained":
        assert (scene.held, scene.subject.further_enis()) == (0, [])
        assert not scene.start_until_refused(1)
    else:
        assert any(scene.subject.blocks_of(eni) for eni in scene.node.enis())


unobserved("wait_timeout", 150, 200, why="It limits a play that cannot finish, and leaves nothing on a node.")
