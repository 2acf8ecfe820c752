# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Once a play, on the controller: warn if the subnets cannot meet the targets of all its hosts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._core.capacity import rollout_check
from ..module_utils._core.ec2.client import Client, Connection, Ec2Error
from ..module_utils._core.errors import MissingLibrary, VpcnetError
from ..module_utils._core.pool import settings
from ..module_utils._core.pool.calls import failures
from ..module_utils._glue import aws
from ..plugin_utils._variables import PREFIX

_NAMES = sorted({*settings.OPTIONS, *aws.ARGUMENTS, "state"})


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables = task_vars or {}
        if any("__vpcnet_capacity" in variables["hostvars"][host] for host in variables["ansible_play_hosts_all"]):
            return {"changed": False, "msg": "The first batch has done this."}
        shortfalls, notes = [], set()
        for (connection, _account), members in self._fleet(variables).items():
            try:
                shortfalls += rollout_check.shortfalls(Client(connection), members)
            except VpcnetError as error:
                notes.add(f"Subnet capacity was not checked on the controller: {_cause(error)}.")
        for shortfall in shortfalls:
            Display().warning(shortfall)
        for note in sorted(notes):
            Display().display(note, stderr=True)
        return {"changed": False, "shortfalls": shortfalls, "notes": sorted(notes)}

    def _fleet(self, variables: Mapping[str, Any]) -> dict[tuple[Connection, str], list[rollout_check.Member]]:
        """By account and region. A host whose variables are wrong is left to its preflight."""
        fleet: dict[tuple[Connection, str], list[rollout_check.Member]] = {}
        of_play = self._play_variables(variables)
        for host in variables["ansible_play_hosts"]:
            own = variables["hostvars"][host]
            facts = own.get("__vpcnet_preflight") or {}
            if "instance_id" not in facts:
                continue
            try:
                given = {name: own.get(PREFIX + name) for name in _NAMES} | of_play
                pool = settings.picked_from(given)
                connection = aws.connection(given)
            except (VpcnetError, AnsibleError):
                continue
            if given["state"] != "drained":
                key = (connection.by_default_in(facts["region"]), facts["account"])
                member = rollout_check.Member(host, facts["instance_id"], facts["instance_type"], pool)
                fleet.setdefault(key, []).append(member)
        return fleet

    def _play_variables(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """hostvars lacks those given with import_playbook. They are what this host has beyond its own."""
        own = variables["hostvars"][variables["inventory_hostname"]]
        found = {}
        for name in _NAMES:
            if PREFIX + name in variables:
                value = self._templar.template(variables[PREFIX + name])
                try:
                    is_own = own.get(PREFIX + name) == value
                except AnsibleError:
                    is_own = False
                if not is_own:
                    found[name] = value
        return found


def _cause(error: VpcnetError) -> str:
    if isinstance(error, MissingLibrary):
        return "it has no boto3"
    if isinstance(error, Ec2Error) and error.code == failures.NO_CREDENTIALS:
        return "it has no AWS credentials"
    return str(error)
