"""An ENI that keeps EC2's rules, and the history from which stale reads are served."""

import itertools
import os
from collections import defaultdict
from dataclasses import dataclass
from typing import ClassVar

from moto.core.utils import utcnow
from moto.ec2.models import EC2Backend
from moto.ec2.models.elastic_ip_addresses import ElasticAddress
from moto.ec2.models.elastic_network_interfaces import NetworkInterface
from moto.ec2.models.instance_types import INSTANCE_TYPES
from moto.ec2.models.instances import Instance
from moto.ec2.utils import random_eni_attach_id

from . import descriptions, eni_options, ipv6
from .addresses import Allocator, covers
from .ipv6 import Ipv6Allocator
from .ipv6_behaviour import Ipv6Behaviour
from .moves import Moves
from .wire import Ec2Error

ENIS, ELASTIC_IPS = "enis", "elastic-ips"

_versions = itertools.count()


def next_version():
    return next(_versions)


class History:
    """Every description that each resource of one kind, account and region has had."""

    def __init__(self):
        self.current = {}
        self.tokens = {}
        self._past = defaultdict(list)

    @classmethod
    def of(cls, backend, kind=ENIS):
        return vars(backend).setdefault("histories", defaultdict(cls))[kind]

    def record(self, name, description):
        self._past[name].append((next_version(), description))
        if description is None:
            self.current.pop(name, None)
        else:
            self.current[name] = description

    def as_of(self, version):
        then = (
            next((state for written, state in reversed(states) if written < version), None)
            for states in self._past.values()
        )
        return [state for state in then if state is not None]


def publish_elastic_ips(backend: EC2Backend) -> None:
    history = History.of(backend, ELASTIC_IPS)
    for elastic in backend.addresses:
        described = descriptions.of_elastic_ip(elastic)
        if described != history.current.get(elastic.id):
            history.record(elastic.id, described)


@dataclass(frozen=True)
class Wanted:
    """The IPv4 blocks that a Create or Assign call asks for."""

    FAMILY: ClassVar[str] = "IPv4"
    PREFIX_LENGTH: ClassVar[int] = 28

    addresses: tuple = ()
    address_count: int = 0
    prefixes: tuple = ()
    prefix_count: int = 0

    def __post_init__(self):
        if sum(map(bool, vars(self).values())) > 1:
            raise Ec2Error(
                "InvalidParameterCombination",
                "Specify only one of: addresses, a count of them, prefixes, a count of them.",
            )
        if min(self.address_count, self.prefix_count) < 0:
            raise Ec2Error("InvalidParameterValue", "A count must be positive.")
        if any(not prefix.endswith(f"/{self.PREFIX_LENGTH}") for prefix in self.prefixes):
            raise Ec2Error("InvalidParameterValue", f"An {self.FAMILY} prefix must be a /{self.PREFIX_LENGTH}.")
        if any("/" in address for address in self.addresses):
            raise Ec2Error("InvalidParameterValue", "An address cannot have a prefix length.")

    @property
    def prefix_slots(self) -> int:
        return len(self.prefixes) + self.prefix_count

    @property
    def slots(self):
        return len(self.addresses) + self.address_count + self.prefix_slots

    def find(self, allocator, besides=()):
        named = [*self.addresses, *self.prefixes]
        allocator.require_free([*besides, *named])
        return (
            named
            + allocator.find_addresses(self.address_count, besides)
            + allocator.find_prefixes(self.prefix_count, besides)
        )


class WantedIpv6(Wanted):
    FAMILY = "IPv6"
    PREFIX_LENGTH = ipv6.PREFIX_LENGTH


class Eni(NetworkInterface):
    """`blocks` holds the secondary IPv4 addresses and prefixes, and `ipv6_blocks` all those of IPv6.

    moto's own list keeps the primary address.
    """

    def __init__(
        self,
        backend,
        subnet,
        address=None,
        wanted=None,
        connection_tracking=None,
        wanted_ipv6=None,
        ipv6_address_count=None,
        **moto_options,
    ):
        """Unless the caller names IPv6 addresses or a count of them, even 0, the subnet decides whether it gets one."""
        allocator, wanted = Allocator.of(subnet), wanted or Wanted()
        self.connection_tracking, self.ena_express = eni_options.connection_tracking(connection_tracking), None
        address = address or allocator.find_addresses(1, [*wanted.addresses, *wanted.prefixes])[0]
        self.blocks = wanted.find(allocator, [address])
        ipv6_allocator, wanted_ipv6 = Ipv6Allocator.of(subnet), wanted_ipv6 or WantedIpv6()
        if ipv6_address_count is None:
            ipv6_address_count = int(subnet.assign_ipv6_address_on_creation and not wanted_ipv6.addresses)
        self.ipv6_blocks = ipv6_allocator.find_addresses(ipv6_address_count) + wanted_ipv6.find(ipv6_allocator)
        super().__init__(backend, subnet, address, **moto_options)
        ipv6_allocator.take(self.ipv6_blocks)
        allocator.take([address, *self.blocks])
        # moto draws 24 bits, which collide among a few thousand ENIs.
        self.mac_address = "02:" + os.urandom(5).hex(":")
        self.card = 0
        self.detaching = self.is_hidden = False
        backend.enis[self.id] = self
        self.publish()

    @property
    def is_primary(self):
        return self.instance is not None and (self.card, self.device_index) == (0, 0)

    @property
    def held(self):
        return [self.private_ip_address, *self.blocks]

    @property
    def shown(self) -> list[str]:
        """What it holds as far as reads and traffic can tell, which differs while an address moves."""
        return Moves.of(self.ec2_backend).shown_blocks(self)

    def shown_holder(self, address: str) -> "Eni":
        return Moves.of(self.ec2_backend).shown_holder(self, address)

    def has(self, address: str) -> bool:
        return covers(self.held, address)

    @property
    def elastic_ips(self) -> list[ElasticAddress]:
        return [elastic for elastic in self.ec2_backend.addresses if elastic.eni is self]

    @property
    def ipv6_address(self) -> str | None:
        return next((block for block in self.ipv6_blocks if "/" not in block), None)

    @property
    def ipv6_prefixes(self) -> list[str]:
        return [block for block in self.ipv6_blocks if "/" in block]

    def publish(self):
        History.of(self.ec2_backend).record(self.id, descriptions.of_interface(self))
        publish_elastic_ips(self.ec2_backend)

    def require_room(self, wanted):
        if self.instance:
            if wanted.prefix_slots:
                _require_nitro(self.instance)
            if isinstance(wanted, WantedIpv6):
                _require_ipv6(self.instance)
            family = self._slot_family(wanted.FAMILY, bool(wanted.prefix_slots))
            if wanted.slots > self._free_slots(self.instance, family):
                raise Ec2Error(
                    "PrivateIpAddressLimitExceeded",
                    "Number of private addresses will exceed limit.",
                )

    def assign(self, wanted):
        self.require_room(wanted)
        allocator = Allocator.of(self.subnet)
        blocks = wanted.find(allocator)
        allocator.take(blocks)
        self.blocks += blocks
        self.publish()
        return blocks

    def unassign(self, blocks):
        if self.private_ip_address in blocks:
            raise Ec2Error(
                "InvalidParameterValue",
                f"Value ({self.private_ip_address}) for parameter privateIpAddress is invalid."
                " The primary IP address of an interface cannot be unassigned.",
            )
        if not set(blocks) <= set(self.blocks):
            raise Ec2Error(
                "InvalidParameterValue",
                f"Some of the specified addresses are not assigned to interface {self.id}",
            )
        self._release(blocks)
        self.publish()

    def assign_ipv6(self, wanted: WantedIpv6) -> list[str]:
        self.require_room(wanted)
        allocator = Ipv6Allocator.of(self.subnet)
        blocks = wanted.find(allocator)
        allocator.take(blocks)
        self.ipv6_blocks += blocks
        self.publish()
        return blocks

    def unassign_ipv6(self, blocks: list[str]) -> None:
        if not set(blocks) <= set(self.ipv6_blocks):
            raise Ec2Error(
                "InvalidParameterValue",
                f"Some of the specified addresses are not assigned to interface {self.id}",
            )
        Ipv6Allocator.of(self.subnet).release(blocks)
        self.ipv6_blocks = [block for block in self.ipv6_blocks if block not in blocks]
        self.publish()

    def attach(self, instance, device, card=0, ena_express=None):
        self._check_place(instance)
        self._check_slot(instance, device, card)
        if any("/" in block for block in self.blocks + self.ipv6_blocks):
            _require_nitro(instance)
        if self.ipv6_blocks:
            _require_ipv6(instance)
        if min(self._free_slots(instance, "IPv4"), self._free_slots(instance, "IPv6")) < 0:
            raise Ec2Error(
                "InvalidInterface.IpAddressLimitExceeded",
                f"Interface {self.id} has more addresses than {instance.instance_type} allows.",
            )
        self.ena_express = eni_options.ena_express(ena_express, instance_type(instance.instance_type))
        self.instance, self.device_index, self.card = instance, device, card
        self.attachment_id, self.attach_time = random_eni_attach_id(), utcnow()
        self.status = "in-use"
        instance.nics[self._slot] = self
        self.publish()

    def set_ena_express(self, specification):
        if not self.instance:
            raise Ec2Error("InvalidParameterCombination", f"ENA Express needs {self.id} to be attached.")
        self.ena_express = eni_options.ena_express(specification, instance_type(self.instance.instance_type))

    def detach(self):
        del self.instance.nics[self._slot]
        self.instance = self.attachment_id = self.attach_time = self.device_index = self.ena_express = None
        self.status, self.detaching, self.delete_on_termination = "available", False, False
        self.publish()

    def delete(self):
        if self.instance:
            raise Ec2Error("InvalidNetworkInterface.InUse", f"Interface: [{self.id}] is currently in use.")
        self._release(self.held)
        Ipv6Allocator.of(self.subnet).release(self.ipv6_blocks)
        del self.ec2_backend.enis[self.id]
        self.ec2_backend.tags.pop(self.id, None)
        History.of(self.ec2_backend).record(self.id, None)
        publish_elastic_ips(self.ec2_backend)

    @property
    def _slot(self):
        """moto finds the primary ENI at key 0, and knows nothing of network cards."""
        return self.card * 1000 + self.device_index

    def _slot_family(self, family: str, is_prefix: bool) -> str:
        """The family whose slots a block of this family and kind takes."""
        return "IPv4" if is_prefix and Ipv6Behaviour.of(self.ec2_backend).prefix_slot == "ipv4" else family

    def _free_slots(self, instance: Instance, family: str) -> int:
        taken = ["IPv4"] * len(self.held) + [self._slot_family("IPv6", "/" in block) for block in self.ipv6_blocks]
        return _limits(instance).get(f"{family.capitalize()}AddressesPerInterface", 0) - taken.count(family)

    def _release(self, blocks):
        Allocator.of(self.subnet).release(blocks)
        self.blocks = [block for block in self.blocks if block not in blocks]
        for elastic in self.elastic_ips:
            if covers(blocks, elastic.private_ip_address):
                elastic.eni = elastic.association_id = None
        Moves.of(self.ec2_backend).abandon(self, blocks)

    def _check_place(self, instance):
        if self.instance:
            raise Ec2Error("InvalidNetworkInterface.InUse", f"Interface: [{self.id}] in use.")
        if instance.state not in ("running", "stopped"):
            raise Ec2Error("IncorrectInstanceState", f"Instance '{instance.id}' is not 'running' or 'stopped'.")
        if self.availability_zone != instance.availability_zone:
            raise Ec2Error(
                "InvalidParameterCombination",
                "You may not attach a network interface to an instance if they are not in the same availability zone",
            )
        if 0 in instance.nics and instance.nics[0].subnet.outpost_arn != self.subnet.outpost_arn:
            raise Ec2Error(
                "InvalidParameterCombination",
                "A network interface and its instance must be on the same Outpost, or both in the Region.",
            )
        if instance.vpc_id not in (None, self.vpc_id):
            raise Ec2Error("InvalidParameterValue", "The interface is in another VPC.")

    def _check_slot(self, instance, device, card):
        limits = _limits(instance)
        cards = {entry["NetworkCardIndex"]: entry["MaximumNetworkInterfaces"] for entry in limits["NetworkCards"]}
        if card not in cards or device < 0:
            raise Ec2Error(
                "InvalidParameterValue",
                f"{instance.instance_type} has no device {device} on network card {card}.",
            )
        if "interface" not in limits["NetworkCards"][card].get("InterfaceTypes", ["interface"]):
            raise Ec2Error("InvalidParameterValue", f"Network card {card} takes no interface of this type.")
        on_card = [eni.device_index for eni in instance.nics.values() if eni.card == card]
        if device in on_card:
            raise Ec2Error(
                "InvalidParameterValue",
                f"Instance '{instance.id}' already has an interface attached at device index '{device}'.",
            )
        if len(on_card) >= cards[card] or len(instance.nics) >= limits["MaximumNetworkInterfaces"]:
            raise Ec2Error(
                "AttachmentLimitExceeded",
                f"Interface count {len(instance.nics) + 1} exceeds the limit for {instance.instance_type}",
            )


def instance_type(name):
    if name not in INSTANCE_TYPES:
        raise Ec2Error("InvalidInstanceType", f"The instance type {name} does not exist.")
    return INSTANCE_TYPES[name]


def _limits(instance):
    return instance_type(instance.instance_type)["NetworkInfo"]


def _require_ipv6(instance: Instance) -> None:
    if not _limits(instance)["Ipv6Supported"]:
        raise Ec2Error("InvalidParameterValue", f"Instance type {instance.instance_type} does not support IPv6.")


def _require_nitro(instance):
    facts = instance_type(instance.instance_type)
    if facts.get("Hypervisor") != "nitro" and not facts.get("BareMetal"):
        raise Ec2Error(
            "InvalidParameterValue",
            f"Instance type {instance.instance_type} does not support prefixes.",
        )
