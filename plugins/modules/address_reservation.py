#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: address_reservation
short_description: Keep an IPv4 address out of EC2's automatic assignment, or pick a free one and do so
version_added: 0.3.0
description:
  - Makes an explicit CIDR reservation of one address, which EC2 then gives only to those who ask for it by name.
    So nobody gets a container's reserved address by chance while that container is not running.
  - Without O(address), it picks a free one and keeps O(name) in the reservation's tag C(vpcnet:name), so that each
    later run returns the same address. It picks in a /28 that can never be a prefix, or else in the fullest one.
  - It refuses what cannot follow a container. That is an ENI's own address, one inside an assigned prefix or a prefix
    reservation, the subnet's first four and last, and IPv6.
  - A secondary address that is in use can be reserved, and stays where it is. If an explicit reservation of somebody
    else's covers the address already, nothing changes.
  - After it has made a reservation, it watches the subnet for about three seconds. If EC2 has just given the picked
    address away, or another play has reserved one under the same name, it withdraws its own and looks again.
  - It needs no node, so run it on the controller, with the policy C(docs/iam/address-reservation.json).
author: The vpcnet.cni project (@vpcnet)
requirements:
  - boto3
extends_documentation_fragment:
  - vpcnet.cni.aws
attributes:
  check_mode:
    description: Only reads. It returns the address that a real run would pick if the subnet stayed as it is.
    support: full
  diff_mode:
    description: Shows the reservation before and after.
    support: full
options:
  subnet_id:
    description: The subnet. The address can move only among ENIs of this subnet, and so stays in one zone.
    type: str
    required: true
  address:
    description: The IPv4 address. Give this, O(name) or both.
    type: str
  name:
    description:
      - What the address is for, in up to 255 characters. Capitals count, and each subnet has its own names.
      - With O(address), the task fails if the name has another address or the address another name.
    type: str
  state:
    description:
      - V(absent) deletes only a reservation of one address that has this module's tag C(vpcnet:owner=operator).
        Any other stays, with a warning.
      - An address that is in use stays with its holder, and the task warns that anybody may get it afterwards.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = r"""
- name: Pick an address for the database, and get the same one in every later run
  vpcnet.cni.address_reservation:
    subnet_id: "{{ subnet_id }}"
    name: orders-db
  register: database

- name: Reserve the address that a partner's firewall knows
  vpcnet.cni.address_reservation:
    subnet_id: "{{ subnet_id }}"
    address: 10.0.3.200

- name: Give the database's address back
  vpcnet.cni.address_reservation:
    subnet_id: "{{ subnet_id }}"
    name: orders-db
    state: absent
"""

RETURN = r"""
address:
  description: The address. It is null if O(state=absent) finds none under O(name).
  returned: success
  type: str
  sample: 10.0.15.247
subnet_id:
  description: Its subnet.
  returned: success
  type: str
availability_zone:
  description: The zone whose nodes can have it. It is null if O(state=absent) finds no such subnet.
  returned: success
  type: str
reservation:
  description: The explicit reservation that covers the address after the task, or null.
  returned: success
  type: dict
  contains:
    id: {description: Its id. It is null if check mode only predicts it., type: str, sample: scr-0123456789abcdef0}
    cidr: {description: What it covers., type: str, sample: 10.0.15.247/32}
    name: {description: Its name or null., type: str}
    managed: {description: Whether this module made it and would delete it., type: bool}
holder:
  description: Who has the address now, or null.
  returned: success
  type: dict
  contains:
    eni_id: {description: The ENI., type: str}
    instance_id: {description: The instance that the ENI is attached to or null., type: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.ec2.client import Client
from ..module_utils._core.reservation import ensure
from ..module_utils._glue import aws, results
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    client = Client(aws.connection(module.params), retrying=True)
    return results.finish(module, ensure.ensure(client, module.params, check=module.check_mode), listed_as=None)


def main() -> None:
    arguments = {
        "subnet_id": {"type": "str", "required": True},
        "address": {"type": "str"},
        "name": {"type": "str"},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        **aws.ARGUMENTS,
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
