"""Reassignments that are under way.

Writes are judged by the new holder from the moment of the call. Descriptions, the metadata and the VPC's traffic stay
with the old one until the move is due.
"""

from collections.abc import Collection
from dataclasses import dataclass

from moto.ec2.models import EC2Backend
from moto.ec2.models.elastic_network_interfaces import NetworkInterface


@dataclass(frozen=True)
class Move:
    address: str
    source: NetworkInterface
    target: NetworkInterface
    due: float


class Moves:
    def __init__(self) -> None:
        self.pending: list[Move] = []

    @classmethod
    def of(cls, backend: EC2Backend) -> "Moves":
        return vars(backend).setdefault("moves", cls())

    def begin(self, address: str, source: NetworkInterface, target: NetworkInterface, due: float) -> None:
        """The moves of one address end in the order of their calls."""
        due = max([due, *(move.due for move in self._of(source, [address]))])
        self.pending.append(Move(address, source, target, due))

    def shown_holder(self, holder: NetworkInterface, address: str) -> NetworkInterface:
        return next((move.source for move in self._of(holder, [address])), holder)

    def shown_blocks(self, eni: NetworkInterface) -> list[str]:
        leaving = [move.address for move in self.pending if move.source is eni]
        return [block for block in dict.fromkeys(eni.held + leaving) if self.shown_holder(eni, block) is eni]

    def end(self, moves: Collection[Move]) -> None:
        self.pending = [move for move in self.pending if move not in moves]
        for eni in {eni for move in moves for eni in (move.source, move.target)}:
            if eni.id in eni.ec2_backend.enis:
                eni.publish()

    def abandon(self, holder: NetworkInterface, addresses: Collection[str]) -> None:
        self.end(self._of(holder, addresses))

    def _of(self, eni: NetworkInterface, addresses: Collection[str]) -> list[Move]:
        return [move for move in self.pending if move.address in addresses and move.source.subnet is eni.subnet]
