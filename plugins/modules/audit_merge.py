#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: audit_merge
short_description: Merge the reports of an audit that ran in slices
version_added: 0.1.0
description:
  - Reads the C(audit.json) of each slice on the controller, and writes the reports of one audit of all their nodes.
  - A node that is in several slices is taken from the latest. Waivers stay as each slice applied them.
  - Each node keeps the time at which it was audited. A subnet that runs low is one finding, however many slices use it.
  - The leases are left out of the merged reports if the variable C(vpcnet_audit_leases) is false.
  - The task does not fail on findings; test RV(passed).
author: The vpcnet.cni project (@vpcnet)
attributes:
  check_mode:
    description: The reports are written in check mode too, as by the audit itself.
    support: full
  diff_mode:
    description: Nothing on a node changes.
    support: none
options:
  src:
    description:
      - Reports, or folders that are searched for C(audit.json) at any depth. The one in O(dest) is passed over there.
      - Unless given, the slices are those that earlier jobs of a workflow published with C(vpcnet_audit_publish).
    type: list
    elements: path
  dest:
    description: The folder for the merged reports.
    type: path
    required: true
  expect:
    description: The number of slices. Any other is an error, so that a lost slice cannot pass for a clean one.
    type: int
  fail_on:
    description: The lowest severity that makes RV(passed) false.
    type: str
    choices: [error, warning, info, never]
    default: warning
seealso:
  - module: vpcnet.cni.node_audit
"""

EXAMPLES = r"""
- name: Merge the two slices under a folder
  vpcnet.cni.audit_merge:
    src: [slices]
    dest: merged
    expect: 2
  run_once: true
  register: merged

- name: Show the summary
  ansible.builtin.debug:
    var: merged.summary
  run_once: true
"""

RETURN = r"""
passed:
  description: Whether no finding that is not waived reaches O(fail_on).
  type: bool
  returned: success
slices:
  description: How many reports were merged.
  type: int
  returned: success
totals:
  description: The C(totals) of the merged C(audit.json).
  type: dict
  returned: success
summary:
  description: The lines of the terminal summary.
  type: list
  elements: str
  returned: success
dest:
  description: The folder of the reports, as an absolute path.
  type: str
  returned: success
"""
