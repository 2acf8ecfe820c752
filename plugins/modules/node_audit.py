#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_audit
short_description: Find where one node differs from what is declared, and change nothing
version_added: 0.1.0
description:
  - Compares the host's C(vpcnet_) variables, EC2, the store, the live containers and the kernel. What a running start,
    stop or refill explains is looked at again, and is no finding.
  - On a node that runs aws-node and has nothing of ours, it reports idle addresses, pinned ENIs, and how many addresses
    our pool would hold for the same pods.
  - EC2 is read from the controller, so the AWS options are the controller's and the node needs no credentials.
    O(region) counts only where the instance names none.
  - A setting that is not given as an option is the host's variable of that name, such as C(vpcnet_mtu) for O(mtu).
  - For a fleet, use the role or the playbook C(vpcnet.cni.audit), which read EC2 in batches and write reports.
author: The vpcnet.cni project (@vpcnet)
requirements:
  - root on the node
  - boto3 on the controller, unless O(ec2=false)
attributes:
  check_mode:
    description: The result is the same with and without it.
    support: full
  diff_mode:
    description: Nothing changes. Each finding says what was wanted and found.
    support: none
extends_documentation_fragment:
  - vpcnet.cni.aws
  - vpcnet.cni.pool
options:
  state:
    description: Whether the node should be drained. Unless given, either is right.
    type: str
    choices: [present, drained]
  network_name: {description: As C(vpcnet_network_name) of the role cni., type: str}
  container_tuning: {description: As C(vpcnet_container_tuning) of the role cni., type: dict}
  chained_plugins: {description: As C(vpcnet_chained_plugins) of the role cni., type: list, elements: dict}
  tuning_allowlist: {description: As C(vpcnet_tuning_allowlist) of the role cni., type: raw}
  networks: {description: As C(vpcnet_networks) of the role cni., type: list, elements: dict, version_added: 0.2.0}
  cni_conf_dir: {description: As C(vpcnet_cni_conf_dir) of the role cni., type: path}
  cni_bin_dir: {description: As C(vpcnet_cni_bin_dir) of the role cni., type: path}
  cni_state: {description: As C(vpcnet_cni_state) of the role cni., type: str, choices: [active, staged]}
  runtimes:
    description: As C(vpcnet_runtimes) of the role cni.
    type: list
    version_added: 0.2.0
    elements: str
    choices: [podman, docker, nomad]
  host_tuning: {description: As C(vpcnet_host_tuning) of the role tuning., type: dict}
  waivers:
    description: Findings to accept until a date, in place of the host's C(vpcnet_audit_waivers) and in the same form.
    type: list
    elements: dict
  fail_on:
    description: The lowest severity that fails the task.
    type: str
    choices: [error, warning, info, never]
    default: never
  ec2:
    description: With V(false) EC2 is not read, and a lost address is found only once the node's agent has noticed it.
    type: bool
    default: true
  role_arn:
    description: An IAM role that the controller assumes to read EC2.
    type: str
seealso:
  - module: vpcnet.cni.pool_info
  - module: vpcnet.cni.audit_merge
"""

EXAMPLES = r"""
- name: Hold the node against the inventory
  vpcnet.cni.node_audit:
  become: true
  register: audit

- name: Show what is more than advice
  ansible.builtin.debug:
    msg: "{{ audit.findings | rejectattr('severity', 'eq', 'info') }}"

- name: Hold the node against other settings, and fail only on errors
  vpcnet.cni.node_audit:
    warm_ip_target: 5
    mtu: 1500
    waivers:
      - {rule: conflist_shadowed, until: 2027-03-31, reason: The migration ends in March.}
    fail_on: error
  become: true
"""

RETURN = r"""
findings:
  description: The worst first.
  type: list
  elements: dict
  returned: unless the node could not be read
  contains:
    rule: {description: The kind of finding., type: str, sample: route_missing}
    severity: {description: "V(error), V(warning) or V(info).", type: str}
    category: {description: "V(drift); V(coverage), for what could not be seen; or V(advice).", type: str}
    node: {description: The host's name in the inventory., type: str}
    subject: {description: "The setting, file, link, ENI or address. Empty for the node as a whole.", type: str}
    pool: {description: The pool that it concerns. It is null for the node as a whole., type: str}
    title: {description: The rule in words., type: str}
    wanted: {description: What should be there., type: str}
    found: {description: What is there., type: str}
    remedy: {description: What to do., type: str}
    fingerprint: {description: "The same in every run for the same node, rule and subject.", type: str}
    account: {description: The node's AWS account., type: str}
    region: {description: The node's region., type: str}
    instance_id: {description: The node's instance., type: str}
    waived: {description: Whether a waiver is in force., type: bool}
    waiver: {description: "C(until) and C(reason) of the waiver that names it, even one that has ended.", type: dict}
node:
  description: The node's entry in C(audit.json).
  type: dict
  returned: unless the node could not be read
  contains:
    name: {description: The host's name in the inventory., type: str}
    status: {description: "V(audited), or V(in_transition) while the instance starts or ends.", type: str}
    cni: {description: "V(vpcnet), V(aws-node) or null.", type: str}
    instance_id: {description: The instance., type: str}
    instance_type: {description: Its type., type: str}
    account: {description: Its AWS account., type: str}
    region: {description: Its region., type: str}
    zone: {description: Its availability zone., type: str}
    leased: {description: Addresses in use., type: int}
    cooling: {description: Addresses that were released lately., type: int}
    ready: {description: Addresses that could be handed out., type: int}
    in_flight: {description: Addresses on their way from or to EC2., type: int}
    capacity: {description: The most addresses that the node can hold., type: int}
    projected: {description: "Under aws-node, the addresses that our pool would hold for the same pods.", type: int}
    enis:
      description: Each with C(id), C(role), C(network_card), C(device), C(subnet_id), C(leased), C(cooling), C(ready).
      type: list
      elements: dict
    mode: {description: "V(secondary), V(prefix), V(auto) or null.", type: str}
    audited_at: {description: "When the node was read, in UTC by the controller's clock.", type: str}
    subnet_threshold: {description: The host's C(vpcnet_audit_subnet_threshold)., type: int}
    leases_left_out: {description: Whether the host's C(vpcnet_audit_leases) is false., type: bool}
    leases:
      description:
        - Each with C(address), C(name), C(kind), C(container_id), C(eni), C(since) and C(lost).
        - Null if they are left out or could not be read.
      type: list
      elements: dict
"""
