#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _agent
short_description: Private to the role agent
description: Installs and starts the agent's units. Use the role; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  environment: {description: The agent's environment as JSON., type: str, default: "{}"}
  metrics_textfile: {description: The file that the agent must be able to write., type: str}
  start: {description: Whether to start an agent that is not running., type: bool, default: true}
  new_code: {description: Whether a new release is on its way., type: bool, default: false}
"""

EXAMPLES = ""

RETURN = ""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.install import agent_units, releases
from ..module_utils._glue import install
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    texts = agent_units.render(json.loads(module.params["environment"]), module.params["metrics_textfile"])
    plan = agent_units.plan(
        install.runner(module), texts, start=module.params["start"], new_code=module.params["new_code"]
    )
    result = install.carry_out(module, plan)
    if not module.check_mode:
        releases.prune()
    return result


def main() -> None:
    arguments = {
        # As one string: of a dictionary, no_log would blank each value, even "1", wherever it occurs in the result.
        "environment": {"type": "str", "default": "{}", "no_log": True},
        "metrics_textfile": {"type": "str"},
        "start": {"type": "bool", "default": True},
        "new_code": {"type": "bool", "default": False},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
