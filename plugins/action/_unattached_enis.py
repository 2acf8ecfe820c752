# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs the module, or does its work here for a node that makes no EC2 call itself."""

from __future__ import annotations

from typing import Any

from ansible.utils.display import Display

from ..module_utils._core.ec2.client import Client
from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.install import lost_store, operations
from ..plugin_utils._inventory import Inventory
from ..plugin_utils._module_action import ModuleAction


class ActionModule(ModuleAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            if self._task.args.get("refill") != "controller":
                result = self.run_module("_unattached_enis", self._task.args, task_vars)
                if not result.get("_for_controller"):
                    return result
            return self._here(Inventory(task_vars or {}, self._templar))
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}

    def _here(self, inventory: Inventory) -> dict[str, Any]:
        client = Client(inventory.connection(self._task.args), retrying=True)
        found = lost_store.unattached_enis(client, inventory.instance_id(self._task.args))
        operations.apply([] if self._task.check_mode else found.changes)
        for warning in found.warnings:
            Display().warning(warning)
        return {"changed": bool(found.changes), "changes": [change.summary for change in found.changes]}
