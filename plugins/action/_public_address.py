# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Warn a node that a second ENI would cost its public address. The node asks EC2 if it can, else the controller."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ansible.utils.display import Display

from ..module_utils._core.ec2 import public_address
from ..module_utils._core.ec2.client import Client
from ..module_utils._core.errors import MissingLibrary, VpcnetError
from ..module_utils._core.pool import settings
from ..module_utils._glue import aws
from ..plugin_utils import _variables
from ..plugin_utils._module_action import ModuleAction


class ActionModule(ModuleAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables = task_vars or {}
        host, facts = variables["inventory_hostname"], variables.get("__vpcnet_preflight") or {}
        if not facts.get("public_address"):
            return {"changed": False, "risks": []}
        given = _variables.read(variables, self._templar)
        pool = settings.picked_from(given)
        risks = self._ask_the_node(given, pool, variables) if pool.refill == "node" else None
        try:
            risks = _ask_here(given, pool, facts) if risks is None else risks
        except VpcnetError as error:
            cause = "the controller has no boto3" if isinstance(error, MissingLibrary) else error
            note = f"{host}: it was not checked whether a second ENI puts {facts['public_address']} at risk: {cause}."
            Display().display(note, stderr=True)
            return {"changed": False, "risks": [], "msg": note}
        for risk in risks:
            Display().warning(f"{host}: {risk}")
        return {"changed": False, "risks": risks}

    def _ask_the_node(
        self, given: Mapping[str, Any], pool: settings.Settings, variables: dict[str, Any]
    ) -> list[str] | None:
        """None if it cannot say, as in check mode before it has boto3."""
        arguments = {name: given[name] for name in aws.ARGUMENTS if given[name]}
        arguments.update(settings=json.dumps(pool.as_options()), drained=given["state"] == "drained")
        result = self.run_module("_public_address", arguments, variables)
        return list(result["risks"]) if "risks" in result else None


def _ask_here(given: Mapping[str, Any], pool: settings.Settings, facts: Mapping[str, Any]) -> list[str]:
    connection = aws.connection(given)
    client = Client(connection.by_default_in(facts["region"]))
    return public_address.warnings(
        client, facts["instance_id"], facts["instance_type"], pool, drained=given["state"] == "drained"
    )
