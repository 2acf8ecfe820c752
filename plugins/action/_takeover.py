# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes a step of a takeover or a handback on the node, and does its part in EC2 from here."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ansible.utils.display import Display

from ..module_utils._core.audit.checks.aws_node import projected_addresses
from ..module_utils._core.changes import Change
from ..module_utils._core.ec2 import calls
from ..module_utils._core.ec2.client import Client, Ec2Error
from ..module_utils._core.errors import MissingLibrary, VpcnetError
from ..module_utils._core.install import lost_store, operations
from ..module_utils._core.install.cni import declared
from ..module_utils._core.node import aws_node, exchange
from ..module_utils._core.pool import settings
from ..module_utils._core.pool.addresses import members
from ..module_utils._core.pool.steps import DescribedEni
from ..module_utils._core.takeover import survey, tagging
from ..module_utils._core.takeover.settings import comparison, evidence
from ..module_utils._core.takeover.settings.evidence import Evidence
from ..module_utils._core.takeover.settings.matching import TheirNode
from ..plugin_utils import _variables
from ..plugin_utils._inventory import Inventory
from ..plugin_utils._module_action import ModuleAction

_Result = dict[str, Any]
_ON_THE_NODE_ALONE = ("finish", "stop", "withdraw")
_PLANS = ("plan", "plan_handback")


class ActionModule(ModuleAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> _Result:
        super().run(tmp, task_vars)
        self._vars, step = task_vars or {}, self._task.args["step"]
        try:
            given = _variables.read(self._vars, self._templar)
            arguments = {"step": step, **({"wait_timeout": given["wait_timeout"]} if given["wait_timeout"] else {})}
            return self._on_the_node(arguments) if step in _ON_THE_NODE_ALONE else self._with_ec2(arguments, given)
        except MissingLibrary:
            return {"failed": True, "msg": "the controller tags the ENIs, and needs boto3 for that: install it there"}
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}

    def _on_the_node(self, arguments: Mapping[str, Any]) -> _Result:
        return self.run_module("_takeover", arguments, self._vars)

    def _with_ec2(self, arguments: Mapping[str, Any], given: Mapping[str, Any]) -> _Result:
        step, inventory = arguments["step"], Inventory(self._vars, self._templar)
        instance_id = inventory.instance_id(given, "tagging its ENIs")
        client = Client(inventory.connection(given), retrying=True)
        pool = settings.picked_from(given)
        seen = calls.attached_to(client, [instance_id])
        variables = {**pool.as_options(), **{name: given[name] for name in (*declared.VARIABLES, "prove_start")}}
        brought = {"enis": exchange.CODEC.dumps(seen), "variables": json.dumps(variables, default=str)}
        result = self._on_the_node({**arguments, **brought, "instance_id": instance_id})
        if result.get("failed") or result.get("is_taken_over") is False:
            return result
        if step == "plan":
            self._check_settings(client, seen, given, result)
        if step in ("plan", "adopt"):
            changes = tagging.as_ours(client, seen, result["enis"], pool.fleet)
        else:
            leaked = lost_store.unattached_enis(client, instance_id)
            changes = [*tagging.as_theirs(client, seen, result.get("enis", ())), *leaked.changes]
            for warning in leaked.warnings:
                Display().warning(warning)
        if step == "plan" and result["enis"]:
            changes.append(self._savings(client, pool, [eni for eni in seen if eni.id in result["enis"]], result))
        if not (step in _PLANS or self._task.check_mode):
            operations.apply(changes)
        summaries = [*result["changes"], *(change.summary for change in changes)]
        # A plan changes nothing. In check mode it stands for all the steps that it lists.
        is_shown = step not in _PLANS or self._task.check_mode
        diff = {"prepared": "".join(f"{summary}\n" for summary in summaries)}
        return {**result, "changed": bool(is_shown and summaries), "changes": summaries, "diff": diff}

    def _check_settings(
        self, client: Client, seen: Sequence[DescribedEni], given: Mapping[str, Any], result: _Result
    ) -> None:
        """Print the variables that match aws-node, also while it still runs, and refuse what the inventory omits."""
        causes: list[str] = []
        if shown := result.pop("evidence", None):
            found = comparison.compare(_their_node(client, seen, result["enis"], evidence.CODEC.loads(shown)), given)
            host = self._vars["inventory_hostname"]
            Display().display(f"# These variables keep what aws-node gave the pods of {host}.\n{found.text}\n\n")
            for warning in found.warnings:
                Display().warning(f"{host}: {warning}")
            causes += found.refusals
        if result["is_running"]:
            causes.append(f"aws-node is running, and would lease the same addresses. {aws_node.HOW_TO_STOP}")
        survey.refuse(causes)

    def _savings(
        self, client: Client, pool: settings.Settings, enis: Sequence[DescribedEni], result: _Result
    ) -> Change:
        instance_type = result["instance_type"]
        limits = calls.find_limits(client, [instance_type])[instance_type]
        held = sum(len(members(cidr)) for eni in enis for cidr in eni.cidrs)
        pods = result["pods"]
        wanted = max(pods, projected_addresses(limits, json.dumps(pool.as_options(), sort_keys=True), pods))
        saved = f"which saves {held - wanted}" if wanted < held else "which saves none"
        return Change(f"go from aws-node's {held} addresses towards the {wanted} that {pods} pods need, {saved}")


def _their_node(client: Client, seen: Sequence[DescribedEni], chosen: Sequence[str], shown: Evidence) -> TheirNode:
    primary = next(eni for eni in seen if eni.is_primary)
    further = [eni for eni in seen if eni.id in chosen and survey.was_theirs(eni)]
    try:
        subnets = calls.find_subnets(client, {"vpc-id": [primary.vpc_id], "availability-zone": [primary.zone]})
    except Ec2Error as error:
        raise VpcnetError(
            f"the controller cannot read the subnets, for which it needs takeover.json: {error}"
        ) from None
    return TheirNode(shown, primary, further, subnets)
