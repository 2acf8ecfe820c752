#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _probe
short_description: Private to the playbooks verify and site
description: Sends traffic from a throwaway network namespace. Use the playbook; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  survey: {description: Only return the node's addresses., type: bool, default: false}
  cni_conf_dir: {description: The folder of CNI configurations., type: path}
  cni_bin_dir: {description: The folder of CNI plugins., type: path}
  is_gate: {description: Whether a drained node and an unused pool pass without a probe., type: bool, default: false}
  peers: {description: Another node's addresses., type: list, elements: str}
  targets: {description: What else must answer., type: list, elements: str}
  timeout: {description: Seconds that each answer may take., type: int, default: 10}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.verify
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.audit import pool_probes
from ..module_utils._core.install.cni import desired_config, directory
from ..module_utils._core.node import status
from ..module_utils._core.verify import probe, traffic
from ..module_utils._glue import install
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    given, addresses = module.params, traffic.own_addresses()
    if given["survey"]:
        return {"changed": False, "addresses": addresses}
    targets = [traffic.parse_target(text) for text in given["targets"] or ()]
    config = desired_config.from_variables(given)
    network = probe.Network(directory.installed(config).document, config.bin_dir)
    if module.check_mode:
        return {"changed": False, "msg": "No probe was started, since it would lease an address."}
    if given["is_gate"] and status.read()["drained"]:
        return {"changed": False, "msg": "No probe was started, since the node is drained."}
    peers = [each for each in given["peers"] or () if each not in addresses]
    outcome = probe.verify(network, peers, targets, given["timeout"])
    untested = [f"{name} does not answer this node, so the probe did not try it" for name in outcome.untested]
    message = f"A probe at {' and '.join(outcome.addresses)} exchanged traffic with {', '.join(outcome.reached)}."
    others = [*map(traffic.Target, peers), *targets]
    of_pools, unproved = pool_probes.run(config.bin_dir, others, given["timeout"], only_ready=given["is_gate"])
    return {"changed": False, "msg": " ".join([message, *of_pools]), "warnings": untested + unproved}


def main() -> None:
    arguments = {
        "survey": {"type": "bool", "default": False},
        "cni_conf_dir": {"type": "path"},
        "cni_bin_dir": {"type": "path"},
        "is_gate": {"type": "bool", "default": False},
        "peers": {"type": "list", "elements": "str"},
        "targets": {"type": "list", "elements": "str"},
        "timeout": {"type": "int", "default": 10},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
