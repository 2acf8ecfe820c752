"""What a history is made of, and what follows from a step without a node."""

import json
from dataclasses import dataclass, field

PRIMARY, POOL = "the primary ENI", "a pool ENI"
HOME_SUBNET, FIRST_GROUPS = "<subnet home>", ("<group nodes>",)
TIMEOUTS = {
    "tcp_established_timeout": "TcpEstablishedTimeout",
    "udp_stream_timeout": "UdpStreamTimeout",
    "udp_timeout": "UdpTimeout",
}


@dataclass(frozen=True)
class Outside:
    """What somebody has made of the instance. A fresh node is launched like this."""

    groups: tuple[str, ...] = FIRST_GROUPS
    timeouts: dict = field(default_factory=dict)
    ena_express: bool | None = None


@dataclass(frozen=True)
class Step:
    """The events happen, and then `site` runs with the inventory.

    The inventory has each variable without `vpcnet_`, and a sub-option as `host_tuning.sysctl`. Text in angle brackets
    is a name that the world resolves.
    """

    inventory: dict
    events: tuple[str, ...] = ()
    outside: Outside = field(default_factory=Outside)
    previous: "Step | None" = field(default=None, repr=False)
    has_residents: bool = False  # containers of an earlier step run throughout this one
    is_last: bool = False
    system: str = "debian12"

    def __getitem__(self, name):
        return self.inventory.get(name)

    def before(self, name):
        return self.previous and self.previous[name]

    def lacks(self, *names):
        return self.inventory.keys().isdisjoint(names)

    @property
    def is_first(self):
        return self.previous is None

    @property
    def has_agent(self):
        return self["agent_start"] is not False

    @property
    def families(self):
        return self["ip_families"] or ["ipv4"]

    @property
    def has_ipv4(self):
        return "ipv4" in self.families

    @property
    def is_prefixed(self):
        return self["mode"] == "prefix"

    @property
    def primary_suits(self):
        if set(self["security_groups"] or self.outside.groups) != set(self.outside.groups):
            return False
        if self["use_primary_eni"] is not None:
            return self["use_primary_eni"]
        return (
            HOME_SUBNET in (self["subnets"] or [HOME_SUBNET])
            and all(self[name] in (None, self.outside.timeouts.get(key)) for name, key in TIMEOUTS.items())
            and self["ena_express"] in (None, bool(self.outside.ena_express))
            and not self["ena_express_udp"]
        )

    @property
    def serving(self):
        """The kinds of ENI that new containers get, if enough of them start."""
        if not self.has_agent or self["state"] == "drained":
            return ()
        if not self.primary_suits:
            return (POOL,)
        return (PRIMARY, POOL) if self.has_ipv4 and self["max_eni"] != 1 else (PRIMARY,)

    def __str__(self):
        before = self.previous.inventory if self.previous else {}
        lines = [*self.events, *["containers run throughout"] * self.has_residents]
        lines += [f"vpcnet_{name}: {json.dumps(value)}" for name, value in self.inventory.items()]
        lines += [f"vpcnet_{name} is taken out" for name in before if name not in self.inventory]
        return "\n".join(f"    {line}" for line in lines)


def variables_of(inventory):
    """As Ansible wants them."""
    variables = {}
    for name, value in inventory.items():
        *parents, last = f"vpcnet_{name}".split(".")
        place = variables
        for parent in parents:
            place = place.setdefault(parent, {})
        place[last] = value
    return variables
