"""Whether the running agent has reached EC2. A play's own calls cannot tell, since they are made outside its unit."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import asdict, dataclass

from .. import paths, stored_files
from ..ec2.client import Connection
from ..errors import VpcnetError
from ..files import write_atomically
from ..pool.steps import Describe, Outcome, Step

_PATH = paths.RUN_DIR / "ec2-contact.json"


@dataclass(frozen=True)
class Contact:
    """The latest read of the ENIs."""

    agent: int  # its process
    connection: str
    error: str = ""
    may_pass: bool = False


def note(connection: Connection, step: Step, outcome: Outcome) -> None:
    """For the reconcile process. To be throttled, a call has reached EC2."""
    failure = outcome.failure if outcome.failure and not outcome.failure.throttled else None
    with suppress(VpcnetError, OSError):  # a full /run must not cost the call's outcome
        if isinstance(step, Describe):
            error, may_pass = (failure.message, failure.unknown) if failure else ("", False)
            contact = Contact(os.getppid(), repr(connection), error, may_pass)
            write_atomically(_PATH, stored_files.render({"contact": asdict(contact)}).encode())
        elif failure:
            forget()


def latest(agent: int, connection: Connection) -> Contact | None:
    """None unless it was made by this agent, in this way."""
    with suppress(VpcnetError):
        found = stored_files.read(_PATH, lambda document: Contact(**document["contact"]), "")
        if found and (found.agent, found.connection) == (agent, repr(connection)):
            return found
    return None


def forget() -> None:
    _PATH.unlink(missing_ok=True)
