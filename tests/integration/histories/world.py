"""What all nodes of a lab share: the subnets, the security groups, the way to EC2 and the controller's folders."""

import functools
import ipaddress
import itertools
import tempfile
from pathlib import Path

from integration import installed_disks
from integration.histories import relay
from vpclab import layout

_EVERYTHING = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}], "Ipv6Ranges": [{"CidrIpv6": "::/0"}]}
_FREE_ADDRESSES = ("<free addresses>", "<more free addresses>")
RESERVED = {"<a reserved address>": "10.0.8.8", "<another reserved address>": "10.0.8.9"}


class World:
    def __init__(self, lab, disks, release=None):
        """With a release, plays run that in the checkout's place."""
        self.lab, self._disks, self.release = lab, disks, release
        self.folder = Path(tempfile.mkdtemp(dir=lab.directory))
        self.numbers = itertools.count(1)
        self.names = {
            "<subnet home>": lab.subnet_id,
            "<subnet east>": self.subnet("10.0.16.0/20", 1),
            "<subnet tagged>": self.subnet("10.0.32.0/20", 2, tags={"role": "containers"}),
            "<group nodes>": lab.security_group_id,
            **{f"<group {name}>": self._group(name) for name in ("web", "db", "stray")},
            "<controller's folder>": str(self.folder),
        }
        for name, address in RESERVED.items():
            lab.reserve(address)
            self.names[name] = address
        self._offer_wheels()
        (self.folder / "credentials").write_text(relay.CREDENTIALS)
        (self.folder / "relay.py").write_text(relay.PROGRAM)
        self._relay = lab.popen(["python3", "-IS", self.folder / "relay.py", self.folder / "relay.log"])
        assert self._relay.stdout.readline()

    def close(self):
        with self._relay:
            self._relay.kill()

    def disk(self, system):
        return installed_disks.plain_disk_of(system, self._disks)

    def subnet(self, cidr, number, **options):
        """It has the VPC's /64 of that number too."""
        ipv6_cidr = list(ipaddress.ip_network(layout.VPC_IPV6_CIDR).subnets(new_prefix=64))[number]
        return self.lab.create_subnet(cidr, ipv6_cidr=str(ipv6_cidr), **options)

    def note_free_addresses(self, but_not):
        """Those that EC2 would hand out next in the nodes' subnet. The names in `but_not` keep their meaning."""
        held = self._held_addresses()
        free = (
            each for each in itertools.islice(ipaddress.ip_network(layout.SUBNET_CIDR), 4, None) if each not in held
        )
        lowest = [str(each) for each in itertools.islice(free, 9)]
        for name, count in zip(_FREE_ADDRESSES, (5, 9), strict=True):
            if name not in but_not:
                self.names[name] = lowest[:count]

    def highest_free_addresses(self, count):
        """A node that has excluded addresses asks for others by name, from anywhere in the subnet."""
        held = self._held_addresses()
        free = [str(each) for each in ipaddress.ip_network(layout.SUBNET_CIDR).hosts() if each not in held]
        return free[-count:]

    def _held_addresses(self):
        held = set()
        for eni in self.lab.ec2.describe_network_interfaces()["NetworkInterfaces"]:
            held.update(ipaddress.ip_address(each["PrivateIpAddress"]) for each in eni["PrivateIpAddresses"])
            held.update(*(ipaddress.ip_network(each["Ipv4Prefix"]) for each in eni.get("Ipv4Prefixes", ())))
        return held

    @functools.cached_property
    def environment(self):
        """For every play."""
        credentials = {"AWS_SHARED_CREDENTIALS_FILE": self.folder / "credentials"}
        return credentials | (self.release.environment if self.release else {})

    def _group(self, name):
        group = self.lab.ec2.create_security_group(GroupName=name, Description=name, VpcId=self.lab.vpc_id)["GroupId"]
        self.lab.ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[_EVERYTHING])
        return group

    def _offer_wheels(self):
        for name in ("first", "second"):
            (self.folder / f"{name}-wheels").symlink_to(layout.BUILD / "wheels")
            for wheel in (layout.BUILD / "wheels").glob("*.whl"):
                project = self.folder / f"{name}-index" / wheel.name.split("-")[0].replace("_", "-")
                project.mkdir(parents=True, exist_ok=True)
                with (project / "index.html").open("a") as page:
                    print(f'<a href="{wheel.as_uri()}">{wheel.name}</a>', file=page)
