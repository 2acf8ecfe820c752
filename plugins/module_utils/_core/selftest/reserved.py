"""The steps for reserved addresses. An address of the test's own stands in for them, between two ENIs of its own."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice

from ..ec2 import calls, dry_runs
from ..errors import VpcnetError
from ..ip_addresses import first, single
from ..kernel import netns
from ..pool import steps, tags
from ..pool.calls.failures import Failure
from ..pool.steps import DescribedEni
from . import hiding, new_eni, wire
from .context import Context
from .report import Report, Skip


class ReservedChecks:
    """Each link gets a namespace of its own. The caller puts the ENIs back, and closes `namespaces` after that."""

    def __init__(self, report: Report, context: Context, namespaces: ExitStack) -> None:
        self._step, self._context, self._namespaces = report.step, context, namespaces
        self._enis: list[DescribedEni] = []
        self._address = ""

    def run(self, begin: Callable[[], None]) -> None:
        if not self._step(
            "move_enis", "EC2 gives the node two ENIs to move an address between.", partial(self._make, begin)
        ):
            return
        taker, holder = self._enis
        self._step("held_refused", "EC2 refuses an address that another ENI has, unless it is to move.", self._refused)
        self._step("locate", "A read by that address finds its ENI.", self._locate)
        claim = "EC2 moves it when asked to, and reads and the metadata service show that."
        if self._step("move", claim, partial(self._move, taker, is_arriving=True)):
            claim = "EC2 refuses its return by the ENI that has lost it, and leaves it where it is."
            self._step("late_return", claim, self._late_return)
            claim = "The metadata service no longer lists an address that has moved away."
            self._step("move_away", claim, partial(self._move, holder, is_arriving=False))
        if any(entry.elastic_ip for entry in self._context.settings.reserved_addresses):
            self._elastic_ips(taker)

    def _make(self, begin: Callable[[], None]) -> str:
        begin()
        context = self._context
        places = list(islice(new_eni.free_places(context), 2))
        if not places:
            raise Skip("The instance has no room for an ENI.")
        subnet = new_eni.subnets_with_room(context, tags.DEFAULT_POOL)[0]
        for number in range(2):
            step = new_eni.creation(context, tags.DEFAULT_POOL, subnet, time.time())
            eni = context.create(replace(step, token=f"{step.token}-{number}", count=number, ipv6=False))
            context.wait_for_read(eni.id, lambda read: True)
            self._enis.append(eni)
        self._address = first(self._enis[1].cidrs[0])
        hiding.hide(context.node, *(eni.mac for eni in self._enis))
        for eni, place in zip(self._enis, places):
            context.call(steps.Attach(eni.id, context.journal.instance_id, *place), new_eni.is_too_early)
            namespace = self._namespaces.enter_context(netns.throwaway())
            context.wait(partial(wire.take_link, eni.mac, namespace), f"the link of {eni.id} has not appeared")
        return "" if len(places) == 2 else "The instance has room for one, so the other stays unattached."

    def _refused(self) -> str:
        step = steps.AssignReserved(self._enis[0].id, self._address, False)
        return self._context.expect_refusal(step, _is_about_the_address)

    def _locate(self) -> None:
        context, step = self._context, steps.Locate(self._context.node.identity.vpc_id, self._address)
        context.wait(lambda: [eni.id for eni in context.call(step).enis] == [self._enis[1].id], "no read finds it")

    def _move(self, to: DescribedEni, *, is_arriving: bool) -> None:
        """The first ENI is attached, so the metadata service knows it."""
        context, cidr = self._context, single(self._address)
        context.call(steps.AssignReserved(to.id, self._address, True), new_eni.is_too_early)
        context.wait_for_metadata(self._enis[0], cidr, listed=is_arriving)
        context.wait_for_read(to.id, lambda read: cidr in read.cidrs)

    def _late_return(self) -> str:
        context, (taker, loser) = self._context, self._enis
        step = steps.UnassignReserved(loser.id, self._address)
        answer = context.expect_refusal(step, lambda failure: failure.not_assigned and not failure.eni_not_found)
        context.wait_for_read(taker.id, lambda read: single(self._address) in read.cidrs)
        return answer

    def _elastic_ips(self, eni: DescribedEni) -> None:
        context = self._context
        entries = [entry for entry in context.settings.reserved_addresses if entry.elastic_ip]

        def read() -> None:
            wanted = [entry.elastic_ip for entry in entries]
            known = {each.id for each in calls.find_elastic_ips(context.client, wanted)}
            if unknown := [each for each in wanted if each not in known]:
                raise VpcnetError(f"EC2 knows no Elastic IP {', '.join(unknown)} in this region: correct elastic_ip")

        def may_associate(eni_id: str, allocations: list[str]) -> None:
            if not allocations:
                raise Skip("No entry with an Elastic IP can be on the primary ENI.")
            for allocation in allocations:
                dry_runs.association(context.client, steps.AssociateElasticIp(eni_id, self._address, allocation))

        if not self._step("read_elastic_ips", "EC2 lists every entry's Elastic IP.", read):
            return
        claim = "A dry run shows that the node may associate each with"
        every = [entry.elastic_ip for entry in entries]
        self._step("may_associate", f"{claim} a pool's ENI.", partial(may_associate, eni.id, every))
        of_primary = [each.elastic_ip for each in entries if context.settings.pools[each.pool].may_use_primary_eni]
        on_primary = partial(may_associate, context.primary.id, of_primary)
        self._step("may_associate_primary", f"{claim} the primary ENI.", on_primary, on_primary=True)


def _is_about_the_address(failure: Failure) -> bool:
    """On any other refusal, a node does not go on to ask who has the address."""
    return not (failure.fatal or failure.unknown or failure.not_processed or failure.eni_full or failure.eni_not_found)
