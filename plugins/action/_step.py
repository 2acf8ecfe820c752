# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One step of a role. For the code, it asks the node what it lacks, and sends only that."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ..module_utils._core.errors import VpcnetError
from ..plugin_utils import _bundles, _misspellings, _settings, _variables, _wheels
from ..plugin_utils._module_action import Result
from ..plugin_utils._step_action import StepAction, only_the_proof_is_left

_FIRST_OF_A_ROLE = ("code", "managers")


class ActionModule(StepAction):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        variables, step = task_vars or {}, self._task.args["step"]
        try:
            if step == "allow" and self._has_nothing_to_allow(variables):
                return {"changed": False}
            if step in _FIRST_OF_A_ROLE and "__vpcnet_preflight" not in variables:
                _misspellings.refuse_keys(variables, self._templar)
                with suppress(AnsibleError):  # a later task may have to complete a variable
                    _settings.validate(_variables.read(variables, self._templar))
            return self._install_code(variables) if step == "code" else self.take(step, self._task.args, variables)
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}

    def _has_nothing_to_allow(self, variables: dict[str, Any]) -> bool:
        """As far as that is known without a round trip."""
        pools = _variables.as_given(("pools",), variables, self._templar).get("pools")
        return not pools or only_the_proof_is_left(self._task, variables)

    def _install_code(self, variables: dict[str, Any]) -> Result:
        # Every role that changes a node brings this step in, so the warning is given whichever of them is used.
        for warning in _misspellings.warnings(variables):
            Display().warning(warning)
        result = self.take("code", {}, variables)
        if not result.get("needs"):
            return result
        _wheels.pins(_wheels.Target(result["python"], result["cpu"]))
        if self._task.check_mode:
            return result
        libraries = None
        if "libraries" in result["needs"]:
            source = _wheels.Source.of(_variables.as_given(("wheel_dir", "wheel_index_url"), variables, self._templar))
            libraries = _bundles.send(self, _bundles.libraries_for(result, source))
        if result["is_upgrade"]:
            installed = self.upgrade(result["magic"], variables, libraries)
        else:
            self.lacks_code = True
            arguments = {**self.release_arguments(result["magic"]), "libraries_archive": libraries}
            installed = self.run_module("_release", arguments, variables)
        return {**installed, "memo": {**result["memo"], "lacks_code": False}}
