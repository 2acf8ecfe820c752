"""Prove that the agent itself can call EC2. One that has done so already is not asked again."""

from __future__ import annotations

import time
from dataclasses import replace

from .. import retry
from ..agent import ec2_contact
from ..ec2.client import Connection
from ..errors import VpcnetError
from ..install import agent_units, releases, systemctl
from ..install.operations import RunCommand
from ..node.session import Session
from ..pool.calls import jobs

_SECONDS = 60


def prove(run: RunCommand, session: Session, agent: systemctl.Unit) -> None:
    """Raises if it cannot. It is asked for a read, and for no write."""
    if not (agent.active and session.has_pool and releases.runs_current(agent.pid)):
        return
    settings = session.settings()
    if settings.refill != "node":
        return
    connection = Connection().on_node(settings, session.preview().identity)
    contact = ec2_contact.latest(agent.pid, connection)
    if contact is None or contact.error:
        contact = _ask(run, session, connection)
    if contact is None or contact.error:
        cause = contact.error if contact else f"it has made no call within {_SECONDS} s"
        raise VpcnetError(
            f"the agent cannot call EC2, so it would never refill the pool: {cause}. It has only "
            "vpcnet_agent_environment and the node's own credentials, and nothing of the play's. "
            f"`journalctl -u {agent_units.SERVICE}` may say more"
        )


def _ask(run: RunCommand, session: Session, connection: Connection) -> ec2_contact.Contact | None:
    ec2_contact.forget()
    contact, is_asked = None, False
    for _attempt in retry.attempts(0.1, 0.3, deadline=time.monotonic() + _SECONDS):
        (agent,) = systemctl.show(run, agent_units.SERVICE)
        contact = ec2_contact.latest(agent.pid, connection)
        if contact and not contact.may_pass:
            break
        node = session.peek()
        # Somebody else may have made the read in the agent's place.
        if node and not (is_asked and node.read_wanted):
            session.store.update(lambda node: replace(jobs.clear_backoffs(node), read_wanted=True))
            is_asked = True
    return contact
