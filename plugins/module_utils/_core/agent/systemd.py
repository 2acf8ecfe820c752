"""Socket activation, readiness and the journal. python-systemd needs a compiler, and each protocol is a few lines."""

from __future__ import annotations

import logging
import os
import socket
from contextlib import suppress

from ..errors import VpcnetError

_FIRST_DESCRIPTOR = 3
_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4}
_INFO = 6


class JournalFormatter(logging.Formatter):
    """One entry for each message, whatever a caller put into it, with the priority that `journalctl -p` selects by."""

    def format(self, record: logging.LogRecord) -> str:
        lines = [" ".join(record.getMessage().replace("\0", " ").splitlines())]
        if record.exc_info:
            lines += self.formatException(record.exc_info).splitlines()
        return "\n".join(f"<{_PRIORITIES.get(record.levelno, _INFO)}>{line}" for line in lines)


def log_to_journal() -> None:
    if "JOURNAL_STREAM" in os.environ:
        for handler in logging.getLogger().handlers:
            handler.setFormatter(JournalFormatter())


def listeners() -> list[socket.socket]:
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or not (count := int(os.environ.get("LISTEN_FDS", 0))):
        raise VpcnetError("the agent gets its socket from systemd: run systemctl start vpcnet-agent.service")
    found = [socket.socket(fileno=_FIRST_DESCRIPTOR + number) for number in range(count)]
    for each in found:
        each.set_inheritable(False)
    return found


def notify(state: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # an abstract socket
        address = "\0" + address[1:]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
        manager.sendto(state.encode(), address)
