"""Each runtime as its users drive it. A network is known by its role: `main`, `second` or `side`.

`side` is a bridge on both nodes. The other two are ours on one node, and bridges on the other.
"""

import json
from dataclasses import dataclass

from integration.systems.recent import RECENT
from vpclab.testing import wait_until
from vpclab.testing.containers import CniCall
from vpclab.testing.node import IMAGE

_NUMBERS = {"main": 1, "second": 2, "side": 3}
BRIDGE_RANGES = {4: "172.28.0.0/16", 6: "fd00:b::/32"}
BRIDGE_LINKS = ("docker", "br-", "podman", "cni")
CONFLIST = "/etc/cni/net.d/10-vpcnet.conflist"
_POOLS_CONFLIST = "/etc/cni/net.d/zzz-vpcnet-pool-{}.conflist"


class Refused(Exception):
    """A container did not start. The text is what its user saw."""


@dataclass(frozen=True)
class Port:
    host: int
    container: int
    protocol: str
    address: str = ""

    def __str__(self):
        return f"{self.address}:{self.host}:{self.container}/{self.protocol}".lstrip(":")


@dataclass(frozen=True)
class Spec:
    name: str
    networks: tuple[str, ...]
    ports: tuple[Port, ...] = ()


@dataclass(frozen=True)
class Running:
    namespace: str
    addresses: dict  # by network and family


def subnet(role, family):
    return f"172.28.{_NUMBERS[role]}.0/24" if family == 4 else f"fd00:b:{_NUMBERS[role]}::/64"


def _our_network(scenario):
    return scenario.pool or "vpcnet"


def _our_conflist(node, scenario):
    return json.loads(node.read(_POOLS_CONFLIST.format(scenario.pool) if scenario.pool else CONFLIST))


class _Engine:
    """What Docker and podman have in common. A user's own networks have a label that keeps them through a prune."""

    command: str
    options: str

    def __init__(self, node, scenario, is_ours):
        self.node, self.scenario, self.is_ours = node, scenario, is_ours
        side = scenario.networks.removeprefix("beside-") if scenario.is_beside_a_bridge else "side"
        self.names = {"main": _our_network(scenario) if is_ours else "bridge", "second": "back", "side": side}

    @staticmethod
    def files(_scenario):
        return {}

    def _must(self, arguments):
        done = self.node.run(f"{self.command} {arguments}")
        if done.returncode:
            raise Refused(done.stderr.strip())

    def run(self, spec):
        first, *later = (self.names[role] for role in spec.networks)
        ports = " ".join(f"--publish {port}" for port in spec.ports)
        self._must(f"run --detach {self.options} --name {spec.name} --network {first} {ports} {IMAGE}")
        for network in later:
            self._must(f"network connect {network} {spec.name}")

    def stop(self, *specs):
        self.node.sh(f"{self.command} stop -t 0 {_names(specs)}")

    def start(self, *specs):
        self._must(f"start {_names(specs)}")

    def prune(self):
        self.node.sh(f"{self.command} network prune --force --filter 'label!=keep'")
        main = self.names["main"]
        wait_until(lambda: self.node.succeeds(f"{self.command} network inspect {main}"), what=f"{main} to come back")

    def inspect(self, *specs):
        found = {}
        for spec, details in zip(specs, self.node.json(f"{self.command} inspect {_names(specs)}"), strict=True):
            if not details["State"]["Running"]:
                raise Refused(f"{spec.name} is not running: {details['State']['Error']}")
            settings = details["NetworkSettings"]
            addresses = {
                (role, family): settings["Networks"][self.names[role]][key]
                for role in spec.networks
                for family, key in ((4, "IPAddress"), (6, "GlobalIPv6Address"))
            }
            found[spec.name] = Running(settings["SandboxKey"].removeprefix("/var"), addresses)
        return found


class Docker(_Engine):
    """The counterpart of `vpcnet` is the default bridge."""

    system, command, options = RECENT, "docker", "--restart unless-stopped"
    admin_chain = "DOCKER-USER"

    @staticmethod
    def files(scenario):
        settings = {"exec-opts": ["native.cgroupdriver=cgroupfs"], "bip": subnet("main", 4).replace(".0/", ".1/")}
        if 6 in scenario.families:
            # Docker 27 and later filter and translate IPv6 unasked.
            settings |= {"ipv6": True, "fixed-cidr-v6": subnet("main", 6), "ip6tables": True, "experimental": True}
        return {"/etc/docker/daemon.json": json.dumps(settings)}

    def create_network(self, role):
        if role == "main":
            wait_until(lambda: self.node.succeeds(f"docker network inspect {self.names[role]}"), what="the network")
            return
        options = f"--subnet {subnet(role, 4)}" + f" --ipv6 --subnet {subnet(role, 6)}" * (6 in self.scenario.families)
        if self.is_ours and role == "second":
            pool = self.scenario.pool
            options = "--driver vpcnet --ipam-driver null" + f" --opt pool={pool}" * bool(pool)
        self._must(f"network create --label keep {options} {self.names[role]}")

    def remove(self, spec):
        self.node.sh(f"docker rm --force {spec.name}")

    def shut_down(self):
        self.node.sh("systemctl stop docker.socket docker")

    def come_back(self, *_specs):
        """Docker starts its containers itself, and tells systemd that it is ready only afterwards."""
        self.node.sh("systemctl start docker")


class Podman5(_Engine):
    """Its default bridge has no IPv6, so the counterpart of `vpcnet` is a bridge made like it."""

    system, command, options = RECENT, "podman", ""
    admin_chain = None

    def __init__(self, node, scenario, is_ours):
        super().__init__(node, scenario, is_ours)
        self.names["main"] = _our_network(scenario) if is_ours else "usual"  # to podman, `bridge` is a mode

    @staticmethod
    def files(_scenario):
        """An empty unit is a masked one."""
        return {f"/etc/systemd/system/docker.{kind}": "" for kind in ("service", "socket")}

    def create_network(self, role):
        if not self.is_ours or role == "side":
            subnets = " ".join(f"--subnet {subnet(role, family)}" for family in self.scenario.families)
            self._must(f"network create --label keep=1 --disable-dns {subnets} {self.names[role]}")
        elif role == "second":
            self._create_ours(self.names[role])

    def _create_ours(self, name):
        pool = f"--opt pool={self.scenario.pool}" if self.scenario.pool else ""
        self._must(f"network create --label keep=1 --driver vpcnet {pool} {name}")

    def remove(self, spec):
        self.node.sh(f"podman rm --force --ignore --time 0 {spec.name}")

    def reload(self):
        self._must("network reload --all")

    def come_back(self, *specs):
        self.start(*specs)


class Podman4(Podman5):
    system = "debian12"
    admin_chain = "CNI-ADMIN"

    @staticmethod
    def files(_scenario):
        return {}

    def _create_ours(self, name):
        conflist = _our_conflist(self.node, self.scenario) | {"name": name, "args": {"podman_labels": {"keep": "1"}}}
        self.node.put(f"/etc/cni/net.d/50-{name}.conflist", conflist)


class Cni:
    """Upstream's `bridge` and `portmap`. As under Multus, the first network has the default route and the ports."""

    system = "debian12"
    admin_chain = None

    def __init__(self, node, scenario, is_ours):
        self.node, self.scenario, self.is_ours = node, scenario, is_ours
        self._ours, self._running = {}, {}

    @staticmethod
    def files(_scenario):
        return {}

    def create_network(self, role):
        if self.is_ours and role != "side":
            self._ours[role] = _our_conflist(self.node, self.scenario) | ({"name": "back"} if role == "second" else {})

    def _bridge(self, role, is_first):
        ranges = [[{"subnet": subnet(role, family)}] for family in self.scenario.families]
        ipam = {"type": "host-local", "ranges": ranges, "dataDir": "/run/host-local"}
        bridge = {"type": "bridge", "bridge": f"cni-{role}", "ipam": ipam, "ipMasq": True, "hairpinMode": True}
        bridge |= {"isGateway": True, "isDefaultGateway": is_first}
        portmap = {"type": "portmap", "capabilities": {"portMappings": True}}
        return {"cniVersion": "1.0.0", "name": role, "plugins": [bridge, portmap]}

    def _calls(self, verb, spec):
        mappings = [
            {"hostPort": port.host, "containerPort": port.container, "protocol": port.protocol, "hostIP": port.address}
            for port in spec.ports
        ]
        for index, role in enumerate(spec.networks):
            config = self._ours.get(role) or self._bridge(role, index == 0)
            extra = {"runtimeConfig": {"portMappings": mappings}} if mappings and index == 0 else {}
            yield role, CniCall(verb, spec.name, config, ifname=f"eth{index}", extra=extra)

    def run(self, spec):
        addresses = {}
        for role, call in self._calls("ADD", spec):
            (result,) = self.node.cni_many([call])
            if not result.ok:
                raise Refused(result.stdout + result.stderr)
            addresses |= {(role, 6 if ":" in address else 4): address for address in result.addresses}
        self.node.sh(f"ip -n {spec.name} link set lo up")
        self._running[spec.name] = Running(f"/run/netns/{spec.name}", addresses)

    def remove(self, spec):
        for _role, call in self._calls("DEL", spec):
            (result,) = self.node.cni_many([call])
            assert result.ok, result
        self.node.sh(f"ip netns delete {spec.name}")

    def stop(self, *specs):
        for spec in specs:
            self.remove(spec)

    def start(self, *specs):
        for spec in specs:
            self.run(spec)

    come_back = start

    def inspect(self, *specs):
        return {spec.name: self._running[spec.name] for spec in specs}


def _names(specs):
    return " ".join(spec.name for spec in specs)


RUNTIMES = {"docker": Docker, "podman5": Podman5, "podman4": Podman4, "cni": Cni}
