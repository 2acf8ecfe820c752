DOCUMENTATION = """
name: lab_record
type: aggregate
short_description: Write task results and the recap as JSON lines
description:
  - Appends to the file that LAB_RECORD names.
  - With LAB_KILL_AFTER, it kills the playbook at the first change that follows that many results.
"""

import json
import os
import signal

from ansible.plugins.callback import CallbackBase

_PARTS = ("host", "task", "result")


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "lab_record"
    CALLBACK_NEEDS_ENABLED = True
    _results = 0

    def v2_runner_on_ok(self, result):
        self._task(result, "changed" if result.is_changed() else "ok")

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._task(result, "ignored" if ignore_errors else "failed")

    def v2_runner_on_skipped(self, result):
        self._task(result, "skipped")

    def v2_runner_on_unreachable(self, result):
        self._task(result, "unreachable")

    def v2_playbook_on_stats(self, stats):
        self._write({"recap": {host: stats.summarize(host) for host in stats.processed}})

    def _task(self, result, status):
        # Before ansible-core 2.19 these had private names, and warnings were a part of the result.
        host, task, returned = (getattr(result, name if hasattr(result, name) else f"_{name}") for name in _PARTS)
        warnings = getattr(result, "warnings", None) or returned.get("warnings", ())
        values = {
            **returned,
            "changed": bool(result.is_changed()),
            "failed": status in ("failed", "ignored", "unreachable"),
            "warnings": [_message(warning) for warning in warnings],
        }
        if getattr(result, "exception", returned.get("exception")) is None:
            values.pop("exception", None)
        self._write(
            {
                "host": host.get_name(),
                "name": task.get_name(),
                "action": task.action,
                "status": status,
                "result": values,
            }
        )
        self._results += 1
        if status == "changed" and self._results > float(os.environ.get("LAB_KILL_AFTER", "inf")):
            os.kill(os.getpid(), signal.SIGKILL)

    def _write(self, record):
        with open(os.environ["LAB_RECORD"], "a", encoding="utf-8") as file:
            file.write(json.dumps(record, default=_message) + "\n")


def _message(value):
    return value.event.msg if hasattr(value, "event") else str(value)
