"""Install the metadata filter, and the settings that send a network manager through it."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from ... import paths
from ...changes import Change
from .. import operations, ownership, systemctl
from ..operations import RunCommand

HEADER = "# Ansible managed: vpcnet.cni.host\n"
PROGRAM = paths.HOME / "metadata-filter"
SOCKET = "vpcnet-metadata-filter.socket"
_SERVICE = "vpcnet-metadata-filter.service"
# Under 1024, so that no other user can take its place.
_ADDRESS = "127.0.0.1:169"
_SYSTEM_PYTHON = "/usr/bin/python3"

_SOCKET_UNIT = f"""\
{HEADER}[Unit]
Description=vpcnet metadata filter's socket

[Socket]
ListenStream={_ADDRESS}
TriggerLimitBurst=0
"""

_SERVICE_UNIT = f"""\
{HEADER}[Unit]
Description=vpcnet metadata filter, which hides the pool from network managers
RequiresMountsFor={paths.STATE_DIR} {paths.HOME}
StartLimitIntervalSec=0

[Service]
ExecStart={{command}}
SyslogIdentifier=vpcnet-metadata-filter
SyslogLevel=warning
CapabilityBoundingSet=
NoNewPrivileges=yes
ProtectSystem=strict
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX
"""

_DROP_IN = f"""\
{HEADER}[Unit]
Wants={SOCKET}
After={SOCKET}

[Service]
Environment=http_proxy=http://{_ADDRESS}
UnsetEnvironment=no_proxy NO_PROXY
"""


def command() -> str:
    """It needs only the standard library, so it follows the system's Python through upgrades."""
    return f"{_SYSTEM_PYTHON if os.path.exists(_SYSTEM_PYTHON) else sys.executable} -IS {PROGRAM}"


def drop_in(unit: str, more: str = "") -> dict[Path, str]:
    """The file that sends this unit's HTTP requests through the filter."""
    return {systemctl.UNIT_DIR / f"{unit}.d/90-vpcnet.conf": _DROP_IN + more}


def install(run: RunCommand) -> list[Change]:
    """The socket is open before any manager is sent to it."""
    from . import program  # most hosts never need its imports

    source = f"{HEADER}{inspect.getsource(program)}\n\nsys.exit(main(sys.argv[1:]))\n"
    units = systemctl.put(SOCKET, _SOCKET_UNIT) + systemctl.put(_SERVICE, _SERVICE_UNIT.format(command=command()))
    steps = [*ownership.put(PROGRAM, source, shown=False), *units, *systemctl.reload(run, due=bool(units))]
    socket = systemctl.show(run, SOCKET)[0]
    # After a boot it is idle until a manager wants it.
    if systemctl.is_running() and (steps or socket.failed):
        remedy = f"The host's network managers need {_ADDRESS}: see with `ss -ltnp` what else listens there."
        steps += [operations.command(run, "systemctl", "stop", name) for name in (SOCKET, _SERVICE) if socket.active]
        steps.append(operations.command(run, "systemctl", "start", SOCKET, remedy=remedy))
    return steps


def needs_reload(run: RunCommand, units: Sequence[str]) -> bool:
    """Whether systemd has yet to read a drop-in, as after a play that was interrupted."""
    return any(
        unit.needs_reload for unit in systemctl.show(run, SOCKET, *(name.replace("@.", "@*.") for name in units))
    )


def remove(run: RunCommand) -> list[Change]:
    return systemctl.remove(run, dict.fromkeys((SOCKET, _SERVICE), "sockets.target")) + ownership.give_back(PROGRAM)
