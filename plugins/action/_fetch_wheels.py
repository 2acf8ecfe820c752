# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Fill vpcnet_wheel_dir, on a machine that reaches an index."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._core.errors import InvalidInput, VpcnetError
from ..plugin_utils import _console, _misspellings, _variables, _wheels

_VARIABLES = ("wheel_dir", "wheel_index_url", "wheel_pythons", "wheel_cpus")


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _misspellings.refuse_in(self._task, task_vars or {})
        try:
            return self._fetch(_variables.checked(_VARIABLES, task_vars or {}, self._templar))
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}
        except OSError as error:
            return {"failed": True, "msg": f"vpcnet_wheel_dir cannot be filled ({error}): name another folder"}

    def _fetch(self, given: dict[str, Any]) -> dict[str, Any]:
        if not given["wheel_dir"]:
            raise InvalidInput("name the folder to fill with -e vpcnet_wheel_dir=FOLDER")
        folder = Path(given["wheel_dir"]).absolute()
        targets = _wheels.targets(given["wheel_pythons"], given["wheel_cpus"])
        wanted = {name: digest for target in targets for name, digest in _wheels.pins(target).items()}
        missing = _wheels.missing_from(folder, wanted)
        if not self._task.check_mode:
            for target in targets:
                _wheels.fetch(target, folder, _wheels.Source(index_url=given["wheel_index_url"]))
        verb = "would get" if self._task.check_mode else "got"
        message = f"{folder} {verb} {len(missing)} new wheels, and these nodes need {len(wanted)} in all."
        _console.show([message])
        return {"changed": bool(missing), "msg": message}
