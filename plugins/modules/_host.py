#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _host
short_description: Private to the role host
description: Sets up the host's network managers. Use the role; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  step:
    description: Whether to set up the network managers, or to record that the role installs nftables.
    type: str
    choices: [managers, note_nftables]
    required: true
  allow_restart: {description: Whether a network manager may be restarted., type: bool, default: false}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.site
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.changes import RunResult
from ..module_utils._core.install import host
from ..module_utils._glue import install, results
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    if module.params["step"] == "note_nftables":
        return results.finish(module, RunResult(host.note_nftables_install()))
    plan, restart_due = host.prepare(install.runner(module))
    allowed = module.params["allow_restart"]
    values = {"restart_networkd": restart_due and allowed, "has_nft": host.has_nft()}
    warnings = [host.RESTART_ADVICE] if restart_due and not allowed else []
    return results.finish(module, RunResult(plan.changes, [*plan.warnings, *warnings], values))


def main() -> None:
    arguments = {
        "step": {"type": "str", "choices": ["managers", "note_nftables"], "required": True},
        "allow_restart": {"type": "bool", "default": False},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
