# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ansible takes a play that matches no host for a success. No task can object, since --limit may leave it no host."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import context
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager
from ansible.plugins.lookup import LookupBase

from ..module_utils._core.errors import InvalidInput
from ..plugin_utils import _misspellings

DOCUMENTATION = r"""
name: _hosts
short_description: Private to the collection's playbooks
description: Returns a pattern of hosts, and fails if a play would run on none. It may change in any release.
author: The vpcnet.cni project (@vpcnet)
options:
  _terms: {description: The pattern., required: true}
"""

_PLAYBOOKS = Path(__file__).resolve().parents[2] / "playbooks"
_RUN_NOTHING = ("syntax", "listhosts", "listtasks", "listtags")


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **options: Any) -> list[Any]:
        (pattern,) = terms
        if not any(context.CLIARGS.get(option) for option in _RUN_NOTHING):
            try:
                _misspellings.refuse_names(variables)
            except InvalidInput as error:
                raise AnsibleError(str(error)) from None
            self._refuse_no_host(pattern, variables)
        return [pattern]

    def _refuse_no_host(self, pattern: Any, variables: Mapping[str, Any]) -> None:
        inventory = InventoryManager(self._loader, parse=False)
        for group, hosts in variables["groups"].items():
            inventory.add_group(group)
            for host in hosts:
                inventory.add_host(host, group=group)
        if not (pattern and inventory.get_hosts(pattern)):
            raise AnsibleError(
                f"No host matches '{pattern}': give an inventory that has the group vpcnet (-i), "
                "or name other hosts with -e vpcnet_hosts=PATTERN."
            )
        limit = variables.get("ansible_limit")
        inventory.subset(limit)
        inventory.clear_pattern_cache()
        if not inventory.get_hosts(pattern) and _is_all_that_runs():
            remedy = "name one of its hosts there"
            if pattern == "localhost":
                remedy = "this playbook runs on the controller, so leave --limit out"
            raise AnsibleError(f"No host matches '{pattern}' within --limit {limit}: {remedy}.")


def _is_all_that_runs() -> bool:
    """Where a user's playbook imports ours, the limit may be meant for its other plays."""
    named = context.CLIARGS.get("args") or ()
    return all(name.startswith("vpcnet.cni.") or Path(name).resolve().parent == _PLAYBOOKS for name in named)
