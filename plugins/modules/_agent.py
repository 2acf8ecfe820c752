#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _agent
short_description: Private to the role agent
description: Installs and starts the agent's units. Use the role; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  step: {description: Whether to install the units or to run them., type: str, choices: [install, run], required: true}
  environment: {description: The agent's environment as JSON., type: str, default: "{}"}
  metrics_textfile: {description: The file that the agent must be able to write., type: str}
  start: {description: Whether to start an agent that is not running., type: bool, default: true}
  new_socket: {description: Whether the socket's unit has changed., type: bool, default: false}
  outdated: {description: Whether the code or the service's unit has changed., type: bool, default: false}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.site
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.changes import RunResult
from ..module_utils._core.install import agent_units, releases
from ..module_utils._glue import install, results
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    given, runner = module.params, install.runner(module)
    texts = agent_units.render(json.loads(given["environment"]), given["metrics_textfile"])
    if given["step"] == "install":
        plan = agent_units.install(runner, texts)
        values = {"new_socket": plan.new_socket, "new_service": plan.new_service}
        result = results.finish(module, RunResult(plan.changes, values=values))
        if not module.check_mode:
            agent_units.record(texts)
        return result
    changes = agent_units.restart(runner, texts, **{name: given[name] for name in ("start", "outdated", "new_socket")})
    result = results.finish(module, RunResult(changes))
    if not module.check_mode:
        releases.prune()
    return result


def main() -> None:
    arguments = {
        "step": {"type": "str", "choices": ["install", "run"], "required": True},
        # As one string: of a dictionary, no_log would blank each value, even "1", wherever it occurs in the result.
        "environment": {"type": "str", "default": "{}", "no_log": True},
        "metrics_textfile": {"type": "str"},
        "start": {"type": "bool", "default": True},
        "new_socket": {"type": "bool", "default": False},
        "outdated": {"type": "bool", "default": False},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
