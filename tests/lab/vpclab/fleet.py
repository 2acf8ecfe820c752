"""The running nodes, kept in step with the emulated EC2."""

import functools
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from . import controller, layout, machine
from .advertiser import Schedule
from .control import LabError
from .ec2 import descriptions, elastic_ips, groups
from .ec2.ipv6 import subnet_cidr as ipv6_cidr_of
from .group_filter import Behaviour
from .ipv6_router import Ipv6Port
from .router import Link
from .vm import machine as vm


class Fleet:
    def __init__(self, directory, cloud, router, instance_type, ssh, system):
        self._directory, self._cloud, self._router = directory, cloud, router
        self._instance_type, self._ssh, self._system = instance_type, ssh, system
        self._lock = cloud.service.lock
        self._instances, self._machines, self._power, self._over_ssh = {}, {}, {}, set()
        self._running, self._cuts = {}, {}
        machine.prepare_layers(directory)
        controller.write_inventory([], self._over_ssh, self._machines)
        cloud.service.on_change = self._sync

    def nodes(self):
        with self._lock:
            return {instance.name: self._facts(instance) for instance in self._in_order()}

    def launch_first(self, count):
        instances = [self._create() for _number in range(count)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._start, instances))

    def launch(self, clone=None, ssh=None, disk=None, files=None, **options):
        return self._facts(self._start(self._create(clone, **options), clone, ssh, disk, files))

    def save_disk(self, name, folder):
        self._find(name).save_disk(Path(folder))

    def _facts(self, instance):
        return asdict(instance) | {"os": self._machines[instance.name].system}

    def _create(self, clone=None, name=None, instance_type=None, subnet_id=None, credentials=True, os=None, ipv6=True):
        if name and (name in ("controller", "test") or not re.fullmatch(r"\w[\w.-]{0,62}", name)):
            raise LabError(f"'{name}' cannot be a node's name")
        if clone and clone not in self._machines:
            raise LabError(f"there is no node called '{clone}' to clone")
        usual_system = self._machines[clone].system if clone else self._system
        if os not in (None, *([usual_system] if clone else layout.SYSTEMS)):
            raise LabError(f"a clone of {clone} has {usual_system}" if clone else f"there is no system called '{os}'")
        system = os or usual_system
        if system in layout.VM_SYSTEMS:
            vm.SYSTEMS[system].refuse_if_missing()
            if clone:
                raise LabError(f"{clone} is a virtual machine, which cannot be cloned")
        else:
            machine.refuse_if_missing(system)
        usual_type = self._instances[clone].instance_type if clone else self._instance_type
        with self._lock:
            # A virtual machine could learn its IPv6 address only by DHCPv6, which the lab lacks.
            ipv6 = ipv6 and system not in layout.VM_SYSTEMS
            instance = self._cloud.launch(instance_type or usual_type, subnet_id, name, ipv6=ipv6)
            name = instance.name
            self._cloud.set_credentials(name, credentials)
            # As the CloudFormation template would launch it.
            self._cloud.set_policy(name, [json.loads(layout.NODE_POLICY.read_text())])
            self._cloud.tag_primary_eni(name, {"vpcnet:primary": "true"})
            self._instances[name], self._power[name] = instance, threading.Lock()
            self._machines[name] = (
                vm.VirtualMachine(self._directory, name, system, controller.public_key())
                if system in layout.VM_SYSTEMS
                else machine.Machine(self._directory, name, system)
            )
        return instance

    def _start(self, instance, clone=None, ssh=None, disk=None, files=None):
        name, node = instance.name, self._machines[instance.name]
        if disk:
            node.restore_disk(Path(disk), files or {})
        else:
            node.create_disk(self._machines.get(clone))
        self._boot(node)
        if node.system in layout.VM_SYSTEMS:
            self._over_ssh.add(name)
        elif self._ssh if ssh is None else ssh:
            with self._lock:
                key = controller.public_key()
            node.run("/usr/local/libexec/lab/enable-ssh", data=key)
            self._over_ssh.add(name)
        with self._lock:
            self._running[name] = instance
            self._write_inventory()
        return instance

    def reboot(self, name, orderly=False):
        node = self._find(name)
        with self._power[name]:
            if orderly:
                node.restart()
            else:
                node.power_off()
                self._boot(node)

    def power(self, name: str, on: bool) -> None:
        """EC2 goes on calling the instance running, and its ENIs keep what they have."""
        node = self._find(name)
        with self._power[name]:
            if not on:
                node.power_off()
                with self._lock:
                    self._sync()
            elif node.pid is None:
                self._boot(node)

    def cut_off(self, name: str, ec2: bool, metadata: bool) -> None:
        self._find(name)
        with self._lock:
            self._cuts[name] = ["ec2"] * ec2 + ["metadata"] * metadata
            self._sync()

    def terminate(self, name):
        self._find(name)
        self._cloud.terminate(name)

    def credentials(self, name, state):
        self._find(name)
        self._cloud.set_credentials(name, state == "on")

    def policy(self, name, policies):
        self._find(name)
        self._cloud.set_policy(name, policies)

    def advertise(self, name: str, **schedule: float | None) -> None:
        self._find(name)
        self._router.ipv6.advertiser.reschedule(name, Schedule(**schedule))

    def set_group_behaviour(self, **choices: str) -> None:
        with self._lock:
            self._router.groups.behaviour = Behaviour(**choices)
            self._sync()

    def _find(self, name):
        if name not in self._running:
            raise LabError(f"no node called '{name}' is running: {', '.join(self._running)}")
        return self._machines[name]

    def _boot(self, node):
        pid = node.power_on()
        with self._lock:
            node.pid = pid
            self._sync()
            eni = self._cloud.model(node.name).nics[0]
        address = f"{eni.private_ip_address}/{eni.subnet.cidr.prefixlen}"
        gateway = descriptions.gateway(eni.subnet)
        if _gets_advertisements(node) and ipv6_cidr_of(eni.subnet):
            advertise = functools.partial(self._router.ipv6.advertiser.advertise, node.name)
            node.boot(address, gateway, eni.ipv6_address, advertise)
        else:
            node.boot(address, gateway)

    def _sync(self):
        for name in list(self._running):
            if self._cloud.model(name).state == "terminated":
                self._machines[name].power_off()
                del self._running[name]
                self._write_inventory()
        enis = {link: eni for node in self._machines.values() for link, eni in self._links(node, node.pid)}
        ipv6_ports = {
            link: Ipv6Port(link.machine.name, link.mac, tuple(eni.ipv6_blocks), _gets_advertisements(link.machine))
            for link, eni in enis.items()
            if ipv6_cidr_of(eni.subnet)
        }
        guards = {link: groups.guard_of(eni) for link, eni in enis.items()}
        elastic = elastic_ips.translations(self._cloud.backend)
        self._router.sync({link: eni.shown for link, eni in enis.items()}, ipv6_ports, guards, elastic, self._cuts)

    def _links(self, node, pid):
        for slot, eni in sorted(self._cloud.model(node.name).nics.items()) if pid else ():
            if eni.attachment_id not in self._cloud.service.unplugged:
                gateway = descriptions.gateway(eni.subnet)
                identity = (eni.attachment_id, eni.mac_address, eni.private_ip_address)
                yield Link(node, pid, *identity, gateway, eni.subnet.cidr_block, slot, eni.is_primary), eni

    def _in_order(self):
        """The running instances in the order of launch, whichever finished booting first."""
        return [one for name, one in self._instances.items() if name in self._running]

    def _write_inventory(self):
        controller.write_inventory(self._in_order(), self._over_ssh, self._machines)


def _gets_advertisements(node: machine.Machine | vm.VirtualMachine) -> bool:
    return node.system not in layout.VM_SYSTEMS
