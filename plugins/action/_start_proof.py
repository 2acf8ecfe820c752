# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Prove on the node that a container can start, and say so if it is drained, which an `ok` would not show."""

from __future__ import annotations

from typing import Any

from ansible.utils.display import Display

from ..module_utils._core.errors import VpcnetError
from ..plugin_utils import _step_action
from ..plugin_utils._module_action import ModuleAction


class ActionModule(ModuleAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables = task_vars or {}
        if _step_action.is_proved(self._task, variables):
            return {"changed": False}
        try:
            result = _step_action.proof_from_the_pool(self._task, variables)
            if result is None:
                arguments = _step_action.proof_arguments(variables, self._templar)
                result = self.run_module("_start_proof", arguments, variables)
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}
        if result.get("outcome") == "drained":
            Display().display(f"{variables['inventory_hostname']}: {result['msg']}", stderr=True)
        return {**result, "play": _step_action.play_of(self._task)}
