"""The steps on the primary ENI. It gets one address for a few seconds, and the host's routes stay as they are."""

from __future__ import annotations

from functools import partial

from ..ec2.client import Ec2Error
from ..ip_addresses import single
from ..kernel import routes
from ..kernel.netlink import Netlink
from ..pool.addresses import gateway, members
from ..pool.calls.failures import Failure
from ..pool.steps import AssignIpv4, AssignIpv6, DescribedEni, Step, UnassignIpv4, UnassignIpv6
from . import undo, wire
from .context import Context
from .report import Report, Skip

_IN_USE = ("InvalidIPAddress.InUse", "InvalidParameterValue")
_IN_NO_SUBNET = ("100::/80",)


def permissions(report: Report, context: Context) -> bool:
    """These calls have no dry run, so each names what no ENI can have, such as the VPC router's address."""
    eni = context.primary
    router = gateway(context.node.subnets[eni.subnet].cidr)

    def refused(step: Step) -> str:
        if not context.settings.default_pool.may_use_primary_eni:
            raise Skip("vpcnet_use_primary_eni is off.")
        return context.expect_refusal(step, lambda failure: _is_understood(step, failure))

    claims: dict[str, tuple[str, Step]] = {
        "may_unassign": ("return addresses of", UnassignIpv4(eni.id, (single(router),))),
        "may_assign": ("assign addresses to", AssignIpv4(eni.id, 1, address=router)),
    }
    if context.settings.ipv6:
        claims["may_unassign_ipv6"] = "return IPv6 prefixes of", UnassignIpv6(eni.id, _IN_NO_SUBNET)
        claims["may_assign_ipv6"] = "assign IPv6 prefixes to", AssignIpv6(eni.id, cidrs=_IN_NO_SUBNET)
    held = []
    for name, (verb, step) in claims.items():
        held.append(report.step(name, f"The node may {verb} the primary ENI.", partial(refused, step), on_primary=True))
    return all(held)


def own_traffic(report: Report, context: Context) -> None:
    def send() -> str:
        return wire.exchange(context, context.primary.subnet, context.primary.address)

    report.step("primary_traffic", "The VPC answers the primary ENI's own address.", send)


def borrow(report: Report, context: Context, lender: DescribedEni) -> None:
    """The address that the test's ENI has just returned. Since it is named, the journal knows what to take back."""
    eni, cidr = context.primary, lender.cidrs[0]
    address = members(cidr)[0]

    def assign() -> None:
        if len(eni.cidrs) >= context.limits.slots:
            raise Skip("The primary ENI is full.")
        if lender.subnet != eni.subnet:
            raise Skip("New ENIs are in another subnet, so no address of this one is known to be free.")
        context.note(primary=eni.id, address=address, is_unanswered=True)
        try:
            context.call(AssignIpv4(eni.id, 1, address=address), lambda failure: failure.code in _IN_USE)
        except Ec2Error as error:
            if not error.failure.unknown:
                context.note(address="", is_unanswered=False)
            raise
        context.note(is_unanswered=False)

    def send() -> str:
        with Netlink() as channel:
            routes.add(channel, undo.on_loopback(address), f"put {address} on lo")
            try:
                return wire.exchange(context, eni.subnet, address)
            finally:
                routes.delete(channel, undo.on_loopback(address), f"take {address} off lo")

    def unassign() -> None:
        context.call(UnassignIpv4(eni.id, (cidr,)))
        context.note(address="")
        context.wait_for_read(eni.id, lambda read: cidr not in read.cidrs)
        # Or a network manager might give it to the host when it is somebody else's.
        try:
            context.wait_for_metadata(eni, cidr, listed=False)
        finally:
            undo.take_from_network_manager(address)

    if report.step("assign_by_name", "The primary ENI gets an address that it names.", assign, on_primary=True):
        report.step("secondary_traffic", "The VPC answers that address through the primary ENI.", send)
        report.step(
            "primary_unassign", "The primary ENI gives it back, and reads show that.", unassign, on_primary=True
        )


def _is_understood(step: Step, failure: Failure) -> bool:
    """AWS does not document its answer to a reserved address, so there any refusal of the request itself will do."""
    if isinstance(step, UnassignIpv4):
        return failure.code == "InvalidParameterValue"
    return not (failure.not_processed or failure.unknown)
