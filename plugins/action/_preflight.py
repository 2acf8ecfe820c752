# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Judge a host's variables on the controller, then the host itself, before any role changes it."""

from __future__ import annotations

import json
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._core.errors import InvalidInput, VpcnetError
from ..module_utils._core.install import agent_units, credentials
from ..module_utils._core.install.cni import declared
from ..module_utils._core.pool import settings
from ..module_utils._core.tuning import host
from ..module_utils._core.verify import traffic
from ..module_utils._glue import aws
from ..plugin_utils import _variables


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        if not self._task.args.get("needed", True):
            return {"changed": False}
        for warning in _variables.misspelt(task_vars or {}):
            Display().warning(warning)
        try:
            given = _variables.read(task_vars or {}, self._templar)
            _validate(given)
        except VpcnetError as error:
            return {"failed": True, "msg": f"a vpcnet_ variable is wrong: {error}"}
        arguments = {
            "image": self._task.args.get("image", False),
            "credentials": _credentials(given),
            "open_firewall": bool(given["open_firewall"]),
            "prove_start": given["prove_start"],
            "mtu": given["mtu"],
        }
        if not self._task.args.get("identity_only"):
            arguments["networks"] = json.dumps({name: given[name] for name in declared.VARIABLES}, default=str)
        try:
            return dict(self._execute_module("vpcnet.cni._preflight", arguments, task_vars=task_vars))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)


def _validate(given: dict[str, Any]) -> None:
    pool = settings.parse({name: given[name] for name in settings.OPTIONS})
    aws.connection(given)
    agent_units.render(given["agent_environment"] or {}, pool.metrics_textfile)
    if (given["wait_timeout"] or 0) < 0:
        raise InvalidInput("wait_timeout is negative: use 0 or more")
    declared.validate(declared.from_variables(given))
    host.parse(given["host_tuning"])
    for target in given["verify_targets"] or ():
        traffic.parse_target(target)


def _credentials(given: dict[str, Any]) -> str:
    if given["refill"] == "controller" or credentials.are_named(given["agent_environment"] or ()):
        return "unneeded"
    return "wanted" if given["access_key"] else "needed"
