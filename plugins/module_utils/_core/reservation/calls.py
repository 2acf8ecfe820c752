"""The writes on CIDR reservations, and the waits until reads show them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .. import retry
from ..ec2 import subnet_reads
from ..ec2.calls import tag_list
from ..ec2.cidr_reservations import EXPLICIT
from ..ec2.client import Client, Ec2Error, repeat
from ..ec2.subnet_reads import SubnetDetails
from ..errors import VpcnetError
from ..ip_addresses import single
from ..pool.model import CONFIRM
from . import survey

_READS = 80  # about two minutes
# EC2 takes one creation a second from the whole account, and a play may have many forks. The client repeats each try.
_TRIES = 6


@dataclass
class Creation:
    """It has no client token, but EC2 refuses an overlap, so repeating it never makes a second reservation."""

    client: Client
    subnet_id: str
    address: str
    name: str
    id: str = ""
    unanswered: bool = False

    def make(self) -> str:
        """Returns when reads show the address reserved: with the id if this made the reservation, or may have."""
        for _attempt in retry.attempts(CONFIRM, CONFIRM, tries=_READS):
            if not self.id:
                _patiently(self._send)
            shown = survey.covering(subnet_reads.reservations(self.client, self.subnet_id), self.address)
            if shown is None:
                continue
            is_as_asked = survey.is_ours(shown) and survey.name_of(shown) == self.name
            if not self.id:
                return shown.id if self.unanswered and is_as_asked else ""
            if shown.id == self.id and is_as_asked:
                return self.id
        if self.id:
            _delete(self.client, self.id)  # the next run would not find it, and would make another
        raise VpcnetError(
            f"EC2 did not list the reservation of {self.address} with its tags within two minutes: run the task again"
        )

    def _send(self) -> None:
        tagging = {"ResourceType": "subnet-cidr-reservation", "Tags": tag_list(survey.marks(self.name))}
        try:
            answer = self.client.call(
                "CreateSubnetCidrReservation",
                SubnetId=self.subnet_id,
                Cidr=single(self.address),
                ReservationType=EXPLICIT,
                Description="vpcnet",
                TagSpecifications=[tagging],
            )
        except Ec2Error as error:
            self.unanswered = self.unanswered or error.failure.unknown
            # EC2 has no code of its own for this.
            if "overlap" not in error.detail.lower():
                raise
        else:
            self.id = answer["SubnetCidrReservation"]["SubnetCidrReservationId"]


def end(client: Client, subnet_id: str, reservation_id: str) -> None:
    """Returns when reads no longer show it, so that the next task does not take it for a reservation in force."""
    _delete(client, reservation_id)
    for _attempt in retry.attempts(CONFIRM, CONFIRM, tries=_READS):
        if all(each.id != reservation_id for each in subnet_reads.reservations(client, subnet_id)):
            return
    raise VpcnetError(f"EC2 still lists {reservation_id} two minutes after it was deleted: run the task again")


def read(client: Client, subnet: SubnetDetails) -> SubnetDetails:
    return subnet_reads.with_contents(client, [subnet])[0]


def later_reads(client: Client, subnet: SubnetDetails, count: int) -> Iterator[SubnetDetails]:
    """Each after a pause."""
    for attempt in retry.attempts(CONFIRM, CONFIRM, tries=count + 1):
        if attempt:
            yield read(client, subnet)


def _delete(client: Client, reservation_id: str) -> None:
    try:
        _patiently(lambda: client.call("DeleteSubnetCidrReservation", SubnetCidrReservationId=reservation_id))
    except Ec2Error as error:
        if not error.code.endswith("NotFound"):
            raise


def _patiently(write: Callable[[], object]) -> None:
    repeat(write, retry.attempts(1, 8, tries=_TRIES), again_if=lambda failure: failure.throttled or failure.unknown)
