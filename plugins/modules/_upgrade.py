#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _upgrade
short_description: Private to the role runtime and to the modules that write on a node
description: Puts this release of the code in the place of an earlier one. It may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  core: {description: The digest of the core., type: str}
  libraries: {description: The digest of the libraries., type: str}
  client: {description: The source of the CNI plugin., type: str}
  core_archive: {description: "The core's archive on the node. Without it, only ask for one if it is due.", type: path}
  libraries_archive: {description: "The libraries' archive on the node, unless those installed stay.", type: path}
"""

EXAMPLES = r"""
- name: Run a playbook that uses this module
  ansible.builtin.import_playbook: vpcnet.cni.site
"""

RETURN = "msg: {description: What went wrong., returned: failure, type: str}"

from functools import partial
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.changes import Change, RunResult
from ..module_utils._core.install import releases
from ..module_utils._core.install.upgrade import due
from ..module_utils._core.install.upgrade import run as upgrading
from ..module_utils._glue import install, results, upgrade
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    given = module.params
    if not given["core_archive"]:
        return results.finish(module, RunResult(upgrade.first(module)))
    install.require_root()
    wanted = releases.Release(given["core"], given["libraries"], releases.interpreter())
    libraries = Path(given["libraries_archive"]) if given["libraries_archive"] else None
    if libraries is None:
        wanted = upgrading.with_installed_libraries(wanted)
    core = Path(given["core_archive"])
    change = Change(
        due.IN_WORDS, partial(upgrading.upgrade, install.runner(module), wanted, core, libraries, given["client"])
    )
    return results.finish(module, RunResult([change], afterwards=releases.prune))


def main() -> None:
    arguments = {
        "core": {"type": "str"},
        "libraries": {"type": "str"},
        "client": {"type": "str", "no_log": True},  # it is no secret, but would fill a page of the journal
        "core_archive": {"type": "path"},
        "libraries_archive": {"type": "path"},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
