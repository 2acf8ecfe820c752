# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Print the audit's summary as plain lines. The module debug would print a list in quotes."""

from __future__ import annotations

from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        lines = list(self._task.args["lines"])
        # A program may be reading the standard output.
        is_json = "json" in str(constants.config.get_config_value("DEFAULT_STDOUT_CALLBACK"))
        Display().display("\n".join(lines), stderr=is_json)
        return {"changed": False, "msg": lines}
