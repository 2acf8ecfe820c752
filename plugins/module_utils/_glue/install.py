"""Where the roles' private modules apply a plan, or only show it."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ansible.module_utils.basic import AnsibleModule

from .._core.errors import VpcnetError
from .._core.install.changes import Change, RunCommand
from .boundary import Result


def runner(module: AnsibleModule) -> RunCommand:
    def run(arguments: Sequence[str]) -> tuple[int, str, str]:
        program = module.get_bin_path(arguments[0])
        if program is None:
            return 127, "", f"{arguments[0]} is not installed."
        settings = {"LC_ALL": "C", "DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
        status, stdout, stderr = module.run_command(
            [program, *arguments[1:]], environ_update=settings, expand_user_and_vars=False
        )
        return status, stdout, stderr

    return run


def require_root() -> None:
    if os.geteuid():
        raise VpcnetError("this role needs root on the node: run it with become: true")


def carry_out(module: AnsibleModule, plan: Sequence[Change]) -> Result:
    os.umask(0o022)
    for change in () if module.check_mode else plan:
        try:
            change.apply()
        except OSError as error:
            raise VpcnetError(f"cannot {change.summary}: {error}; mend that and run the play again") from error
    result: Result = {"changed": bool(plan), "changes": [change.summary for change in plan]}
    if module._diff:
        result["diff"] = [_diff(change) for change in plan]
    return result


def _diff(change: Change) -> dict[str, str]:
    if change.before == change.after:
        return {"prepared": change.summary + "\n"}
    headers = {"before_header": change.summary, "after_header": change.summary}
    return {"before": change.before, "after": change.after, **headers}
