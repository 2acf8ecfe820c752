"""Argument specs of the roles' variables that several modules take."""

from __future__ import annotations

from typing import Any

CNI: dict[str, dict[str, Any]] = {
    "network_name": {"type": "str"},
    "container_tuning": {"type": "dict"},
    "chained_plugins": {"type": "list", "elements": "dict"},
    "tuning_allowlist": {"type": "raw"},
    "networks": {"type": "list", "elements": "dict"},
    "cni_conf_dir": {"type": "path"},
    "cni_bin_dir": {"type": "path"},
    "cni_state": {"type": "str"},
    "runtimes": {"type": "list", "elements": "str"},
}

# What the proof that a container can start needs to know.
PROOF: dict[str, dict[str, Any]] = {
    **{name: CNI[name] for name in ("cni_conf_dir", "cni_bin_dir", "cni_state")},
    "pools": {"type": "dict"},
    "open_firewall": {"type": "bool", "default": False},
    "agent_start": {"type": "bool", "default": True},
    "prove_start": {"type": "bool", "default": True},
}
