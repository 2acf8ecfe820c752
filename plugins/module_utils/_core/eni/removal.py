"""Detach and delete an ENI, for the module eni, the sweep and the self-test. The pool plans its own steps instead.

Nothing is forced, and a detachment names its attachment, so it cannot take an ENI from where it has gone since.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Union

from ..ec2.client import Ec2Error, repeat
from ..errors import VpcnetError
from ..pool.calls.failures import Failure
from ..pool.steps import Delete, DescribedEni, Detach

Write = Union[Detach, Delete]


class Overdue(VpcnetError):
    """The attempts ran out while EC2 still refused `write`, or did not answer it."""

    def __init__(self, write: Write, last: Ec2Error) -> None:
        super().__init__(str(last))
        self.write = write


def writes(eni: DescribedEni) -> list[Write]:
    if eni.state == "attached":
        return [Detach(eni.id, eni.attachment), Delete(eni.id)]
    return [Delete(eni.id)]


@dataclass
class Removal:
    """Of one ENI, which the caller knows by its tags to be ours. That it is gone already is no error."""

    call: Callable[[Write], object]  # it waits out throttles, and raises IAM's refusal of what is gone as NotFound
    attempts: Iterable[int]
    done: list[Write] = field(default_factory=list)  # by us, and not by somebody else before
    unanswered: set[Write] = field(default_factory=set)

    def delete(self, eni_id: str) -> None:
        """For an ENI that should be unattached. One that is in use stays, and EC2's refusal is raised."""
        repeat(lambda: self._send(Delete(eni_id)), self.attempts, again_if=lambda failure: failure.unknown)

    def detach_and_delete(
        self, eni: DescribedEni, instance_id: str, read_again: Callable[[], DescribedEni | None]
    ) -> None:
        """It is detached only from that instance. `read_again` may lag, but gives None only if the ENI is gone."""
        refusal = ""
        for _attempt in self.attempts:
            if eni.instance_id not in ("", instance_id):
                raise VpcnetError(f"{eni.id} was moved to {eni.instance_id}: detach it there")
            try:
                for write in self._writes_left(eni):
                    self._send(write)
                return
            except Ec2Error as error:
                if not _may_pass(error.failure, is_repeated=error.code == refusal):
                    raise
                refusal, last = error.code, error
            if last.failure.instance_not_ready or (last.failure.eni_in_use and self._is_detaching(eni)):
                continue
            found = read_again()
            if write in self.unanswered and (found is None or write not in writes(found)):
                self.done.append(write)
            if found is None:
                return
            eni = found
        raise Overdue(write, last)

    def _writes_left(self, eni: DescribedEni) -> list[Write]:
        return [write for write in writes(eni) if write not in self.done]

    def _is_detaching(self, eni: DescribedEni) -> bool:
        return eni.state == "detaching" or Detach(eni.id, eni.attachment) in self.done

    def _send(self, write: Write) -> None:
        """After a lost reply, that the ENI or its attachment is gone means that we did it."""
        try:
            self.call(write)
        except Ec2Error as error:
            if error.failure.unknown:
                self.unanswered.add(write)
            if not (error.failure.eni_not_found or error.failure.attachment_not_found):
                raise
            if write not in self.unanswered:
                return
        self.done.append(write)


def _may_pass(failure: Failure, *, is_repeated: bool) -> bool:
    if failure.unknown or failure.eni_in_use or failure.instance_not_ready:
        return True
    return failure.may_follow_stale_read and not is_repeated
