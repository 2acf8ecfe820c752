"""Taking a role's step on a node, with no round trip for one that has nothing to do.

A step that changes nothing also tries the steps that follow it, and brings back the result of each that would change
nothing either. Those answers are handed from task to task, in the registered result. They hold until the node is
changed, so a step answers only for its own role, after which the user's tasks may come. In the playbook site, where
none do, it answers for all, and the pool's task gives the closing proof if nothing comes between the two.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ansible.playbook.task import Task
from ansible.template import Templar
from ansible.utils.display import Display

from ..module_utils._core.install.cni import declared
from ..module_utils._glue import role_options
from . import _bundles, _node_code, _own_tasks, _variables
from ._module_action import ModuleAction, Result


@dataclass(frozen=True)
class _Step:
    role: str
    variables: tuple[str, ...] = ()


_OF_NETWORKS = (*declared.VARIABLES, "open_firewall", "prove_start")
_OF_AGENT = ("agent_environment", "metrics_textfile")
# In the order of the playbook site.
_IN_ORDER = {
    "preflight": _Step("", (*_OF_NETWORKS, *_OF_AGENT, "host_tuning", "allow_restart")),
    "code": _Step("runtime"),
    "entry_points": _Step("runtime", ("cni_bin_dir",)),
    "managers": _Step("host", ("allow_restart",)),
    "agent_units": _Step("agent", _OF_AGENT),
    "agent_start": _Step("agent", (*_OF_AGENT, "agent_start")),
    "tune": _Step("tuning", ("host_tuning",)),
    "store_tuning": _Step("tuning", ("host_tuning",)),
    "networks": _Step("cni", _OF_NETWORKS),
}
# Only some nodes take these, so none is answered ahead.
_OUT_OF_TURN = {"allow": _Step("", declared.VARIABLES)}
_AFTER_THE_POOL = "tune"
_EMPTY_IS_UNSET = (
    "container_tuning",
    "chained_plugins",
    "networks",
    "pools",
    "host_tuning",
    "open_firewall",
    "agent_environment",
)


class StepAction(ModuleAction):
    def take(self, step: str, arguments: Mapping[str, Any], task_vars: dict[str, Any]) -> Result:
        """`arguments` win over the variables of the same names."""
        memo = self._memo(task_vars)
        answers = dict(memo["answers"])
        if step == _AFTER_THE_POOL and task_vars.get("__vpcnet_pool", {}).get("changed"):
            answers = {}
        self.lacks_code = memo["lacks_code"]
        if step in answers:
            result = reported(answers.pop(step))
        else:
            ahead = _following(step, across_roles=memo["across_roles"])
            given = {**self._arguments([step, *ahead], task_vars), **arguments, "step": step, "ahead": ahead}
            result = self.run_module("_step", given, task_vars)
            answers = result.pop("answers", {})
        return {**result, "memo": {**memo, "answers": answers, "lacks_code": self.lacks_code}}

    def _memo(self, task_vars: Mapping[str, Any]) -> Mapping[str, Any]:
        if memo := _last_memo(self._task, task_vars):
            return memo
        # Tags may leave a role out, and nothing must then be done in its name.
        across_roles = bool(self._task.args.get("roles_follow")) and not _own_tasks.has_tags(task_vars)
        return {"play": play_of(self._task), "across_roles": across_roles, "answers": {}, "lacks_code": False}

    def _arguments(self, steps: list[str], task_vars: Mapping[str, Any]) -> dict[str, Any]:
        steps = ["preflight" if step == "identity" else step for step in steps]
        known = {**_IN_ORDER, **_OUT_OF_TURN}
        names = {name for step in steps if step in known for name in known[step].variables}
        given = _variables.as_given(sorted(names - self._task.args.keys()), task_vars, self._templar)
        arguments = {name: value for name, value in given.items() if value or name not in _EMPTY_IS_UNSET}
        if "agent_environment" in arguments:
            arguments["agent_environment"] = json.dumps(arguments["agent_environment"], default=str)
        if {"preflight", "entry_points"} & set(steps):
            arguments["client"] = _node_code.CNI_PLUGIN
        return {**arguments, "core": _node_code.DIGEST, "libraries": _bundles.libraries_digest()}


def reported(answer: Mapping[str, Any]) -> Result:
    """An answer as its task's result. Its warnings are given now, under that task."""
    for warning in answer["warnings"]:
        Display().warning(warning)
    return {name: value for name, value in answer.items() if name != "warnings"}


def only_the_proof_is_left(task: Task, task_vars: Mapping[str, Any]) -> bool:
    """Whether this task is the pool's in the playbook site, and no later step has anything to change."""
    memo = _last_memo(task, task_vars)
    return bool(memo and memo["across_roles"] and "networks" in memo["answers"])


def proof_from_the_pool(task: Task, task_vars: Mapping[str, Any]) -> Result | None:
    """The proof that the pool's task has given in its round trip, if it has."""
    memo, pool = _last_memo(task, task_vars), task_vars.get("__vpcnet_pool", {})
    if memo and memo["across_roles"] and "_proof" in pool and not pool["changed"]:
        return reported(pool["_proof"])
    return None


def is_proved(task: Task, task_vars: Mapping[str, Any]) -> bool:
    """Whether the playbook site has come to its end, where a handler would only give the same proof again."""
    memo = _last_memo(task, task_vars)
    return bool(memo and memo["across_roles"] and task_vars.get("__vpcnet_proof", {}).get("play") == play_of(task))


def proof_arguments(task_vars: Mapping[str, Any], templar: Templar) -> dict[str, Any]:
    return _variables.as_given(role_options.PROOF, task_vars, templar)


def _last_memo(task: Task, task_vars: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """What the last step of this play has left for the next."""
    for name in ("__vpcnet_step", "__vpcnet_preflight"):
        memo: Mapping[str, Any] | None = task_vars.get(name, {}).get("memo")
        if memo and memo["play"] == play_of(task):
            return memo
    return None


def play_of(task: Task) -> str:
    return str(task.get_play()._uuid)


def _following(step: str, *, across_roles: bool) -> list[str]:
    if step not in _IN_ORDER:
        return []
    names = list(_IN_ORDER)
    later = names[names.index(step) + 1 :]
    return [name for name in later if across_roles or _IN_ORDER[name].role == _IN_ORDER[step].role]
