"""The pool's options as Ansible argument specs."""

from __future__ import annotations

from typing import Any

from .._core.pool import settings
from . import aws

# No defaults are given here: Settings has them, and an option that is left out must stay visible as that.
SETTINGS: dict[str, dict[str, Any]] = {
    name: dict(option.spec) for name, option in settings.OPTIONS.items() if name not in aws.ARGUMENTS
}
WARM_POOL: dict[str, dict[str, Any]] = {
    **SETTINGS,
    **aws.ARGUMENTS,
    "state": {"type": "str", "choices": ["present", "drained"]},
    "reconcile": {"type": "bool", "default": True},
    "wait_timeout": {"type": "int", "default": 180},
    "instance_id": {"type": "str"},
    "_exchange": {"type": "str"},
    "_rehearse": {"type": "bool"},
    "_prove": {"type": "dict"},
}
