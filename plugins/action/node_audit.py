# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""node_audit as a task of its own: the role's audit, for a fleet of one."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..module_utils._core.audit.checks import confirm
from ..module_utils._core.audit.collect import fleet
from ..module_utils._core.audit.records import NodeObservation
from ..module_utils._core.audit.report import audit_json, findings, node_options
from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.pool.tags import timestamp
from ..module_utils._glue import audit, aws, pool
from ..plugin_utils import _audit_node, _misspellings, _variables


class ActionModule(_audit_node.NodeAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        params = self.validate_argument_spec(audit.ARGUMENTS)[1]
        try:
            observation = self._audit(params, task_vars or {})
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}
        found = findings.of(observation, timestamp(time.time())[:10])
        failing = sorted({finding["rule"] for finding in found if findings.fails(finding, params["fail_on"])})
        result = {"changed": False, "findings": found, "node": audit_json.node_entry(observation.node)}
        return {**result, "failed": True, "msg": f"the audit found {', '.join(failing)}"} if failing else result

    def _audit(self, params: Mapping[str, Any], task_vars: dict[str, Any]) -> NodeObservation:
        _misspellings.refuse_names(task_vars)
        given = _variables.read({**task_vars, **_overrides(params)}, self._templar)
        terms = _audit_node.terms(given)
        observation = node_options.applied(replace(self.observe(given, task_vars), **terms), given, time.time())
        if not params["ec2"]:
            return confirm.without_ec2(observation)
        observation = replace(
            observation, node=replace(observation.node, region=observation.node.region or params["region"])
        )
        reader = fleet.Fleet(lambda name: (given["access_key"], given["secret_key"], given["session_token"]))
        first_pass = reader.compare([observation], maps=False)
        again = {name: replace(self.observe(given, task_vars), **terms) for name in first_pass.mismatches}
        return reader.conclude(first_pass, again, is_whole=False)[0]


def _overrides(params: Mapping[str, Any]) -> dict[str, Any]:
    """The task's options, as the variables that they replace."""
    aws.connection(params)
    found = {name: params[name] for name in (*pool.SETTINGS, *audit.OTHER_SETTINGS) if params[name] is not None}
    own = ("profile", "endpoint_url", "role_arn", "waivers")
    found.update((f"audit_{name}", params[name]) for name in own if params[name] is not None)
    if params["access_key"]:
        found.update({name: params[name] for name in _audit_node.KEYS}, audit_profile=None)
    return {_variables.PREFIX + name: value for name, value in found.items()}
