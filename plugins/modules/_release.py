#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _release
short_description: Private to the role runtime
description: Unpacks a release of the code, and makes it the current one. It may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  core: {description: The digest of the core., type: str, required: true}
  libraries: {description: The digest of the libraries., type: str, required: true}
  core_archive: {description: The core's archive on the node., type: path, required: true}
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
from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.install import releases
from ..module_utils._glue import install, results
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    """This is no part of the module _step, since a node without a release would have to compile all of that."""
    install.require_root()
    given = module.params
    wanted = releases.Release(given["core"], given["libraries"], releases.interpreter())
    libraries = Path(given["libraries_archive"]) if given["libraries_archive"] else None
    if libraries is None and "libraries" in releases.needs(wanted):
        raise VpcnetError("the node's libraries have changed since they were checked: run the play again")
    unpack = partial(releases.install, wanted, Path(given["core_archive"]), libraries)
    change = Change(releases.installation_in_words(["core", "libraries"] if libraries else ["core"]), unpack)
    return results.finish(module, RunResult([change], afterwards=releases.prune))


def main() -> None:
    arguments = {
        "core": {"type": "str", "required": True},
        "libraries": {"type": "str", "required": True},
        "core_archive": {"type": "path", "required": True},
        "libraries_archive": {"type": "path"},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
