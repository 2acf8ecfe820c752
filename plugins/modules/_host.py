#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _host
short_description: Private to the role host
description: Sets up the host's network managers. Use the role; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  allow_restart: {description: Whether a network manager may be restarted., type: bool, default: false}
"""

EXAMPLES = ""

RETURN = ""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.install import host
from ..module_utils._glue import install
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    plan, restart_due = host.prepare(install.runner(module), allow_restart=module.params["allow_restart"])
    return {**install.carry_out(module, plan), "warnings": [host.RESTART_ADVICE] if restart_due else []}


def main() -> None:
    run(AnsibleModule({"allow_restart": {"type": "bool", "default": False}}, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
