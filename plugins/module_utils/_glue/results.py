"""Make the changes that a run has planned, and turn the run into a module's result."""

from __future__ import annotations

import os

from ansible.module_utils.basic import AnsibleModule

from .._core.changes import Change, RunResult
from .._core.errors import VpcnetError
from .boundary import Result


def finish(module: AnsibleModule, run: RunResult, *, listed_as: str | None = "changes") -> Result:
    """`listed_as` is the return value, if any, under which the module lists the changes in words."""
    os.umask(0o022)
    if not module.check_mode:
        _apply(run)
    warnings = [*run.warnings, *(change.warning for change in run.changes if change.warning)]
    result: Result = {"changed": bool(run.changes), "warnings": warnings, **run.values}
    if listed_as:
        result[listed_as] = [change.summary for change in run.changes]
    if run.before is not None:
        result["diff"] = {"before": run.before, "after": run.after}
    elif module._diff:
        result["diff"] = [_diff(change) for change in run.changes]
    return result


def _apply(run: RunResult) -> None:
    for change in run.changes:
        try:
            if change.apply:
                change.apply()
        except OSError as error:
            raise VpcnetError(f"cannot {change.summary}: {error}; mend that and run the play again") from error
    if run.afterwards:
        run.afterwards()


def _diff(change: Change) -> dict[str, str]:
    if change.before == change.after:
        return {"prepared": change.summary + "\n"}
    headers = {"before_header": change.summary, "after_header": change.summary}
    return {"before": change.before, "after": change.after, **headers}
