"""The one allocator of a subnet. It hands out the lowest free address or /28."""

from ipaddress import IPv4Network

from .wire import Ec2Error

PREFIX_SIZE = 16


class Allocator:
    """Blocks are strings: an address, or a /28 in CIDR form."""

    def __init__(self, subnet):
        self._subnet = subnet
        self._base = int(subnet.cidr.network_address)
        self._taken = bytearray(subnet.cidr.num_addresses)
        for reserved in (0, 1, 2, 3, -1):
            self._taken[reserved] = 1

    @classmethod
    def of(cls, subnet):
        if not hasattr(subnet, "allocator"):
            subnet.allocator = cls(subnet)
        return subnet.allocator

    def available(self):
        """A prefix reservation counts as used from the start, an explicit one only when assigned."""
        return self._without("prefix").count(0)

    def find_addresses(self, count, besides=()):
        view = self._without("prefix", "explicit")
        for block in besides:
            _fill(view, self._span(block), 1)
        found, offset = [], -1
        while len(found) < count:
            offset = view.find(0, offset + 1)
            if offset < 0:
                raise Ec2Error(
                    "InsufficientFreeAddressesInSubnet",
                    f"The specified subnet {self._subnet.id} does not have enough free addresses"
                    " to satisfy the request.",
                )
            found.append(str(self._subnet.cidr[offset]))
        return found

    def find_prefixes(self, count, besides=()):
        if not count:
            return []
        view = self._without("explicit")
        for block in besides:
            _fill(view, self._span(block), 1)
        starts = range(0, len(view), PREFIX_SIZE)
        free = [start for start in starts if not any(view[start : start + PREFIX_SIZE])]
        if len(free) < count:
            raise Ec2Error(
                "InsufficientCidrBlocks",
                "The specified subnet does not have enough free cidr blocks to satisfy the request.",
            )
        unreserved = self._without("prefix")
        free.sort(key=lambda start: not unreserved[start])
        return [f"{self._subnet.cidr[start]}/28" for start in free[:count]]

    def require_free(self, blocks):
        view = bytearray(self._taken)
        for block in blocks:
            span = self._span(block)
            if span.start < 4 or span.stop == len(view):
                raise Ec2Error("InvalidParameterValue", f"{block} is in the subnet's reserved range")
            if any(view[span]):
                raise Ec2Error("InvalidIPAddress.InUse", f"The address {block} is already in use.")
            _fill(view, span, 1)

    def is_taken(self, address: str) -> bool:
        return any(self._taken[self._span(address)])

    def take(self, blocks):
        for block in blocks:
            _fill(self._taken, self._span(block), 1)

    def release(self, blocks):
        for block in blocks:
            _fill(self._taken, self._span(block), 0)

    def _span(self, block):
        try:
            network = IPv4Network(block)
        except ValueError:
            raise Ec2Error("InvalidParameterValue", f"Invalid address or prefix {block}") from None
        if not network.subnet_of(self._subnet.cidr):
            raise Ec2Error("InvalidParameterValue", f"{block} does not fall within the subnet's address range")
        start = int(network.network_address) - self._base
        return slice(start, start + network.num_addresses)

    def _without(self, *reservation_types):
        view = bytearray(self._taken)
        for reservation in self._subnet._cidr_reservations:
            if reservation.reservation_type in reservation_types and reservation.cidr.version == 4:
                _fill(view, self._span(reservation.cidr), 1)
        return view


def _fill(view, span, value):
    view[span] = bytes([value]) * (span.stop - span.start)


def covers(blocks: list[str], address: str) -> bool:
    """Whether the address is one of the blocks, or lies in one."""
    try:
        return "/" not in address and (address in blocks or str(IPv4Network(f"{address}/28", strict=False)) in blocks)
    except ValueError:
        return False
