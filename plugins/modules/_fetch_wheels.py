#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _fetch_wheels
short_description: Private to the playbook fetch_wheels
description: Puts the pinned wheels into a folder on the controller. It may change in any release.
author: The vpcnet.cni project (@vpcnet)
"""

EXAMPLES = r"""
- name: Run the playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.fetch_wheels
"""

RETURN = "msg: {description: What was done or what went wrong., returned: always, type: str}"
