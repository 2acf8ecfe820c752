"""Which instance a host is, for calls that the controller makes on its behalf. The node has no say in it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ansible.template import Templar

from ..module_utils._core.ec2.client import Connection
from ..module_utils._core.errors import InvalidInput
from ..module_utils._glue import aws


@dataclass(frozen=True)
class Inventory:
    variables: Mapping[str, Any]
    templar: Templar

    def get(self, name: str) -> Any:
        """Never a fact, which the node could choose."""
        is_fact = name in self.variables.get("ansible_facts", {})
        return None if is_fact else self.templar.template(self.variables.get(name))

    def instance_id(self, params: Mapping[str, Any], needed_by: str = "refill: controller") -> str:
        found = params.get("instance_id") or self.get("instance_id") or self.get("ec2_instance_id")
        if not found:
            raise InvalidInput(f"{needed_by} needs this host's instance id: set instance_id in the inventory")
        return str(found)

    def connection(self, params: Mapping[str, Any]) -> Connection:
        given, placement = aws.connection(params), self.get("placement")
        return replace(
            given, region=given.region or (placement.get("region") if isinstance(placement, Mapping) else None)
        )
