"""Tell a task of our roles and playbooks, which follows the vpcnet_ variables, from one that a user wrote."""

from __future__ import annotations

from pathlib import Path

from ansible.playbook.task import Task

_ROOT = Path(__file__).resolve().parents[2]


def is_ours(task: Task) -> bool:
    path = Path(str(task.get_path()).rpartition(":")[0]).resolve()
    return path.is_relative_to(_ROOT / "roles") or path.is_relative_to(_ROOT / "playbooks")
