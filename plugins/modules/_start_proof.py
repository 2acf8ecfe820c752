#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _start_proof
short_description: Private to the roles agent, pool and cni
description: Fails unless a container could start. It leases no address, and may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  cni_conf_dir: {description: The folder of CNI configurations., type: path}
  cni_bin_dir: {description: The folder of CNI plugins., type: path}
  cni_state: {description: Whether the network is active or staged., type: str}
  pools: {description: The named pools., type: dict}
  open_firewall: {description: Whether the pool may open the host's firewall., type: bool, default: false}
  agent_start: {description: Whether the agent is meant to run., type: bool, default: true}
  prove_start: {description: "Whether to try a start, and not only the agent's way to EC2.", type: bool, default: true}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.site
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._glue import proof, role_options
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    return proof.give(module, module.params)


def main() -> None:
    run(AnsibleModule(role_options.PROOF, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
