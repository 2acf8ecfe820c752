"""Containers on a node, and calls to CNI plugins."""

import json
from dataclasses import dataclass, field

from .shell import Shell


@dataclass(frozen=True)
class CniCall:
    verb: str
    id: str = ""
    # None: the node's conflist for `network`, run as a chain. Otherwise a conflist, one plugin's
    # config, or text that goes to `plugin` as it is.
    config: dict | str | None = None
    network: str = "vpcnet"
    plugin: str | None = None
    ifname: str = "eth0"
    # None: /run/netns/<id>, which ADD creates.
    netns: str | None = None
    # Merged into each plugin's config: runtimeConfig, cni.dev/valid-attachments, ...
    extra: dict = field(default_factory=dict)
    # More variables, such as CNI_ARGS. None unsets one.
    env: dict = field(default_factory=dict)


@dataclass(frozen=True)
class CniResult:
    returncode: int
    stdout: str
    stderr: str
    seconds: float

    @property
    def ok(self):
        return self.returncode == 0

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def address(self):
        """The first IPv4 address, or the first IPv6 address if there is none."""
        return min(self.addresses, key=lambda address: ":" in address)

    @property
    def ipv6_address(self) -> str | None:
        return next((address for address in self.addresses if ":" in address), None)

    @property
    def addresses(self) -> list[str]:
        return [entry["address"].partition("/")[0] for entry in self.json["ips"]]


@dataclass(frozen=True)
class Container(Shell):
    """Commands run in its network namespace, with the node's programs."""

    node: object = field(repr=False, compare=False)
    name: str
    # Its IPv4 address, or its IPv6 address if it has no other.
    address: str
    netns: str
    # The ADD that made it and its result; None if `engine` did.
    call: CniCall | None = field(default=None, repr=False, compare=False)
    result: CniResult | None = field(default=None, repr=False, compare=False)
    engine: str | None = None
    ipv6_address: str | None = None

    @property
    def veth(self):
        """The node's end of its link, as the ADD reported it."""
        return self.result.json["interfaces"][0]["name"]

    def _wrap(self, words):
        return self.node.argv(["nsenter", f"--net={self.netns}", *words])

    def stop(self):
        self.node.stop(self)
