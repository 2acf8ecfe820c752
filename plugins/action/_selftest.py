# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Run the self-test on a node, lend it boto3 if need be, and write its report on the controller."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.release import __version__ as ansible_version
from ansible.utils.display import Display

from ..module_utils._core.ec2.client import Client
from ..module_utils._core.errors import InvalidInput, VpcnetError
from ..module_utils._core.files import write_atomically
from ..module_utils._core.install import agent_units
from ..module_utils._core.pool import settings
from ..module_utils._core.selftest import report, undo
from ..module_utils._glue import aws
from ..plugin_utils import _console, _misspellings, _variables, _wheels
from ..plugin_utils._module_action import ModuleAction


class ActionModule(ModuleAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables = task_vars or {}
        for warning in _misspellings.warnings(variables):
            Display().warning(warning)
        try:
            given = _variables.read(variables, self._templar)
            arguments, path = self._checked(given)
            result = self.run_module(
                "_selftest", arguments, variables, libraries=_wheels.BOTO3, wheels=_wheels.Source.of(given)
            )
            if "report" not in result:
                return result
            document = {**result["report"], "ansible": ansible_version}
            _clean_up_from_here(document, given)
            _console.show(report.lines(document))
            write_atomically(path, json.dumps(document, indent=2).encode() + b"\n")
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}
        message = f"{report.verdict(document)} The report is {path}."
        if document["passed"]:
            _console.show([message])
        return {"changed": False, "failed": not document["passed"], "msg": message}

    def _checked(self, given: Mapping[str, Any]) -> tuple[dict[str, Any], Path]:
        """The module's arguments, and the report's place."""
        if given["selftest_timeout"] < 1:
            raise InvalidInput("vpcnet_selftest_timeout must be 1 or more")
        path = Path(given["selftest_report"]).absolute()
        if path.is_dir() or not os.access(next(each for each in path.parents if each.exists()), os.W_OK):
            raise InvalidInput(f"the report cannot be written to {path}: name another file in vpcnet_selftest_report")
        pool = settings.picked_from(given)
        arguments = {"settings": json.dumps(pool.as_options()), "timeout": given["selftest_timeout"]}
        if environment := agent_units.checked_environment(given["agent_environment"] or {}):
            arguments["agent_environment"] = json.dumps(environment)
        return arguments, path


def _clean_up_from_here(document: dict[str, Any], given: Mapping[str, Any]) -> None:
    """The controller may be able to delete an ENI or a group that the node could only create."""
    left, node = document.pop("left"), document["node"]
    if not (left and left["is_deletable"]):
        return
    connection = aws.connection(given)
    client = Client(connection.by_default_in(node["region"]), retrying=True)
    remark = "Delete what is left yourself, or mend the policy and run the self-test again."
    with suppress(VpcnetError):
        if undo.from_elsewhere(client, left["run"], node["instance_id"], left["kept"], given["selftest_timeout"]):
            remark = "The controller has deleted what was left."
    last = document["steps"][-1]
    last["detail"] = f"{last['detail'].rstrip('.')}. {remark}"
