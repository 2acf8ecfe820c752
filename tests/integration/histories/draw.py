"""A seeded draw of histories in which every variable is set, changed, seen in effect and taken out again."""

import functools
import itertools
import random
from collections import Counter
from dataclasses import dataclass, replace

from integration.histories import variables  # noqa: F401 (it fills the table)
from integration.histories.events import EVENTS, LASTING, REBOOT
from integration.histories.steps import POOL, PRIMARY, Outside, Step
from integration.histories.table import VARIABLES

DEFAULT_SEED = 7
OLD_ENI = "meets an old pool ENI"
_POOL_REMOVED_IN_USE = ("pools", "loses one that has a container")
_SAMPLES, _TRIES = 400, 3000
_CHOICES = {name: (None, *one.values) for name, one in VARIABLES.items()} | dict.fromkeys(EVENTS, (None, True))


@dataclass(frozen=True)
class Shape:
    system: str
    residents: tuple[bool, ...]  # for each step, whether containers of an earlier one run throughout it


# The first is the short one. A further shape makes room if the draw no longer meets every goal.
SHAPES = (
    Shape("debian12", (False, True, True)),
    Shape("debian13", (False, False, False, False)),
    Shape("debian12", (False, False, False, False)),
    Shape("debian13", (False, True, True, False)),
    Shape("debian12", (False, False, False, False)),
)


@dataclass(frozen=True)
class History:
    seed: int
    number: int
    steps: tuple[Step, ...]

    @property
    def options(self):
        return f"--history-seed={self.seed} -k history{self.number}"


def goals():
    """All that the histories of one seed should have between them."""
    wanted = {(name, "happens") for name in EVENTS} | {(name, OLD_ENI) for name in _OF_ENIS}
    wanted.add(_POOL_REMOVED_IN_USE)
    for name, one in VARIABLES.items():
        wanted |= {(name, "is taken out"), *((name, f"has value {index}") for index in range(len(one.values)))}
        if len(one.values) > 1:
            wanted.add((name, "is changed"))
        if one.observe:
            wanted |= {(name, f"shows on {kind}") for kind in (PRIMARY, POOL) if one.on_containers} or {(name, "shows")}
    return wanted


# An event is of most interest where no variable, and no other event, overrides what it changes.
_OF_ENIS = {
    "the instance's security groups are replaced": "security_groups",
    "the primary ENI's timeouts are replaced": "tcp_established_timeout",
    "the primary ENI's ENA Express is switched": "ena_express",
    "somebody changes the pool ENIs' groups": "security_groups",
    "somebody changes the pool ENIs' attributes": "tcp_established_timeout",
    "somebody changes the pool ENIs' tags": "fleet",
}


def _is_undisturbed(event, step):
    name = _OF_ENIS.get(event)
    rivals = [other for other in step.events if other != event and _OF_ENIS.get(other) == name]
    return bool(name) and not rivals and step.lacks(name) and step.previous.lacks(name)


def met_by(steps):
    met = set()
    for step in steps:
        met.update((name, "happens") for name in step.events)
        if _keeps_a_pool_eni(step):
            met.update((name, OLD_ENI) for name in step.events if _is_undisturbed(name, step))
        if step.has_residents and not step.previous.has_residents and step.before("pools") not in (None, step["pools"]):
            met.add(_POOL_REMOVED_IN_USE)
        serving, before = step.serving, step.previous.inventory if step.previous else {}
        for name, value in step.inventory.items():
            one = VARIABLES[name]
            met.add((name, f"has value {one.values.index(value)}"))
            if before.get(name, value) != value:
                met.add((name, "is changed"))
            if is_observed(one, step):
                met.update([(name, f"shows on {kind}") for kind in serving] if one.on_containers else [(name, "shows")])
        # From its first value, since a later one may only spell the default out.
        gone = (name for name in before if name not in step.inventory and before[name] == VARIABLES[name].values[0])
        met.update((name, "is taken out") for name in gone)
    return met


def is_observed(one, step):
    """In the steps that have the variable, and in the one that takes it out."""
    is_at_issue = step[one.name] is not None or step.before(one.name) is not None
    return bool(one.observe and is_at_issue and (one.moment == "rest" or step.serving) and one.shows(step))


def _keeps_a_pool_eni(step):
    is_pinned = step.has_residents and POOL in step.previous.serving and POOL in step.serving
    return is_pinned and step["subnets"] == step.before("subnets")


@functools.cache
def history(seed, number):
    """Each meets as many as it can of the goals that the earlier ones have left."""
    missing = goals().difference(*(met_by(history(seed, earlier).steps) for earlier in range(number)))
    return History(seed, number, _climb(SHAPES[number], missing, random.Random(f"{seed}/{number}")))


def _climb(shape, missing, chance):
    """A wish is a variable's value or an event, for one step. Keep each change of the wishes that loses nothing.

    The rarer a goal is among random histories, the more it is worth, so that easy ones do not crowd it out.
    """
    drawn = [[_wishes(chance) for _step in shape.residents] for _sample in range(_SAMPLES)]
    samples = [(wishes, met_by(_granted(shape, wishes)) & missing) for wishes in drawn]
    counts = Counter(goal for _wishes, met in samples for goal in met)

    def worth(met):
        return sum(_SAMPLES // (1 + counts[goal]) for goal in met)

    wishes, met = max(samples, key=lambda sample: worth(sample[1]))
    for _try in range(_TRIES):
        changed = _changed(wishes, sorted({name for name, _goal in missing - met}), chance)
        gained = met_by(_granted(shape, changed)) & missing
        if gained and worth(gained) >= worth(met):
            wishes, met = changed, gained
    return _granted(shape, wishes)


def _wishes(chance):
    share = chance.uniform(0, 0.5)
    return {name: chance.choice(choices[1:]) for name, choices in _CHOICES.items() if chance.random() < share}


def _changed(wishes, wanted, chance):
    """Some variables need others, and some show only without others. So further ones change with a wanted one."""
    changed, name = [dict(each) for each in wishes], chance.choice(wanted or list(_CHOICES))
    if chance.random() < 0.3:
        changed[chance.randrange(len(changed))] = _wishes(chance) | {name: chance.choice(_CHOICES[name][1:])}
        return changed
    for other in (name, *chance.sample(list(_CHOICES), chance.randrange(3))):
        for each in chance.sample(changed, chance.randint(1, len(changed))):
            each[other] = chance.choice(_CHOICES[other])
    return changed


def _granted(shape, wishes):
    """The steps that have as many of the wishes as go together. There are none if they make no history."""
    steps = []
    for wished, has_residents in zip(wishes, shape.residents, strict=True):
        previous = steps[-1] if steps else None
        events = [name for name in EVENTS if wished.get(name) and previous and previous.serving]
        events = tuple(name for name in events if not (name == REBOOT and has_residents))
        outside = previous.outside if previous else Outside()
        for name in filter(LASTING.__contains__, events):
            outside = LASTING[name](outside)
        inventory = {name: wished[name] for name in VARIABLES if wished.get(name) is not None}
        is_last = len(steps) + 1 == len(wishes)
        # The default cooldown would keep one step's addresses from the next step's containers.
        if has_residents or not is_last:
            inventory.setdefault("cooldown", 0)
        if previous and previous["state"] == "drained":
            inventory["state"] = "present"  # a drain is meant to outlast an inventory that says nothing of it
        steps.append(_pruned(Step(inventory, events, outside, previous, has_residents, is_last, shape.system)))
    if any(later.has_residents and not earlier.serving for earlier, later in itertools.pairwise(steps)):
        return ()
    return tuple(steps)


def _pruned(step):
    while unfit := {name for name in step.inventory if not VARIABLES[name].needs(step)}:
        step = replace(step, inventory={name: value for name, value in step.inventory.items() if name not in unfit})
    return step
