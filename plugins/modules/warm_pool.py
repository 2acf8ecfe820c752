#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: warm_pool
short_description: Store a node's pool settings and bring its pool to them
version_added: 0.1.0
description:
  - Stores the settings that the node's agent follows, then calls EC2 and repairs the kernel until the pool is settled.
  - The options are the whole of the settings, so one that is left out goes back to its default.
  - It reports a change for what it changed itself, never for the agent's work.
  - O(region), O(profile) and O(endpoint_url) are stored for the agent, unless O(refill=controller). Keys never are.
author: The vpcnet.cni project (@vpcnet)
requirements:
  - The role vpcnet.cni.runtime, and root.
extends_documentation_fragment:
  - vpcnet.cni.aws
  - vpcnet.cni.pool
attributes:
  check_mode:
    description: Reads EC2 and predicts the run. It cannot prove write permissions, or that a subnet has a free /28.
    support: full
  diff_mode:
    description: Shows the settings, the drain and what each ENI holds.
    support: full
options:
  state:
    description:
      - V(drained) returns all that is not leased. Leases stay, and their addresses go back as they are released and
        cool. Other options then only add to the stored settings.
      - V(present) ends a drain. Without any other pool option it keeps the stored settings.
      - Left out, a drained node stays drained.
    type: str
    choices: [present, drained]
  reconcile:
    description: With V(false), only store the settings, with no call to EC2 or the metadata service, as for an image.
    type: bool
    default: true
  wait_timeout:
    description: Seconds to wait for the pool to settle, for EC2, and for whoever else is working on the pool.
    type: int
    default: 180
  instance_id:
    description:
      - With O(refill=controller), the only instance that the controller acts on for this host.
      - The default is the inventory's variable C(instance_id) or C(ec2_instance_id).
    type: str
  _rehearse:
    description: Private to the playbook site.
    type: bool
  _prove:
    description: Private to the playbook site.
    type: dict
  _exchange:
    description: Private to the action plugin.
    type: str
"""

EXAMPLES = r"""
- name: Keep five addresses ready, and hold at least ten
  vpcnet.cni.warm_pool:
    warm_ip_target: 5
    minimum_ip_target: 10

- name: Keep one whole prefix free
  vpcnet.cni.warm_pool:
    mode: prefix
    warm_prefix_target: 1

- name: Return everything that is idle
  vpcnet.cni.warm_pool:
    state: drained

- name: End the drain, and size the pool from demand
  vpcnet.cni.warm_pool:
    state: present
    policy: auto
"""

RETURN = r"""
steps:
  description: What was changed, or in check mode would be, in words.
  returned: success
  type: list
  elements: str
  sample: [store the settings, assign 3 addresses to eni-0123456789abcdef0]
pool:
  description: What M(vpcnet.cni.pool_info) returns. In check mode it is the pool as it is now, not as it would be.
  returned: unless O(reconcile=false), or in check mode on a node without the runtime
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.install import agent_units
from ..module_utils._core.node import configure
from ..module_utils._core.node.session import Session
from ..module_utils._core.pool import settings
from ..module_utils._glue import aws, pool, results, upgrade
from ..module_utils._glue.boundary import Result, run

ARGUMENTS = pool.WARM_POOL


def work(module: AnsibleModule) -> Result:
    given, check = module.params, module.check_mode
    session, connection = Session(), aws.connection(given)
    wanted = configure.parse_request(session, {name: given[name] for name in settings.OPTIONS}, given["state"])
    if given["_rehearse"]:
        rehearsed = configure.rehearse(session, wanted, connection, given["wait_timeout"], given["_exchange"])
        return results.finish(module, rehearsed, listed_as="steps")
    upgrading = upgrade.first(module)
    if given["reconcile"]:
        done = configure.reconcile(session, wanted, connection, given["wait_timeout"], given["_exchange"], check=check)
    else:
        done = configure.store_only(session, wanted, check=check)
    if not given["_exchange"]:
        done.changes[:0] = upgrading
    if "_exchange" not in done.values:
        done.changes += agent_units.drop_former_metrics(wanted.settings.metrics_textfile)
    result = results.finish(module, done, listed_as="steps")
    if given["_prove"] and not result["changed"] and "_exchange" not in result:
        from ..module_utils._glue import proof  # most runs do without all that it imports

        result.update(proof.in_advance(module, given["_prove"]))
    return result


def main() -> None:
    run(AnsibleModule(ARGUMENTS, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
