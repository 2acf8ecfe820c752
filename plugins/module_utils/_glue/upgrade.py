"""A module never writes beside another release. For an earlier one, its action upgrades the node and runs it again."""

from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule

from .._core.changes import Change
from .._core.install import integrity
from .._core.install.upgrade import due, newer

DUE = "_vpcnet_upgrade"  # the result that asks for it
WARNING = "this node has an earlier release of vpcnet, so this task first upgrades its code and restarts its agent"


def first(module: AnsibleModule) -> list[Change]:
    """Call it before the first write. It returns only if none is due, or in check mode, with what it predicts."""
    newer.refuse()
    if not due.is_due():
        return []
    if not module.check_mode:
        module.exit_json(changed=False, **{DUE: integrity.platform()})
    return [Change(due.IN_WORDS, warning=WARNING)]
