#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _networks
short_description: Private to the role cni
description: Installs the role's conflists and allowlist. Use the role; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  network_name: {description: The name of our network., type: str}
  container_tuning: {description: Its tuning., type: dict}
  chained_plugins: {description: Its further plugins., type: list, elements: dict}
  tuning_allowlist: {description: The node's allowlist., type: raw}
  networks: {description: The further networks., type: list, elements: dict}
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

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.audit import preflight
from ..module_utils._core.aws_node import record
from ..module_utils._core.install.cni import declared
from ..module_utils._glue import install, results
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    given, check = module.params, module.check_mode
    networks = declared.from_variables(record.for_this_node(given))
    planned = preflight.networks(
        install.runner(module),
        networks,
        check=check,
        open_firewall=given["open_firewall"],
        prove_start=given["prove_start"],
    )
    result = results.finish(module, planned)
    if not check:
        declared.record(networks)
    return result


def main() -> None:
    arguments = {
        "network_name": {"type": "str"},
        "container_tuning": {"type": "dict"},
        "chained_plugins": {"type": "list", "elements": "dict"},
        "tuning_allowlist": {"type": "raw"},
        "networks": {"type": "list", "elements": "dict"},
        "cni_conf_dir": {"type": "path"},
        "cni_bin_dir": {"type": "path"},
        "cni_state": {"type": "str"},
        "runtimes": {"type": "list", "elements": "str"},
        "take_over": {"type": "bool", "default": False},
        "open_firewall": {"type": "bool", "default": False},
        "prove_start": {"type": "bool", "default": True},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
