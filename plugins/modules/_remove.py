#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _remove
short_description: Private to the roles' removal tasks
description: Takes one step of a removal. Use the playbook remove; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  step:
    description: Which step.
    type: str
    choices: [check, conflist, release, agent, store, host, code]
    required: true
  force: {description: Whether leases are ended and other networks broken., type: bool, default: false}
  wait_timeout: {description: Seconds to wait for addresses to cool., type: int, default: 180}
  cni_bin_dir: {description: The folder of CNI plugins., type: path, default: /opt/cni/bin}
  cni_conf_dir: {description: The folder of networks., type: path, default: /etc/cni/net.d}
  exclude_addresses: {description: Stands in for settings that are lost., type: list, elements: str, default: []}
  has_keys: {description: Whether the play brings a way to call EC2., type: bool, default: false}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.remove
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.changes import RunResult
from ..module_utils._core.install import host, uninstall
from ..module_utils._core.install.cni import removal
from ..module_utils._core.install.runtimes import removal as from_runtimes
from ..module_utils._core.install.upgrade import newer
from ..module_utils._core.node.session import Session
from ..module_utils._glue import install, results, upgrade
from ..module_utils._glue.boundary import Result, run

_STEPS = ["check", "conflist", "release", "agent", "store", "host", "code"]


def work(module: AnsibleModule) -> Result:
    install.require_root()
    step = module.params["step"]
    if step == "check":
        newer.refuse()
    else:
        upgrade.first(module)
    take = _pool_step if step in ("check", "release", "agent", "store") else _host_step
    return results.finish(module, take(module, step))


def _pool_step(module: AnsibleModule, step: str) -> RunResult:
    """Each step checks again, since a container may have started after the last."""
    given, found = module.params, uninstall.snapshot()
    if not given["force"]:
        uninstall.refuse_if_in_use(found, given["wait_timeout"])
    if step == "check":
        if found:  # the pool could not be emptied, and by then the network would be gone
            Session().refuse_beside_aws_node()
        if not given["force"]:
            removal.refuse_if_needed(removal.survey(Path(given["cni_conf_dir"])))
            from_runtimes.refuse_if_needed()
        return RunResult()
    if step == "release":
        excluded, timeout = given["exclude_addresses"], given["wait_timeout"]
        return uninstall.release(found, excluded, timeout, force=given["force"], has_keys=given["has_keys"])
    warnings = [] if module.check_mode else uninstall.refuse_if_holding(found)
    if step == "agent":
        return RunResult(uninstall.agent(install.runner(module), found))
    result = uninstall.datapath_and_store(force=given["force"])
    result.warnings += warnings
    return result


def _host_step(module: AnsibleModule, step: str) -> RunResult:
    given = module.params
    if step != "conflist" and not module.check_mode:  # which has not removed the other roles
        earlier = ["agent"] if step == "host" else ["agent", "tuning", "host"]
        uninstall.refuse_if_installed(*earlier)
    if step == "host":
        return host.restore(install.runner(module))
    networks = removal.survey(Path(given["cni_conf_dir"]))
    if step == "conflist":
        result = removal.of_role(networks)
        result.changes[:0] = from_runtimes.of_role(install.runner(module))
        return result
    if networks.roles and not module.check_mode:
        raise uninstall.still_installed("cni")
    if not given["force"]:
        removal.refuse_if_needed(networks)
    return uninstall.code(networks, Path(given["cni_bin_dir"]))


def main() -> None:
    arguments = {
        "step": {"type": "str", "choices": _STEPS, "required": True},
        "force": {"type": "bool", "default": False},
        "wait_timeout": {"type": "int", "default": 180},
        "cni_bin_dir": {"type": "path", "default": "/opt/cni/bin"},
        "cni_conf_dir": {"type": "path", "default": "/etc/cni/net.d"},
        "exclude_addresses": {"type": "list", "elements": "str", "default": []},
        "has_keys": {"type": "bool", "default": False},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
