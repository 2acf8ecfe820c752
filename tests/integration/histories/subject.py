"""A node under test: the one with the history, or a fresh one."""

import ipaddress
import json
import secrets
from dataclasses import replace

from integration.histories import relay
from integration.histories.steps import POOL, PRIMARY, variables_of
from integration.settling import settle
from vpclab import layout
from vpclab.testing.containers import CniCall, Container

# It has ENA Express. The operator's own addresses leave its primary ENI two slots, so a few containers need two ENIs.
INSTANCE_TYPE, SLOTS, FREE_SLOTS = "c6i.8xlarge", 29, 2
CONF_DIRS = ("/etc/cni/net.d", "/etc/cni/other.d", "/var/lib/rancher/net.d")
OTHER_NETWORK = json.dumps({"cniVersion": "1.0.0", "name": "other", "plugins": [{"type": "loopback"}]})
_FILES = {**relay.NODE_FILES, **{f"{folder}/20-other.conflist": OTHER_NETWORK for folder in CONF_DIRS}}


def named_pool_of(eni):
    return next((tag["Value"] for tag in eni["TagSet"] if tag["Key"] == "vpcnet:pool"), None)


class Subject:
    def __init__(self, world, step):
        self.world, lab = world, world.lab
        self.node = lab.launch(INSTANCE_TYPE, os=step.system, disk=str(world.disk(step.system)), files=_FILES)
        self.residents, self.probes, self.refusals = [], [], []
        self.members = {}  # a new container of each named pool
        self.has_refused = False
        number = next(world.numbers)
        self.own_addresses = world.highest_free_addresses(SLOTS - FREE_SLOTS)
        lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=self.node.eni_id, PrivateIpAddresses=self.own_addresses)
        self._names = {
            "<this instance>": self.node.instance_id,
            "<an address of the operator's>": self.own_addresses[0],
            "<another address of the operator's>": self.own_addresses[1],
            # It has two whole /28s, and each node has one to itself.
            "<subnet small>": world.subnet(f"10.0.{64 + number}.0/26", 16 + number),
        }
        self.shape(step.outside)

    @property
    def names(self):
        return self.world.names | self._names

    def resolve(self, value):
        if isinstance(value, dict):
            return {key: self.resolve(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.resolve(each) for each in value]
        if not isinstance(value, str) or value in self.names:
            return self.names.get(value, value)
        return value.replace("<controller's folder>", str(self.world.folder))

    def declare(self, step):
        """Write its part of the inventory."""
        variables = variables_of(self.resolve(step.inventory))
        if step["instance_id"]:
            variables["instance_id"] = ""  # so that only our variable names it
        path = self.world.lab.file(layout.RUN / "inventory/host_vars" / f"{self.node.name}.json")
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(variables))

    def modify(self, eni, **attribute):
        self.world.lab.ec2.modify_network_interface_attribute(NetworkInterfaceId=eni["NetworkInterfaceId"], **attribute)

    def shape(self, outside):
        primary = {"NetworkInterfaceId": self.node.eni_id}
        self.modify(primary, Groups=self.resolve(outside.groups))
        if outside.timeouts:
            self.modify(primary, ConnectionTrackingSpecification=outside.timeouts)
        if outside.ena_express is not None:
            self.modify(primary, EnaSrdSpecification={"EnaSrdEnabled": outside.ena_express})

    def reboot(self):
        self.node.reboot()
        self.settle()

    def settle(self):
        if self.world.release:  # `settle` needs the checkout's core
            self.node.sh("vpcnet wait-ready --timeout 120")
        else:
            settle(self.node)

    def further_enis(self):
        return self.node.enis()[1:]

    def default_enis(self):
        """The primary ENI first."""
        return [eni for eni in self.node.enis() if not named_pool_of(eni)]

    def pool_enis(self):
        return self.default_enis()[1:]

    def blocks_of(self, eni):
        """What EC2 has on an ENI beside the ENI's own addresses and the operator's."""
        singles = [each["PrivateIpAddress"] for each in eni["PrivateIpAddresses"] if not each["Primary"]]
        prefixes = [each[kind] for kind in ("Ipv4Prefix", "Ipv6Prefix") for each in eni.get(f"{kind}es", ())]
        return [ipaddress.ip_network(each) for each in (*singles, *prefixes) if each not in self.own_addresses]

    def enis_of(self, containers):
        """The ENI on which EC2 has each container's address."""
        held = [(block, eni) for eni in self.node.enis() for block in self.blocks_of(eni)]
        own = {address: self.node.enis()[0] for address in self.own_addresses[:2]}
        found = []
        for container in containers:
            address = ipaddress.ip_address(container.address)
            found.append(next((eni for block, eni in held if address in block), own.get(container.address)))
            assert found[-1], f"no ENI of {self.node.name} has {address}, which a container has"
        return found

    def one_of_each_kind(self, containers):
        """The first container of the primary ENI and the first of a pool ENI, each with its ENI."""
        chosen = {}
        for container, eni in zip(containers, self.enis_of(containers), strict=True):
            chosen.setdefault(self.kind_of(eni), (container, eni))
        return chosen

    def kind_of(self, eni):
        if pool := named_pool_of(eni):
            return f"an ENI of {pool}"
        return PRIMARY if eni["NetworkInterfaceId"] == self.node.eni_id else POOL

    @property
    def newcomers(self):
        return [*self.probes, *self.members.values()]

    def conflists(self, step):
        """By file name, in the order in which a runtime reads them."""
        folder = self.node.file(step["cni_conf_dir"] or CONF_DIRS[0])
        return {path.name: json.loads(path.read_text()) for path in sorted(folder.glob("*.conflist"))}

    def conflist(self, step, network=None):
        network = network or step["network_name"] or "vpcnet"
        found = [each for each in self.conflists(step).values() if each["name"] == network]
        assert found, f"{self.node.name} has no conflist for {network}"
        return found[0]

    def start(self, step, count=1, config=None, namespace="default", pod=None):
        """Pods, all at once. Returns those that have started; `refusals` has why the others have not."""
        config = config or self.conflist(step)
        of_kubelet = f"IgnoreUnknown=1;K8S_POD_NAMESPACE={namespace}"
        calls = [
            CniCall("ADD", name, config=config, env={"CNI_ARGS": f"{of_kubelet};K8S_POD_NAME={pod or name}"})
            for name in (f"c{secrets.token_hex(4)}" for _number in range(count))
        ]
        results = list(zip(calls, self.node.cni_many(calls), strict=True))
        self.refusals = [result.stdout.strip() for _call, result in results if not result.ok]
        if failed := [call for call, result in results if not result.ok]:
            self.has_refused = True
            self.node.cni_many([replace(call, verb="DEL") for call in failed])
        return [
            Container(self.node, call.id, got.address, f"/run/netns/{call.id}", call, got, None, got.ipv6_address)
            for call, got in results
            if got.ok
        ]

    def stop(self, containers):
        self.node.stop(*containers)

    def ready(self):
        """In the default pool. An earlier release knows no other."""
        status = self.node.status()
        return (status if self.world.release else status["pools"]["default"])["counts"]["ready"]

    def start_probes(self, step):
        """Two in turn, and then as many as it takes to reach each kind of ENI. What is ready goes first."""
        self.probes, self.members = [], {}
        pools = None if self.world.release else step["pools"]
        for name, pool in (pools or {}).items():
            (namespace,) = pool.get("namespaces") or ["default"]
            network = None if "namespaces" in pool else name
            started = self.start(step, config=self.conflist(step, network), namespace=namespace)
            assert started, f"the pool {name} has refused a container: {self.refusals}"
            self.members[name] = started[0]
        for _turn in range(2):
            self.probes += self.start(step)
        for _wave in range(6):
            if self.refusals or set(step.serving) <= set(self.one_of_each_kind(self.probes)):
                break
            self.probes += self.start(step, min(max(self.ready(), 1), 16))
