#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _host_tuning
short_description: Private to the role tuning
description: Applies and stores the host's tuning. Use the role; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  settings: {description: All of the host's tuning. What it lacks is undone., type: dict}
"""

EXAMPLES = ""

RETURN = ""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.install import tuning_units
from ..module_utils._core.tuning import host
from ..module_utils._core.tuning.apply import host_tuning
from ..module_utils._glue import install, tuning
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    wanted = host.parse(module.params["settings"])
    # The kernel goes first, so that nothing it refuses is stored for the next boot.
    kernel = tuning.result(host_tuning.converge(wanted, check=module.check_mode), diff=module._diff)
    files = install.carry_out(module, tuning_units.plan(wanted))
    if files["changed"]:
        host_tuning.converge(wanted, check=module.check_mode)  # The agent may just have used the old settings.
    lists = {key: kernel.get(key, []) + files.get(key, []) for key in ("changes", "diff")}
    return {"changed": kernel["changed"] or files["changed"], **lists}


def main() -> None:
    run(AnsibleModule({"settings": {"type": "dict"}}, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
