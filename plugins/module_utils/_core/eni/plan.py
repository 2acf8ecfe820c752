"""The one plan for an operator's ENI: check mode, the diff and the run all take their steps from here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Union

from ..ec2.subnet_reads import SubnetDetails
from ..errors import InvalidInput, VpcnetError
from ..ip_addresses import order, short, single, span
from ..pool import steps, tags
from ..pool.planning import placement
from ..pool.planning.dry_run import NEW_ENI, grant, is_placeholder
from ..pool.steps import (
    Assign,
    AssignIpv4,
    AssignIpv6,
    Attach,
    Create,
    Delete,
    DeleteOnTermination,
    DescribedEni,
    Detach,
    Limits,
    Outcome,
    SetGroups,
    Unassign,
    UnassignIpv4,
    UnassignIpv6,
)
from . import ipv6, removal
from .request import Request

NAME = "vpcnet:name"
MARK = "vpcnet:mark"  # a run writes a new value, to tell a fresh read from a stale one
_KEPT_TAGS = ("vpcnet:", "aws:", tags.NO_MANAGE)


@dataclass(frozen=True)
class CreateNamed(Create):
    address: str = ""
    cidrs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tag:
    action: ClassVar[str] = "CreateTags"
    eni: str
    tags: Mapping[str, str]


@dataclass(frozen=True)
class Untag:
    action: ClassVar[str] = "DeleteTags"
    eni: str
    keys: tuple[str, ...]


Write = Union[
    CreateNamed,
    AssignIpv4,
    AssignIpv6,
    UnassignIpv4,
    UnassignIpv6,
    Tag,
    Untag,
    SetGroups,
    Attach,
    DeleteOnTermination,
    Detach,
    Delete,
]


@dataclass(frozen=True)
class EniConstraints:
    """What limits an ENI. It is read only when there is something to change."""

    instance_type: str
    limits: Limits
    subnet: SubnetDetails | None
    holders: Mapping[str, str] = field(default_factory=dict)  # a block that was asked for, and the ENI that has it
    outpost: str = ""  # the instance's


@dataclass(frozen=True)
class EniObservation:
    eni: DescribedEni | None
    others: tuple[DescribedEni, ...]  # the instance's other ENIs
    default_fleet: str = "default"
    constraints: EniConstraints | None = None
    refused: tuple[tuple[int, int], ...] = ()  # places that EC2 said are taken

    @property
    def primary(self) -> DescribedEni | None:
        return next((eni for eni in self.others if eni.is_primary), None)


def select(request: Request, read: Iterable[DescribedEni]) -> tuple[DescribedEni | None, tuple[DescribedEni, ...]]:
    """The ENI of that name, and the instance's others. Only our own tags select: no address, subnet or Name does."""
    enis = {eni.id: eni for eni in read}.values()
    marks = {tags.OWNER: "operator", tags.INSTANCE: request.instance_id, NAME: request.name}
    found = [eni for eni in enis if marks.items() <= eni.tags.items()]
    if len(found) > 1:
        raise VpcnetError(
            f"the name {request.name} on {request.instance_id} is ambiguous, as {_listed(eni.id for eni in found)} "
            f"all have it: delete the wrong ones, or change their tag {NAME}"
        )
    eni = found[0] if found else None
    if eni and eni.instance_id not in ("", request.instance_id):
        raise VpcnetError(
            f"{eni.id} ({request.name}) was moved to {eni.instance_id}: detach it there, or change its tag "
            f"{tags.INSTANCE} to that instance"
        )
    return eni, tuple(other for other in enis if other is not eni and other.instance_id == request.instance_id)


def next_write(request: Request, view: EniObservation) -> Write | None:
    """Attaching comes last, so that a new ENI that cannot be finished has never been on the instance."""
    eni = view.eni
    if eni is None:
        return _create(request, view) if request.present else None
    if not request.present:
        return removal.writes(eni)[0]
    _check_fixed(request, eni)
    return next(_modifications(request, view, eni), None)


def after(view: EniObservation, write: Write, outcome: Outcome) -> EniObservation:
    """The view once EC2 has done a write."""
    if isinstance(write, CreateNamed):
        return replace(view, eni=outcome.enis[0])
    if isinstance(write, Delete) or view.eni is None:
        return replace(view, eni=None)
    return replace(view, eni=replace(view.eni, **_effect(view.eni, write, outcome)))


def predict_run(request: Request, view: EniObservation) -> tuple[EniObservation, list[Write]]:
    """Raises whatever can be known to fail, before any write."""
    writes = []
    while write := next_write(request, view):
        _check_possible(request, view, write)
        writes.append(write)
        view = after(view, write, _predict_outcome(write))
    if writes and view.eni and view.constraints:
        _check_size(view.eni, view.constraints)
    return view, writes


def named_ipv4(write: Write) -> tuple[str, ...]:
    """The IPv4 addresses that a write asks for by name, as blocks."""
    if isinstance(write, AssignIpv4):
        return write.cidrs
    if not isinstance(write, CreateNamed):
        return ()
    if write.address:
        return (single(write.address), *write.cidrs)
    return write.cidrs


def describe_step(write: Write) -> str:
    if isinstance(write, CreateNamed):
        return f"create an ENI in {write.subnet}"
    if isinstance(write, AssignIpv4) and write.cidrs:
        return f"assign {_listed(write.cidrs)} to {write.eni}"
    if isinstance(write, Tag):
        return f"set the tags {_listed(write.tags)} on {write.eni}"
    if isinstance(write, Untag):
        return f"remove the tags {_listed(write.keys)} from {write.eni}"
    return steps.describe_step(write)


def report(eni: DescribedEni) -> dict[str, Any]:
    """In check mode, what EC2 has yet to choose is None."""
    attached = eni.state == "attached"
    return {
        "id": None if eni.id.startswith(NEW_ENI) else eni.id,
        "name": eni.tags.get(NAME),
        "mac_address": eni.mac or None,
        "subnet_id": eni.subnet,
        "private_ip_address": eni.address or None,
        "secondary_private_ip_addresses": [_shown(cidr) for cidr in _blocks(eni, False)],
        "prefixes": [_shown(cidr) for cidr in _blocks(eni, True)],
        "ipv6_addresses": [_shown(cidr) for cidr in ipv6.blocks(eni, False)],
        "ipv6_prefixes": [_shown(cidr) for cidr in ipv6.blocks(eni, True)],
        "security_groups": list(eni.groups),
        "instance_id": eni.instance_id if attached else None,
        "network_card_index": eni.card if attached else None,
        "device_index": eni.device if attached else None,
        "delete_on_termination": eni.delete_on_termination,
        "tags": {key: value for key, value in eni.tags.items() if key != MARK},
    }


def _create(request: Request, view: EniObservation) -> CreateNamed:
    primary = _primary(request, view)
    ours = tags.ownership("operator", request.fleet or view.default_fleet, request.instance_id, 0)
    # A rerun must send the very same parameters for its client token to match, so the time is tagged afterwards.
    del ours[tags.CREATED_AT]
    # EC2 creates an ENI with one kind of block only; the other kind follows.
    prefixes = not (request.addresses or request.address_count)
    count = request.prefix_count if prefixes else request.address_count
    return CreateNamed(
        request.subnet or primary.subnet,
        request.groups or primary.groups,
        {"Name": request.name, **(request.tags or {}), **ours, NAME: request.name},
        count or 0,
        prefixes,
        address=request.address,
        cidrs=request.addresses or (),
    )


def _modifications(request: Request, view: EniObservation, eni: DescribedEni) -> Iterator[Write]:
    if surplus := _surplus(request, eni):
        yield UnassignIpv4(eni.id, surplus)
    if lacking := tuple(cidr for cidr in request.addresses or () if cidr not in eni.cidrs):
        yield AssignIpv4(eni.id, len(lacking), cidrs=lacking)
    for count, prefixes in ((request.address_count, False), (request.prefix_count, True)):
        if count and count > len(_blocks(eni, prefixes)):
            yield AssignIpv4(eni.id, count - len(_blocks(eni, prefixes)), prefixes)
    yield from ipv6.writes(request, eni)
    yield from _tagging(request, eni)
    if request.groups and request.groups != eni.groups:
        yield SetGroups(eni.id, request.groups)
    if eni.state != "attached":
        yield Attach(eni.id, request.instance_id, *_place(request, view))
    elif request.delete_on_termination != eni.delete_on_termination:
        yield DeleteOnTermination(eni.id, eni.attachment, request.delete_on_termination)


def _surplus(request: Request, eni: DescribedEni) -> tuple[str, ...]:
    elastic = {single(address) for address in eni.elastic}
    going = []
    if request.purge_addresses:
        wanted = request.addresses or ()
        going = [cidr for cidr in _blocks(eni, False) if cidr not in wanted]
    for count, prefixes in ((request.address_count, False), (request.prefix_count, True)):
        if count is not None:
            going += sorted(_blocks(eni, prefixes), key=lambda cidr: cidr not in elastic)[count:]
    if pinned := elastic.intersection(going):
        raise VpcnetError(f"{_listed(pinned)} on {eni.id} would have to go, but has an Elastic IP: disassociate it")
    return tuple(going)


def _tagging(request: Request, eni: DescribedEni) -> Iterator[Write]:
    wanted = dict(request.tags or {})
    if request.fleet:
        wanted[tags.FLEET] = request.fleet
    if request.tags is not None and request.purge_tags:
        spare = (key for key in eni.tags if key not in wanted and key != "Name" and not key.startswith(_KEPT_TAGS))
        if keys := tuple(sorted(spare)):
            yield Untag(eni.id, keys)
    if different := {key: value for key, value in wanted.items() if eni.tags.get(key) != value}:
        yield Tag(eni.id, different)


def _place(request: Request, view: EniObservation) -> tuple[int, int]:
    _primary(request, view)
    if view.constraints is None:
        return request.card or 0, request.device or 1
    used = {(eni.card, eni.device): eni.id for eni in view.others}
    limits = view.constraints.limits
    instance = f"{request.instance_id} ({view.constraints.instance_type})"
    card = request.card
    if card is None and request.device is not None:
        card = 0
    if card is not None and card >= len(limits.cards):
        raise InvalidInput(f"network_card_index is {card}, but {instance} has the cards 0 to {len(limits.cards) - 1}")
    cards = [room if card in (None, index) else 0 for index, room in enumerate(limits.cards)]
    place = placement.free_place(cards, used, view.refused) if len(used) < limits.enis else None
    if place is None:
        on_card = "" if request.card is None else f" on card {card}"
        raise VpcnetError(
            f"{instance} has no room for another ENI{on_card} beside "
            f"{_listed(used.values())}: remove one, or leave room with the pool's max_eni"
        )
    if request.device is not None:
        place = (place[0], request.device)
    if place in used or place in view.refused:
        raise VpcnetError(
            f"device_index {place[1]} on card {place[0]} of {instance} is taken by {used.get(place, 'another ENI')}: "
            "choose another, or omit it for the lowest free one"
        )
    return place


def _primary(request: Request, view: EniObservation) -> DescribedEni:
    if view.primary is None:
        raise VpcnetError(
            f"EC2 lists no instance {request.instance_id} that could take an ENI: check instance_id, region and account"
        )
    return view.primary


def _check_fixed(request: Request, eni: DescribedEni) -> None:
    fixed: dict[str, tuple[object, object]] = {
        "subnet_id": (request.subnet or None, eni.subnet),
        "private_ip_address": (request.address or None, eni.address),
    }
    if eni.state == "attached":
        fixed.update(network_card_index=(request.card, eni.card), device_index=(request.device, eni.device))
    for option, (wanted, found) in fixed.items():
        if wanted not in (None, found):
            raise VpcnetError(
                f"{eni.id} ({request.name}) has {option} {found}, not {wanted}, and changing that would cut its "
                "traffic: remove it first with state: absent"
            )
    if eni.address and single(eni.address) in (request.addresses or ()):
        raise InvalidInput(f"{eni.address} is the primary address of {eni.id}: take it out of the secondary ones")


def _check_possible(request: Request, view: EniObservation, write: Write) -> None:
    if view.constraints and view.constraints.subnet and isinstance(write, AssignIpv6):
        ipv6.check_possible(write, view.constraints.subnet, view.constraints.holders)
    if view.constraints is None or not (isinstance(write, CreateNamed) or named_ipv4(write)):
        return
    subnet, primary = view.constraints.subnet, _primary(request, view)
    if subnet is None or (subnet.vpc_id, subnet.zone) != (primary.vpc_id, primary.zone):
        raise InvalidInput(
            f"{request.subnet or primary.subnet} is no IPv4 subnet of {primary.vpc_id} in {primary.zone}, where "
            f"{request.instance_id} is: give one that is"
        )
    if subnet.outpost != view.constraints.outpost:
        theirs, ours = _where(subnet.outpost), _where(view.constraints.outpost)
        raise InvalidInput(f"{subnet.id} is {theirs}, but {request.instance_id} is {ours}: give a subnet that is too")
    for cidr in named_ipv4(write):
        if order(cidr) not in span(subnet.cidr)[4:-1]:
            raise InvalidInput(
                f"{_shown(cidr)} is not a usable address of {subnet.id} ({subnet.cidr}): choose one inside it, "
                "other than the first four and the last"
            )
        if cidr in view.constraints.holders:
            raise VpcnetError(f"{_shown(cidr)} belongs to {view.constraints.holders[cidr]}: choose a free address")


def _where(outpost: str) -> str:
    return f"on {outpost}" if outpost else "in the region"


def _check_size(eni: DescribedEni, constraints: EniConstraints) -> None:
    ipv6.check_size(eni, constraints.instance_type, constraints.limits)
    if (_blocks(eni, True) or eni.ipv6_prefixes) and not constraints.limits.prefixes:
        raise InvalidInput(
            f"{constraints.instance_type} does not support prefixes: use a Nitro type, or single addresses"
        )
    if len(eni.cidrs) > constraints.limits.slots:
        raise InvalidInput(
            f"an ENI of {constraints.instance_type} holds {constraints.limits.slots} secondary addresses and prefixes, "
            f"not {len(eni.cidrs)}: ask for fewer"
        )


def _predict_outcome(write: Write) -> Outcome:
    outcome = grant(write)
    if not isinstance(write, CreateNamed):
        return outcome
    eni = outcome.enis[0]
    return Outcome(enis=(replace(eni, address=write.address, cidrs=write.cidrs + eni.cidrs),))


def _effect(eni: DescribedEni, write: Write, outcome: Outcome) -> dict[str, Any]:
    if isinstance(write, (AssignIpv6, UnassignIpv6)):
        return ipv6.effect(eni, write, outcome.cidrs)
    if isinstance(write, Assign):
        return {"cidrs": eni.cidrs + outcome.cidrs}
    if isinstance(write, Unassign):
        return {"cidrs": tuple(cidr for cidr in eni.cidrs if cidr not in write.cidrs)}
    if isinstance(write, Tag):
        return {"tags": {**eni.tags, **write.tags}}
    if isinstance(write, Untag):
        return {"tags": {key: value for key, value in eni.tags.items() if key not in write.keys}}
    if isinstance(write, SetGroups):
        return {"groups": write.groups}
    if isinstance(write, DeleteOnTermination):
        return {"delete_on_termination": write.enabled}
    if isinstance(write, Attach):
        place = {"instance_id": write.instance_id, "card": write.card, "device": write.device}
        return {"state": "attached", "attachment": outcome.attachment, "delete_on_termination": False, **place}
    return {"state": "detaching"}


def _blocks(eni: DescribedEni, prefixes: bool) -> list[str]:
    return sorted((cidr for cidr in eni.cidrs if cidr.endswith("/32") != prefixes), key=order)


def _shown(cidr: str) -> str | None:
    return None if is_placeholder(cidr) else short(cidr)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(name.removesuffix("/32") for name in names))
