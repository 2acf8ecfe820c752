"""One pass over the pool: reserve a step in the store, have EC2 do it, record the outcome, repair the kernel.

Only the calls themselves run in threads. All planning and recording is done in the caller's.
"""

from __future__ import annotations

import logging
import time
import uuid
from collections.abc import Callable, Collection
from concurrent import futures
from dataclasses import dataclass, field
from functools import partial

from .. import deadlines
from ..changes import Change
from ..ec2 import calls
from ..ec2.client import Client, Connection
from ..errors import VpcnetError
from ..pool.calls import jobs
from ..pool.calls.failures import NO_CREDENTIALS, Failure
from ..pool.model import Identity, Job
from ..pool.planning import planner
from ..pool.planning.waits import Wait
from ..pool.settings import Settings
from ..pool.steps import READS, Outcome, Step, describe_step
from ..store.database import Store

log = logging.getLogger("vpcnet")

Perform = Callable[[Step], Outcome]
_POLL = 0.1
_SHORTEST_CALL = 5.0  # so that a short wait_timeout cuts no healthy call off


def performer(connection: Connection, settings: Settings, identity: Identity, deadline: float) -> Perform:
    """Makes a step's EC2 call from this node."""
    return bounded(partial(calls.perform, Client(connection.on_node(settings, identity))), deadline)


def bounded(perform: Perform, deadline: float) -> Perform:
    """A call that has no answer by `deadline`, on the monotonic clock, counts as one whose answer was lost."""

    def perform_in_time(step: Step) -> Outcome:
        seconds = max(_SHORTEST_CALL, deadline - time.monotonic())
        message = (
            f"ec2:{step.action} gave no answer in time: check the route to the API, or raise wait_timeout or --timeout"
        )
        outcome = deadlines.call_within(seconds, partial(perform, step))
        return outcome or Outcome(Failure("NoReply", message, unknown=True))

    return perform_in_time


@dataclass
class Reconciler:
    """Use it under the session's lock. `changes` gathers what it changed itself."""

    store: Store
    settings: Settings
    repair: Callable[[Settings], list[Change]]
    changes: list[Change] = field(default_factory=list)
    clock: Callable[[], float] = time.time

    def advance(self, *, remote: bool = False, routine: bool = False, own: Collection[str] = ()) -> Job | Wait | None:
        """Reserve the next step, for the controller if `remote`. `routine` allows the reads of a quiet node.

        `own` has the ids of the jobs that the caller is still running.
        """
        self.changes += self.repair(self.settings)
        now = self.clock()
        with self.store.edit() as draft:
            # We hold the lock, so whoever else reserved a local job has died.
            for job in draft.node.jobs:
                controller_has_time = job.remote and job.started <= now < job.expires
                if job.id not in own and not controller_has_time:
                    log.warning("no outcome came for: %s", describe_step(job.step))
                    draft.node = jobs.abandon(draft.node, now, [job])
            plan = planner.plan(draft.node, self.settings, now)
            draft.node = plan.node
            step = plan.step
            if routine and not draft.node.jobs and (step is None or isinstance(step, Wait)):
                step = planner.routine_read(draft.node, now) or step
            if step is None or isinstance(step, Wait):
                return step
            draft.node = jobs.reserve(draft.node, step, str(uuid.uuid4()), now, remote=remote)
        return draft.node.jobs[-1]

    def record(self, job: Job, outcome: Outcome) -> None:
        self.store.update(lambda node: jobs.record(node, self.settings, job.id, outcome, self.clock()))
        words = describe_step(job.step)
        if outcome.failure:
            log.warning("%s: %s", words, outcome.failure.message)
        else:
            log.info("%s: %s", words, " ".join(outcome.cidrs) or "done")
        if not isinstance(job.step, READS) and (outcome.failure is None or outcome.failure.unknown):
            self.changes.append(Change(words))

    def next_job(self, deadline: float, *, remote: bool = False) -> Job | None:
        """Wait for the next step; None once the pool is settled. `deadline` is on the monotonic clock."""
        while True:
            found = self.advance(remote=remote)
            if not isinstance(found, Wait):
                return found
            if found.backoff and (found.backoff.fatal or found.backoff.code == NO_CREDENTIALS):
                raise VpcnetError(found.reason)
            if time.monotonic() > deadline:
                raise VpcnetError(f"the pool did not settle within wait_timeout: {found.reason}")
            time.sleep(max(0, min(_POLL, found.until - self.clock())))

    def run(self, first: Job, perform: Perform, may_begin: Callable[[], bool]) -> list[tuple[Step, Outcome]]:
        """Make that call, and beside it each that becomes due while `may_begin`. It ends when none is under way."""
        running = {deadlines.in_background(partial(perform, first.step)): first}
        answered = []
        while running:
            while may_begin():
                job = self.advance(own=[each.id for each in running.values()])
                if not isinstance(job, Job):
                    break
                running[deadlines.in_background(partial(perform, job.step))] = job
            for call in futures.wait(running, _POLL, futures.FIRST_COMPLETED).done:
                done = running.pop(call)
                self.record(done, call.result())
                answered.append((done.step, call.result()))
        return answered

    def take_due_steps(self, perform: Perform, deadline: float) -> None:
        """For a caller who needs one address and not a settled pool, so that an action that fails does not stop it."""
        while isinstance(job := self.advance(), Job):
            for _step, outcome in self.run(job, perform, lambda: time.monotonic() <= deadline):
                if outcome.failure and outcome.failure.code == NO_CREDENTIALS:
                    raise VpcnetError(outcome.failure.message)
            if time.monotonic() > deadline:
                return

    def settle(self, perform: Perform, deadline: float) -> None:
        while job := self.next_job(deadline):
            step, outcome = self.run(job, perform, lambda: time.monotonic() <= deadline)[-1]
            if time.monotonic() > deadline:
                last = describe_step(step)
                if outcome.failure:
                    last += f" ({outcome.failure.message})"
                raise VpcnetError(f"the pool did not settle within wait_timeout; its last step was: {last}")
