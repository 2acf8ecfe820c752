"""The units of the program that holds published ports. It starts with the first port, and no play restarts it."""

from __future__ import annotations

from .. import paths
from ..changes import Change
from . import operations, ownership, releases, systemctl
from .operations import RunCommand

SERVICE = "vpcnet-ports.service"
SOCKET = "vpcnet-ports.socket"
_TARGET = "sockets.target"

_SOCKET_UNIT = f"""\
# Ansible managed: vpcnet.cni.agent
[Unit]
Description=vpcnet port holder's socket

[Socket]
ListenSequentialPacket={paths.PORTS_SOCKET}
SocketMode=0600
DirectoryMode=0700
RemoveOnStop=yes

[Install]
WantedBy={_TARGET}
"""

_SERVICE_UNIT = f"""\
# Ansible managed: vpcnet.cni.agent
[Unit]
Description=vpcnet port holder
StartLimitIntervalSec=0

[Service]
ExecStart={{python}} -IS {paths.CURRENT}/core/vpcnet_core/ports/holder.py
SyslogIdentifier=vpcnet-ports
OOMScoreAdjust=-900
# A socket for each port, protocol and family.
LimitNOFILE=524288
CapabilityBoundingSet=
NoNewPrivileges=yes
ProtectSystem=strict
RestrictAddressFamilies=AF_UNIX
"""


def install() -> list[Change]:
    """systemd has to reload afterwards."""
    service = _SERVICE_UNIT.format(python=releases.interpreter())
    return [*systemctl.put(SOCKET, _SOCKET_UNIT), *systemctl.put(SERVICE, service), *systemctl.enable(SOCKET, _TARGET)]


def is_closed() -> bool:
    """The socket is installed, and has been stopped or deleted."""
    return (systemctl.UNIT_DIR / SOCKET).exists() and not paths.PORTS_SOCKET.is_socket()


def open_socket(run: RunCommand) -> list[Change]:
    """systemd does not open a socket whose service is running. The agent gives the next holder all ports again."""
    service, socket = systemctl.show(run, SERVICE, SOCKET)
    if socket.active and paths.PORTS_SOCKET.is_socket():
        return []
    steps = [operations.command(run, "systemctl", "stop", SERVICE)] if service.active else []
    if socket.failed:
        steps.append(operations.command(run, "systemctl", "reset-failed", SOCKET))
    return [*steps, operations.command(run, "systemctl", "restart", SOCKET)]


def remove(run: RunCommand) -> list[Change]:
    return systemctl.remove(run, {SOCKET: _TARGET, SERVICE: _TARGET})


def record() -> None:
    ownership.adopt(systemctl.UNIT_DIR / SOCKET, systemctl.UNIT_DIR / SERVICE)
