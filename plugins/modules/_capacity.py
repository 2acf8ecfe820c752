#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _capacity
short_description: Private to the playbook site
description: Warns when the targets of the play's hosts cannot fit. It never fails, and may change in any release.
author: The vpcnet.cni project (@vpcnet)
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.site
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"
