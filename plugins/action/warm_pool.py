# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Runs warm_pool. With `refill: controller` it also makes the node's EC2 calls, so the node needs no credentials."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils._core.ec2 import calls
from ..module_utils._core.ec2.client import Client
from ..module_utils._core.errors import MissingLibrary, VpcnetError
from ..module_utils._core.node import configure, exchange, reconciler
from ..module_utils._core.node.step_authorizer import StepAuthorizer
from ..module_utils._core.pool import settings
from ..module_utils._core.pool.model import Job
from ..module_utils._core.pool.steps import Describe, DescribeSubnets, Outcome, Step
from ..module_utils._glue import aws, pool
from ..plugin_utils import _step_action, _variables, _wheels
from ..plugin_utils._inventory import Inventory
from ..plugin_utils._module_action import ModuleAction

_AWS_NAMES = frozenset(name for option, spec in aws.ARGUMENTS.items() for name in (option, *spec["aliases"]))
_BOUNDS = (
    *("subnets", "security_groups", "tags", "fleet", "exclude_addresses", "ip_families", "pools"),
    *("tcp_established_timeout", "udp_stream_timeout", "udp_timeout", "ena_express", "ena_express_udp"),
)
_Result = dict[str, Any]


class ActionModule(ModuleAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> _Result:
        super().run(tmp, task_vars)
        self._vars = task_vars or {}
        self._inventory = Inventory(self._vars, self._templar)
        self._arguments = dict(self._task.args)
        if "_rehearse" not in self._arguments and _step_action.only_the_proof_is_left(self._task, self._vars):
            self._arguments["_prove"] = _step_action.proof_arguments(self._vars, self._templar)
        if self._arguments.get("refill") == "controller":
            self._keep_credentials_here()
        try:
            first = self._turn()
            return self._serve(first) if "_exchange" in first else first
        except MissingLibrary:
            return {"failed": True, "msg": "refill: controller needs boto3 on the controller: install it there"}
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}

    def _keep_credentials_here(self) -> None:
        self._arguments = {name: value for name, value in self._arguments.items() if name not in _AWS_NAMES}

    def _turn(self, **more: object) -> _Result:
        arguments = {**self._arguments, **more}
        if not arguments.get("_rehearse") or arguments.get("refill") == "controller":
            return self.run_module("warm_pool", arguments, self._vars)
        # The role runtime has yet to run.
        source = _wheels.Source.of(_variables.as_given(("wheel_dir", "wheel_index_url"), self._vars, self._templar))
        return self.run_module("warm_pool", arguments, self._vars, libraries=_wheels.BOTO3, wheels=source)

    def _next_turn(self, brought: object, deadline: float) -> _Result:
        left = max(0, math.ceil(deadline - time.monotonic()))
        return self._turn(_exchange=exchange.CODEC.dumps(brought), wait_timeout=left)

    def _serve(self, first: _Result) -> _Result:
        self._keep_credentials_here()
        params = ArgumentSpecValidator(pool.WARM_POOL).validate(self._task.args).validated_parameters
        deadline = time.monotonic() + params["wait_timeout"]
        authorizer = StepAuthorizer(self._inventory.instance_id(params), self._bounds(params))
        call = reconciler.bounded(partial(calls.perform, Client(self._inventory.connection(params))), deadline)

        def perform(step: Step) -> Outcome:
            authorizer.check(step)
            return authorizer.learn(step, call(step))

        reads = _decode(first)
        if not isinstance(reads, tuple) or not all(isinstance(read, (Describe, DescribeSubnets)) for read in reads):
            raise VpcnetError("the node asked for more than reads before its settings were stored")
        turns = [self._next_turn(configure.answer(reads, perform, deadline), deadline)]
        while "_exchange" in turns[-1] and not turns[-1].get("failed"):
            job = _decode(turns[-1])
            if not isinstance(job, Job) or self._task.check_mode:
                raise VpcnetError("the node asked for a call that this run does not make")
            if time.monotonic() > deadline:
                raise VpcnetError("the pool did not settle within wait_timeout: run the play again to go on")
            turns.append(self._next_turn((job, perform(job.step)), deadline))
        return _joined(first.get("steps", []), turns)

    def _bounds(self, params: Mapping[str, Any]) -> settings.Settings:
        """What the node's steps are held to. A task that keeps the stored settings takes it from the inventory."""
        given = {name: params[name] for name in pool.SETTINGS if params[name] is not None}
        inherited = configure.keeps_stored(given, params["state"])
        return settings.parse(
            {name: given.get(name, self._inventory.get(f"vpcnet_{name}") if inherited else None) for name in _BOUNDS}
        )


def _decode(turn: _Result) -> Any:
    try:
        return exchange.CODEC.loads(turn["_exchange"])
    except ValueError as error:
        raise VpcnetError(f"the node's request cannot be read: {error}") from None


def _joined(upgrading: list[str], turns: list[_Result]) -> _Result:
    last = turns[-1]
    steps = upgrading + [step for turn in turns for step in turn.get("steps", ())]
    if last.get("failed"):
        return {**last, "changed": bool(steps), "steps": steps}
    diff = {"before": turns[0]["diff"]["before"], "after": last["diff"]["after"]}
    return {**last, "changed": bool(steps), "steps": steps, "diff": diff}
