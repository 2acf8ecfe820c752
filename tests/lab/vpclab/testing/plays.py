"""Running ansible-playbook, and what came of it."""

import json
import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from .. import layout


@dataclass(frozen=True)
class TaskResult:
    host: str
    name: str
    action: str
    # ok, changed, skipped, failed, ignored or unreachable
    status: str
    result: dict


@dataclass(frozen=True)
class Play:
    returncode: int
    output: str = field(repr=False)
    # host -> ok, changed, failures, unreachable, skipped, rescued, ignored
    recap: dict
    tasks: list = field(repr=False)

    @property
    def ok(self):
        return self.returncode == 0

    @property
    def changed(self):
        """The tasks that reported a change."""
        return [task for task in self.tasks if task.status == "changed"]

    @property
    def failed(self):
        return [task for task in self.tasks if task.status in ("failed", "unreachable")]

    def result(self, name, host=None):
        """The result of the last task that ran with `name` in its name."""
        for task in reversed(self.tasks):
            if name in task.name and host in (None, task.host) and task.status != "skipped":
                return task.result
        raise AssertionError(f"no task called {name!r} ran:\n{self.output}")


def run(shell, scratch, playbook, variables, arguments, env, timeout):
    directory = Path(tempfile.mkdtemp(prefix="play-", dir=scratch))
    if isinstance(playbook, list):
        (directory / "playbook.yml").write_text(json.dumps(playbook, default=str))
        playbook = directory / "playbook.yml"
    if variables:
        (directory / "vars.json").write_text(json.dumps(variables, default=str))
        arguments = [*arguments, f"--extra-vars=@{directory / 'vars.json'}"]
    record = directory / "record"
    record.touch()
    settings = {"ANSIBLE_CALLBACKS_ENABLED": "lab_record,lab_cache", "LAB_RECORD": record}
    if cache := os.environ.get("LAB_PLAY_CACHE"):
        settings["PYTHONPATH"] = cache
    settings.update(env or {})
    done = shell.run(["ansible-playbook", playbook, *arguments], env=settings, timeout=timeout)
    records = [json.loads(line) for line in record.read_text().splitlines()]
    recap = next((entry["recap"] for entry in records if "recap" in entry), {})
    tasks = [TaskResult(**entry) for entry in records if "recap" not in entry]
    return Play(done.returncode, done.stdout + done.stderr, recap, tasks)


def cache_in(folder):
    """The variables that let plays share packed modules and their byte code. That halves the time of a short play."""
    shutil.copy(layout.LAB / "ansible-plugins/byte_code_cache.py", folder / "sitecustomize.py")
    return {"LAB_PLAY_CACHE": str(folder), "ANSIBLE_CALLBACKS_ENABLED": "lab_cache"}


def as_playbook(playbook):
    """Make a play of a list of tasks. A name, a path or a list of plays stays as it is."""
    if not isinstance(playbook, list) or {"hosts", "import_playbook"} & set(playbook[0]):
        return playbook
    return [{"hosts": "vpcnet", "gather_facts": False, "tasks": playbook}]
