# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Judge a host's variables on the controller, then the host itself, before any role changes it."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from ansible.utils.display import Display

from ..module_utils._core.errors import InvalidInput, VpcnetError
from ..module_utils._core.install import agent_units, credentials
from ..module_utils._core.install.cni import declared
from ..module_utils._core.interface_names import FIRST_INTERFACE
from ..module_utils._core.node import ipv6_support
from ..module_utils._core.pool import settings
from ..module_utils._core.pool.leases import leasing
from ..module_utils._core.simulate import instance_types
from ..module_utils._core.tuning import host
from ..module_utils._core.verify import traffic
from ..module_utils._glue import aws
from ..plugin_utils import _misspellings, _variables
from ..plugin_utils._step_action import StepAction


class ActionModule(StepAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        if not self._task.args.get("needed", True):
            return {"changed": False}
        for warning in _misspellings.warnings(task_vars or {}):
            Display().warning(warning)
        try:
            given = _variables.read(task_vars or {}, self._templar)
            pool = _validate(given)
            _misspellings.refuse_keys(task_vars or {}, self._templar)
        except VpcnetError as error:
            return {"failed": True, "msg": f"a vpcnet_ variable is wrong: {error}"}
        arguments = {
            "image": self._task.args.get("image", False),
            "credentials": _credentials(given),
            "mtu": given["mtu"],
        }
        step = "identity" if self._task.args.get("identity_only") else "preflight"
        if pool.ipv6 and given["state"] != "drained":
            arguments["ipv6"] = json.dumps(pool.as_options())
        try:
            result = self.take(step, arguments, task_vars or {})
            if "ipv6" in arguments and "instance_type" in result:
                _check_type_has_ipv6(result["instance_type"])
            return result
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}


def _check_type_has_ipv6(name: str) -> None:
    """By our own table, since the node cannot ask EC2 yet. A type that is newer than the table has prefixes."""
    limits = None
    with suppress(InvalidInput):
        limits = instance_types.limits_of(name)
    ipv6_support.check_type(name, limits)


def _validate(given: dict[str, Any]) -> settings.Settings:
    pool = settings.picked_from(given)
    aws.connection(given)
    agent_units.render(given["agent_environment"] or {}, pool.metrics_textfile)
    if (given["wait_timeout"] or 0) < 0:
        raise InvalidInput("wait_timeout is negative: use 0 or more")
    networks = declared.from_variables(given)
    declared.validate(networks)
    if pool.ipv6:
        for network in networks.every:
            for _kind, tuning in network.conflist.tunings(FIRST_INTERFACE):
                leasing.check_mtu(pool.ip_families, tuning.mtu or 0)
    host.parse(given["host_tuning"])
    for target in given["verify_targets"] or ():
        traffic.parse_target(target)
    return pool


def _credentials(given: dict[str, Any]) -> str:
    if given["refill"] == "controller" or credentials.are_named(given["agent_environment"] or ()):
        return "unneeded"
    return "wanted" if given["access_key"] else "needed"
