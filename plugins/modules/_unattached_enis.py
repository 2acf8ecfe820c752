#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _unattached_enis
short_description: Private to the removal tasks of the role pool
description:
  - Deletes the unattached ENIs that this node's pool made.
  - Use the playbook remove; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
extends_documentation_fragment: [vpcnet.cni.aws]
options:
  refill: {description: Who calls EC2. The stored settings say so unless it is given., type: str, choices: [controller]}
  instance_id: {description: The instance that the controller calls EC2 for., type: str}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.remove
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.ec2 import metadata
from ..module_utils._core.ec2.client import Client
from ..module_utils._core.errors import MissingLibrary
from ..module_utils._core.install import lost_store
from ..module_utils._core.node.session import Session
from ..module_utils._core.pool.settings import Settings
from ..module_utils._glue import aws, results
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    settings, identity = Session().stored_settings() or Settings(), metadata.identify()
    if settings.refill == "controller":
        return {"changed": False, "_for_controller": True}
    client = Client(aws.connection(module.params).on_node(settings, identity), retrying=True)
    try:
        return results.finish(module, lost_store.unattached_enis(client, identity.instance_id))
    except MissingLibrary as error:
        if not module.check_mode:
            raise
        return {"changed": False, "warnings": [f"unattached ENIs were not looked for, since {error}"]}


def main() -> None:
    arguments = {**aws.ARGUMENTS, "refill": {"type": "str", "choices": ["controller"]}, "instance_id": {"type": "str"}}
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
