#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _host_tuning
short_description: Private to the role tuning
description: Applies and stores the host's tuning. Use the role; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  step:
    description: Whether to tune the running kernel, or to store the settings for later boots and links.
    type: str
    choices: [apply, store]
    required: true
  settings: {description: All of the host's tuning. What it lacks is undone., type: dict}
  due: {description: Whether the step has anything to do. The action plugin reads it., type: bool, default: true}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.site
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.changes import RunResult
from ..module_utils._core.install import releases, tuning_units
from ..module_utils._core.node.session import Session
from ..module_utils._core.tuning import host
from ..module_utils._core.tuning.apply import host_tuning
from ..module_utils._glue import install, results
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    wanted, runner = host.parse(module.params["settings"]), install.runner(module)
    if module.params["step"] == "apply":
        warnings = host_tuning.left_as_they_are(wanted, Session())
        differences = host_tuning.converge(wanted, Session(), check=module.check_mode)
        changes = [difference.as_change() for difference in differences]
        values = {"store_is_due": bool(wanted.document() or tuning_units.plan(runner, wanted))}
        return results.finish(module, RunResult(changes, warnings, values=values))
    changes = tuning_units.plan(runner, wanted)
    changes += tuning_units.restart(runner, wanted, outdated=bool(changes))
    result = results.finish(module, RunResult(changes))
    if changes and not module.check_mode:
        # Between the two steps, the agent may have tuned a new ENI with the old settings.
        host_tuning.converge(wanted, Session(), check=False)
        releases.prune()
    return result


def main() -> None:
    arguments = {
        "step": {"type": "str", "choices": ["apply", "store"], "required": True},
        "settings": {"type": "dict"},
        "due": {"type": "bool", "default": True},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
