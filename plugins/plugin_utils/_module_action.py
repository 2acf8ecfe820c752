"""The base of every action that runs one of our modules.

Ansible would pack, ship and compile all that a module imports, at every task. We send the small module _launch in its
place, which runs the code that is installed on the node. Only a node that lacks that code is sent it.
"""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._glue.launcher import LACKS, ORDER
from . import _bundles, _node_code, _wheels

Result = dict[str, Any]


class ModuleAction(ActionBase):
    # Whether the host is known to lack the code. It is then sent at once, which spares the round trip that asks.
    lacks_code = False

    def run_module(
        self,
        name: str,
        arguments: Mapping[str, Any],
        task_vars: dict[str, Any] | None,
        *,
        libraries: Sequence[str] = (),
        wheels: _wheels.Source | None = None,
    ) -> Result:
        """`libraries` names the pinned wheels that it cannot do without. A node that lacks them is lent them."""
        order: dict[str, str] = {"core": _node_code.DIGEST}
        if libraries:
            order["libraries"] = _bundles.libraries_digest()
        in_background = bool(self._task.async_val) and not self._connection.has_native_async

        def launch(given: Mapping[str, Any], *, wrap_async: bool = False) -> Result:
            launcher = f"vpcnet.cni.{_node_code.LAUNCHER}"
            return dict(self._execute_module(launcher, dict(given), task_vars=task_vars, wrap_async=wrap_async))

        def with_code() -> dict[str, str]:
            return {**order, "module": name, "code_archive": _as_text(_node_code.archive_for(name))}

        lacks: Mapping[str, Any] = {}
        if not in_background:
            # The controller is seldom a node, and sending to it costs nothing.
            at_once = self.lacks_code or self._connection.transport == "local"
            result = launch({**arguments, ORDER: with_code() if at_once else {**order, "module": name}})
            if LACKS not in result:
                return result
            lacks = result[LACKS]
            self.lacks_code = self.lacks_code or lacks["code"]
        elif libraries:  # a job in the background could not ask for them
            lacks = launch({ORDER: order}).get(LACKS, {})
        if lacks.get("libraries"):
            archive = _bundles.libraries_for(lacks, wheels or _wheels.Source(), only=libraries)
            order["libraries_archive"] = _as_text(archive.read_bytes())
        return launch({**arguments, ORDER: with_code()}, wrap_async=in_background)


class PlainAction(ModuleAction):
    """For a module that the controller has nothing to add to."""

    module: str
    _supports_async = True

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        return self.run_module(self.module, self._task.args, task_vars)


def _as_text(archive: bytes) -> str:
    """An archive goes among the arguments, since a file would cost three more connections and a folder on the node."""
    return base64.b64encode(archive).decode()
