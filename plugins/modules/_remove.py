#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _remove
short_description: Private to the playbook remove
description: Takes one step of a removal. Use the playbook; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  step: {description: Which step., type: str, choices: [ask, release, uninstall], required: true}
  force: {description: Whether leases are ended., type: bool, default: false}
  wait_timeout: {description: Seconds to wait for addresses to cool., type: int, default: 180}
  cni_bin_dir: {description: The folder of CNI plugins., type: path, default: /opt/cni/bin}
"""

EXAMPLES = ""

RETURN = ""

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.install import uninstall
from ..module_utils._glue import install
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    step, force = module.params["step"], module.params["force"]
    found = uninstall.snapshot()
    if found and not force:
        uninstall.refuse_if_in_use(found, module.params["wait_timeout"])
    if step == "ask":
        return {"changed": False, "has_pool": found is not None}
    if step == "release":
        return install.carry_out(module, uninstall.release(found, force=force) if found else [])
    warnings = uninstall.refuse_if_holding(found) if found and not module.check_mode else []
    plan = uninstall.plan(install.runner(module), Path(module.params["cni_bin_dir"]), force=force)
    return {**install.carry_out(module, plan), "warnings": warnings}


def main() -> None:
    arguments = {
        "step": {"type": "str", "choices": ["ask", "release", "uninstall"], "required": True},
        "force": {"type": "bool", "default": False},
        "wait_timeout": {"type": "int", "default": 180},
        "cni_bin_dir": {"type": "path", "default": "/opt/cni/bin"},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
