"""Which roles have nothing to do. Starting a module costs more than any of their plans, so site asks once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..errors import VpcnetError
from ..tuning import host as tuning_settings
from ..tuning.apply import host_tuning
from . import agent_units, host, releases, tuning_units
from .changes import RunCommand


def roles(run: RunCommand, given: Mapping[str, Any], agent_environment: Mapping[str, object]) -> list[str]:
    """New code may change any plan, so with that no role is settled."""
    if not _runtime(given):
        return []
    checks: dict[str, Callable[[], bool]] = {
        "host": lambda: host.prepare(run, allow_restart=False) == ([], False),
        "agent": lambda: _agent(run, agent_environment, given["metrics_textfile"]),
        "tuning": lambda: _tuning(given["host_tuning"]),
    }
    return ["runtime", *(name for name, check in checks.items() if _holds(check))]


def _holds(check: Callable[[], bool]) -> bool:
    """An error is for the role itself to report."""
    try:
        return check()
    except (VpcnetError, OSError):
        return False


def _runtime(given: Mapping[str, Any]) -> bool:
    wanted = releases.Release(given["core"], given["libraries"], releases.interpreter())
    if releases.needs(wanted) or len(list(releases.RELEASES.iterdir())) > 1:
        return False
    return not releases.entry_points(wanted.python, given["client"], Path(given["cni_bin_dir"]))


def _agent(run: RunCommand, environment: Mapping[str, object], metrics_textfile: str | None) -> bool:
    return not agent_units.plan(run, agent_units.render(environment, metrics_textfile), start=True, new_code=False)


def _tuning(settings: object) -> bool:
    wanted = tuning_settings.parse(settings)
    return not (tuning_units.plan(wanted) or host_tuning.converge(wanted, check=True))
