#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tuning
short_description: Set network sysctls and link attributes, on the host or in a namespace
version_added: 0.1.0
description:
  - Validates everything first, reads each value back, and rolls back if any step fails.
  - Remembers what each setting was before this module first changed it, so that O(state=absent) can restore it.
  - Sysctls must pass the node's allowlist, if it has one.
  - The changes last until a reboot. The role C(vpcnet.cni.tuning) keeps a host's settings across reboots.
author: The vpcnet.cni project (@vpcnet)
requirements:
  - google-re2 on a node that has an allowlist; the role C(vpcnet.cni.runtime) installs it
attributes:
  check_mode:
    description: Predicts the changes. Only a real run shows whether the kernel takes a value.
    support: full
  diff_mode:
    description: Shows each setting before and after.
    support: full
options:
  interface:
    description: The link whose attributes are set, and whose name replaces C(IFNAME) in the keys of O(sysctl).
    type: str
    aliases: [ifname]
  netns:
    description:
      - A network namespace, by its name in C(ip netns) or by a path such as C(/proc/1234/ns/net).
      - Unless given, the host's.
    type: str
  sysctl:
    description:
      - Keys under C(net), with dots or slashes, and their values.
      - Write C(IFNAME) for O(interface). It is the only way to name an interface whose name has a dot.
      - A value is a string, a whole number, a boolean (V(1) or V(0)), or a list of fields.
    type: dict
  mac:
    description:
      - The link's MAC address, as a string. Quote it, since YAML reads one of digits alone as a number.
      - It is refused on an ENI.
    type: raw
  mtu:
    description: The link's MTU. It is refused on a pool ENI, whose MTU M(vpcnet.cni.warm_pool) sets.
    type: int
  promisc:
    description: Whether the link is promiscuous. Left alone unless given.
    type: bool
  allmulti:
    description: Whether the link takes all multicast traffic. Left alone unless given.
    type: bool
  txqlen:
    description: The length of the link's transmit queue.
    type: int
    aliases: [txQLen]
  state:
    description:
      - V(absent) restores the originals of the settings that the task names.
      - If it names none, V(absent) restores all that was set with O(interface), or with no O(interface) all that was
        set in the namespace.
    type: str
    choices: [present, absent]
    default: present
seealso:
  - module: vpcnet.cni.tuning_allowlist
"""

EXAMPLES = r"""
- name: Widen the host's range of local ports
  vpcnet.cni.tuning:
    sysctl:
      net.ipv4.ip_local_port_range: 20000 61000

- name: Make a namespace to tune
  ansible.builtin.command:
    cmd: ip netns add blue
    creates: /run/netns/blue

- name: Tune a link in that namespace
  vpcnet.cni.tuning:
    netns: blue
    interface: lo
    mtu: 1400
    txqlen: 2000
    sysctl:
      net.ipv4.conf.IFNAME.arp_notify: true

- name: Put back all that was changed there
  vpcnet.cni.tuning:
    netns: blue
    state: absent
"""

RETURN = r"""
changes:
  description: The settings that were changed, in words.
  returned: success
  type: list
  elements: str
  sample: ["set mtu of lo from '65536' to '1400'"]
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.changes import RunResult
from ..module_utils._core.node.session import Session
from ..module_utils._core.tuning import options
from ..module_utils._core.tuning.apply import task
from ..module_utils._glue import results
from ..module_utils._glue.boundary import Result, run

ARGUMENTS: dict[str, dict[str, Any]] = {
    "interface": {"type": "str", "aliases": ["ifname"]},
    "netns": {"type": "str"},
    "sysctl": {"type": "dict"},
    "mac": {"type": "raw"},
    "mtu": {"type": "int"},
    "promisc": {"type": "bool"},
    "allmulti": {"type": "bool"},
    "txqlen": {"type": "int", "aliases": ["txQLen"]},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


def work(module: AnsibleModule) -> Result:
    given = module.params
    ifname = given["interface"] or ""
    wanted = options.parse({name: given[name] for name in options.NAMES}, ifname, "the task")
    if given["state"] == "present":
        differences = task.apply(wanted, ifname, given["netns"], Session(), check=module.check_mode)
    else:
        differences = task.restore(wanted, ifname, given["netns"], check=module.check_mode)
    return results.finish(module, RunResult([difference.as_change() for difference in differences]))


def main() -> None:
    run(AnsibleModule(ARGUMENTS, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
