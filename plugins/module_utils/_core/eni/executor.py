"""Carry out the plan of an operator's ENI against an EC2 that loses replies and answers from the past.

There is no store to remember a call in, since the run may be on a controller. EC2 holds all the state.
"""

from __future__ import annotations

import contextlib
import hashlib
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from .. import retry
from ..ec2 import calls
from ..ec2.client import UNAUTHORIZED, Client, Ec2Error, repeat
from ..errors import VpcnetError
from ..pool import tags
from ..pool.model import CONFIRM
from ..pool.steps import Assign, Attach, DescribedEni, Outcome, Unassign
from . import calls as eni_calls
from . import plan
from .plan import MARK, CreateNamed, EniObservation, Tag, Write
from .removal import Overdue, Removal
from .request import Request

_CATCH_UP = 20.0
_DAY = 86400
_MAX_SPENT_TOKENS = 20


def _attempts(deadline: float) -> Iterator[int]:
    return retry.attempts(0.1, 5, deadline=deadline)


def _overdue(write: Write, last: VpcnetError) -> VpcnetError:
    return VpcnetError(f"cannot {plan.describe_step(write)} within wait_timeout: {last}")


def _needs_fresh_view(write: Write) -> bool:
    return isinstance(write, (Assign, Unassign)) and not plan.named_ipv4(write)


@dataclass
class Executor:
    client: Client
    request: Request
    view: EniObservation
    deadline: float
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _created: list[str] = field(default_factory=list)
    _gone: set[str] = field(default_factory=set)
    _view_is_fresh: bool = False  # the view is known to be no older than this run

    def converge(self) -> None:
        try:
            while write := plan.next_write(self.request, self.view):
                if isinstance(write, CreateNamed):
                    self._create(write)
                elif self.view.eni and not self.request.present:
                    self._remove(self.view.eni)
                elif _needs_fresh_view(write) and not self._view_is_fresh:
                    self._refresh()
                else:
                    self._write(write)
        except VpcnetError as error:
            raise VpcnetError(f"{self._explain(error)}{self._roll_back()}") from None
        kept = self.view.eni.id if self.view.eni else ""
        self._discard([each for each in self._created if each != kept])
        if self.changes:
            self._await_reads()

    def _explain(self, error: VpcnetError) -> str:
        subnet = self.view.constraints.subnet if self.view.constraints else None
        if not (subnet and isinstance(error, Ec2Error) and error.failure.subnet_full):
            return str(error)
        return (
            f"{subnet.id} ({subnet.cidr}, {subnet.available} addresses free) has too few free addresses or whole /28s "
            f"for the ENI {self.request.name}: ask for fewer, free some there, or use another subnet ({error})"
        )

    def _create(self, write: CreateNamed) -> None:
        """A rerun derives the same token, and so gets the ENI that no read shows yet.

        The token of an ENI that was deleted since names that one for good, so the next is derived from its id. The
        day is part of the first token, to keep that chain short.
        """
        seed = repr((write, int(time.time() // _DAY)))
        while True:
            seed, eni = self._create_with_token(write, seed)
            finished_before = tags.CREATED_AT in eni.tags
            stamp = {tags.CREATED_AT: eni.tags.get(tags.CREATED_AT) or tags.timestamp(time.time())}
            if not finished_before:
                self._created.append(eni.id)
            if self._tag(eni.id, stamp):
                break
            if time.monotonic() > self.deadline:
                raise VpcnetError(f"EC2 did not find {eni.id}, which it had created, within wait_timeout")
            seed += eni.id
        self.view = plan.after(self.view, write, Outcome(enis=(replace(eni, tags={**eni.tags, **stamp}),)))
        self._view_is_fresh = False  # the answer to a repeated token may be the first one over again
        if not finished_before:
            self.changes.append(plan.describe_step(write))

    def _create_with_token(self, write: CreateNamed, seed: str) -> tuple[str, DescribedEni]:
        """The token that EC2 accepted, and its ENI. A token that EC2 refuses as spent leads to the next."""
        for _token in range(_MAX_SPENT_TOKENS):
            seed = hashlib.sha256(seed.encode()).hexdigest()
            try:
                return seed, self._send_until_answered(replace(write, token=seed)).enis[0]
            except Ec2Error as error:
                if not error.failure.token_spent:
                    raise
                last = error
        raise last

    def _remove(self, eni: DescribedEni) -> None:
        removal = Removal(self._call, self._attempts_with_grace())
        try:
            removal.detach_and_delete(eni, self.request.instance_id, self._refresh)
        except Overdue as error:
            raise _overdue(error.write, error) from None
        finally:
            self.changes += [plan.describe_step(write) for write in removal.done]
        self.view = replace(self.view, eni=None)

    def _write(self, write: Write) -> None:
        """Returns once the write is done, or the view has changed and calls for another."""
        refusal = ""
        for _attempt in _attempts(self.deadline):
            try:
                outcome = self._call(write)
            except Ec2Error as error:
                if self._outdated(write, error, again=refusal == error.code):
                    return
                refusal, last = error.code, error
            else:
                self.view = plan.after(self.view, write, outcome)
                self.changes.append(plan.describe_step(write))
                return
        raise _overdue(write, last)

    def _call(self, write: Write) -> Outcome:
        """A refusal by IAM of what is gone is raised as the error that EC2 gives under a wider policy."""
        try:
            return eni_calls.call(self.client, write)
        except Ec2Error as error:
            if error.code != UNAUTHORIZED or isinstance(write, CreateNamed):
                raise
            raise calls.true_error(error, write, self._remaining(write.eni)) from None

    def _remaining(self, eni_id: str) -> dict[str, DescribedEni] | None:
        """None if reads cannot tell. An ENI that was taken for gone and shows by now proves that they miss new ones."""
        if eni_id in self._gone:
            return {}
        found = calls.remaining(self.client, [eni_id, *self._created], patient=True)
        if found is None or found.keys() & self._gone:
            self._gone.clear()
            return None
        if eni_id not in found:
            self._gone.add(eni_id)
        return found

    def _outdated(self, write: Write, error: Ec2Error, *, again: bool) -> bool:
        """Whether the plan has moved on from a write that failed. Raises if sending it again would be no use."""
        failure = error.failure
        if failure.instance_not_ready:  # it may just be starting
            return False
        if failure.subnet_full or not (failure.unknown or failure.may_follow_stale_read):
            raise error
        detaching = self.view.eni is not None and self.view.eni.state == "detaching"
        if failure.eni_in_use and detaching and isinstance(write, Attach):
            return False
        if isinstance(write, Attach) and failure.device_index_taken:
            self.view = replace(self.view, refused=(*self.view.refused, (write.card, write.device)))
        # Assigning by count has no token, so reads get time to show a lost one before it is sent again.
        may_be_doubled = failure.unknown and isinstance(write, Assign) and not plan.named_ipv4(write)
        wait = 2 * CONFIRM if may_be_doubled else 0
        for _attempt in _attempts(time.monotonic() + wait):
            self._refresh()
            if plan.next_write(self.request, self.view) != write:
                if failure.unknown:
                    self.changes.append(plan.describe_step(write))
                return True
        if again and not (failure.unknown or failure.eni_not_found):
            raise error
        return False

    def _refresh(self) -> DescribedEni | None:
        """Tag the ENI with a new mark and read until that shows: such a read has the earlier writes too."""
        eni, mark = self.view.eni, uuid.uuid4().hex
        if eni is None or not self._tag(eni.id, {MARK: mark}):
            self.view = replace(self.view, eni=None)
            return None
        for _attempt in _attempts(self.deadline):
            found = calls.find_enis(self.client, {"network-interface-id": [eni.id]})
            if found and found[0].tags.get(MARK) == mark:
                self.view = replace(self.view, eni=plan.select(self.request, found)[0])
                self._view_is_fresh = True
                return self.view.eni
        raise VpcnetError(f"EC2's reads of {eni.id} did not catch up within wait_timeout: run the task again")

    def _tag(self, eni_id: str, values: dict[str, str]) -> bool:
        """False if the ENI does not exist. EC2 can deny a new one for a moment."""
        for _attempt in _attempts(time.monotonic() + CONFIRM):
            try:
                self._send_until_answered(Tag(eni_id, values))
            except Ec2Error as error:
                if not error.failure.eni_not_found:
                    raise
            else:
                return True
        return False

    def _send_until_answered(self, write: CreateNamed | Tag) -> Outcome:
        return repeat(lambda: self._call(write), self._attempts_with_grace(), again_if=lambda failure: failure.unknown)

    def _attempts_with_grace(self) -> Iterator[int]:
        """For writes that are safe to repeat. They are tried briefly even past the deadline, to learn the outcome."""
        return _attempts(max(self.deadline, time.monotonic() + CONFIRM))

    def _roll_back(self) -> str:
        """Delete what this run created and could not attach, and say what remains."""
        eni = self.view.eni
        kept = [eni.id] if eni and eni.state == "attached" else []
        if left := self._discard([each for each in self._created if each not in kept]):
            return f". {', '.join(left)} was created and remains: run the task again, or with state: absent"
        if self.changes and (kept or not self._created):
            return f". Done before that: {'; '.join(self.changes)}"
        return ""

    def _discard(self, eni_ids: list[str]) -> list[str]:
        left = []
        for eni_id in eni_ids:
            try:
                Removal(self._call, self._attempts_with_grace()).delete(eni_id)
            except Ec2Error as error:
                left.append(eni_id)
                self.warnings.append(f"the spare ENI {eni_id} could not be deleted: {error}")
        return left

    def _await_reads(self) -> None:
        """The next task, and the pool, will plan from a read."""
        for _attempt in _attempts(min(self.deadline, time.monotonic() + _CATCH_UP)):
            with contextlib.suppress(VpcnetError):
                if self._shows(eni_calls.read(self.client, self.request.instance_id)):
                    return
        self.warnings.append(f"EC2's reads do not show the change to the ENI {self.request.name} yet")

    def _shows(self, read: tuple[DescribedEni, ...]) -> bool:
        eni, others = plan.select(self.request, read)
        return plan.next_write(self.request, EniObservation(eni, others)) is None
