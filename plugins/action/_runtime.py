# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ask the node what it lacks, and send only that."""

from __future__ import annotations

from pathlib import Path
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
            target = _wheels.Target(result["python"], result["cpu"])
            _wheels.pins(target)
            if self._task.check_mode:
                return result
            arguments["core_archive"] = self._send(_bundles.core(result["magic"]))
            if "libraries" in result["needs"]:
                arguments["libraries_archive"] = self._send(_bundles.libraries(target, result["magic"], self._source()))
            return dict(self._execute_module("vpcnet.cni._runtime", arguments, task_vars=task_vars))
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def _source(self) -> _wheels.Source:
        folder = self._task.args.get("wheel_dir")
        return _wheels.Source(Path(folder).expanduser() if folder else None, self._task.args.get("wheel_index_url"))

    def _send(self, archive: Path) -> str:
        folder = self._connection._shell.tmpdir or self._make_tmp_path()
        return str(self._transfer_file(str(archive), self._connection._shell.join_path(folder, archive.name)))
