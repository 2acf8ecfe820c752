#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _runtime
short_description: Private to the role runtime
description: Installs the core, its libraries and its entry points. Use the role; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  cni_bin_dir: {description: The folder of CNI plugins., type: path, required: true}
  core: {description: The digest of the core., type: str, required: true}
  libraries: {description: The digest of the libraries., type: str, required: true}
  client: {description: The source of the CNI client., type: str, required: true}
  core_archive: {description: The core's archive on the node., type: path}
  libraries_archive: {description: The libraries' archive on the node., type: path}
"""

EXAMPLES = ""

RETURN = ""

import importlib.util
import os
import sys
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.install import releases
from ..module_utils._core.install.changes import Change
from ..module_utils._glue import install
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    given = module.params
    wanted = releases.Release(given["core"], given["libraries"], releases.interpreter())
    needs = releases.needs(wanted)
    plan = releases.entry_points(wanted.python, given["client"], Path(given["cni_bin_dir"]))
    if needs:
        core, libraries = given["core_archive"], given["libraries_archive"]
        summary = f"install the {' and the '.join(needs)} in {releases.RELEASES}"
        plan.insert(0, Change(summary, lambda: releases.install(wanted, Path(core), libraries and Path(libraries))))
    node = {"python": "{}.{}".format(*sys.version_info), "cpu": os.uname().machine}
    facts = {"needs": needs, "magic": importlib.util.MAGIC_NUMBER.hex(), **node}
    if needs and module.check_mode:
        return {**install.carry_out(module, plan), **facts}
    if needs and not given["core_archive"]:
        return facts
    result = install.carry_out(module, plan)
    if not module.check_mode:
        releases.prune()
    return result


def main() -> None:
    arguments = {
        "cni_bin_dir": {"type": "path", "required": True},
        "core": {"type": "str", "required": True},
        "libraries": {"type": "str", "required": True},
        "client": {"type": "str", "required": True, "no_log": True},  # no secret, but a page in the journal
        "core_archive": {"type": "path"},
        "libraries_archive": {"type": "path"},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
