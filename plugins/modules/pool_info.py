#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pool_info
short_description: Read a node's ENIs, blocks, leases and counts
version_added: 0.1.0
description:
  - Reads the node's store, and makes no call to EC2. C(vpcnet status --json) prints the same.
author: The vpcnet.cni project (@vpcnet)
requirements:
  - Root.
attributes:
  check_mode:
    description: It changes nothing in either mode. In check mode it is skipped on a node that has no pool yet.
    support: full
  diff_mode:
    description: There is nothing to show.
    support: N/A
    details: The module only reads.
options: {}
"""

EXAMPLES = r"""
- name: Read the pool
  vpcnet.cni.pool_info:
  register: pool

- name: Say how full the node is
  ansible.builtin.debug:
    msg: "{{ pool.counts.leased }} of {{ pool.counts.capacity }} addresses are leased"
"""

RETURN = r"""
instance_id: {description: The node's instance., returned: success, type: str}
instance_type: {description: Its type., returned: success, type: str}
mode: {description: "The default pool's mode, V(secondary), V(prefix) or V(auto).", returned: success, type: str}
ip_families: {description: The families that a new lease gets., returned: success, type: list, elements: str}
policy: {description: "The default pool's policy, V(auto) or V(fixed).", returned: success, type: str}
aim: {description: "What the default pool is aiming at and why, in words.", returned: success, type: str}
drained: {description: Whether the node is drained., returned: success, type: bool}
counts:
  description: The addresses of all pools together, by state. The two addresses of a dual-stack container count as one.
  returned: success
  type: dict
  contains:
    leased: {description: In use., type: int}
    cooling: {description: Released less than a cooldown ago., type: int}
    ready: {description: Can be handed out at once., type: int}
    in_flight: {description: "Asked for, being returned, or waiting for a read of EC2 to confirm them.", type: int}
    capacity:
      description:
        - The most that the instance type, the settings and other people's ENIs leave.
        - An ENI place that several pools could take counts once, for the first that can use it.
      type: int
pools:
  description: Each pool by its name, with V(default) first. The fields below are those of one pool.
  returned: success
  type: dict
  contains:
    removed: {description: "Whether it is no longer declared, and only its ENIs remain.", type: bool}
    crowded_out:
      description: Whether a start in it would be refused, since it has no ENI and other pools hold every place.
      type: bool
    mode: {description: "V(secondary), V(prefix) or V(auto).", type: str}
    policy: {description: V(auto) or V(fixed)., type: str}
    targets: {description: "The targets that are set, by name.", type: dict}
    aim: {description: "What it is aiming at and why, in words.", type: str}
    counts:
      description:
        - As RV(counts), for this pool alone.
        - Its capacity is what it can reach if no other pool grows, so the pools' capacities do not add up.
      type: dict
    security_groups: {description: The groups of its new containers., type: list, elements: str}
    subnets: {description: The ids of the subnets that its new ENIs may be in., type: list, elements: str}
    namespaces: {description: The namespaces whose workloads get it., type: list, elements: str}
    enis: {description: The ids of its ENIs., type: list, elements: str}
    problems: {description: Those of RV(problems) that concern this pool alone., type: list, elements: str}
enis:
  description: The instance's ENIs, lowest device first.
  returned: success
  type: list
  elements: dict
  contains:
    id: {description: Its id., type: str}
    role: {description: "V(primary), V(pool), or V(foreign) for one that the pool leaves alone.", type: str}
    pool: {description: Its pool. It is null for a foreign ENI., type: str}
    state: {description: "V(attached), V(unattached) or V(detaching).", type: str}
    network_card: {description: "Its network card, if it is attached.", type: int}
    device: {description: "Its device index, if it is attached.", type: int}
    mac: {description: Its MAC address., type: str}
    address: {description: "Its own address, which is never leased.", type: str}
    subnet_id: {description: Its subnet., type: str}
    blocks: {description: How many of the pool's IPv4 blocks it holds., type: int}
    leased: {description: Its leased addresses., type: int}
    cooling: {description: Its cooling addresses., type: int}
    ready: {description: Its ready addresses., type: int}
    foreign_blocks: {description: Addresses and prefixes on it that are not the pool's., type: list, elements: str}
blocks:
  description: The secondary IPv4 addresses and prefixes that the pool holds.
  returned: success
  type: list
  elements: dict
  contains:
    cidr: {description: A /32 or a /28., type: str}
    pool: {description: Its pool., type: str}
    eni: {description: Its ENI., type: str}
    network_card: {description: That ENI's network card., type: int}
    device: {description: That ENI's device index., type: int}
    leased: {description: Its leased addresses., type: int}
    cooling: {description: Its cooling addresses., type: int}
    ready: {description: Its ready addresses., type: int}
ipv6_prefixes:
  description: The /80s that the pool holds.
  returned: success
  type: list
  elements: dict
  contains:
    cidr: {description: The prefix., type: str}
    pool: {description: Its pool., type: str}
    eni: {description: Its ENI., type: str}
    network_card: {description: That ENI's network card., type: int}
    device: {description: That ENI's device index., type: int}
    leased: {description: Its leased addresses., type: int}
    cooling: {description: Its cooling addresses., type: int}
    serving: {description: Whether new leases can have an address of it., type: bool}
leases:
  description: The addresses in use.
  returned: success
  type: list
  elements: dict
  contains:
    owner: {description: "C(network/container id/interface), or a name from M(vpcnet.cni.ip_lease).", type: str}
    address: {description: The main address., type: str}
    addresses: {description: "Its address of each family, the main one first.", type: list, elements: str}
    eni: {description: Its ENI., type: str}
    network_card: {description: That ENI's network card., type: int}
    device: {description: That ENI's device index., type: int}
    kind: {description: V(container) or V(named)., type: str}
    pool: {description: Its pool., type: str}
    network: {description: A container's network., type: str}
    container_id: {description: "A container's id. Until Docker has told it, the id of its endpoint.", type: str}
    ifname: {description: "The interface inside a container. Under Docker it is V(eth*).", type: str}
    pod: {description: "The name of the pod, container or job, as far as the runtime gave it.", type: str}
    interface: {description: The node's link that the address is routed to., type: str}
    since: {description: "When it was leased, in RFC 3339 form.", type: str}
    lost: {description: Whether EC2 no longer assigns one of its addresses to this node., type: bool}
ports:
  description: The containers' published ports, with an entry for each family that a port leads to.
  returned: success
  type: list
  elements: dict
  contains:
    protocol: {description: "V(tcp), V(udp) or V(sctp).", type: str}
    host_address: {description: The node's address that the port is bound to. It is null for all of them., type: str}
    host_port: {description: The node's port., type: int}
    address: {description: The container's address., type: str}
    container_port: {description: The container's port., type: int}
cooling:
  description: Released addresses that cannot be used yet.
  returned: success
  type: list
  elements: dict
  contains:
    address: {description: The address., type: str}
    pool: {description: Its pool., type: str}
    until: {description: "When it is ready again, in RFC 3339 form.", type: str}
kept:
  description: Addresses that a container has chosen and none uses now. Only one that chooses them again gets them.
  returned: success
  type: list
  elements: dict
  contains:
    address: {description: The address., type: str}
    pool: {description: Its pool., type: str}
    until: {description: "When the node forgets the choice, in RFC 3339 form.", type: str}
reserved:
  description:
    - The entries of C(vpcnet_reserved_addresses), and where each address stands on this node.
    - A reserved address counts as leased while it is leased, and is otherwise in none of RV(counts).
  returned: success
  type: list
  elements: dict
  contains:
    address: {description: The address., type: str}
    state:
      description:
        - V(here) if EC2 assigns it to this node, V(away) if it does not, and V(moving) on its way in or out.
        - V(lost) if it was taken while it was leased here, and V(in_prefix) if a prefix of this node covers it.
      type: str
    declared: {description: It is false for one whose entry has been removed and that has yet to go back., type: bool}
    owner: {description: "The entry's owner, or null.", type: str}
    pool: {description: The entry's pool., type: str}
    allow_reassignment: {description: Whether a start may take it from another node., type: bool}
    elastic_ip: {description: "The allocation id of the entry's Elastic IP, or null.", type: str}
    elastic_ip_associated: {description: "Whether that is on the address, on this node.", type: bool}
    eni: {description: "Its ENI, unless it is away or lost.", type: str}
    leased_to: {description: "The name of the container or named lease that has it here, or null.", type: str}
    taken_by: {description: "Who has a lost address, in words, once EC2 has told.", type: str}
in_flight:
  description: The addresses in flight, but for those that EC2 has yet to choose.
  returned: success
  type: list
  elements: str
problems:
  description:
    - Failing EC2 calls, shortages and lost addresses of all pools, each with its remedy.
    - On a node with named pools, one that concerns a single pool begins with that pool's name.
  returned: success
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.node import status
from ..module_utils._core.node.session import Session
from ..module_utils._glue.boundary import Result, run

ARGUMENTS: dict[str, dict[str, object]] = {}


def work(module: AnsibleModule) -> Result:
    if module.check_mode and not Session().has_pool:
        return {"changed": False, "skipped": True, "msg": "This node has no pool yet, and check mode makes none."}
    return {"changed": False, **status.read()}


def main() -> None:
    run(AnsibleModule(ARGUMENTS, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
