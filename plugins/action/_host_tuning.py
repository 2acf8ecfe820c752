# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Spare a node the round trip for a step that is known to have nothing to do. The task is then ok, not skipped."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action.normal import ActionModule as Normal


class ActionModule(Normal):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        if not self._task.args.get("due", True):
            return {"changed": False, "changes": []}
        return dict(super().run(tmp, task_vars))  # type: ignore[no-untyped-call]
