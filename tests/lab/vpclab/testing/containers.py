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
        return self.json["ips"][0]["address"].partition("/")[0]


@dataclass(frozen=True)
class Container(Shell):
    """Commands run in its network namespace, with the node's programs."""

    node: object = field(repr=False)
    name: str
    address: str
    netns: str
    # The ADD that made it and its result; None if `engine` did.
    call: CniCall | None = field(default=None, repr=False, compare=False)
    result: CniResult | None = field(default=None, repr=False, compare=False)
    engine: str | None = None

    @property
    def veth(self):
        """The node's end of its link, as the ADD reported it."""
        return self.result.json["interfaces"][0]["name"]

    def _wrap(self, words):
        return self.node.argv(["nsenter", f"--net={self.netns}", *words])

    def stop(self):
        self.node.stop(self)
