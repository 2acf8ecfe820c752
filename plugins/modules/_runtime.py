#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _runtime
short_description: Private to the role runtime
description: Installs the core, its libraries and its entry points. Use the role; this module may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  step:
    description: Whether to install the code and its libraries, or the programs that start it.
    type: str
    choices: [code, entry_points]
    required: true
  cni_bin_dir: {description: The folder of CNI plugins., type: path}
  client: {description: The source of the CNI plugin., type: str}
  core: {description: The digest of the core., type: str}
  libraries: {description: The digest of the libraries., type: str}
  core_archive: {description: The core's archive on the node., type: path}
  libraries_archive: {description: The libraries' archive on the node., type: path}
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
from ..module_utils._core.install import entry_points, ownership, releases
from ..module_utils._glue import install, results
from ..module_utils._glue.boundary import Result, run


def work(module: AnsibleModule) -> Result:
    install.require_root()
    given = module.params
    if given["step"] == "code":
        return _install_code(module)
    changes, programs = entry_points.plan(releases.interpreter(), given["client"], Path(given["cni_bin_dir"]))
    result = results.finish(module, RunResult(changes))
    if not module.check_mode:
        ownership.adopt(*programs)
    return result


def _install_code(module: AnsibleModule) -> Result:
    """Called without archives, it only tells the action plugin which ones to send."""
    given = module.params
    wanted = releases.Release(given["core"], given["libraries"], releases.interpreter())
    core, libraries = given["core_archive"], given["libraries_archive"]
    done = RunResult()
    if needs := releases.needs(wanted):
        summary = f"install the {' and the '.join(needs)} in {releases.RELEASES}"
        if not core:
            values = {"needs": needs, **install.platform()}
            return results.finish(module, RunResult([Change(summary)], values=values))
        unpack = partial(releases.install, wanted, Path(core), libraries and Path(libraries))
        done.changes.append(Change(summary, unpack))
    result = results.finish(module, done)
    if not module.check_mode:
        releases.prune()
    return result


def main() -> None:
    arguments = {
        "step": {"type": "str", "choices": ["code", "entry_points"], "required": True},
        "cni_bin_dir": {"type": "path"},
        "client": {"type": "str", "no_log": True},  # it is no secret, but would fill a page of the journal
        "core": {"type": "str"},
        "libraries": {"type": "str"},
        "core_archive": {"type": "path"},
        "libraries_archive": {"type": "path"},
    }
    run(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
