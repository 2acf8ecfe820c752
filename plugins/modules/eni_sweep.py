#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: eni_sweep
short_description: List, and on request delete, the pool ENIs that one fleet leaked
version_added: 0.1.0
description:
  - An ENI has leaked when its tags say that a pool of O(fleet) created it, it is unattached, and it is older than
    O(min_age). That happens when an instance ends between two calls to EC2.
  - An operator's ENI, another fleet's, one with an Elastic IP and one without a readable C(vpcnet:created-at) are
    never deleted.
  - It needs no node, so run it on the controller. If a delete fails, it goes on with the others and then fails.
author: The vpcnet.cni project (@vpcnet)
requirements:
  - boto3
extends_documentation_fragment:
  - vpcnet.cni.aws
attributes:
  check_mode:
    description: Only reads, and returns what it would delete.
    support: full
  diff_mode:
    description: Shows the leaked ENIs before and after.
    support: full
options:
  fleet:
    description: The fleet, as in the option of M(vpcnet.cni.warm_pool). There are no wildcards.
    type: str
    required: true
  delete:
    description: Whether to delete the leaked ENIs rather than only list them.
    type: bool
    default: false
  min_age:
    description:
      - Seconds since its creation before an ENI counts as leaked.
      - Under 300, deleting gets a warning, as it can take an ENI that a node is about to attach.
    type: int
    default: 600
  vpc_id:
    description: Sweep only this VPC.
    type: str
"""

EXAMPLES = r"""
- name: List what the fleet web has leaked
  vpcnet.cni.eni_sweep:
    fleet: web
  register: sweep

- name: Delete those that are more than an hour old
  vpcnet.cni.eni_sweep:
    fleet: web
    min_age: 3600
    delete: true
"""

RETURN = r"""
leaked:
  description: The ENIs that had leaked, deleted or not.
  returned: success
  type: list
  elements: dict
  contains:
    id: {description: The ENI., type: str, sample: eni-0123456789abcdef0}
    subnet_id: {description: Its subnet., type: str}
    instance_id: {description: The instance that it was created for., type: str}
    age: {description: Seconds since its creation., type: int}
    addresses: {description: How many addresses it holds., type: int}
kept:
  description:
    - The fleet's other unattached pool ENIs, as in RV(leaked), each with a C(reason).
    - That is V(too_young), V(elastic_ip), V(no_timestamp), or V(in_use) for one that was attached meanwhile.
  returned: success
  type: list
  elements: dict
deleted:
  description: The ids of the ENIs that were deleted, or in check mode would be.
  returned: success
  type: list
  elements: str
msg:
  description: A summary.
  returned: always
  type: str
  sample: "leaked ENIs: 2; their addresses: 11; deleted: 0; kept: 1"
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.ec2.client import Client
from ..module_utils._core.eni import sweep
from ..module_utils._glue import aws, results
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    client = Client(aws.connection(module.params), retrying=True)
    return results.finish(module, sweep.sweep(client, module.params, check=module.check_mode), listed_as=None)


def main() -> None:
    arguments = {
        "fleet": {"type": "str", "required": True},
        "delete": {"type": "bool", "default": False},
        "min_age": {"type": "int", "default": 600},
        "vpc_id": {"type": "str"},
        **aws.ARGUMENTS,
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
