#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _selftest
short_description: Private to the playbook selftest
description: Takes a node through the pool's EC2 calls. Use the playbook; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  settings: {description: The pool's options as JSON., type: str, required: true}
  agent_environment: {description: The agent's environment variables as JSON., type: str}
  timeout: {description: Seconds that each wait may take., type: int, required: true}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.selftest
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

import json
import os
import re

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.errors import InvalidInput
from ..module_utils._core.pool import settings
from ..module_utils._core.selftest import run as selftest
from ..module_utils._glue import install, libraries
from ..module_utils._glue.boundary import Result, run

_SECRET_NAME = re.compile("KEY|SECRET|TOKEN|PASSWORD", re.I)
_SHORTEST_SECRET = 8  # hiding a value such as 1 would make nonsense of the report


def work(module: AnsibleModule) -> Result:
    if module.check_mode:  # Ansible itself would skip the task, and the play would seem to have passed
        raise InvalidInput("the self-test makes real calls to EC2, so it has no check mode: run it without --check")
    install.require_root()
    given = module.params
    os.environ.update(json.loads(given["agent_environment"] or "{}"))
    secrets = [
        value for name, value in os.environ.items() if len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name)
    ]
    pool = settings.parse(json.loads(given["settings"]))
    return {"changed": False, "report": selftest.run(pool, given["timeout"], libraries.lent(), secrets)}


def main() -> None:
    arguments = {
        "settings": {"type": "str", "required": True},
        "agent_environment": {"type": "str", "no_log": True},
        "timeout": {"type": "int", "required": True},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
