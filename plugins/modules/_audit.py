#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _audit
short_description: Private to the role audit and the module node_audit
description: The node's part of an audit. It changes nothing, and may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  declared: {description: "The settings and digests, as JSON. The task names a step in its place.", type: str}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.audit
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.audit import records
from ..module_utils._core.audit.collect import on_node
from ..module_utils._core.audit.collect.installation import Digests
from ..module_utils._core.aws_node import record
from ..module_utils._glue import install
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    given = json.loads(module.params["declared"])
    observation = on_node.audit(
        install.runner(module), on_node.declare(record.for_this_node(given["settings"])), Digests(**given["digests"])
    )
    return {"changed": False, "observation": records.pack(observation)}


def main() -> None:
    run(AnsibleModule({"declared": {"type": "str"}}, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
