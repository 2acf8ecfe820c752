"""The two points on which AWS's documentation leaves IPv6 prefixes open. The lab can play either reading of each."""

from dataclasses import dataclass

from moto.ec2.models import EC2Backend


@dataclass(frozen=True)
class Ipv6Behaviour:
    # The family of which a /80 takes one of the ENI's address slots.
    prefix_slot: str = "ipv6"
    # The prefixes that AssignIpv6Addresses lists in its reply: the new ones, or all that the ENI has.
    assign_reply: str = "new"

    def __post_init__(self) -> None:
        if self.prefix_slot not in ("ipv4", "ipv6"):
            raise ValueError("prefix_slot must be ipv4 or ipv6")
        if self.assign_reply not in ("new", "all"):
            raise ValueError("assign_reply must be new or all")

    @classmethod
    def of(cls, backend: EC2Backend) -> "Ipv6Behaviour":
        return getattr(backend, "ipv6_behaviour", cls())
