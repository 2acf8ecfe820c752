#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _preflight
short_description: Private to the playbooks site and image
description: Refuses a host that cannot become a node. It changes nothing, and may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  image: {description: Whether the host is only being made into an image., type: bool, default: false}
  credentials:
    description: Whether it is an error, worth a warning, or neither that the node has no AWS credentials.
    type: str
    choices: [needed, wanted, unneeded]
    default: needed
  networks: {description: "The variables of the role cni as JSON, unless only the instance is checked.", type: str}
  open_firewall: {description: Whether the pool may open the host's firewall., type: bool, default: false}
  prove_start: {description: Whether a firewall that drops containers' traffic is an error., type: bool, default: true}
  mtu: {description: The MTU that the pool will have., type: int}
  ipv6: {description: "The pool's options as JSON, if they ask for IPv6.", type: str}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.site
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.audit import preflight
from ..module_utils._core.aws_node import record
from ..module_utils._core.changes import RunResult
from ..module_utils._core.install.cni import declared
from ..module_utils._core.pool import settings
from ..module_utils._glue import install, results
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    given = module.params
    result = RunResult() if given["image"] else preflight.instance(given["credentials"])
    if given["ipv6"] and not given["image"]:
        preflight.ipv6(settings.parse(json.loads(given["ipv6"])))
    if given["networks"]:
        record.refuse_if_leaving()
        # The role cni makes this plan again, and gives its warnings. Its libraries may not be there yet.
        preflight.networks(
            install.runner(module),
            declared.from_variables(record.for_this_node(json.loads(given["networks"]))),
            check=module.check_mode,
            open_firewall=given["open_firewall"],
            prove_start=given["prove_start"],
            early=True,
            strict=not given["image"],
            mtu=given["mtu"],
        )
    return results.finish(module, result, listed_as=None)


def main() -> None:
    arguments = {
        "image": {"type": "bool", "default": False},
        "credentials": {"type": "str", "choices": ["needed", "wanted", "unneeded"], "default": "needed"},
        "networks": {"type": "str"},
        "open_firewall": {"type": "bool", "default": False},
        "prove_start": {"type": "bool", "default": True},
        "mtu": {"type": "int"},
        "ipv6": {"type": "str"},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
