#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ip_lease
short_description: Give a named owner an address from the node's pool, or take it back
version_added: 0.1.0
description:
  - Leases an address to something that is not a container, such as a VM or a service. The lease outlasts reboots.
  - The owner gets an address of each family in the pool's C(ip_families), and keeps those until it is released.
  - Asking again gives the same address. If nothing is ready, the module refills the pool first.
  - An address that is asked for again, or by O(address), is first looked up in EC2. If EC2 has taken it away, it is
    assigned again or the task fails. Where the node cannot read EC2, the metadata service must list the address.
author: The vpcnet.cni project (@vpcnet)
requirements:
  - A pool on the node, and root.
extends_documentation_fragment:
  - vpcnet.cni.aws
attributes:
  check_mode:
    description: Predicts the change, and the address if one is ready. It makes no call to EC2.
    support: full
  diff_mode:
    description: Shows the lease, without an address that EC2 had yet to choose.
    support: full
options:
  name:
    description: The owner, unique on the node.
    type: str
    required: true
    aliases: [owner]
  address:
    description:
      - This address rather than any. If the pool does not hold it, it is assigned to an ENI in its subnet.
      - An IPv6 address must be in one of the pool's /80s. With both families, the pool chooses the other address.
      - An address that somebody else holds is never taken.
    type: str
  pool:
    description:
      - The pool that the address is from, which is V(default) unless given. It is one of C(vpcnet_pools).
      - An owner that has an address of another pool must be released first.
    type: str
    version_added: 0.3.0
  interface:
    description:
      - The node's link that leads to the owner, such as a tap or a veth. The address is routed there, and the link
        answers as the gateway 169.254.1.1, so the owner needs the address as a /32 and an on-link default route.
      - For IPv6 the gateway is C(fe80::1), and the address a /128.
      - With V(lo) the address is put on the node itself.
    type: str
  state:
    description: V(absent) releases the address, which then cools.
    type: str
    choices: [present, absent]
    default: present
  wait_timeout:
    description: Seconds to wait for an address that can come, for EC2, and for whoever else is working on the pool.
    type: int
    default: 60
"""

EXAMPLES = r"""
- name: Give a service on the node an address of its own
  vpcnet.cni.ip_lease:
    name: resolver
    interface: lo
  register: resolver

- name: Take it back
  vpcnet.cni.ip_lease:
    name: resolver
    state: absent
"""

RETURN = r"""
address:
  description: The main leased address.
  returned: with O(state=present), unless in check mode nothing is ready
  type: str
  sample: 10.0.1.17
addresses:
  description: The leased address of each family, the main one first.
  returned: as RV(address)
  type: list
  elements: str
pool:
  description: The pool that the address is from.
  returned: as RV(address)
  type: str
  sample: default
lease:
  description: The lease, as an entry of RV(vpcnet.cni.pool_info#module:leases).
  returned: as RV(address)
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.node import named_leases
from ..module_utils._core.node.session import Session
from ..module_utils._glue import aws, results, upgrade
from ..module_utils._glue.boundary import Result, run

ARGUMENTS = {
    "name": {"type": "str", "required": True, "aliases": ["owner"]},
    "address": {"type": "str"},
    "pool": {"type": "str"},
    "interface": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "wait_timeout": {"type": "int", "default": 60},
    **aws.ARGUMENTS,
}


def work(module: AnsibleModule) -> Result:
    given = module.params
    wanted = named_leases.request(given["name"], given["address"], given["interface"], given["pool"])
    upgrading = upgrade.first(module)
    if given["state"] == "absent":
        done = named_leases.release(Session(), wanted.owner, given["wait_timeout"], check=module.check_mode)
    else:
        connection = aws.connection(given)
        done = named_leases.grant(Session(), wanted, connection, given["wait_timeout"], check=module.check_mode)
    done.changes[:0] = upgrading
    return results.finish(module, done, listed_as=None)


def main() -> None:
    run(AnsibleModule(ARGUMENTS, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
