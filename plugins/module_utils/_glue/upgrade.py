"""A module never writes beside an earlier release. It has its action upgrade the node, and is then run again."""

from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule

from .._core.changes import Change
from .._core.install import integrity
from .._core.install.upgrade import due

DUE = "_vpcnet_upgrade"  # the result that asks for it
WARNING = "this node has an earlier release of vpcnet, so this task first upgrades its code and restarts its agent"


def first(module: AnsibleModule) -> list[Change]:
    """Call it before the first write. It returns only if none is due, or in check mode, with what it predicts."""
    if not due.is_due():
        return []
    if not module.check_mode:
        module.exit_json(changed=False, **{DUE: integrity.platform()})
    return [Change(due.IN_WORDS, warning=WARNING)]
