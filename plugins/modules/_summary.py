#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _summary
short_description: Private to the role audit
description: Prints lines on the controller. It may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  lines: {description: What to print., type: list, elements: str, required: true}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.audit
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"
