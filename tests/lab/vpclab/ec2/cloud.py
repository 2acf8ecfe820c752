"""The emulated EC2 as one object: an account with a VPC and a subnet."""

import functools
import itertools
import time
from collections import Counter
from dataclasses import dataclass

from moto.core import DEFAULT_ACCOUNT_ID
from moto.ec2.models import ec2_backends
from moto.ec2.models.instances import Instance as MotoInstance
from moto.ec2.models.instances import Reservation
from moto.ec2.utils import random_reservation_id

from .. import clients, layout
from ..address_helpers import AddressHelpers
from ..httpserver import Server
from . import actions, groups, iam, interface, patches
from .address_behaviour import AddressBehaviour
from .faults import TEST, Fault
from .ipv6 import subnet_cidr as ipv6_cidr_of
from .ipv6_behaviour import Ipv6Behaviour
from .metadata import Metadata, role_key
from .service import Service, access_key

CONTROLLER = "controller"

# moto keeps its state by account, in globals, so clouds that live together get one each.
_accounts_in_use = set()


@dataclass(frozen=True)
class Instance:
    name: str
    instance_id: str
    instance_type: str
    eni_id: str
    mac: str
    address: str
    subnet_id: str
    availability_zone: str
    region: str
    ipv6_address: str | None


class Cloud(AddressHelpers):
    """A context manager. `clock` times fault durations, rates and the age of stale reads."""

    def __init__(self, vpc_cidr=layout.VPC_CIDR, subnet_cidr=layout.SUBNET_CIDR, clock=time.time):
        patches.apply()
        numbers = map(str, itertools.count(int(DEFAULT_ACCOUNT_ID)))
        self.account = next(number for number in numbers if number not in _accounts_in_use)
        _accounts_in_use.add(self.account)
        self.region, self.zone = layout.REGION, layout.ZONE
        self.service = Service(self.account, clock)
        self.metadata = Metadata(self.service)
        self.backend = ec2_backends[self.account][self.region]
        vpc = self.backend.create_vpc(vpc_cidr)
        association = vpc.associate_vpc_cidr_block(vpc_cidr, True, self.region)
        association["cidr_block"] = layout.VPC_IPV6_CIDR
        self.vpc_id = vpc.id
        gateway = self.backend.create_internet_gateway()
        self.backend.attach_internet_gateway(gateway.id, vpc.id)
        (routes,) = self.backend.describe_route_tables(filters={"vpc-id": [vpc.id]})
        self.backend.create_route(routes.id, groups.WORLD[0], gateway_id=gateway.id)
        self.subnet_id = self.create_subnet(subnet_cidr, ipv6_cidr=layout.SUBNET_IPV6_CIDR)
        self.security_group_id = self.backend.create_security_group("nodes", "nodes", vpc_id=self.vpc_id).id
        world = [{"CidrIp": groups.WORLD[0]}, {"CidrIpv6": groups.WORLD[1]}]
        self.backend.authorize_security_group_ingress(self.security_group_id, groups.ANY_PROTOCOL, None, None, world)
        # EC2 adds this rule when a VPC gains IPv6.
        default = self.backend.get_default_security_group(self.vpc_id)
        self.backend.authorize_security_group_egress(default.id, groups.ANY_PROTOCOL, None, None, world[1:])
        self._instances, self._names, self._servers = {}, {}, []

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.close()

    def close(self):
        self.clear_faults()
        for server in self._servers:
            server.close()
        _accounts_in_use.discard(self.account)
        for account in self.service.accounts - _accounts_in_use:
            ec2_backends.pop(account, None)

    def create_subnet(self, cidr, zone=layout.ZONE, tags=None, outpost=None, public=False, ipv6_cidr=None):
        """`outpost` is an ARN. In a `public` subnet, an instance gets a public address at launch."""
        with self.service.lock:
            subnet = self.backend.create_subnet(self.vpc_id, cidr, ipv6_cidr, zone, tags={"subnet": tags or {}})
            subnet.outpost_arn, subnet.map_public_ip_on_launch = outpost, public
            return subnet.id

    def launch(self, instance_type="m5.large", subnet_id=None, name=None, enis=1, addresses=0, ipv6=True):
        """Start an instance with `enis` ENIs of `addresses` secondary addresses each.

        With `ipv6`, its primary ENI gets one IPv6 address if the subnet and the instance type have IPv6.
        """
        with self.service.lock:
            name = name or f"node{len(self._instances) + 1}"
            if name in self._instances:
                raise ValueError(f"the name {name} is taken")
            instance = self._new_instance(instance_type, subnet_id or self.subnet_id, ipv6)
            instance.add_tag("Name", name)
            primary = instance.nics[0]
            for device in range(1, enis):
                ids = [group.id for group in primary._group_set]
                eni = interface.Eni(self.backend, primary.subnet, group_ids=ids, delete_on_termination=True)
                eni.attach(instance, device)
            for eni in instance.nics.values() if addresses else ():
                eni.assign(interface.Wanted(address_count=addresses))
            self._instances[name], self._names[role_key(instance.id)] = instance, name
            self.service.instance_ids[name] = instance.id
            self.service.changed()
        return Instance(
            name,
            instance.id,
            instance_type,
            primary.id,
            primary.mac_address,
            primary.private_ip_address,
            primary.subnet_id,
            instance.availability_zone,
            self.region,
            primary.ipv6_address,
        )

    def _new_instance(self, instance_type, subnet_id, ipv6):
        supports_ipv6 = interface.instance_type(instance_type)["NetworkInfo"]["Ipv6Supported"]
        subnet = self.backend.get_subnet(subnet_id)
        known = self.backend.groups[subnet.vpc_id]
        instance = MotoInstance(
            self.backend,
            "ami-00000000000000001",
            None,
            [known[self.security_group_id]] if self.security_group_id in known else [],
            instance_type=instance_type,
            subnet_id=subnet_id,
            region_name=self.region,
            associate_public_ip=None,  # as the subnet says
            ipv6_address_count=1 if ipv6 and supports_ipv6 and ipv6_cidr_of(subnet) else 0,
        )
        reservation = Reservation(random_reservation_id(), self.account)
        reservation.instances.append(instance)
        self.backend.reservations[reservation.id] = reservation
        return instance

    def model(self, name):
        """moto's object for an instance that `launch` started."""
        return self._instances[name]

    def terminate(self, name):
        with self.service.lock:
            actions.terminate(self._instances[name])
            self.service.changed()

    def set_credentials(self, name, enabled):
        without = self.metadata.without_profile
        (without.discard if enabled else without.add)(self._instances[name].id)

    def set_policy(self, name, policies):
        """Hold the instance profile's credentials to these policy documents. Until then they may do anything."""
        instance_id = self._instances[name].id
        statements = [each for one in policies for each in iam.statements_of(one)]
        self.service.policies[role_key(instance_id)] = instance_id, statements

    def set_ipv6_behaviour(self, **choices: str) -> None:
        """The choices are the fields of Ipv6Behaviour. One that is left out returns to its default."""
        with self.service.lock:
            self.backend.ipv6_behaviour = Ipv6Behaviour(**choices)

    def set_address_behaviour(self, **choices: str | float) -> None:
        """The choices are the fields of AddressBehaviour. One that is left out returns to its default."""
        with self.service.lock:
            self.backend.address_behaviour = AddressBehaviour(**choices)

    def tag_primary_eni(self, name, tags):
        with self.service.lock:
            eni = self._instances[name].nics[0]
            self.backend.create_tags([eni.id], tags)
            eni.publish()
            self.service.changed()

    def hide(self, eni_id):
        """Make it a service's ENI, in an account that hides those."""
        with self.service.lock:
            self.backend.enis[eni_id].is_hidden = True
            self.backend.enis[eni_id].publish()

    def set_link(self, eni_id, present):
        """Take an ENI's link from its node, or give it a new one. EC2 goes on calling the ENI attached."""
        with self.service.lock:
            eni = self.backend.enis.get(eni_id)
            if eni is None or eni.instance is None or eni.is_primary:
                raise ValueError(f"{eni_id} is not an attached secondary ENI")
            unplugged = self.service.unplugged
            (unplugged.discard if present else unplugged.add)(eni.attachment_id)
            self.service.changed()

    def fault(self, kind, **options):
        with self.service.lock:
            self.service.faults.add(Fault(kind, **options))

    def clear_faults(self):
        with self.service.lock:
            self.service.faults.clear()

    def call_log(self, caller=None):
        """Every EC2 and STS call so far, oldest first, but for the test's own."""
        with self.service.lock:
            return [
                dict(call)
                for call in self.service.log
                if call["caller"] == caller or (caller is None and call["caller"] != TEST)
            ]

    def calls(self, caller=None):
        log = self.call_log(caller)
        return Counter(call["action"] for call in log if call["service"] == "ec2")

    def reset_calls(self):
        with self.service.lock:
            self.service.log = []

    def send(self, caller, headers, body):
        reply = self.service.handle(headers, body.encode(), caller)
        return reply and (reply.status, reply.body.decode())

    @functools.cached_property
    def ec2(self):
        """The test's own client: neither counted nor subject to faults."""
        return self.client(TEST)

    def client(self, caller=CONTROLLER, service="ec2", region=None, config=None):
        send = functools.partial(self.send, caller)
        return clients.client(send, service, region or self.region, config)

    def intercept(self, client_or_session, caller=CONTROLLER):
        """Answer the calls of somebody else's boto3 client or session in this process."""
        owner = getattr(client_or_session, "meta", client_or_session)
        clients.divert(owner.events, functools.partial(self.send, caller))
        return client_or_session

    def serve(self, address=("127.0.0.1", 0), name_at=lambda source: None):
        """Serve EC2 and STS over HTTP, and return the URL."""

        def answer(source, _method, _path, headers, body):
            caller = name_at(source) or self._names.get(access_key(headers), CONTROLLER)
            return self.service.handle(headers, body, caller)

        return self._listen(address, answer)

    def serve_metadata(self, name=None, address=("127.0.0.1", 0), name_at=None):
        """Serve the metadata of one instance, or of whichever `name_at` finds at the source."""

        def answer(source, method, path, headers, _body):
            caller = name or name_at(source)
            if caller is None:
                return None
            return self.metadata.handle(self._instances[caller], caller, method, path, headers)

        return self._listen(address, answer)

    def environment(self, name=None):
        """Variables that point a process at this cloud over loopback, as a node or the controller.

        A node keeps the credentials that the process has; without any it uses its instance profile.
        """
        if name is None:
            return {**layout.DUMMY_AWS_SETTINGS, "AWS_ENDPOINT_URL": self.serve()}
        return {
            "AWS_ENDPOINT_URL": self.serve(name_at=lambda source: name),
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.serve_metadata(name),
            "AWS_EC2_METADATA_DISABLED": "false",
        }

    def _listen(self, address, answer):
        self._servers.append(Server(address, answer))
        return self._servers[-1].url
