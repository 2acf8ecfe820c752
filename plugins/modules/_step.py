#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _step
short_description: Private to the roles that install
description:
  - Takes one step of a role. If that changes nothing, it also answers for the next steps that have nothing to change.
  - Use the roles; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  step: {description: Which step., type: str, required: true}
  ahead: {description: The steps that follow it., type: list, elements: str, default: []}
  image: {description: Whether the host is only being made into an image., type: bool, default: false}
  needs_credentials: {description: Whether the node must have its own AWS credentials., type: bool, default: true}
  mtu: {description: The MTU that the pool will have., type: int}
  pool: {description: The pool's options as JSON., type: str}
  ipv6: {description: Whether the node must be able to carry IPv6., type: bool, default: false}
  roles: {description: Those whose refusals the preflight foresees., type: list, elements: str, default: []}
  core: {description: The digest of the core., type: str}
  libraries: {description: The digest of the libraries., type: str}
  client: {description: The source of the CNI plugin., type: str}
  allow_restart: {description: Whether a network manager may be restarted., type: bool, default: false}
  agent_environment: {description: The agent's environment as JSON., type: str}
  metrics_textfile: {description: The file that the agent must be able to write., type: str}
  agent_start: {description: Whether to start an agent that is not running., type: bool, default: true}
  new_socket: {description: Whether the socket's unit has changed., type: bool, default: false}
  new_service: {description: Whether the service's unit has changed., type: bool, default: false}
  host_tuning: {description: All of the host's tuning. What it lacks is undone., type: dict}
  network_name: {description: The name of our network., type: str}
  container_tuning: {description: Its tuning., type: dict}
  chained_plugins: {description: Its further plugins., type: list, elements: dict}
  tuning_allowlist: {description: The node's allowlist., type: raw}
  networks: {description: The further networks., type: list, elements: dict}
  pools: {description: The named pools., type: dict}
  cni_conf_dir: {description: The folder of CNI configurations., type: path}
  cni_bin_dir: {description: The folder of CNI plugins., type: path}
  cni_state: {description: Whether the networks are active or staged., type: str}
  runtimes: {description: Those that choose a network by name., type: list, elements: str}
  take_over: {description: Whether to move aside the files that would win over ours., type: bool, default: false}
  open_firewall: {description: Whether the pool may open the host's firewall., type: bool, default: false}
  prove_start: {description: Whether a firewall that drops containers' traffic is an error., type: bool, default: true}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.site
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.install.upgrade import newer
from ..module_utils._glue import install, results, role_options, steps, upgrade
from ..module_utils._glue.boundary import Result, run

ARGUMENTS: dict[str, dict[str, Any]] = {
    "step": {"type": "str", "required": True},
    "ahead": {"type": "list", "elements": "str", "default": []},
    "image": {"type": "bool", "default": False},
    "needs_credentials": {"type": "bool", "default": True},
    "mtu": {"type": "int"},
    "pool": {"type": "str"},
    "ipv6": {"type": "bool", "default": False},
    "roles": {"type": "list", "elements": "str", "default": []},
    "core": {"type": "str"},
    "libraries": {"type": "str"},
    "client": {"type": "str", "no_log": True},  # it is no secret, but would fill a page of the journal
    "allow_restart": {"type": "bool", "default": False},
    # As one string: of a dictionary, no_log would blank each value, even "1", wherever it occurs in the result.
    "agent_environment": {"type": "str", "no_log": True},
    "metrics_textfile": {"type": "str"},
    "new_socket": {"type": "bool", "default": False},
    "new_service": {"type": "bool", "default": False},
    "host_tuning": {"type": "dict"},
    **role_options.CNI,
    **role_options.PROOF,
    "take_over": {"type": "bool", "default": False},
}
_BEFORE_AN_UPGRADE = ("identity", "preflight", "code")


def work(module: AnsibleModule) -> Result:
    install.require_root()
    step = module.params["step"]
    if step in _BEFORE_AN_UPGRADE:
        newer.refuse()
    else:
        upgrade.first(module)  # in check mode, the step `code` predicts it
    result = results.finish(module, steps.PLANS[step](module))
    result["answers"] = {} if result["changed"] else _answers(module)
    return result


def _answers(module: AnsibleModule) -> dict[str, Result]:
    """The results of the next steps, up to the first that has a change to make or an error to report."""
    answers = {}
    for step in module.params["ahead"]:
        try:
            plan = steps.PLANS[step](module)
            if not plan.changes or step == "code":  # which only says what is lacking
                answers[step] = results.finish(module, plan)
            if plan.changes:
                break
        except (VpcnetError, OSError):
            break
    return answers


def main() -> None:
    run(AnsibleModule(ARGUMENTS, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
