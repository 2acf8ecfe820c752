"""Read this instance's ENIs from EC2 as the agent would, but never keep a person waiting for long."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ... import deadlines
from ...ec2 import calls
from ...ec2.client import Client, Connection
from ...errors import VpcnetError
from ...install import agent_units, systemctl
from ...install.operations import RunCommand
from ...node.session import Session
from ...pool.steps import DescribedEni

_SECONDS = 5.0
_Item = TypeVar("_Item")


class Reader:
    def __init__(self, session: Session, run: RunCommand) -> None:
        self._session = session
        self._run = run

    def enis(self) -> tuple[DescribedEni, ...]:
        instance_id, client = self._session.preview().identity.instance_id, self._client
        found = deadlines.call_within(_SECONDS, lambda: calls.attached_to(client, [instance_id]))
        if not found:
            raise VpcnetError(f"EC2 gave no answer within {_SECONDS:.0f} s" if found is None else "EC2 shows no ENI")
        return found

    def groups(self, ids: Collection[str]) -> dict[str, dict[str, Any]]:
        """Those that exist, with their rules, by id."""
        wanted = {"group-id": sorted(ids)}
        listed = self.ask(lambda client: list(client.pages("DescribeSecurityGroups", "SecurityGroups", wanted)))
        return {each["GroupId"]: each for each in listed}

    def ask(self, question: Callable[[Client], list[_Item]]) -> list[_Item]:
        client = self._client
        found = deadlines.call_within(_SECONDS, lambda: question(client))
        if found is None:
            raise VpcnetError(f"EC2 gave no answer within {_SECONDS:.0f} s")
        return found

    @cached_property
    def _client(self) -> Client:
        """With the agent's proxy and credentials, which a login shell does not have."""
        if self._session.settings().refill == "controller":
            raise VpcnetError("this node does not call EC2, since refill is controller")
        (service,) = systemctl.show(self._run, agent_units.SERVICE)
        with suppress(OSError):
            for entry in Path(f"/proc/{service.pid}/environ").read_bytes().split(b"\0"):
                name, _equals, value = entry.partition(b"=")
                if name.startswith(b"AWS_") or name.lower().endswith(b"_proxy"):
                    os.environb[name] = value
        return Client(Connection().on_node(self._session.settings(), self._session.preview().identity))
