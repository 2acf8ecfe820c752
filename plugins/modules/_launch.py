#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _launch
short_description: Private to the collection's actions
description: Runs another module of the collection from the code on the node. It may change in any release.
author: The vpcnet.cni project (@vpcnet)
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.site
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._glue import launcher, play_context


def main() -> None:
    lacks = launcher.launch()
    module = AnsibleModule({}, supports_check_mode=True)
    module.exit_json(changed=False, **{play_context.LACKS: lacks})


if __name__ == "__main__":
    main()
