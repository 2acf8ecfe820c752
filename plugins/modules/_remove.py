#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _remove
short_description: Private to the roles' removal tasks
description: Takes one step of a removal. Use the playbook remove; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  step: {description: Which step., type: str, choices: [check, release, agent, store, host, code], required: true}
  force: {description: Whether leases are ended., type: bool, default: false}
  wait_timeout: {description: Seconds to wait for addresses to cool., type: int, default: 180}
  cni_bin_dir: {description: The folder of CNI plugins., type: path, default: /opt/cni/bin}
"""

EXAMPLES = ""

RETURN = ""

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.changes import RunResult
from ..module_utils._core.install import agent_units, host, uninstall
from ..module_utils._glue import install, results
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    step = module.params["step"]
    if step in ("check", "release", "agent", "store"):
        return results.finish(module, _pool_step(module, step))
    if not module.check_mode:  # which has not removed the other roles
        uninstall.refuse_if_installed(*(["agent"] if step == "host" else ["agent", "tuning", "host"]))
    if step == "host":
        return results.finish(module, RunResult(host.restore(install.runner(module))))
    return results.finish(module, RunResult(uninstall.code(Path(module.params["cni_bin_dir"]))))


def _pool_step(module: AnsibleModule, step: str) -> RunResult:
    """Each step checks again, since a container may have started after the last."""
    force, found = module.params["force"], uninstall.snapshot()
    if found and not force:
        uninstall.refuse_if_in_use(found, module.params["wait_timeout"])
    if step == "check":
        return RunResult()
    if step == "release":
        return RunResult(uninstall.release(found, force=force) if found else [], values={"has_pool": bool(found)})
    warnings = uninstall.refuse_if_holding(found) if found and not module.check_mode else []
    if step == "agent":
        return RunResult(agent_units.stop(install.runner(module)))
    return RunResult(uninstall.datapath_and_store(found, force=force), warnings)


def main() -> None:
    arguments = {
        "step": {"type": "str", "choices": ["check", "release", "agent", "store", "host", "code"], "required": True},
        "force": {"type": "bool", "default": False},
        "wait_timeout": {"type": "int", "default": 180},
        "cni_bin_dir": {"type": "path", "default": "/opt/cni/bin"},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
