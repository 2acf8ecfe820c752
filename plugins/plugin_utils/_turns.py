"""The controller's side of a play's turn on a node, which _core/install/turn.py describes."""

from __future__ import annotations

import getpass
import hashlib
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.playbook.task import Task

from ..module_utils._glue import play_context
from . import _own_tasks

_CHANGING = ("_step", "_release", "_upgrade", "warm_pool", "_start_proof", "_remove", "_unattached_enis", "_takeover")
_ONLY_READING = ("identity", "plan")
_END_OF_REMOVAL = ("_remove", "code")
# The module and step with which each playbook ends. Of a user's play, nobody can tell whether a step is the last.
_LAST = {
    "site": ("_start_proof", None),
    "image": ("_start_proof", None),
    "takeover": ("_takeover", "finish"),
    "remove": _END_OF_REMOVAL,
    "handback": _END_OF_REMOVAL,
}
# Ansible makes this folder for each run, and deletes it at the end. Its forks have nothing else in common.
_OF_THIS_RUN = Path(constants.DEFAULT_LOCAL_TMP)  # type: ignore[attr-defined]
_SHORTEST_WAIT = 2


class Turn:
    """That of one task's play, on the task's host."""

    def __init__(self, task: Task, task_vars: Mapping[str, Any]) -> None:
        self._playbook = _own_tasks.playbook_of(task)
        self._end = None if _own_tasks.has_tags(task_vars) else _LAST.get(self._playbook)
        host = task.delegate_to or task_vars["inventory_hostname"]
        self._boot_file = _OF_THIS_RUN / f"vpcnet-turn-{_digest(task.get_play()._uuid, host)}"

    def context(self, step: tuple[str, str | None], patience: float) -> dict[str, Any]:
        playbook = f"vpcnet.cni.{self._playbook}" if self._playbook else "a playbook"
        claim = {
            "play": _digest(socket.gethostname(), _OF_THIS_RUN),
            "who": f"another play ({playbook}, run by {_user()} on {socket.gethostname()})",
            "since_boot": self._boot_file.read_text() if self._boot_file.exists() else "",
            "patience": max(patience, _SHORTEST_WAIT),
        }
        steps_left = self._end not in (None, step)
        return {"claim": claim, "steps_left": steps_left, "is_last_of_removal": step == _END_OF_REMOVAL}

    def note(self, step: tuple[str, str | None], result: dict[str, Any]) -> None:
        """Takes out of the result what the node has said of the turn."""
        boot = result.pop(play_context.BOOT, None)
        if result.get("failed") or step == _END_OF_REMOVAL:
            self._boot_file.unlink(missing_ok=True)
        elif boot:
            self._boot_file.write_text(boot)


def needs_one(task: Task, step: tuple[str, str | None]) -> bool:
    """A user's own task is whole in itself, and has the locks that it needs."""
    return step[0] in _CHANGING and step[1] not in _ONLY_READING and not task.check_mode and _own_tasks.is_ours(task)


def _user() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return "somebody"


def _digest(*parts: object) -> str:
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:16]
