#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: eni
short_description: Keep one operator-owned ENI on an instance
version_added: 0.1.0
description:
  - Creates, attaches, changes or deletes one ENI, which it finds by O(name) and instance in its own tags. It never
    touches a pool's ENI or anybody else's, and the pool leaves this one alone.
  - It runs on the instance, or anywhere with O(instance_id). On a node that has a pool it needs root, and the pool's
    capacity follows at once; from elsewhere, at the pool's next read of EC2.
  - An option that is not given leaves its property as it is. The subnet, the primary address and the place of an
    attached ENI cannot change, and asking for others is an error.
  - An ENI that it creates and cannot attach is deleted again. An interrupted task is finished by the next run.
  - It does not configure the link inside the instance.
author: The vpcnet.cni project (@vpcnet)
requirements:
  - boto3, which the role C(vpcnet.cni.runtime) installs on a node
extends_documentation_fragment:
  - vpcnet.cni.aws
attributes:
  check_mode:
    description:
      - Only reads. What EC2 has yet to choose, such as an id or an address, is V(null).
      - On a host that lacks boto3, it only validates the options, and a warning says so.
    support: full
  diff_mode:
    description: Shows the ENI before and as planned, the same with and without check mode.
    support: full
options:
  name:
    description:
      - The ENI's name on this instance, kept in the tag C(vpcnet:name). A new ENI also gets it as its C(Name).
      - If two ENIs have it, the task fails.
    type: str
    required: true
  state:
    description: V(absent) detaches and deletes the ENI, which disassociates any Elastic IP.
    type: str
    choices: [present, absent]
    default: present
  instance_id:
    description: The instance. Unless given, it is the one that the task runs on.
    type: str
  subnet_id:
    description: A subnet in the instance's VPC and zone. Unless given, a new ENI is in that of the primary ENI.
    type: str
  device_index:
    description: The device index. Unless given, it is the lowest that is free.
    type: int
  network_card_index:
    description: The network card. Unless given, it is 0 with O(device_index), and otherwise the first that has room.
    type: int
  private_ip_address:
    description: The primary address. Unless given, EC2 chooses.
    type: str
  secondary_private_ip_addresses:
    description: Secondary addresses that the ENI must have. One that another ENI has is an error, and is not moved.
    type: list
    elements: str
  purge_secondary_private_ip_addresses:
    description: Whether to remove those that O(secondary_private_ip_addresses) does not list.
    type: bool
    default: false
  secondary_private_ip_address_count:
    description:
      - The number of secondary addresses, in place of a list.
      - Lowering it removes the highest ones. An address with an Elastic IP is never removed.
    type: int
  prefix_count:
    description: The number of /28 prefixes. Lowering it removes the highest ones.
    type: int
  ipv6_addresses:
    description: IPv6 addresses that the ENI must have. Its subnet needs an IPv6 CIDR.
    type: list
    version_added: 0.2.0
    elements: str
  purge_ipv6_addresses:
    description: Whether to remove those that O(ipv6_addresses) does not list.
    type: bool
    version_added: 0.2.0
    default: false
  ipv6_address_count:
    description: The number of IPv6 addresses, in place of a list. Lowering it removes the highest ones.
    type: int
    version_added: 0.2.0
  ipv6_prefix_count:
    description: The number of IPv6 /80 prefixes. Lowering it removes the highest ones.
    type: int
    version_added: 0.2.0
  security_groups:
    description: Security group ids. Unless given, a new ENI has those of the primary ENI.
    type: list
    elements: str
  tags:
    description: Up to 42 tags. Keys that begin with C(vpcnet:) or C(aws:) are reserved.
    type: dict
    aliases: [resource_tags]
  purge_tags:
    description: Whether, when O(tags) is given, to remove other tags. C(Name) and the reserved ones stay.
    type: bool
    default: true
  delete_on_termination:
    description: Whether EC2 deletes the ENI with the instance. Unlike the other options, its default always applies.
    type: bool
    default: true
  fleet:
    description: The tag C(vpcnet:fleet). Unless given, a new ENI has that of this node's pool, or V(default).
    type: str
  wait_timeout:
    description: Seconds to wait for EC2, such as for a detachment to end.
    type: int
    default: 120
seealso:
  - module: vpcnet.cni.ip_lease
"""

EXAMPLES = r"""
- name: Give this instance a storage ENI at the lowest free device index
  vpcnet.cni.eni:
    name: storage
    secondary_private_ip_address_count: 2
    tags:
      team: storage

- name: From the controller, give an instance an ENI with a fixed address and a prefix
  vpcnet.cni.eni:
    name: appliance
    instance_id: "{{ instance_id }}"
    device_index: 2
    private_ip_address: 10.0.3.15
    prefix_count: 1
  delegate_to: localhost

- name: Take the storage ENI away
  vpcnet.cni.eni:
    name: storage
    state: absent
"""

RETURN = r"""
interface:
  description: The ENI.
  returned: when O(state=present)
  type: dict
  contains:
    id: {description: Its id., type: str, sample: eni-0123456789abcdef0}
    name: {description: Its name., type: str}
    mac_address: {description: The MAC address of its link., type: str}
    subnet_id: {description: Its subnet., type: str}
    private_ip_address: {description: Its primary address., type: str}
    secondary_private_ip_addresses: {description: Its other addresses in ascending order., type: list, elements: str}
    prefixes: {description: Its prefixes in ascending order., type: list, elements: str}
    ipv6_addresses: {description: Its IPv6 addresses in ascending order., type: list, elements: str}
    ipv6_prefixes: {description: Its IPv6 prefixes in ascending order., type: list, elements: str}
    security_groups: {description: The ids of its security groups., type: list, elements: str}
    instance_id: {description: The instance that it is attached to., type: str}
    network_card_index: {description: Its network card., type: int}
    device_index: {description: Its device index., type: int}
    delete_on_termination: {description: Whether EC2 deletes it with the instance., type: bool}
    tags: {description: Its tags., type: dict}
steps:
  description: What was changed, or in check mode would be, in words.
  returned: success
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.eni import ensure
from ..module_utils._core.eni import request as eni_request
from ..module_utils._core.errors import MissingLibrary
from ..module_utils._glue import aws, results, upgrade
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    given = module.params
    request, connection = eni_request.parse(given), aws.connection(given)
    try:
        done = ensure.ensure(
            request, connection, given["wait_timeout"], lambda: upgrade.first(module), check=module.check_mode
        )
    except MissingLibrary as error:
        if not module.check_mode:
            raise
        return {"changed": request.present, "steps": [], "warnings": [f"the ENI cannot be compared yet: {error}"]}
    return results.finish(module, done, listed_as="steps")


def main() -> None:
    arguments = {
        "name": {"type": "str", "required": True},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "instance_id": {"type": "str"},
        "subnet_id": {"type": "str"},
        "device_index": {"type": "int"},
        "network_card_index": {"type": "int"},
        "private_ip_address": {"type": "str"},
        "secondary_private_ip_addresses": {"type": "list", "elements": "str"},
        "purge_secondary_private_ip_addresses": {"type": "bool", "default": False},
        "secondary_private_ip_address_count": {"type": "int"},
        "prefix_count": {"type": "int"},
        "ipv6_addresses": {"type": "list", "elements": "str"},
        "purge_ipv6_addresses": {"type": "bool", "default": False},
        "ipv6_address_count": {"type": "int"},
        "ipv6_prefix_count": {"type": "int"},
        "security_groups": {"type": "list", "elements": "str"},
        "tags": {"type": "dict", "aliases": ["resource_tags"]},
        "purge_tags": {"type": "bool", "default": True},
        "delete_on_termination": {"type": "bool", "default": True},
        "fleet": {"type": "str"},
        "wait_timeout": {"type": "int", "default": 120},
        **aws.ARGUMENTS,
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
