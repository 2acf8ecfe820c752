"""One of a scenario's two nodes. Ours has the pool, and the other has nothing but the runtime and its bridges."""

import json
from dataclasses import replace

from integration.differential import firewalls, neighbours, probes
from integration.differential.prober import METADATA, Flow, Place
from integration.differential.runtimes import RUNTIMES
from integration.nodes import SETTINGS, settings_file
from integration.pool_networks import offer_pools
from vpclab import layout

# A runtime turns forwarding on, and the node would then drop the route that it has from the router.
_KEEP_THE_ROUTE = {"/etc/sysctl.d/route.conf": "net.ipv6.conf.eth0.accept_ra = 2\n"}
# So that the bridge answers as soon as it exists.
_NO_DETECTION = {"/etc/sysctl.d/dad.conf": "net.ipv6.conf.default.accept_dad = 0\n"}


class Twin:
    def __init__(self, shared, scenario, is_ours):
        self.shared, self.scenario, self.is_ours = shared, scenario, is_ours
        self.specs = probes.containers(scenario)
        if is_ours and scenario.pool:
            self.specs["web"] = replace(self.specs["web"], ports=())
        self.node = self.runtime = None
        self.places = {}
        self._addresses = {
            "other node": _addresses_of(shared.other_node),
            "outside": neighbours.OUTSIDE,
            "far end": neighbours.FAR_HOST,
            "guest": neighbours.PRIVATE_GUEST,
            "tunnel": neighbours.NEAR_END,
            "localhost": {4: "127.0.0.1", 6: "::1"},
            METADATA: {4: layout.METADATA_ADDRESS},
        }
        self._running = {}

    def build(self):
        self._launch()
        self.furnish()
        if self.is_ours and self.scenario.pool:
            offer_pools(self.node, {self.scenario.pool: {}})
        for role in sorted({role for spec in self.specs.values() for role in spec.networks}):
            self.runtime.create_network(role)
        for spec in self.specs.values():
            self.runtime.run(spec)
        self.enter(*self.specs)
        if self.is_ours:
            devices = {lease["device"] for lease in self.node.status()["leases"]}
            assert (devices == {0}) == (self.scenario.eni == "primary-eni"), f"the leases are on the devices {devices}"
        if self.is_ours and self.scenario.pool:
            pools = {lease["pool"] for lease in self.node.status()["leases"] if lease["container_id"]}
            assert pools == {self.scenario.pool}
        if "restore" in self.scenario.events:
            self.node.sh(firewalls.SAVE)

    def _launch(self):
        scenario, runtime = self.scenario, RUNTIMES[self.scenario.runtime]
        files = runtime.files(scenario) | firewalls.files(scenario, runtime.admin_chain) | _KEEP_THE_ROUTE
        if self.is_ours:
            targets = {"warm_ip_target": 1, "minimum_ip_target": 8}
            # A pool that names no groups has the node's, which admit everything.
            pools = {"pools": {scenario.pool: targets}} if scenario.pool else {}
            files[SETTINGS] = settings_file(
                **targets,
                **pools,
                cooldown=30,
                ip_families=[f"ipv{family}" for family in scenario.families],
                use_primary_eni=scenario.eni == "primary-eni",
                open_firewall=scenario.firewall != "no-firewall",
            )
        else:
            files |= _NO_DETECTION
        disk = self.shared.disk(runtime.system, self.is_ours)
        self.node = self.shared.lab.launch(os=runtime.system, disk=str(disk), files=files)
        self.runtime = runtime(self.node, scenario, self.is_ours)
        self._addresses["node"] = _addresses_of(self.node)

    def furnish(self):
        """What a boot does not bring back by itself."""
        if self.is_ours:
            self.node.sh("vpcnet wait-ready --timeout 120")
        self.open_place("node", "/proc/1/ns/net")
        if self.scenario.tunnel != "no-tunnel":
            neighbours.build_tunnel(self)
        if self.scenario.lease == "lease":
            neighbours.plug_guest(self)
            if self.is_ours and self._addresses["guest"] is neighbours.PRIVATE_GUEST:
                leased = self.shared.call(self.node, "ip_lease", {"name": "guest", "interface": neighbours.GUEST_LINK})
                self._addresses["guest"] = {6 if ":" in one else 4: one for one in leased["addresses"]}
            neighbours.address_guest(self, self._addresses["guest"])

    def open_place(self, name, path):
        self.places[name] = Place(self.shared.prober, name, self.node.file(path))
        self.places[name].serve(probes.SERVED_PORTS)
        return self.places[name]

    def enter(self, *names):
        """Serve in these containers, which have just started."""
        for name, running in self.runtime.inspect(*(self.specs[name] for name in names)).items():
            self._running[name] = running
            self.open_place(name, running.namespace)

    def leave(self, *names):
        for name in names:
            self._running.pop(name, None)
            self.places.pop(name).close()

    def close(self):
        self.leave(*self.places)
        if self.node:
            self.node.terminate()

    def destination(self, probe):
        """None while the container that has the address is stopped."""
        target = probe.target
        if target.at == "own" or target.is_published:
            return self._addresses[target.at if target.is_published else target.owner][probe.family], target.port
        running = self._running.get(target.owner)
        return running and (running.addresses[target.at, probe.family], target.port)

    def can_send(self, probe):
        return probe.caller in self.places | self.shared.places and self.destination(probe)

    def send(self, probe):
        return Flow((self.places | self.shared.places)[probe.caller], probe.protocol, *self.destination(probe))

    def doctor(self):
        """The rules that it finds broken, or None if it passes."""
        report = json.loads(self.node.run("vpcnet doctor --json").stdout)
        faults = {finding["rule"] for finding in report["findings"] if finding["severity"] != "info"}
        return None if report["passed"] else sorted(faults)


def _addresses_of(node):
    return {4: node.address, 6: node.ipv6_address}
