#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pool_simulate
short_description: Replay a workload against pool settings
version_added: 0.1.0
description:
  - Replays container starts and ends against the pool's own selection and planner, on a virtual clock, and reports the
    idle addresses, EC2 writes and waits that the settings would cause.
  - It runs on the controller, whatever host the task has, and needs no AWS access. With several hosts, use C(run_once).
  - EC2 grants every request. It takes 1 s to assign or return addresses and 6 s to create and attach an ENI. Each node
    has a settled pool before its first start, and is measured from then until its last start.
  - The pool's options mean what they mean for M(vpcnet.cni.warm_pool). Those that do not size the pool are checked and
    have no effect, so that a node's settings can be passed as they are. With O(refill=controller) the pool is filled
    once, before the first start.
author: The vpcnet.cni project (@vpcnet)
extends_documentation_fragment:
  - vpcnet.cni.pool
attributes:
  check_mode:
    description: Gives the same figures, and does not write O(svg).
    support: full
  diff_mode:
    description: Says whether O(svg) is drawn anew.
    support: full
options:
  trace:
    description:
      - A CSV file with the columns C(node), C(start) and C(end) and one container a row, as C(vpcnet history) prints.
        It is looked for on the controller, as by M(ansible.builtin.copy).
      - Times are seconds or ISO 8601, which is UTC unless it has a zone. An empty C(end) means still running.
      - Other separators, other columns, a byte order mark and repeated headers are accepted.
    type: path
    required: true
  instance_type:
    description: The type of every node, such as V(m5.4xlarge). Required unless O(limits) is given.
    type: str
  limits:
    description: The limits of a type that this release does not know. They take the place of O(instance_type).
    type: dict
    suboptions:
      enis:
        description: The type's maximum of network interfaces.
        type: int
        required: true
      addresses_per_eni:
        description: Its private IPv4 addresses per interface, as AWS lists them, with the interface's own.
        type: int
        required: true
      prefixes:
        description: Whether it can have prefixes, as Nitro and bare metal types can.
        type: bool
        default: true
  pool:
    description:
      - The pool in which the trace's containers start, which is V(default) or one of O(pools). It is required with
        O(pools). C(vpcnet history --pool NAME) prints the trace of one pool.
      - The figures are that pool's. The others keep their places for ENIs and what their targets ask, and run nothing.
      - In O(compare), an option that each pool has for itself is laid over this pool's.
    type: str
    version_added: 0.3.0
  compare:
    description:
      - More settings to replay. Each maps the pool's options, is laid over the task's own, and may have a C(name).
      - V(null) sets one of the task's options back to its default.
    type: list
    elements: dict
  svg:
    description:
      - A file on the controller, in which to draw addresses held against addresses used for each of the settings.
      - A relative path starts at the playbook's directory.
    type: path
seealso:
  - module: vpcnet.cni.warm_pool
"""

EXAMPLES = r"""
- name: Replay a node's history under the auto policy
  vpcnet.cni.pool_simulate:
    trace: history.csv
    instance_type: m5.4xlarge
  register: replay

- name: Hold auto against two fixed policies, and draw all three
  vpcnet.cni.pool_simulate:
    trace: history.csv
    instance_type: m5.4xlarge
    compare:
      - name: aws-node's default
        selection: aws_node
        warm_eni_target: 1
      - warm_ip_target: 5
    svg: pool.svg
  run_once: true
"""

RETURN = r"""
idle_per_node:
  description: Ready addresses, plus the own address of each extra ENI, on one node, averaged over time.
  returned: success
  type: float
  sample: 9.04
calls_per_1000_starts:
  description: EC2 writes. Adding an ENI takes three, removing one two, and assigning or returning addresses one.
  returned: success
  type: float
  sample: 108.6
waited_percent:
  description: The share of starts that found no address ready.
  returned: success
  type: float
  sample: 0.16
mean_wait_seconds:
  description: How long those starts waited for their address, on average. Starts that never got one are left out.
  returned: success
  type: float
  sample: 0.9
longest_wait_seconds:
  description: The longest of those waits.
  returned: success
  type: float
  sample: 3.25
unserved_percent:
  description: The share of starts that never got an address, as on a node that is too small.
  returned: success
  type: float
  sample: 0.0
starts:
  description: The containers in the trace.
  returned: success
  type: int
  sample: 14683
nodes:
  description: The nodes in the trace.
  returned: success
  type: int
  sample: 10
comparison:
  description: The figures of the task's own settings, and then those of each entry of O(compare).
  returned: success
  type: list
  elements: dict
  contains:
    name:
      description: The entry's C(name), or else the options that differ from their defaults.
      type: str
    idle_per_node:
      description: As RV(idle_per_node).
      type: float
    calls_per_1000_starts:
      description: As RV(calls_per_1000_starts).
      type: float
    waited_percent:
      description: As RV(waited_percent).
      type: float
    mean_wait_seconds:
      description: As RV(mean_wait_seconds).
      type: float
    longest_wait_seconds:
      description: As RV(longest_wait_seconds).
      type: float
    unserved_percent:
      description: As RV(unserved_percent).
      type: float
svg:
  description: The path of the drawing.
  returned: when O(svg) is given
  type: str
"""
