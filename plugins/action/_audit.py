# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The steps of the role audit: observe a node, compare all of them with EC2, and report."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.utils.display import Display

from ..module_utils._core.audit import records
from ..module_utils._core.audit.checks import confirm
from ..module_utils._core.audit.collect import fleet
from ..module_utils._core.audit.records import Node, NodeObservation
from ..module_utils._core.audit.report import audit_json, findings, node_options
from ..module_utils._core.errors import InvalidInput, VpcnetError
from ..plugin_utils import _audit_files, _audit_node, _misspellings, _variables

_Result = dict[str, Any]
_OF_THE_REPORT = ("vpcnet_audit_dir", "vpcnet_audit_fail_on", "vpcnet_audit_publish")


class ActionModule(_audit_node.NodeAction):
    refuses_misspellings = False  # a host's own go into the report

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> _Result:
        super().run(tmp, task_vars)
        self._vars = task_vars or {}
        steps = {"observe": self._observe, "compare": self._compare, "report": self._report}
        if not self._task.args.get("needed", True):
            return {"changed": False}
        try:
            return steps[self._task.args["step"]]()
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}

    def _observe(self) -> _Result:
        """Whatever goes wrong, the result has an observation, so that the report says what and where."""
        given: dict[str, Any] = {}
        terms: dict[str, Any] = {}
        try:
            given = _variables.read(self._vars, self._templar)
            _misspellings.refuse_names(self._vars)
            _misspellings.refuse_keys(self._vars, self._templar)
            terms = _audit_node.terms(given)
            observation = node_options.applied(self.observe(given, self._vars), given, time.time())
            return {"changed": False, "observation": records.pack(replace(observation, **terms))}
        except (VpcnetError, AnsibleError) as error:
            remedy = "Correct the variable in the inventory." if isinstance(error, InvalidInput) else ""
            observation = confirm.not_audited(self.listed(given, self._vars), str(error), remedy)
            outcome = "unreachable" if isinstance(error, AnsibleConnectionFailure) else "failed"
            return {outcome: True, "msg": str(error), "observation": records.pack(replace(observation, **terms))}

    def _compare(self) -> _Result:
        for warning in _misspellings.warnings(self._vars):
            Display().warning(warning)
        observations = [self._registered(name, "__vpcnet_audit_first") for name in self._vars["ansible_play_batch"]]
        first_pass = fleet.Fleet(self._keys_of).compare(observations, maps=True)
        return {
            "changed": False,
            "play": self._play(),
            "hosts": [observation.node.name for observation in observations],
            "mismatched": list(first_pass.mismatches),
            "state": records.pack(first_pass),
        }

    def _report(self) -> _Result:
        states = self._first_passes()
        if states is None:
            return {"changed": False, "skipped": True, "msg": "the last batch writes the report"}
        # These are the first host's variables, and its other ones may be wrong.
        given = _variables.read({name: self._vars.get(name) for name in _OF_THE_REPORT}, self._templar)
        first_pass = records.FirstPass()
        for state in states:
            first_pass.extend(records.unpack(state))
        for warning in first_pass.warnings:
            Display().warning(warning)
        compared = {observation.node.name for observation in first_pass.observations}
        dropped = (name for name in self._vars["ansible_play_hosts_all"] if name not in compared)
        first_pass.observations += [confirm.not_audited(Node(name), "an earlier task failed on it") for name in dropped]
        reader = fleet.Fleet(self._keys_of)
        again = {name: self._registered(name, "__vpcnet_audit_second") for name in first_pass.mismatches}
        observations = reader.conclude(first_pass, again)
        calls = Counter(first_pass.calls) + reader.calls
        document = audit_json.build(observations, first_pass.subnets, calls, given["audit_fail_on"], time.time())
        result = _audit_files.write(document, given["audit_dir"])
        if given["audit_publish"]:
            # AWX joins the artifacts of slices by name, so each needs its own.
            name = f"audit_slice_{findings.fingerprint(document['nodes'][0]['name'], '', '')}"
            result["ansible_stats"] = {
                "data": {name: records.compress(json.dumps(document, separators=(",", ":")))},
                "per_host": False,
                "aggregate": False,
            }
        return result

    def _first_passes(self) -> list[str] | None:
        """One for each batch, or None while a batch is still to come."""
        states: list[str] = []
        covered: set[str] = set()
        for name in reversed(self._vars["ansible_play_hosts"]):
            if name in covered:
                continue
            compared = self._of_host(name).get("__vpcnet_audit_compared") or {}
            if compared.get("play") != self._play():
                return None
            states.append(compared["state"])
            covered.update(compared["hosts"])
        return states

    def _registered(self, name: str, variable: str) -> NodeObservation:
        result = self._of_host(name).get(variable) or {}
        if "observation" in result:
            observation: NodeObservation = records.unpack(result["observation"])
            return observation
        return confirm.not_audited(Node(str(name)), str(result.get("msg") or "an earlier task failed on it"))

    def _keys_of(self, name: str) -> fleet.Keys:
        """A host's own, or else the play's."""
        own = self._of_host(name)
        source = own if own.get("vpcnet_access_key") else self._vars
        key, secret, token = (self._templar.template(source.get(f"vpcnet_{each}")) or None for each in _audit_node.KEYS)
        return key, secret, token

    def _of_host(self, name: str) -> Mapping[str, Any]:
        variables: Mapping[str, Any] = self._vars["hostvars"][name]
        return variables

    def _play(self) -> str:
        return str(self._task.get_play()._uuid)
