"""Make a reservation while EC2 hands out addresses and other plays reserve theirs.

EC2 reserves an address that is in use without a word, and knows nothing of names. So whoever has made a reservation
looks again, and withdraws it if the address was taken meanwhile or the name has another.
"""

from __future__ import annotations

from itertools import chain

from ..ec2.client import Client
from ..ec2.subnet_reads import Reservation, SubnetDetails
from ..errors import VpcnetError
from . import calls, survey
from .request import Request

# Counts of reads, which are one or two seconds apart. Each wait outlasts the one above it in another play.
_CONFIRMING = 2
_FOR_A_RIVAL = 10
_FOR_A_DISPUTE = 30


def read_undisputed(client: Client, subnet: SubnetDetails, name: str) -> SubnetDetails:
    """A read in which at most one reservation has the name."""
    for read in chain([calls.read(client, subnet)], calls.later_reads(client, subnet, _FOR_A_DISPUTE)):
        named = survey.addresses_named(read.reservations, name)
        if len(named) < 2:
            return read
    raise VpcnetError(
        f"the reservations of {' and '.join(named)} all have the name {name}: "
        "end those that you do not use, each by its address and with state: absent"
    )


def claim(
    client: Client, subnet: SubnetDetails, request: Request, address: str
) -> tuple[SubnetDetails, Reservation | None]:
    """The last read, and the new reservation unless somebody else came first."""
    made = calls.Creation(client, subnet.id, address, request.name).make()
    if not made:
        return _after_its_maker(client, subnet, request, address), None
    for number, read in enumerate(calls.later_reads(client, subnet, _FOR_A_RIVAL), 1):
        is_taken = survey.obstacle(read, address) or (not request.address and survey.holder(read, address))
        named = survey.addresses_named(read.reservations, request.name) or [address]
        # The lowest address waits for the others to withdraw. One that stays has been returned to its play already.
        if is_taken or named[0] != address:
            break
        reservation = survey.covering(read.reservations, address)
        if number >= _CONFIRMING and len(named) == 1 and reservation and reservation.id == made:
            return read, reservation
    calls.end(client, subnet.id, made)
    return read, None


def _after_its_maker(client: Client, subnet: SubnetDetails, request: Request, address: str) -> SubnetDetails:
    """A play with the same task has made the reservation, and may yet withdraw it. Another name's is nothing to us."""
    read = calls.read(client, subnet)
    if not request.address and address not in survey.addresses_named(read.reservations, request.name):
        return read
    return list(calls.later_reads(client, subnet, 3 * _CONFIRMING))[-1]
