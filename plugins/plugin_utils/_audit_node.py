"""Auditing a task's host, with what the inventory declares for it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..module_utils._core.audit import records
from ..module_utils._core.audit.collect import on_node
from ..module_utils._core.audit.records import Access, Node, NodeObservation
from ..module_utils._core.audit.report import waivers
from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.install import agent_units
from ..module_utils._core.pool import settings
from ..module_utils._glue import aws
from ..module_utils._glue.audit import OTHER_SETTINGS
from . import _bundles, _node_code
from ._module_action import ModuleAction

# Nothing else goes to the node: other variables may hold secrets.
_DECLARED = (*settings.OPTIONS, *OTHER_SETTINGS)
KEYS = ("access_key", "secret_key", "session_token")


class NodeAction(ModuleAction):
    def listed(self, given: Mapping[str, Any], task_vars: Mapping[str, Any]) -> Node:
        """The host as the inventory knows it, under the names of the aws_ec2 plugin."""

        def text(name: str, key: str = "") -> str | None:
            value = self._templar.template(task_vars.get(name, task_vars.get(f"ec2_{name}")))
            value = value.get(key) if key and isinstance(value, Mapping) else value
            return str(value) if isinstance(value, (str, int)) and value else None

        return Node(
            name=str(task_vars["inventory_hostname"]),
            instance_id=given.get("instance_id") or text("instance_id"),
            instance_type=text("instance_type"),
            account=text("owner_id"),
            region=text("placement", "region") or given.get("region"),
            zone=text("placement", "availability_zone"),
        )

    def observe(self, given: Mapping[str, Any], task_vars: dict[str, Any]) -> NodeObservation:
        """`given` has the variables without their prefix."""
        declared = {name: given[name] for name in _DECLARED if given[name] is not None}
        pool = on_node.declare(declared).pool
        if pool.refill == "controller":  # The controller keeps these to itself.
            declared = {name: value for name, value in declared.items() if name not in aws.ARGUMENTS}
        units = agent_units.render(given["agent_environment"] or {}, pool.metrics_textfile).digest
        digests = {"core": _node_code.DIGEST, "libraries": _bundles.libraries_digest(), "units": units}
        arguments = {"declared": json.dumps({"settings": declared, "digests": digests}, default=str)}
        result = self.run_module("_audit", arguments, task_vars)
        if result.get("failed") or "observation" not in result:
            details = " ".join(str(result.get(key) or "").strip() for key in ("msg", "module_stderr"))
            raise VpcnetError(details.strip()[-1000:])
        observation = _decode(result["observation"])
        known = {name: value for name, value in vars(observation.node).items() if value is not None and name != "name"}
        node = replace(self.listed(given, task_vars), **known)
        return replace(observation, node=node, options=pool.as_options() if observation.aws_node else {})


def terms(given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a NodeObservation that the controller alone decides."""
    profile = given["audit_profile"] or (None if given["access_key"] else given["profile"])
    endpoint_url = given["audit_endpoint_url"] or given["endpoint_url"]
    has_keys = bool(given["access_key"]) and not profile
    aws.connection({"endpoint_url": endpoint_url, **{name: given[name] for name in KEYS}})
    access = Access(profile or None, given["audit_role_arn"] or None, endpoint_url or None, has_keys)
    return {"access": access, "waivers": waivers.parse(given["audit_waivers"])}


def _decode(packed: str) -> NodeObservation:
    try:
        observation = records.unpack(packed)
        if isinstance(observation, NodeObservation):
            return observation
    except (ValueError, AttributeError, TypeError):
        pass
    raise VpcnetError("the node's answer cannot be read: check its Python")
