#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: subnet_capacity_info
short_description: Free addresses, free /28s and consumers of subnets, and how many more nodes fit
version_added: 0.1.0
description:
  - Maps each IPv4 subnet from its ENIs and CIDR reservations, since a count of free addresses does not say whether
    a prefix can be had.
  - With O(nodes), the pool's own planner fills one new node after another until the subnets run out.
  - It only reads, and needs no node, so run it on the controller.
author: The vpcnet.cni project (@vpcnet)
requirements:
  - boto3
extends_documentation_fragment:
  - vpcnet.cni.aws
attributes:
  check_mode:
    description: It changes nothing in any mode.
    support: full
options:
  subnet_ids:
    description: The subnets. With neither this nor O(filters), all those of the region.
    type: list
    elements: str
    aliases: [subnet_id]
  filters:
    description: Filters of EC2's C(DescribeSubnets), such as C(vpc-id) or C(tag:Name), each with a value or a list.
    type: dict
  include_map:
    description: Whether to return the state of every /28.
    type: bool
    default: false
  nodes:
    description: More nodes, to be launched into the chosen subnets in turn.
    type: dict
    suboptions:
      instance_type:
        description: Their type.
        type: str
        required: true
      count:
        description: How many must fit.
        type: int
        default: 1
      containers:
        description: The containers that each will run in its default pool, which keeps its warm addresses on top.
        type: int
        default: 0
      pool_containers:
        description:
          - The same for each named pool in the C(pools) of O(nodes.settings), by its name.
          - A named pool with neither containers nor a target takes no address.
        type: dict
        version_added: 0.3.0
      settings:
        description:
          - Their pool settings, named as the options of M(vpcnet.cni.warm_pool).
          - The subnets that each pool's C(subnets) names count too. Falling back to single addresses does not.
        type: dict
"""

EXAMPLES = r"""
- name: See where the addresses of a VPC went
  vpcnet.cni.subnet_capacity_info:
    filters:
      vpc-id: "{{ vpc_id }}"
  register: capacity

- name: Stop unless 40 more nodes with 25 containers each fit
  vpcnet.cni.subnet_capacity_info:
    subnet_ids: ["{{ subnet_id }}"]
    nodes:
      count: 40
      instance_type: m5.large
      containers: 25
      settings:
        mode: prefix
        warm_prefix_target: 1
  register: capacity
  failed_when: not capacity.fit.fits
"""

RETURN = r"""
subnets:
  description: The chosen subnets, by id.
  returned: success
  type: list
  elements: dict
  contains:
    id: {description: The subnet., type: str, sample: subnet-0123456789abcdef0}
    cidr: {description: Its IPv4 block., type: str}
    vpc_id: {description: Its VPC., type: str}
    availability_zone: {description: Its zone., type: str}
    tags: {description: Its tags., type: dict}
    free_addresses: {description: Single addresses that EC2 can hand out. None in a CIDR reservation counts., type: int}
    free_prefixes: {description: Whole free /28s. Those in a prefix reservation count., type: int}
    unexplained_addresses:
      description:
        - Addresses that EC2 counts as used but that are on no ENI which this account sees, as in a shared subnet.
        - While there are any, RV(subnets[].free_prefixes) is an upper bound.
      type: int
    reservations: {description: Each CIDR reservation with its C(cidr) and C(type)., type: list, elements: dict}
    consumers:
      description: Who holds the addresses, the largest first.
      type: list
      elements: dict
      contains:
        kind:
          description:
            - V(pool), V(operator), V(aws_node), V(instance), V(service) or V(other).
            - A pool's addresses on a primary ENI count under V(instance), because EC2 cannot tell them apart.
          type: str
        name: {description: "The fleet, cluster or AWS service, if there is one.", type: str}
        enis: {description: Its ENIs., type: int}
        unattached_enis: {description: Those of them that are attached to nothing., type: int}
        addresses: {description: Its addresses with those of its prefixes., type: int}
        prefixes: {description: Its prefixes., type: int}
    map:
      description:
        - Each /28 with its C(cidr), the number of addresses C(used), and a C(state).
        - That is V(free), V(partly_used) (has single addresses), V(prefix) or V(reserved).
      returned: when O(include_map=true)
      type: list
      elements: dict
fit:
  description: The answer to O(nodes).
  returned: when O(nodes) is given
  type: dict
  contains:
    fits: {description: Whether O(nodes.count) nodes fit and each can run the containers of all its pools., type: bool}
    max_nodes: {description: How many nodes can reach their targets., type: int}
    max_nodes_worst_case:
      description: The same if each new ENI's own address breaks a free /28. It differs only with prefixes.
      type: int
    max_nodes_by_subnet: {description: RV(fit.max_nodes) by the subnet of the primary ENI., type: dict}
    per_node:
      description:
        - One node's C(enis), C(addresses) (all counted) and C(prefixes), and its default pool's C(capacity).
        - C(pools) has the same four for each pool, by its name.
      type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.capacity import assess
from ..module_utils._core.ec2.client import Client
from ..module_utils._glue import aws
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    client = Client(aws.connection(module.params), retrying=True)
    return {"changed": False, **assess.assess(client, module.params)}


def main() -> None:
    nodes = {
        "instance_type": {"type": "str", "required": True},
        "count": {"type": "int", "default": 1},
        "containers": {"type": "int", "default": 0},
        "pool_containers": {"type": "dict"},
        "settings": {"type": "dict"},
    }
    arguments = {
        "subnet_ids": {"type": "list", "elements": "str", "aliases": ["subnet_id"]},
        "filters": {"type": "dict"},
        "include_map": {"type": "bool", "default": False},
        "nodes": {"type": "dict", "options": nodes},
        **aws.ARGUMENTS,
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
