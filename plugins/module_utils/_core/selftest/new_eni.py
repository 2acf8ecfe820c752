"""The steps on an ENI that the self-test makes as the pool would, from its creation to its deletion."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from .. import retry
from ..ec2 import calls
from ..ec2.client import Ec2Error
from ..errors import VpcnetError
from ..ip_addresses import IPV4, address_at, family_of, span
from ..kernel import netns
from ..pool import steps, tags
from ..pool.calls.failures import Failure
from ..pool.planning import eni_options, placement, subnets
from ..pool.steps import DescribedEni, EnaExpress, Timeouts
from . import hiding, journal, wire
from .context import Context
from .report import Report, Skip

_SOME_TIMEOUTS = Timeouts(udp=60)
_SOME_TAG = "vpcnet:selftest-retagged"
# So many tries in a row without an answer are no accident.
_SILENT_TRIES = 2
_SOURCE_CHECK_TRIES = 15


def create(report: Report, context: Context) -> tuple[DescribedEni, tuple[int, int]] | None:
    """The ENI, which has one secondary address, and a free card and device for it."""
    settings = context.settings
    started = time.time()
    place = next(free_places(context), None)
    made: list[DescribedEni] = []

    def first() -> None:
        if place is None:
            raise VpcnetError("the instance has as many ENIs as it can take: drain it, or test another node")
        made.append(context.create(_first_creation(context, started)))
        if len(made[0].cidrs) != 1:
            raise VpcnetError(f"the answer lists {len(made[0].cidrs)} secondary addresses")
        if settings.ipv6 and len(made[0].ipv6_prefixes) != 1:
            raise VpcnetError(f"the answer lists {len(made[0].ipv6_prefixes)} IPv6 prefixes")

    def again() -> None:
        second = context.call(_first_creation(context, started)).enis[0]
        if second.id != made[0].id:
            context.call(steps.Delete(second.id), is_too_early)
            raise VpcnetError("EC2 made a second one")

    def is_listed() -> None:
        context.wait_for_read(made[0].id, lambda read: tags.of_pool(read.tags, context.node.identity.instance_id))

    if not report.step("create", "EC2 creates an ENI with tags, groups and one address.", first) or place is None:
        return None
    report.step("client_token", "The same request again gives the same ENI.", again)
    if not report.step("read_created", "Reads show the ENI with its tags.", is_listed):
        return None
    return made[0], place


def free_places(context: Context) -> Iterator[tuple[int, int]]:
    taken = {eni.place for eni in context.node.enis.values()}
    while len(taken) < context.limits.enis and (place := placement.free_place(context.limits.cards, taken)):
        taken.add(place)
        yield place


def subnets_with_room(context: Context, name: str) -> list[str]:
    """Those of the pool `name` that can take an ENI with one secondary address."""
    permitted = subnets.permitted(context.node, context.settings, context.settings.pools[name])
    if with_room := [subnet.id for subnet in permitted if subnet.free > 1]:
        return with_room
    option = "vpcnet_subnets" if name == tags.DEFAULT_POOL else f"the subnets of {name} in vpcnet_pools"
    raise VpcnetError(f"no subnet that the pool may use has two free addresses: check {option}")


def _first_creation(context: Context, created_at: float) -> steps.Create:
    return creation(context, tags.DEFAULT_POOL, subnets_with_room(context, tags.DEFAULT_POOL)[0], created_at)


def creation(context: Context, name: str, subnet: str, created_at: float) -> steps.Create:
    """As the pool `name` would ask for an ENI, but for the run's tag."""
    settings, run = context.settings, context.journal.run
    pool = settings.pools[name]
    ours = tags.for_pool(name, settings.fleet, context.node.identity.instance_id, created_at)
    return steps.Create(
        subnet=subnet,
        groups=eni_options.groups(pool, context.primary.groups),
        tags={**pool.tags, **ours, journal.TAG: run},
        count=1,
        token=run,
        timeouts=eni_options.timeouts(settings, context.primary.timeouts),
        ipv6=settings.ipv6,
    )


def unassign(context: Context, eni: DescribedEni, cidrs: tuple[str, ...]) -> None:
    step = steps.UnassignIpv4 if family_of(cidrs[0]) == IPV4 else steps.UnassignIpv6
    context.call(step(eni.id, cidrs), is_too_early)
    context.wait_for_read(eni.id, lambda read: not set(cidrs) & set(read.blocks))


class Attached:
    """The ENI's time on the instance. Its link lives in `namespace`."""

    def __init__(self, report: Report, context: Context, eni: DescribedEni, namespace: int) -> None:
        self._step, self._context, self._eni, self._namespace = report.step, context, eni, namespace
        self._attachment = ""
        self._cidrs: tuple[str, ...] = ()

    def run(self, place: tuple[int, int]) -> None:
        eni, refused = self._eni, self._context.expect_refusal
        attach = steps.Attach(eni.id, self._context.journal.instance_id, *place)
        clash = partial(refused, replace(attach, card=0, device=0), lambda failure: failure.device_index_taken)
        self._step("device_taken", "EC2 refuses a device index that is taken.", clash)
        if not self._step("attach", "EC2 attaches the ENI.", partial(self._attach, attach)):
            return
        has_link = self._step("link", "A link with the ENI's MAC appears on the node.", self._take_link)
        self._attributes()
        if has_link:
            self._carry("address", "address", partial(self._assign, prefixes=False))
            self._carry("prefix", "prefix", partial(self._assign, prefixes=True))
            if self._context.settings.ipv6:
                self._carry("ipv6_prefix", "IPv6 prefix", self._assign_ipv6)
        self._step("address_limit", "EC2 refuses more addresses than the instance type allows.", self._overfill)
        in_use = partial(refused, steps.Delete(eni.id), lambda failure: failure.eni_in_use)
        self._step("in_use", "EC2 refuses to delete an attached ENI.", in_use)
        if self._step("detach", "EC2 detaches the ENI, and its link goes.", self._detach):
            self._step("delete", "EC2 deletes the ENI, and reads show that.", self._delete)

    def _attach(self, step: steps.Attach) -> None:
        hiding.hide(self._context.node, self._eni.mac)
        self._attachment = self._context.call(step, is_too_early).attachment

    def _take_link(self) -> None:
        self._context.wait(lambda: wire.take_link(self._eni.mac, self._namespace), "no such link has appeared")

    def _attributes(self) -> None:
        context, eni = self._context, self._eni
        timeouts = eni_options.with_timeouts(_SOME_TIMEOUTS, eni.timeouts)

        def modify(step: steps.Step, field: str, wanted: object, *, possible: bool) -> None:
            if not possible:
                raise Skip("The instance type does not have this.")
            context.call(step, is_too_early)
            context.wait_for_read(eni.id, lambda read: getattr(read, field) == wanted)

        def check(field: str, words: str, step: steps.Step, wanted: object, *, possible: bool = True) -> None:
            claim = f"EC2 sets the ENI's {words}, and reads show that."
            self._step(field, claim, partial(modify, step, field, wanted, possible=possible))

        deleting = steps.DeleteOnTermination(eni.id, self._attachment)
        check("delete_on_termination", "delete-on-termination", deleting, True)
        check("groups", "security groups", steps.SetGroups(eni.id, eni.groups), eni.groups)
        is_nitro = context.limits.prefixes
        check(
            "timeouts", "connection-tracking timeouts", steps.SetTimeouts(eni.id, timeouts), timeouts, possible=is_nitro
        )
        express, has_express = EnaExpress(enabled=True), bool(context.limits.ena_express)
        check("ena_express", "ENA Express", steps.SetEnaExpress(eni.id, express), express, possible=has_express)
        self._step("tags", "EC2 sets a tag on the ENI and takes it off, and reads show that.", self._retag)

    def _retag(self) -> None:
        context, eni = self._context, self._eni
        context.call(steps.SetTags(eni.id, {_SOME_TAG: "true"}), is_too_early)
        context.wait_for_read(eni.id, lambda read: _SOME_TAG in read.tags)
        context.call(steps.RemoveTags(eni.id, (_SOME_TAG,)), is_too_early)
        context.wait_for_read(eni.id, lambda read: _SOME_TAG not in read.tags)

    def _carry(self, name: str, noun: str, assign: Callable[[], str | None]) -> None:
        context, eni = self._context, self._eni
        if not self._step(f"assign_{name}", f"EC2 assigns one {noun}, and names only it.", assign):
            return
        (cidr,) = self._cidrs
        address = address_at(span(cidr)[-1])
        beside = partial(wire.sending_from, self._namespace, eni.mac, address, context.node.subnets[eni.subnet].cidr)

        def send() -> str:
            with beside():
                return wire.exchange(context, eni.subnet, address)

        def is_silent() -> bool:
            return not any(wire.who_answers(context, eni.subnet, address) for _try in range(_SILENT_TRIES))

        def stays_silent() -> None:
            """The pool does not rely on this. It shows that the traffic steps could have failed."""
            with beside():
                if not any(is_silent() for _try in retry.attempts(0.5, 2, tries=_SOURCE_CHECK_TRIES)):
                    raise Skip("It still answers, so the traffic steps prove only that the link works.")

        carried = self._step(f"{name}_traffic", f"The VPC answers that {noun} through the new ENI.", send)
        is_read = partial(context.wait_for_read, eni.id, lambda read: cidr in read.blocks)
        self._step(f"read_{name}", f"Reads show the {noun}.", is_read)
        is_listed = partial(context.wait_for_metadata, eni, cidr, listed=True)
        self._step(f"{name}_metadata", f"The metadata service lists the {noun}.", is_listed)
        give_back = partial(unassign, context, eni, (cidr,))
        returned = self._step(f"unassign_{name}", f"EC2 takes the {noun} back.", give_back)
        if name == "address" and carried and returned:
            self._step("source_check", "The VPC no longer answers the address that went back.", stays_silent)

    def _assign(self, prefixes: bool) -> None:
        is_optional = prefixes and not self._context.settings.default_pool.prefixes
        if is_optional and not self._context.limits.prefixes:
            raise Skip("The instance type does not have prefixes.")
        try:
            self._cidrs = self._context.call(steps.AssignIpv4(self._eni.id, 1, prefixes), is_too_early).cidrs
        except Ec2Error as error:
            if is_optional and error.failure.subnet_full:
                raise Skip("The subnet has no free /28.") from None
            raise
        if len(self._cidrs) != 1:
            raise VpcnetError(f"the answer names {', '.join(self._cidrs) or 'none'}")

    def _assign_ipv6(self) -> str:
        """The ENI has the /80 that it was made with, so this shows whether the answer lists that one too."""
        answered = self._context.call(steps.AssignIpv6(self._eni.id), is_too_early).cidrs
        self._cidrs = tuple(cidr for cidr in answered if cidr not in self._eni.ipv6_prefixes)
        if len(self._cidrs) != 1:
            raise VpcnetError(f"the answer names {', '.join(self._cidrs) or 'no new one'}")
        return "The answer also lists the earlier one, which the pool allows for." if len(answered) > 1 else ""

    def _overfill(self) -> str:
        too_many = self._context.limits.slots + 1
        if self._context.node.subnets[self._eni.subnet].free < 2 * too_many:
            raise Skip("The subnet has too few free addresses to try.")
        return self._context.expect_refusal(steps.AssignIpv4(self._eni.id, too_many), lambda failure: failure.eni_full)

    def _detach(self) -> None:
        """This and the deletion test EC2's own answers, which eni/removal.py would forgive. That cleans up later."""
        self._context.call(steps.Detach(self._eni.id, self._attachment))
        with netns.entered(self._namespace):
            self._context.wait(lambda: not wire.find_link(self._eni.mac), "its link is still there")

    def _delete(self) -> None:
        context, delete = self._context, steps.Delete(self._eni.id)
        context.call(delete, lambda failure: failure.eni_in_use)
        context.note(has_eni=False)
        context.wait(lambda: not context.read(self._eni.id), f"reads still show {self._eni.id}")
        failure = calls.perform(context.client, delete).failure
        if failure is None or not failure.eni_not_found:
            answer = failure.message if failure else None
            raise VpcnetError(f"a second deletion was not refused as expected: {answer}")


def is_too_early(failure: Failure) -> bool:
    return failure.eni_not_found or failure.attachment_not_found
