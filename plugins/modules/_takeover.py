#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _takeover
short_description: Private to the playbooks takeover and handback
description: Takes one step on the node. Use the playbooks; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  step:
    description: Which step. The first three are those of a takeover.
    type: str
    choices: [plan, adopt, finish, plan_handback, stop, release, withdraw]
    required: true
  instance_id: {description: The instance that the inventory takes this host for., type: str}
  enis: {description: That instance's ENIs as the controller has read them., type: str, default: "[]"}
  variables: {description: The variables of the roles pool and cni as JSON., type: str, default: "{}"}
  wait_timeout: {description: Seconds to wait for the pool's lock., type: int, default: 180}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.takeover
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

import json
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.audit import preflight
from ..module_utils._core.aws_node import record
from ..module_utils._core.changes import Change, RunResult
from ..module_utils._core.ec2 import metadata
from ..module_utils._core.errors import InvalidInput
from ..module_utils._core.install.cni import declared
from ..module_utils._core.node import aws_node, exchange
from ..module_utils._core.node.session import Session
from ..module_utils._core.pool import settings
from ..module_utils._core.takeover import adoption, handback, survey
from ..module_utils._core.takeover.settings import evidence
from ..module_utils._glue import install, results, upgrade
from ..module_utils._glue.boundary import Result, run

_STEPS = ["plan", "adopt", "finish", "plan_handback", "stop", "release", "withdraw"]


def work(module: AnsibleModule) -> Result:
    install.require_root()
    given, step = module.params, module.params["step"]
    if step not in ("plan", "plan_handback"):
        upgrade.first(module)
    if step == "finish":
        planned = adoption.finish()
    elif step == "stop":
        planned = handback.stop(install.runner(module), given["wait_timeout"])
    elif step == "withdraw":
        planned = handback.withdraw()
    else:
        planned = _with_enis(module, step)
    return results.finish(module, planned)


def _with_enis(module: AnsibleModule, step: str) -> RunResult:
    given, identity = module.params, metadata.identify()
    if identity.instance_id != given["instance_id"]:
        raise InvalidInput(f"this host is {identity.instance_id}, not {given['instance_id']}: correct the inventory")
    seen, variables = exchange.CODEC.loads(given["enis"]), json.loads(given["variables"])
    conf_dir = Path(variables["cni_conf_dir"])
    if step == "plan_handback":
        return handback.look(seen, conf_dir)
    if step == "release":
        return handback.release(seen)
    if step == "adopt":
        aws_node.refuse_if_running()
    pool = settings.picked_from(variables)
    found = survey.look(seen, conf_dir, pool)
    planned = adoption.adopt(found, pool, given["wait_timeout"])
    planned.values = {"enis": [eni.id for eni in found.enis], "pods": len(found.pods)}
    if step == "adopt":
        return planned
    planned.values.update(instance_type=identity.instance_type, is_running=aws_node.is_running())
    # Once a takeover has stored the settings, the node shows those, and no longer aws-node's.
    if not (record.load() and Session().has_pool):
        planned.values["evidence"] = evidence.CODEC.dumps(evidence.gather(found, identity.vpc_cidrs))
    if not planned.values["is_running"]:
        preflight.networks(
            install.runner(module),
            declared.from_variables(record.network_variables(variables, found.takeover)),
            check=module.check_mode,
            open_firewall=pool.open_firewall,
            prove_start=variables["prove_start"],
            early=True,
            strict=True,
            mtu=pool.mtu,
        )
    steps = [change.summary for change in planned.changes] + adoption.later_steps(found)
    return RunResult(list(map(Change, steps)), list(found.warnings), planned.values)


def main() -> None:
    arguments = {
        "step": {"type": "str", "choices": _STEPS, "required": True},
        "instance_id": {"type": "str"},
        "enis": {"type": "str", "default": "[]"},
        "variables": {"type": "str", "default": "{}"},
        "wait_timeout": {"type": "int", "default": 180},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
