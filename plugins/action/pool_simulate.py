# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""pool_simulate runs wholly on the controller, so the task's host need not even be reachable."""

from __future__ import annotations

import locale
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.files import read_text
from ..module_utils._core.simulate import trace
from ..plugin_utils import _simulation


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = self.validate_argument_spec(_simulation.ARGUMENTS, required_one_of=[("instance_type", "limits")])[1]
        locale.setlocale(locale.LC_TIME, "C")  # of this task's process; many locales do not know AM and PM
        try:
            found = self._loader.get_real_file(self._find_needle("files", arguments["trace"]))
            # Names only tell nodes apart, and an escaped byte of another encoding still does that.
            containers = trace.parse(read_text(found, "backslashreplace"), arguments["trace"])
            svg = Path(self._loader.get_basedir(), arguments["svg"]) if arguments["svg"] else None
            result = _simulation.run(arguments, containers, svg, check=bool(self._task.check_mode))
        except (AnsibleError, VpcnetError) as error:
            return {"failed": True, "msg": str(error)}
        for warning in result.pop("warnings"):
            Display().warning(warning)
        return result
