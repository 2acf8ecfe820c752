"""The choices that make a scenario, and a seeded draw of scenarios in which every two choices meet."""

import functools
import itertools
import random
from dataclasses import dataclass

DEFAULT_SEED = 1
EVENTS_EACH = 3

DIMENSIONS = {
    "runtime": ("docker", "podman5", "podman4", "cni"),
    "family": ("ipv4", "dual", "ipv6"),
    "eni": ("primary-eni", "pool-eni", "named-pool"),
    # Docker chooses a container's gateway by its networks' names, so the bridge's sorts before or after ours.
    "networks": ("alone", "beside-alpha", "beside-yard", "two-of-ours"),
    "order": ("ours-first", "ours-last"),
    "tunnel": ("no-tunnel", "main-table", "own-table", "wg-quick", "tailscale"),
    "link": ("tun", "veth"),
    "rule": ("early-rule", "late-rule"),
    "way_back": ("route-back", "no-route-back"),
    "firewall": ("no-firewall", "nftables", "iptables"),
    "lease": ("no-lease", "lease"),
    # Whose port a further container on our network asks for. One on a bridge always asks for a port of ours.
    "rival": ("port-of-ours", "port-of-bridge", "port-of-host"),
    "rival_protocol": ("tcp", "udp"),
}
# These come last in a scenario, since a runtime whose rules are gone can start nothing on its bridge.
RULESET_EVENTS = ("flush", "reload", "restore")
EVENTS = ("container-restart", "runtime-restart", "agent-restart", "reboot", "prune", "lockdown", *RULESET_EVENTS)

# A choice, and those that mean nothing beside it.
_EXCLUDES = {
    "cni": {"runtime-restart", "prune"},
    "named-pool": {*DIMENSIONS["rival"], *DIMENSIONS["rival_protocol"]},
    "alone": {*DIMENSIONS["order"]},
    "no-tunnel": {*DIMENSIONS["link"], *DIMENSIONS["rule"], *DIMENSIONS["way_back"]},
    "main-table": {*DIMENSIONS["rule"]},
    "tailscale": {*DIMENSIONS["rule"]},
}
_DIMENSION_OF = {choice: name for name, choices in DIMENSIONS.items() for choice in choices}


@dataclass(frozen=True)
class Scenario:
    """A dimension that means nothing beside the other choices is None."""

    runtime: str
    family: str
    eni: str
    networks: str
    order: str | None
    tunnel: str
    link: str | None
    rule: str | None
    way_back: str | None
    firewall: str
    lease: str
    rival: str | None
    rival_protocol: str | None
    events: tuple[str, ...]

    @classmethod
    def of(cls, choices):
        """A dimension that `choices` leaves out gets its first choice."""
        if unknown := [choice for choice in choices if choice not in (*_DIMENSION_OF, *EVENTS)]:
            raise ValueError(f"{', '.join(unknown)}: the choices are {', '.join([*_DIMENSION_OF, *EVENTS])}")
        chosen = {name: options[0] for name, options in DIMENSIONS.items()}
        chosen |= {_DIMENSION_OF[choice]: choice for choice in choices if choice in _DIMENSION_OF}
        excluded = {other for choice in chosen.values() for other in _EXCLUDES.get(choice, ())}
        events = [choice for choice in dict.fromkeys(choices) if choice in EVENTS and choice not in excluded]
        events.sort(key=lambda event: event in RULESET_EVENTS)
        return cls(**{name: None if one in excluded else one for name, one in chosen.items()}, events=tuple(events))

    @property
    def choices(self):
        return [*filter(None, (getattr(self, name) for name in DIMENSIONS)), *self.events]

    def __str__(self):
        return ",".join(self.choices)

    @property
    def families(self):
        return {"ipv4": (4,), "dual": (4, 6), "ipv6": (6,)}[self.family]

    @property
    def pool(self):
        """The name of the pool that our networks have, unless that is the default one."""
        return "shop" if self.eni == "named-pool" else None

    @property
    def is_beside_a_bridge(self):
        return self.networks.startswith("beside-")


def pairs_of(choices):
    return set(itertools.combinations(sorted(choices), 2))


def _can_meet(one, other):
    if one in _DIMENSION_OF and _DIMENSION_OF[one] == _DIMENSION_OF.get(other):
        return False
    return other not in _EXCLUDES.get(one, ()) and one not in _EXCLUDES.get(other, ())


@functools.cache
def draw(seed):
    """Greedily, so the first scenarios differ most. The runtimes take turns for as long as each has pairs left."""
    chance = random.Random(seed)
    missing = {pair for pair in pairs_of([*_DIMENSION_OF, *EVENTS]) if _can_meet(*pair)}
    drawn = []

    def best_with(given):
        return max((_climb(given, missing, chance) for _try in range(4)), key=lambda one: _gain(one, missing))

    for given in _hardest():
        drawn.append(best_with(given))
        missing -= pairs_of(drawn[-1].choices)
    runtimes = itertools.cycle(DIMENSIONS["runtime"])
    while missing:
        best = best_with({"runtime": next(runtimes)})
        if _gain(best, missing):
            drawn.append(best)
            missing -= pairs_of(best.choices)
    return drawn


def _hardest():
    """Many faults need more than two choices. So each runtime has each kind of network where most can go wrong."""
    kinds = DIMENSIONS["networks"]
    for turn in range(len(kinds)):
        for index, runtime in enumerate(DIMENSIONS["runtime"]):
            networks = kinds[(turn + index) % len(kinds)]
            yield {"runtime": runtime, "networks": networks, "family": "dual", "eni": "pool-eni"}


def _gain(scenario, missing):
    return len(pairs_of(scenario.choices) & missing)


def _climb(given, missing, chance):
    """From a random scenario, change one choice at a time to the one that adds most."""
    slots = [(given[name],) if name in given else options for name, options in DIMENSIONS.items()]
    slots += [EVENTS] * EVENTS_EACH
    choices = [chance.choice(options) for options in slots]
    for index in chance.sample(range(len(slots)), len(slots)) * 2:
        options = chance.sample(slots[index], len(slots[index]))
        changed = [[*choices[:index], option, *choices[index + 1 :]] for option in options]
        choices = max(changed, key=lambda candidate: _gain(Scenario.of(candidate), missing))
    return Scenario.of(choices)
