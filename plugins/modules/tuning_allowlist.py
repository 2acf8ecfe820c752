#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tuning_allowlist
short_description: Validate and install the sysctl allowlist
version_added: 0.1.0
description:
  - Writes C(/etc/cni/tuning/allowlist.conf), which limits the sysctls that the C(vpcnet) and C(vpcnet-tuning) plugins,
    upstream's C(tuning) and M(vpcnet.cni.tuning) may set. With no file all are allowed; with an empty one, none.
  - Every pattern is checked with RE2 first. One that is not anchored gets a warning, and so does an installed conflist
    whose sysctls the list denies.
  - Comments, blank lines, a byte order mark and CRLF are dropped, and no header is written, because the plugins read
    every line as a pattern.
author: The vpcnet.cni project (@vpcnet)
requirements:
  - google-re2, which the role C(vpcnet.cni.runtime) installs
attributes:
  check_mode:
    description: Predicts the change. On a node that lacks google-re2, a warning says that patterns were not checked.
    support: full
  diff_mode:
    description: Shows the file before and after.
    support: full
options:
  patterns:
    description:
      - RE2 patterns, as a list or as text with one on each line. An empty list allows no sysctl.
      - They are tried against each key as it is written, so C(IFNAME) and C(eth0) do not match each other.
    type: raw
  src:
    description: A file of patterns. It is looked for on the controller, as by M(ansible.builtin.copy).
    type: path
  remote_src:
    description: Whether O(src) is on the node.
    type: bool
    default: false
  sysctls:
    description: Plain keys to allow, besides any patterns. Each is escaped and anchored.
    type: list
    elements: str
  conf_dir:
    description: The directory whose conflists are held against the new list.
    type: path
    default: /etc/cni/net.d
  state:
    description: V(absent) deletes the file, which allows every sysctl.
    type: str
    choices: [present, absent]
    default: present
seealso:
  - module: vpcnet.cni.cni_config
"""

EXAMPLES = r"""
- name: Allow two sysctls, and the ARP settings of a container's own interface
  vpcnet.cni.tuning_allowlist:
    sysctls:
      - net.core.somaxconn
      - net.ipv4.ip_local_port_range
    patterns:
      - '^net\.ipv4\.conf\.IFNAME\.arp_[a-z]+$'

- name: Allow no sysctl
  vpcnet.cni.tuning_allowlist:
    patterns: []

- name: Allow every sysctl
  vpcnet.cni.tuning_allowlist:
    state: absent
"""

RETURN = r"""
path:
  description: Where the allowlist is, or was.
  returned: success
  type: str
  sample: /etc/cni/tuning/allowlist.conf
patterns:
  description: The lines of the file.
  returned: when O(state=present)
  type: list
  elements: str
  sample: ['^net\.core\.somaxconn$']
changes:
  description: What was done, in words.
  returned: success
  type: list
  elements: str
  sample: [write /etc/cni/tuning/allowlist.conf]
"""

from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core import paths
from ..module_utils._core.changes import RunResult
from ..module_utils._core.files import read_text
from ..module_utils._core.install.cni import allowlist as allowlist_plan
from ..module_utils._core.install.cni.desired_config import CONF_DIR
from ..module_utils._core.tuning import allowlist
from ..module_utils._glue import results
from ..module_utils._glue.boundary import Result, run

ARGUMENTS: dict[str, dict[str, Any]] = {
    "patterns": {"type": "raw"},
    "src": {"type": "path"},
    "remote_src": {"type": "bool", "default": False},
    "sysctls": {"type": "list", "elements": "str"},
    "conf_dir": {"type": "path", "default": CONF_DIR},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


def work(module: AnsibleModule) -> Result:
    given = module.params
    if given["state"] == "absent":
        return results.finish(module, RunResult(allowlist_plan.removal(), values={"path": str(paths.ALLOWLIST)}))
    patterns = read_text(given["src"], allowlist.DECODING_ERRORS) if given["src"] else given["patterns"]
    wanted = allowlist.as_written(patterns, given["sysctls"], "the allowlist")
    plan, warnings = allowlist_plan.plan(wanted, Path(given["conf_dir"]), check=module.check_mode)
    found = {"path": str(paths.ALLOWLIST), "patterns": list(wanted.patterns)}
    return results.finish(module, RunResult(plan, warnings, found))


def main() -> None:
    run(AnsibleModule(ARGUMENTS, mutually_exclusive=[("patterns", "src")], supports_check_mode=True), work)


if __name__ == "__main__":
    main()
