"""Tell a task of our roles and playbooks, which follows the vpcnet_ variables, from one that a user wrote."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.playbook.task import Task

_ROOT = Path(__file__).resolve().parents[2]


def is_ours(task: Task) -> bool:
    path = _file(task.get_path())
    return path.is_relative_to(_ROOT / "roles") or path.is_relative_to(_ROOT / "playbooks")


def playbook_of(task: Task) -> str:
    """Empty if the play is a user's."""
    path = _file(task.get_play().get_path())
    return path.stem if path.parent == _ROOT / "playbooks" else ""


def has_tags(task_vars: Mapping[str, Any]) -> bool:
    return list(task_vars["ansible_run_tags"]) != ["all"] or bool(task_vars["ansible_skip_tags"])


def _file(place: object) -> Path:
    return Path(str(place).rpartition(":")[0]).resolve()
