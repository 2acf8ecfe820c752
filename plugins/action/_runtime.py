# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ask the node what it lacks, and send only that."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._core.errors import VpcnetError
from ..plugin_utils import _bundles, _variables, _wheels


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        # Every role that changes a node brings this one in, so the warning is given whichever of them is used.
        for warning in _variables.misspelt(task_vars or {}):
            Display().warning(warning)
        if self._task.args["step"] == "code":
            arguments = {"step": "code", "core": _bundles.core_digest(), "libraries": _bundles.libraries_digest()}
        else:
            arguments = {**self._task.args, "client": _bundles.cni_plugin()}
        try:
            result: dict[str, Any] = self._execute_module("vpcnet.cni._runtime", arguments, task_vars=task_vars)
            if not result.get("needs"):
                return result
            _wheels.pins(_wheels.Target(result["python"], result["cpu"]))
            if self._task.check_mode:
                return result
            arguments["core_archive"] = _bundles.send(self, _bundles.core(result["magic"]))
            if "libraries" in result["needs"]:
                archive = _bundles.libraries_for(result, _wheels.Source.of(self._task.args))
                arguments["libraries_archive"] = _bundles.send(self, archive)
            return dict(self._execute_module("vpcnet.cni._runtime", arguments, task_vars=task_vars))
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
