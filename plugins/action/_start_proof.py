# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Prove on the node that a container can start, and say so if it is drained, which an `ok` would not show."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean
from ansible.utils.display import Display

from ..plugin_utils._module_action import ModuleAction
from ..plugin_utils._variables import PREFIX

_VARIABLES = ("cni_conf_dir", "cni_bin_dir", "cni_state", "open_firewall", "agent_start")


class ActionModule(ModuleAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables = task_vars or {}
        if not boolean(self._templar.template(variables.get(f"{PREFIX}prove_start", True))):
            return {"changed": False, "outcome": "unproved", "msg": "No start was tried, as vpcnet_prove_start is off."}
        given = {name: self._templar.template(variables.get(PREFIX + name)) for name in _VARIABLES}
        arguments = {name: value for name, value in given.items() if value is not None}
        result = self.run_module("_start_proof", arguments, variables)
        if result.get("outcome") == "drained":
            Display().display(f"{variables['inventory_hostname']}: {result['msg']}", stderr=True)
        return result
