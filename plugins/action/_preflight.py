# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Judge a host's variables on the controller, then the host itself, before any role changes it."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from ansible.utils.display import Display

from ..module_utils._core.errors import InvalidInput, VpcnetError
from ..module_utils._core.install import credentials
from ..module_utils._core.node import ipv6_support
from ..module_utils._core.pool import settings
from ..module_utils._core.simulate import instance_types
from ..module_utils._glue import aws
from ..module_utils._glue.pool import WARM_POOL
from ..plugin_utils import _misspellings, _settings, _variables
from ..plugin_utils._module_action import Result
from ..plugin_utils._step_action import StepAction
from . import warm_pool

_ROLES = ("runtime", "host", "agent", "pool", "tuning", "cni")
_JUDGED_BY_EC2 = (
    *("subnets", "security_groups", "pools", "ena_express", "agent_environment", "instance_id"),
    *aws.ARGUMENTS,
)


class ActionModule(StepAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        if not self._task.args.get("needed", True):
            return {"changed": False}
        for warning in _misspellings.warnings(task_vars or {}):
            Display().warning(warning)
        try:
            given = _variables.read(task_vars or {}, self._templar)
            pool = _settings.validate(given)
            _misspellings.refuse_keys(task_vars or {}, self._templar)
        except VpcnetError as error:
            return {"failed": True, "msg": f"a vpcnet_ variable is wrong: {error}"}
        try:
            return self._check_node(given, pool, task_vars or {})
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}

    def _check_node(self, given: dict[str, Any], pool: settings.Settings, task_vars: dict[str, Any]) -> Result:
        is_image = self._task.args.get("image", False)
        step = "identity" if self._task.args.get("identity_only") else "preflight"
        # A later batch is only asked who it is.
        roles = [] if "needed" in self._task.args else _roles_that_run(task_vars)
        arguments = {
            "image": is_image,
            "needs_credentials": pool.refill == "node" and not credentials.are_named(given["agent_environment"] or ()),
            "mtu": given["mtu"],
            "pool": json.dumps(pool.as_options()),
            "ipv6": pool.ipv6 and given["state"] != "drained",
            "roles": roles,
        }
        result = self.take(step, arguments, task_vars)
        if arguments["ipv6"] and "instance_type" in result:
            _check_type_has_ipv6(result["instance_type"])
        calls_ec2 = step == "preflight" and "pool" in roles and given["reconcile"] is not False and not is_image
        if calls_ec2 and result.get("pool_changes") and _ec2_may_refuse(given, pool):
            rehearsed = self._rehearse_pool(given, task_vars)
            if rehearsed.get("failed"):
                return rehearsed
        return result

    def _rehearse_pool(self, given: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        """The first reads of the role pool, and its verdict on them."""
        task = self._task.copy()
        task.args = {name: given[name] for name in WARM_POOL if given.get(name) is not None} | {"_rehearse": True}
        action = warm_pool.ActionModule(
            task, self._connection, self._play_context, self._loader, self._templar, self._shared_loader_obj
        )
        action.lacks_code = self.lacks_code
        return action.run(task_vars=task_vars)


def _roles_that_run(task_vars: dict[str, Any]) -> list[str]:
    chosen, skipped = set(task_vars["ansible_run_tags"]), set(task_vars["ansible_skip_tags"])
    roles = {role for role in _ROLES if {role, "all", "tagged"} & chosen} - skipped
    if roles - {"host"} and "runtime" not in skipped:
        roles.add("runtime")
    return [role for role in _ROLES if role in roles]


def _ec2_may_refuse(given: dict[str, Any], pool: settings.Settings) -> bool:
    """A new node must be lent boto3 to ask, which is not worth its time for settings that suit every instance."""
    if pool.refill == "controller" or any(each.prefixes for each in pool.pools.values()):
        return True
    return any(given[name] for name in _JUDGED_BY_EC2)


def _check_type_has_ipv6(name: str) -> None:
    """By our own table, since the node cannot ask EC2 yet. A type that is newer than the table has prefixes."""
    limits = None
    with suppress(InvalidInput):
        limits = instance_types.limits_of(name)
    ipv6_support.check_type(name, limits)
