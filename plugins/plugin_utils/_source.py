# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The action of a module whose `src` is a file on the controller: the module gets its text as another option."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._core.errors import InvalidInput, VpcnetError
from ..module_utils._core.files import read_text
from ._module_action import ModuleAction


class SourceAction(ModuleAction):
    module: str
    option: str
    decoding_errors = "strict"

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = dict(self._task.args)
        is_local = arguments.get("src") and not boolean(arguments.get("remote_src", False), strict=False)
        try:
            if is_local and self.option not in arguments:  # The module itself refuses the two together.
                found = self._find_needle("files", str(arguments.pop("src")))  # type: ignore[no-untyped-call]
                arguments[self.option] = read_text(self._loader.get_real_file(found), self.decoding_errors)
        except (AnsibleError, InvalidInput) as error:
            return {"failed": True, "msg": str(error)}
        try:
            return self.run_module(self.module, arguments, task_vars)
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}
