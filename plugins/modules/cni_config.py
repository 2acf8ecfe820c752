#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cni_config
short_description: Validate and install a CNI conflist
version_added: 0.1.0
description:
  - Installs the conflist of the vpcnet network, built from O(name), O(pool), O(tuning) and O(chained_plugins), or
    any other conflist, given as O(config) or O(src).
  - The vpcnet network takes chosen addresses, and publishes ports unless a chained plugin has that capability.
  - Checks it against a JSON Schema of our plugins and the common upstream ones. Other plugins pass.
  - Another network's file of the same name is kept beside it as C(FILENAME.vpcnet-saved), and comes back with
    O(state=absent).
  - Refuses a conflist whose sysctls the node's allowlist would deny.
  - Tries the conflist's tuning on the node's kernel, in a throwaway network namespace, and refuses what no container
    could be given. Check mode does so too.
  - A plugin that is missing, does not speak the conflist's CNI version or fails its trial is an error if the conflist
    replaces another or would become the node's first. Otherwise it is a warning.
  - A conflist that is built from O(chained_plugins) gets the newest CNI version that all its plugins speak.
  - Warns when another file in the directory would win, and when a network uses upstream's C(tuning) and that binary is
    too old to read the node's allowlist.
author: The vpcnet.cni project (@vpcnet)
requirements:
  - jsonschema and google-re2, which the role C(vpcnet.cni.runtime) installs
attributes:
  check_mode:
    description: Predicts the changes. On a node that lacks a library, a warning names the check that was skipped.
    support: full
  diff_mode:
    description: Shows each file before and after.
    support: full
options:
  name:
    description: The network's name. It is V(vpcnet) unless given.
    type: str
  pool:
    description:
      - The pool that the network's containers get their addresses from. The node must have it.
      - Unless it is given, that is the pool of the workload's namespace, or else V(default).
      - A network on a named pool needs O(filename), unless it is the network V(vpcnet) itself.
    type: str
    version_added: 0.3.0
  tuning:
    description:
      - Settings for each container, applied by the C(vpcnet) plugin within its ADD.
      - The keys are C(sysctl), C(mac), C(mtu), C(promisc), C(allmulti) and C(txqlen), as in M(vpcnet.cni.tuning).
    type: dict
  chained_plugins:
    description: The plugins that run after C(vpcnet), each as a conflist holds it.
    type: list
    elements: dict
  config:
    description: A whole conflist, as a dictionary or as JSON text.
    type: raw
  src:
    description: A file that holds a whole conflist. It is looked for on the controller, as by M(ansible.builtin.copy).
    type: path
  remote_src:
    description: Whether O(src) is on the node.
    type: bool
    default: false
  allowlist:
    description:
      - The node's sysctl allowlist, as a list or a file's text. The two files change in an order that never leaves
        them at odds.
      - An entry such as V(net.core.somaxconn) allows just that key. Any other entry is an RE2 pattern.
        An empty list allows no sysctl.
      - The allowlist that was there before comes back when this option is left out again, and with O(state=absent),
        unless somebody has changed the file since or another network needs it.
    type: raw
  filename:
    description: The file's name. It is C(10-NAME.conflist) unless given, where C(NAME) is the network's.
    type: str
  conf_dir:
    description: The directory where the container runtime looks for networks.
    type: path
    default: /etc/cni/net.d
  bin_dir:
    description: The directory where the container runtime looks for plugins.
    type: path
    default: /opt/cni/bin
  state:
    description:
      - V(staged) installs the file under a name that starts with C(zz-). New containers stay with the network that
        sorts first, and a runtime that asks for this one by name still finds it.
      - V(staged) and V(absent) put back the files that O(take_over) moved.
    type: str
    choices: [present, staged, absent]
    default: present
  take_over:
    description:
      - With O(state=present), move aside the files that sort before this one or use its network's name.
      - They stay in the directory, under a suffix that no runtime reads.
    type: bool
    default: false
seealso:
  - module: vpcnet.cni.tuning_allowlist
"""

EXAMPLES = r"""
- name: Install the vpcnet network, with a longer listen queue and limits on bandwidth
  vpcnet.cni.cni_config:
    tuning:
      sysctl:
        net.core.somaxconn: 4096
    chained_plugins:
      - type: bandwidth
        capabilities: {bandwidth: true}
    allowlist:
      - net.core.somaxconn

- name: Install another network, tuned by vpcnet-tuning
  vpcnet.cni.cni_config:
    filename: 50-builds.conflist
    config:
      cniVersion: 1.0.0
      name: builds
      plugins:
        - type: bridge
          bridge: builds0
          ipam: {type: host-local, subnet: 192.168.77.0/24}
        - type: vpcnet-tuning
          mtu: 1400

- name: Take that network away again
  vpcnet.cni.cni_config:
    filename: 50-builds.conflist
    state: absent
"""

RETURN = r"""
path:
  description: Where the conflist is, or was.
  returned: success
  type: str
  sample: /etc/cni/net.d/10-vpcnet.conflist
config:
  description: The conflist as installed.
  returned: unless O(state=absent)
  type: dict
  sample: {cniVersion: 1.0.0, cniVersions: [1.0.0, 1.1.0], name: vpcnet, plugins: [{type: vpcnet}]}
rivals:
  description: The files that a runtime would use in place of this one.
  returned: success
  type: list
  elements: str
  sample: [/etc/cni/net.d/10-aws.conflist]
moved:
  description: The former paths of the files that a take-over has moved aside, in this run or an earlier one.
  returned: success
  type: list
  elements: str
  sample: [/etc/cni/net.d/10-aws.conflist]
changes:
  description: What was done, in order and in words.
  returned: success
  type: list
  elements: str
  sample: [write /etc/cni/net.d/10-vpcnet.conflist]
"""

from contextlib import suppress
from functools import partial
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.changes import RunResult
from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.files import read_text
from ..module_utils._core.install.cni import desired_config, refusal, registry
from ..module_utils._core.install.cni import plan as cni_plan
from ..module_utils._core.node import pool_choice
from ..module_utils._core.node.session import Session
from ..module_utils._glue import install, results, upgrade
from ..module_utils._glue.boundary import Result, run

ARGUMENTS: dict[str, dict[str, Any]] = {
    "name": {"type": "str"},
    "pool": {"type": "str"},
    "tuning": {"type": "dict"},
    "chained_plugins": {"type": "list", "elements": "dict"},
    "config": {"type": "raw"},
    "src": {"type": "path"},
    "remote_src": {"type": "bool", "default": False},
    "allowlist": {"type": "raw"},
    "filename": {"type": "str"},
    "conf_dir": {"type": "path", "default": desired_config.CONF_DIR},
    "bin_dir": {"type": "path", "default": desired_config.BIN_DIR},
    "state": {"type": "str", "choices": ["present", "staged", "absent"], "default": "present"},
    "take_over": {"type": "bool", "default": False},
}


def _has_namespaces() -> bool:
    with suppress(VpcnetError):  # a node need not have a pool for this module
        return pool_choice.has_namespaces(Session().settings())
    return False


def work(module: AnsibleModule) -> Result:
    given = module.params
    if given["src"]:
        given = {**given, "config": read_text(given["src"])}
    network = desired_config.from_options(given, by_namespace=_has_namespaces())
    if not given["filename"]:
        refusal.refuse_pool_as_default(network)
    upgrading = upgrade.first(module)
    plan = cni_plan.plan(install.runner(module), network, check=module.check_mode)
    warnings = refusal.refuse_if_unusable(install.runner(module), network, plan, check=module.check_mode)
    warnings += refusal.refuse_unknown_pool(network, check=module.check_mode)
    values: dict[str, Any] = {
        "path": str(network.path),
        "rivals": [str(path) for path in plan.shadowing],
        "moved": [str(path) for path in plan.moved],
    }
    adopted = []
    if network.state != "absent":
        values["config"] = plan.conflist.document
        adopted.append(network.path)
    changes = upgrading + registry.kept_true(plan.changes, adopted)
    record = partial(cni_plan.record, network)
    return results.finish(module, RunResult(changes, [*plan.warnings, *warnings], values, afterwards=record))


def main() -> None:
    exclusive = [("config", "src", part) for part in ("name", "pool", "tuning", "chained_plugins")]
    run(AnsibleModule(ARGUMENTS, mutually_exclusive=exclusive, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
