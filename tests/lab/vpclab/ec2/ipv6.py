"""The IPv6 range of a subnet and its allocator, which hands out the lowest free address or /80."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from ipaddress import IPv6Network

from moto.ec2.models.subnets import Subnet
from moto.ec2.models.vpcs import VPC

from .wire import Ec2Error

PREFIX_LENGTH = 80
RESERVED_AT_START = 4


def subnet_cidr(subnet: Subnet) -> str | None:
    associations = subnet.ipv6_cidr_block_associations.values()
    current = (entry for entry in associations if entry["ipv6CidrBlockState"]["State"] == "associated")
    return next((entry["ipv6CidrBlock"] for entry in current), None)


def vpc_cidrs(vpc: VPC) -> list[str]:
    associations = vpc.get_cidr_block_association_set(ipv6=True)
    return [entry["cidr_block"] for entry in associations if entry["cidr_block_state"]["state"] == "associated"]


def check_new_cidr(subnet: Subnet, cidr: str) -> None:
    """A subnet has one IPv6 range, which lies in its VPC's and overlaps no other subnet's."""
    network, backend = _parse(cidr), subnet.ec2_backend
    if subnet_cidr(subnet):
        raise Ec2Error("CidrLimitExceeded", f"The subnet {subnet.id} already has an IPv6 CIDR block.")
    in_vpc = any(network.subnet_of(IPv6Network(each)) for each in vpc_cidrs(backend.get_vpc(subnet.vpc_id)))
    if not in_vpc or network.prefixlen > 64:
        raise Ec2Error("InvalidSubnet.Range", f"The IPv6 CIDR '{cidr}' is invalid.")
    others = map(subnet_cidr, backend.describe_subnets(filters={"vpc-id": subnet.vpc_id}))
    if any(other and network.overlaps(IPv6Network(other)) for other in others):
        raise Ec2Error("InvalidSubnet.Conflict", f"The IPv6 CIDR '{cidr}' conflicts with another subnet")


def canonical(block: str) -> str:
    """An IPv6 address has many spellings, and EC2 answers in the shortest."""
    network = _parse(block)
    return str(network if "/" in block else network.network_address)


class Ipv6Allocator:
    """Blocks are canonical strings: an address, or a /80 in CIDR form."""

    def __init__(self, subnet: Subnet) -> None:
        self._subnet = subnet
        self._taken: set[str] = set()

    @classmethod
    def of(cls, subnet: Subnet) -> "Ipv6Allocator":
        return vars(subnet).setdefault("ipv6_allocator", cls(subnet))

    def find_addresses(self, count: int, besides: Sequence[str] = ()) -> list[str]:
        """They come first from the lowest /80, which holds AWS's own addresses and so is never delegated."""
        if not count:
            return []
        cidr, used = self._cidr(), self._taken.union(besides)
        delegated = [IPv6Network(block) for block in used if "/" in block]
        blocks = _outside(cidr, 128, self._reserved("explicit", "prefix") + delegated)
        inner = (block[0] for block in blocks if cidr[RESERVED_AT_START] <= block[0] < cidr[-1])
        found = _first(count, map(str, inner), used)
        if len(found) < count:
            raise Ec2Error(
                "InsufficientFreeAddressesInSubnet",
                f"The specified subnet {self._subnet.id} does not have enough free addresses to satisfy the request.",
            )
        return found

    def find_prefixes(self, count: int, besides: Sequence[str] = ()) -> list[str]:
        if not count:
            return []
        cidr = self._cidr()
        used = {_prefix_of(block) for block in (*self._taken, *besides, str(cidr[0]), str(cidr[-1]))}
        set_aside = [each for each in self._reserved("prefix") if each.prefixlen <= PREFIX_LENGTH]
        candidates = itertools.chain(
            *(each.subnets(new_prefix=PREFIX_LENGTH) for each in set_aside),
            _outside(cidr, PREFIX_LENGTH, self._reserved("explicit") + set_aside),
        )
        found = _first(count, map(str, candidates), used)
        if len(found) < count:
            raise Ec2Error(
                "InsufficientCidrBlocks",
                "The specified subnet does not have enough free cidr blocks to satisfy the request.",
            )
        return found

    def require_free(self, blocks: Sequence[str]) -> None:
        for position, block in enumerate(blocks):
            network, cidr = _parse(block), self._cidr()
            if not network.subnet_of(cidr):
                raise Ec2Error("InvalidParameterValue", f"{block} does not fall within the subnet's address range")
            if network[0] < cidr[RESERVED_AT_START] or network[-1] == cidr[-1]:
                raise Ec2Error("InvalidParameterValue", f"{block} is in the subnet's reserved range")
            if any(network.overlaps(IPv6Network(other)) for other in (*self._taken, *blocks[:position])):
                raise Ec2Error("InvalidIPAddress.InUse", f"The address {block} is already in use.")

    def take(self, blocks: Iterable[str]) -> None:
        self._taken.update(blocks)

    def release(self, blocks: Iterable[str]) -> None:
        self._taken.difference_update(blocks)

    def _reserved(self, *kinds: str) -> list[IPv6Network]:
        found = self._subnet._cidr_reservations
        return sorted(each.cidr for each in found if each.cidr.version == 6 and each.reservation_type in kinds)

    def _cidr(self) -> IPv6Network:
        cidr = subnet_cidr(self._subnet)
        if cidr is None:
            raise Ec2Error("InvalidParameterValue", f"The subnet {self._subnet.id} has no IPv6 CIDR block.")
        return IPv6Network(cidr)


def _outside(cidr: IPv6Network, length: int, excluded: Sequence[IPv6Network]) -> Iterator[IPv6Network]:
    """The blocks of this length that touch no excluded range. A range may be far too large to walk through."""
    start = int(cidr[0])
    while start <= int(cidr[-1]):
        block = IPv6Network((start, length))
        met = [each for each in excluded if each.overlaps(block)]
        if not met:
            yield block
        start = max(int(each[-1]) for each in (block, *met)) + 1


def _first(count: int, candidates: Iterator[str], used: set[str]) -> list[str]:
    return list(itertools.islice((block for block in candidates if block not in used), count))


def _prefix_of(block: str) -> str:
    return str(IPv6Network(block).supernet(new_prefix=PREFIX_LENGTH))


def _parse(block: str) -> IPv6Network:
    try:
        return IPv6Network(block)
    except ValueError:
        raise Ec2Error("InvalidParameterValue", f"Invalid IPv6 address or prefix {block}") from None
