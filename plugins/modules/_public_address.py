#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _public_address
short_description: Private to the playbook site
description: Warns a node that a second ENI would cost its public address. It may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  settings: {description: "The pool's settings, as JSON.", type: str}
  drained: {description: Whether the node is to be drained., type: bool, default: false}
extends_documentation_fragment: [vpcnet.cni.aws]
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.site
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.ec2 import metadata, public_address
from ..module_utils._core.ec2.client import Client
from ..module_utils._core.pool import settings
from ..module_utils._glue import aws
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    given, identity = module.params, metadata.identify()
    pool = settings.parse(json.loads(given["settings"]))
    client = Client(aws.connection(given).on_node(pool, identity))
    risks = public_address.warnings(
        client, identity.instance_id, identity.instance_type, pool, drained=given["drained"]
    )
    return {"changed": False, "risks": risks}


def main() -> None:
    arguments = {"settings": {"type": "str"}, "drained": {"type": "bool", "default": False}, **aws.ARGUMENTS}
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
