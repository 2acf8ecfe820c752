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
  cni_conf_dir: {description: The folder of CNI configurations., type: path}
  network_name: {description: The name of our network., type: str}
  alone: {description: Whether another cluster network is an error., type: bool, default: true}
"""

EXAMPLES = ""

RETURN = ""

import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.ec2 import metadata
from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.install import credentials, systemctl
from ..module_utils._core.install.cni import desired_config, directory
from ..module_utils._core.node import aws_node
from ..module_utils._glue import install
from ..module_utils._glue.boundary import Result, run

_NO_CREDENTIALS = (
    "this node has no AWS credentials, so its agent cannot refill the pool: attach an instance profile, "
    "or set vpcnet_refill to controller"
)


def work(module: AnsibleModule) -> Result:
    install.require_root()
    given = module.params
    if given["alone"] and (others := directory.cluster_networks(desired_config.from_variables(given))):
        raise VpcnetError(
            f"another cluster network is configured in {', '.join(map(str, others))}: set vpcnet_cni_state to staged "
            "to install beside it, or vpcnet_take_over to true to replace it for new containers"
        )
    if given["image"]:
        return {"changed": False}
    identity = metadata.identify()
    if not systemctl.is_running():
        raise VpcnetError("systemd is not running on this host, and the agent needs it: use a system that has it")
    aws_node.refuse_if_running()
    lacking = given["credentials"] != "unneeded" and not (
        credentials.are_configured(os.environ) or metadata.has_instance_profile()
    )
    if lacking and given["credentials"] == "needed":
        raise VpcnetError(_NO_CREDENTIALS)
    facts = {name: getattr(identity, name) for name in ("instance_id", "instance_type", "account", "region", "zone")}
    facts["public_address"] = metadata.public_address()
    return {"changed": False, **facts, "warnings": [_NO_CREDENTIALS] if lacking else []}


def main() -> None:
    arguments = {
        "image": {"type": "bool", "default": False},
        "credentials": {"type": "str", "choices": ["needed", "wanted", "unneeded"], "default": "needed"},
        "cni_conf_dir": {"type": "path"},
        "network_name": {"type": "str"},
        "alone": {"type": "bool", "default": True},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
