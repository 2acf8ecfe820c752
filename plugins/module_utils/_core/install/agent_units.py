"""The agent's units. Whether it needs a restart is read from the running process, so no interrupted play hides one."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .. import paths
from ..changes import Change
from ..datapath.linux import unmanaged
from ..errors import InvalidInput
from . import operations, releases, systemctl
from .operations import RunCommand

SERVICE = "vpcnet-agent.service"
SOCKET = "vpcnet-agent.socket"
ENVIRONMENT = paths.CONFIG_DIR / "agent.env"
_WANTED_BY = {SERVICE: "multi-user.target", SOCKET: "sockets.target"}
_STAMP = "VPCNET_UNIT_DIGEST"
_SEE_JOURNAL = f"Read `journalctl -u {SERVICE}` on the node."

_SOCKET_UNIT = f"""\
# Ansible managed: vpcnet.cni.agent
[Unit]
Description=vpcnet agent's socket

[Socket]
ListenStream={paths.SOCKET}
SocketMode=0600
Backlog=4096
RemoveOnStop=yes
# Past its limit systemd would close the socket for good.
TriggerLimitBurst=0

[Install]
WantedBy={_WANTED_BY[SOCKET]}
"""

_SERVICE_UNIT = f"""\
# Ansible managed: vpcnet.cni.agent
[Unit]
Description=vpcnet agent
Wants={SOCKET}
After={SOCKET} network.target
# Units stop in the opposite order, so the runtimes' last DEL calls are served.
Before=containerd.service crio.service kubelet.service nomad.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={releases.COMMAND} agent
SyslogIdentifier=vpcnet-agent
EnvironmentFile=-{ENVIRONMENT}
Environment=HOME=/root
# glibc would give the call threads up to eight heaps a core.
Environment=MALLOC_ARENA_MAX=1
Environment={_STAMP}={{digest}}
Restart=always
RestartSec=500ms
WatchdogSec=60
KillMode=mixed
OOMScoreAdjust=-900
LimitNOFILE=65536
StateDirectory={paths.STATE_DIR.name}
StateDirectoryMode=0700
RuntimeDirectory={paths.RUN_DIR.name}
RuntimeDirectoryPreserve=yes

# SYS_ADMIN enters containers' namespaces, SYS_PTRACE sees which are alive, and DAC_OVERRIDE writes the
# metrics into a folder of node_exporter's.
CapabilityBoundingSet=CAP_NET_ADMIN CAP_NET_RAW CAP_NET_BIND_SERVICE CAP_SYS_ADMIN CAP_SYS_PTRACE CAP_DAC_OVERRIDE
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=read-only
ProtectKernelModules=yes
PrivateDevices=yes
# ProtectKernelTunables would close /proc/sys/net too. It and ProtectControlGroups also mount a fresh /proc, which
# hides the boot id of a node that is itself a container.
ReadOnlyPaths=-/proc/sys/kernel -/proc/sys/vm -/proc/sys/fs -/sys
# There it names the pool's ENIs as unmanaged.
ReadWritePaths=-{unmanaged.NETWORKD.path.parent} -{unmanaged.NETWORK_MANAGER.path.parent}
{{folders}}
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
RestrictNamespaces=net
RestrictRealtime=yes
RestrictSUIDSGID=yes
LockPersonality=yes
SystemCallArchitectures=native
SystemCallFilter=~@clock @cpu-emulation @debug @module @mount @obsolete @raw-io @reboot @swap
SystemCallErrorNumber=EPERM

[Install]
WantedBy={_WANTED_BY[SERVICE]}
"""


@dataclass(frozen=True)
class Texts:
    service: str
    environment: str
    digest: str
    metrics_dir: Path | None


def render(environment: Mapping[str, object], metrics_textfile: str | None) -> Texts:
    variables = "".join(_assignment(name, value) for name, value in sorted(environment.items()))
    metrics_dir = Path(metrics_textfile).parent if metrics_textfile else None
    folders = _folders(metrics_dir)
    digest = hashlib.sha256((_SERVICE_UNIT + _SOCKET_UNIT + folders + variables).encode()).hexdigest()[:16]
    return Texts(_SERVICE_UNIT.format(digest=digest, folders=folders), variables, digest, metrics_dir)


def install(run: RunCommand, texts: Texts) -> tuple[list[Change], bool]:
    """The plan for the units, their environment and their start at boot, and whether the socket's unit changes.

    Ansible's systemd_service would fail in check mode on a new node, where these units do not exist yet.
    """
    socket_file = operations.put(systemctl.UNIT_DIR / SOCKET, _SOCKET_UNIT)
    unit_files = [*socket_file, *operations.put(systemctl.UNIT_DIR / SERVICE, texts.service)]
    steps = [*_environment_and_metrics_dir(texts), *unit_files]
    for name, wanted in _boot_links().items():
        if not wanted.is_symlink():
            steps += operations.link(wanted, systemctl.UNIT_DIR / name)
    if systemctl.is_running() and (unit_files or any(u.needs_reload for u in systemctl.show(run, SERVICE, SOCKET))):
        steps.append(operations.command(run, "systemctl", "daemon-reload"))
    return steps, bool(socket_file)


def restart(run: RunCommand, texts: Texts, *, start: bool, new_code: bool, new_socket: bool) -> list[Change]:
    """Start the agent, or restart one that is out of date. In check mode only `new_code` tells of a new release."""
    service, socket = systemctl.show(run, SERVICE, SOCKET)
    if not (systemctl.is_running() and (start or service.active)):
        return []
    steps = []
    if new_socket or not socket.active or not paths.SOCKET.is_socket():
        # systemd does not open a socket whose service is running.
        if service.active:
            steps.append(operations.command(run, "systemctl", "stop", SERVICE))
        steps.append(operations.command(run, "systemctl", "restart", SOCKET))
    elif service.active and not new_code and _is_current(service.pid, texts):
        return []
    # Callers queue on the socket meanwhile.
    return [*steps, operations.command(run, "systemctl", "restart", SERVICE, remedy=_SEE_JOURNAL)]


def stop(run: RunCommand) -> list[Change]:
    """Stop the agent and take its units away."""
    units = dict(zip((SOCKET, SERVICE), systemctl.show(run, SOCKET, SERVICE)))
    steps = [operations.command(run, "systemctl", "stop", name) for name, unit in units.items() if unit.exists]
    steps += [operations.command(run, "systemctl", "reset-failed", name) for name, unit in units.items() if unit.failed]
    for name, wanted in _boot_links().items():
        steps += [*operations.delete(wanted), *operations.delete(systemctl.UNIT_DIR / name)]
    if steps and systemctl.is_running():
        steps.append(operations.command(run, "systemctl", "daemon-reload"))
    return steps + operations.delete(ENVIRONMENT)


def _boot_links() -> dict[str, Path]:
    return {name: systemctl.UNIT_DIR / f"{target}.wants" / name for name, target in _WANTED_BY.items()}


def _environment_and_metrics_dir(texts: Texts) -> list[Change]:
    # The environment may hold a proxy's password.
    steps = operations.put(ENVIRONMENT, texts.environment, 0o600, shown=False)
    if not texts.environment:
        steps = operations.delete(ENVIRONMENT)
    if (folder := texts.metrics_dir) and not folder.is_dir():
        steps.append(Change(f"create {folder}", lambda: folder.mkdir(parents=True)))
    return steps


def _is_current(pid: int, texts: Texts) -> bool:
    variables = (operations.text_of(Path(f"/proc/{pid}/environ")) or "").split("\0")
    return f"{_STAMP}={texts.digest}" in variables and releases.runs_current(pid)


def _assignment(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", str(name)):
        raise InvalidInput(f"vpcnet_agent_environment: {name!r} is not a variable's name; use letters, digits and _")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if not isinstance(value, (str, int, float)) or not text.isprintable():
        raise InvalidInput(f"vpcnet_agent_environment: the value of {name} must be one line of text")
    escaped = re.sub(r'(["\\`$])', r"\\\1", text)
    return f'{name}="{escaped}"\n'


def _folders(metrics_dir: Path | None) -> str:
    if metrics_dir is None:
        return "PrivateTmp=yes"
    text = str(metrics_dir)
    if not metrics_dir.is_absolute() or ".." in metrics_dir.parts or not text.isprintable() or set(text) & set('"\\'):
        raise InvalidInput("vpcnet_metrics_textfile must be an absolute path with no quote, backslash or .. in it")
    writable = f'ReadWritePaths="-{text.replace("%", "%%")}"'
    hidden = metrics_dir.is_relative_to("/tmp") or metrics_dir.is_relative_to("/var/tmp")
    return writable if hidden else f"{writable}\nPrivateTmp=yes"
