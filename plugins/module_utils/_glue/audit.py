"""The options of node_audit and audit_merge, which their actions validate on the controller."""

from __future__ import annotations

from typing import Any

from .._core.audit.rules import NEVER, SEVERITIES
from . import aws, pool, role_options

_FAIL_ON = {"type": "str", "choices": [*SEVERITIES, NEVER]}

OTHER_SETTINGS: dict[str, dict[str, Any]] = {
    "state": {"type": "str", "choices": ["present", "drained"]},
    **role_options.CNI,
    "cni_state": {**role_options.CNI["cni_state"], "choices": ["active", "staged"]},
    "runtimes": {**role_options.CNI["runtimes"], "choices": ["podman", "docker", "nomad"]},
    "host_tuning": {"type": "dict"},
}

ARGUMENTS: dict[str, dict[str, Any]] = {
    **pool.SETTINGS,
    **OTHER_SETTINGS,
    "waivers": {"type": "list", "elements": "dict"},
    "fail_on": {**_FAIL_ON, "default": NEVER},
    "ec2": {"type": "bool", "default": True},
    "role_arn": {"type": "str"},
    **aws.ARGUMENTS,
}

MERGE_ARGUMENTS: dict[str, dict[str, Any]] = {
    "src": {"type": "list", "elements": "path"},
    "dest": {"type": "path", "required": True},
    "expect": {"type": "int"},
    "fail_on": {**_FAIL_ON, "default": "warning"},
}
