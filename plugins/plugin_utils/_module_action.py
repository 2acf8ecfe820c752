"""The base of every action that runs one of our modules.

Ansible would pack, ship and compile all that a module imports, at every task. We send the small module _launch in its
place, which runs the code that is installed on the node. Only a node that lacks that code is sent it.
"""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.install import agent_units
from ..module_utils._glue import pool, upgrade
from ..module_utils._glue.launcher import ORDER
from ..module_utils._glue.play_context import LACKS
from . import _bundles, _misspellings, _node_code, _own_tasks, _turns, _variables, _wheels

Result = dict[str, Any]
# These call EC2 in the agent's place, and so with its credentials.
_OF_THE_POOL = ("warm_pool", "_unattached_enis", "_public_address", "_selftest")


class ModuleAction(ActionBase):
    # Whether the host is known to lack the code. It is then sent at once, which spares the round trip that asks.
    lacks_code = False
    # Whether the module may ask for an upgrade.
    writes_on_node = False
    refuses_misspellings = True

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        if self.refuses_misspellings:
            _misspellings.refuse_in(self._task, task_vars or {})
        return dict(super().run(tmp, task_vars))

    def run_module(
        self,
        name: str,
        arguments: Mapping[str, Any],
        task_vars: dict[str, Any] | None,
        *,
        libraries: Sequence[str] = (),
        wheels: _wheels.Source | None = None,
    ) -> Result:
        """`libraries` names the pinned wheels that it cannot do without. A node that lacks them is lent them.

        If the module finds an earlier release in its way, the node is upgraded and the module is run again.
        """
        in_background = bool(self._task.async_val) and not self._connection.has_native_async
        run = partial(self._just_run_module, name, arguments, task_vars, libraries, wheels, in_background=in_background)
        # A job in the background could not ask for an upgrade.
        result = self._just_run_module("_upgrade", {}, task_vars) if in_background and self.writes_on_node else {}
        if upgrade.DUE not in result:
            result = run()
        if upgrade.DUE not in result:
            return result
        upgraded = self.upgrade(result[upgrade.DUE]["magic"], task_vars)
        if upgraded.get("failed"):
            return upgraded
        Display().warning(upgrade.WARNING)
        result = run()
        for key in ("changes", "steps"):
            if key in result:
                result[key] = [*upgraded["changes"], *result[key]]
        return {**result, "changed": True}

    def upgrade(self, magic: str, task_vars: dict[str, Any] | None, libraries_archive: str | None = None) -> Result:
        """`magic` names the node's byte code. Without new libraries it keeps its own, and nothing is downloaded."""
        arguments = {
            **self.release_arguments(magic),
            "client": _node_code.CNI_PLUGIN,
            "libraries_archive": libraries_archive,
        }
        self.lacks_code = True
        result = self._just_run_module("_upgrade", arguments, task_vars)
        self.lacks_code = False
        return result

    def release_arguments(self, magic: str) -> dict[str, Any]:
        """Sends the core's archive to the node."""
        archive = _bundles.send(self, _bundles.core(magic))
        return {"core": _node_code.DIGEST, "libraries": _bundles.libraries_digest(), "core_archive": archive}

    def _just_run_module(
        self,
        name: str,
        arguments: Mapping[str, Any],
        task_vars: dict[str, Any] | None,
        libraries: Sequence[str] = (),
        wheels: _wheels.Source | None = None,
        *,
        in_background: bool = False,
    ) -> Result:
        variables, step = task_vars or {}, (name, arguments.get("step"))
        context: dict[str, Any] = {"is_the_pools": name in _OF_THE_POOL}
        if name in _OF_THE_POOL and (environment := self.agent_environment(variables)) is not None:
            context["environment"] = environment
        send = partial(self._launch, name, arguments, task_vars, libraries, wheels, in_background=in_background)
        if not _turns.needs_one(self._task, step):
            return send(context)
        turn = _turns.Turn(self._task, variables)
        patience = _variables.checked(["wait_timeout"], variables, self._templar)["wait_timeout"]
        if patience is None:
            patience = pool.WARM_POOL["wait_timeout"]["default"]
        result = send({**context, **turn.context(step, patience)})
        turn.note(step, result)
        return result

    def agent_environment(self, task_vars: Mapping[str, Any]) -> dict[str, str] | None:
        """As the inventory has it. None where the one that is stored on the node is to count."""
        if not _own_tasks.is_ours(self._task):
            return None
        given = _variables.checked(["agent_environment"], task_vars, self._templar)["agent_environment"]
        if given or _own_tasks.playbook_of(self._task) in ("site", "selftest"):
            return agent_units.checked_environment(given or {})
        return None

    def _launch(
        self,
        name: str,
        arguments: Mapping[str, Any],
        task_vars: dict[str, Any] | None,
        libraries: Sequence[str],
        wheels: _wheels.Source | None,
        context: Mapping[str, Any],
        *,
        in_background: bool,
    ) -> Result:
        order: dict[str, Any] = {"core": _node_code.DIGEST, "context": context}
        if libraries:
            order["libraries"] = _bundles.libraries_digest()

        def launch(given: Mapping[str, Any], *, wrap_async: bool = False) -> Result:
            launcher = f"vpcnet.cni.{_node_code.LAUNCHER}"
            return dict(self._execute_module(launcher, dict(given), task_vars=task_vars, wrap_async=wrap_async))

        def with_code() -> dict[str, Any]:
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
        try:
            return self.run_module(self.module, self._task.args, task_vars)
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}


def _as_text(archive: bytes) -> str:
    """An archive goes among the arguments, since a file would cost three more connections and a folder on the node."""
    return base64.b64encode(archive).decode()
