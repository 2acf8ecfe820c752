"""What the isolation of pools assumes of security groups, tried between two new ENIs of this instance."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial

from ..ec2.client import UNAUTHORIZED, Ec2Error
from ..ip_addresses import IPV4, SOCKET_FAMILIES, address_at, family_of, span
from ..kernel import netns
from ..pool import steps, tags
from ..pool.steps import DescribedEni
from ..verify import traffic
from . import hiding, new_eni, own_groups, wire
from .context import Context
from .own_groups import BY_REFERENCE, FOR_ANOTHER_GROUP, NOT_LET_IN, NOT_LET_OUT, OPEN
from .report import Report, Skip

_QUOTAS = ("SecurityGroupLimitExceeded", "RulesPerSecurityGroupLimitExceeded")
# So many lost datagrams in a row are no accident.
_SILENT_TRIES = 2


@dataclass(frozen=True)
class _End:
    """An ENI whose link is alone in a namespace, so that nothing can pass between two of them inside the node."""

    eni: DescribedEni
    namespace: int

    def own_addresses(self) -> list[str]:
        """One of each family."""
        return [self.eni.address, *map(_last_of, self.eni.ipv6_prefixes)]


class GroupChecks:
    def __init__(self, report: Report, context: Context, namespaces: ExitStack) -> None:
        self._report, self._context, self._namespaces = report, context, namespaces
        self._ends: list[_End] = []

    def run(self, begin: Callable[[], None]) -> None:
        both = "Traffic between two ENIs of this instance"
        claim = f"{both} passes where the groups of both allow it."
        is_ready = self._report.step("groups_allow", claim, partial(self._set_up, begin))
        claims: dict[str, tuple[str, Callable[[], None]]] = {
            "groups_ingress": (f"{both} meets the receiver's groups.", partial(self._stops, NOT_LET_IN)),
            "groups_egress": (f"{both} meets the sender's groups.", partial(self._stops, NOT_LET_OUT)),
            "reference_to_others": (
                "A reference to a group matches no ENI that is not its member.",
                partial(self._stops, FOR_ANOTHER_GROUP),
            ),
            "reference_address": (
                "A reference to a group matches a member's secondary address.",
                partial(self._matches_new_block, prefixes=False),
            ),
            "reference_prefix": (
                "A reference to a group matches a member's prefix.",
                partial(self._matches_new_block, prefixes=True),
            ),
        }
        if self._context.settings.ipv6:
            claims["reference_ipv6_prefix"] = (
                "A reference to a group matches a member's IPv6 prefix.",
                self._matches_ipv6,
            )
        for name, (claim, check) in claims.items():
            self._report.step(name, claim, check if is_ready else _skip)

    def _set_up(self, begin: Callable[[], None]) -> None:
        context = self._context
        places = list(new_eni.free_places(context))[:2]
        if len(places) < 2:
            raise Skip("The instance has no room for two more ENIs: drain it, or test a new node.")
        begin()
        subnet = new_eni.subnets_with_room(context, tags.DEFAULT_POOL)[0]
        try:
            enis = [self._create(subnet, group) for group in own_groups.create(context, context.node.subnets[subnet])]
        except Ec2Error as error:
            if error.code == UNAUTHORIZED:
                raise Skip(
                    f"The node may not call ec2:{error.action} for the test's own security groups: give it "
                    "docs/iam/selftest.json while the test runs."
                ) from None
            if error.code in _QUOTAS or error.failure.subnet_full:
                raise Skip(f"There is no room for the test's security groups or ENIs: {error}.") from None
            raise
        hiding.hide(context.node, *(eni.mac for eni in enis))
        self._ends = [self._attach(eni, place) for eni, place in zip(enis, places)]
        for source in self._ends[0].own_addresses():
            self._wait_for_arrival(source, OPEN, "check the subnet's routes")

    def _create(self, subnet: str, group: str) -> DescribedEni:
        context = self._context
        usual = new_eni.creation(context, tags.DEFAULT_POOL, subnet, time.time())
        eni = context.create(replace(usual, groups=(group,), count=0, token=f"{usual.token}-{group}"))
        context.wait_for_read(eni.id, lambda read: read.groups == (group,))
        return eni

    def _attach(self, eni: DescribedEni, place: tuple[int, int]) -> _End:
        context, namespace = self._context, self._namespaces.enter_context(netns.throwaway())
        context.call(steps.Attach(eni.id, context.journal.instance_id, *place), new_eni.is_too_early)
        context.wait(lambda: wire.take_link(eni.mac, namespace), f"no link of {eni.id} has appeared")
        return _End(eni, namespace)

    def _stops(self, port: int) -> None:
        """EC2 may take a moment to apply a rule. Silence counts only while the open port still carries traffic."""

        def is_stopped(source: str) -> bool:
            return not any(self._arrives(source, port) for _try in range(_SILENT_TRIES)) and self._arrives(source, OPEN)

        for source in self._ends[0].own_addresses():
            otherwise = f"it still gets through from {source}, so groups would not keep the pools of one node apart"
            self._context.wait(partial(is_stopped, source), otherwise)

    def _matches_new_block(self, *, prefixes: bool) -> None:
        context, eni = self._context, self._ends[0].eni
        if prefixes and not context.limits.prefixes:
            raise Skip("The instance type does not have prefixes.")
        try:
            cidrs = context.call(steps.AssignIpv4(eni.id, 1, prefixes), new_eni.is_too_early).cidrs
        except Ec2Error as error:
            if error.failure.subnet_full:
                raise Skip(f"The subnet has no free {'/28' if prefixes else 'address'}.") from None
            raise
        try:
            self._matches(cidrs[0])
        finally:  # the smallest instance types have one slot
            new_eni.unassign(context, eni, cidrs)

    def _matches_ipv6(self) -> None:
        self._matches(self._ends[0].eni.ipv6_prefixes[0])

    def _matches(self, cidr: str) -> None:
        self._wait_for_arrival(_last_of(cidr), OPEN, "check the subnet's routes")
        self._wait_for_arrival(_last_of(cidr), BY_REFERENCE, "name the pools' subnets in your rules instead of groups")

    def _wait_for_arrival(self, source: str, port: int, remedy: str) -> None:
        self._context.wait(partial(self._arrives, source, port), f"nothing arrives from {source}: {remedy}")

    def _arrives(self, source: str, port: int) -> bool:
        """Each datagram has a new socket, so that no tracked flow lets it pass."""
        sender, receiver = self._ends
        family = family_of(source)
        target = receiver.own_addresses()[0 if family == IPV4 else 1], port
        kind = SOCKET_FAMILIES[family], socket.SOCK_DGRAM
        with suppress(OSError), self._beside(receiver, target[0]), socket.socket(*kind) as far:
            far.bind(target)
            far.settimeout(traffic.TIMEOUT)
            with self._beside(sender, source), socket.socket(*kind) as near:
                near.bind((source, 0))
                near.sendto(b"vpcnet", target)
                return bool(far.recvfrom(16)[1][:2] == near.getsockname()[:2])
        return False

    def _beside(self, end: _End, address: str) -> AbstractContextManager[None]:
        return wire.sending_from(end.namespace, end.eni.mac, address, self._context.node.subnets[end.eni.subnet].cidr)


def _last_of(cidr: str) -> str:
    return address_at(span(cidr)[-1])


def _skip() -> None:
    raise Skip("It needs the step groups_allow.")
