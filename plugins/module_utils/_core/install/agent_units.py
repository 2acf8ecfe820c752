"""The agent's units. Whether it needs a restart is read from the running process, so no interrupted play hides one."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .. import paths
from ..changes import Change
from ..datapath.linux import ec2_net_utils, unmanaged
from ..errors import InvalidInput
from ..runtimes.docker import engine
from . import entry_points, holder_units, operations, ownership, releases, systemctl
from .operations import RunCommand

SERVICE = "vpcnet-agent.service"
SOCKET = "vpcnet-agent.socket"
ENVIRONMENT = paths.AGENT_ENVIRONMENT
_WANTED_BY = {SOCKET: "sockets.target", SERVICE: "multi-user.target"}
_STAMP = "VPCNET_UNIT_DIGEST"
_SEE_JOURNAL = f"Read `journalctl -u {SERVICE}` on the node."
_IS_POWERING_OFF = "systemctl list-jobs | grep -Eq ' (poweroff|halt).target '"
_IS_REBOOTING = "systemctl list-jobs | grep -Eq ' (reboot|kexec).target '"

_SOCKET_UNIT = f"""\
# Ansible managed: vpcnet.cni.agent
[Unit]
Description=vpcnet agent's socket

[Socket]
ListenStream={paths.SOCKET}
ListenStream={paths.DOCKER_PLUGIN_SOCKET}
SocketMode=0600
DirectoryMode=0700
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
Wants={SOCKET} {holder_units.SOCKET}
After={SOCKET} {holder_units.SOCKET} {holder_units.SERVICE} network.target
# Units stop in the opposite order, so the runtimes' last DEL calls are served.
Before=containerd.service crio.service docker.service kubelet.service nomad.service podman-restart.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStartPre=+/bin/sh -c "! test -e {paths.TAKEOVER} || mkdir -p {paths.AWS_NODE_DIR}"
ExecStartPre=+/bin/sh -c "! test -e /usr/{ec2_net_utils.SIGN} || mkdir -p {ec2_net_utils.SETTINGS}"
ExecStart={entry_points.COMMAND} agent
# EC2 gives a new public address only to an instance that starts with one ENI.
ExecStopPost=-/bin/sh -c "! {_IS_POWERING_OFF} || {entry_points.COMMAND} power-off"
# Another node may need a reserved address before this one is back.
ExecStopPost=-/bin/sh -c "! {_IS_REBOOTING} || {entry_points.COMMAND} power-off --reboot"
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
# metrics into a folder of node_exporter's. NET_BROADCAST hears of changes in containers' namespaces.
CapabilityBoundingSet=CAP_NET_ADMIN CAP_NET_RAW CAP_NET_BIND_SERVICE CAP_SYS_ADMIN CAP_SYS_PTRACE CAP_DAC_OVERRIDE
CapabilityBoundingSet=CAP_NET_BROADCAST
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
# It takes the pool's addresses out of the settings of amazon-ec2-net-utils.
ReadWritePaths=-{ec2_net_utils.SETTINGS}
# On a node that was taken over, it keeps aws-node's checkpoint current.
ReadWritePaths=-{paths.AWS_NODE_DIR}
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
    metrics_file: Path | None


@dataclass(frozen=True)
class Installation:
    changes: list[Change]
    new_socket: bool
    new_service: bool  # its unit or its environment


def render(environment: Mapping[str, object], metrics_textfile: str | None) -> Texts:
    variables = "".join(_assignment(name, value) for name, value in sorted(checked_environment(environment).items()))
    metrics_file = Path(metrics_textfile) if metrics_textfile else None
    folders = _folders(metrics_file.parent if metrics_file else None)
    digest = hashlib.sha256((_SERVICE_UNIT + _SOCKET_UNIT + folders + variables).encode()).hexdigest()[:16]
    return Texts(_SERVICE_UNIT.format(digest=digest, folders=folders), variables, digest, metrics_file)


def checked_environment(environment: Mapping[str, object]) -> dict[str, str]:
    return {name: _as_text(name, value) for name, value in environment.items()}


def install(run: RunCommand, texts: Texts) -> Installation:
    """The plan for the units, their environment and their start at boot.

    Ansible's systemd_service would fail in check mode on a new node, where these units do not exist yet.
    """
    socket_file, service_file = systemctl.put(SOCKET, _SOCKET_UNIT), systemctl.put(SERVICE, texts.service)
    # The environment may hold a proxy's password.
    environment = operations.put(ENVIRONMENT, texts.environment, 0o600, shown=False)
    if not texts.environment:
        environment = operations.delete(ENVIRONMENT)
    metrics_file = ownership.reserve(texts.metrics_file) if texts.metrics_file else []
    holder = holder_units.install()
    steps = [*environment, *metrics_file, *socket_file, *service_file, *holder]
    steps += [change for name, target in _WANTED_BY.items() for change in systemctl.enable(name, target)]
    units = systemctl.show(run, SERVICE, SOCKET, holder_units.SERVICE, holder_units.SOCKET)
    stale = bool(socket_file or service_file or holder) or any(unit.needs_reload for unit in units)
    return Installation(steps + systemctl.reload(run, due=stale), bool(socket_file), bool(service_file or environment))


def restart(run: RunCommand, texts: Texts, *, start: bool, outdated: bool, new_socket: bool) -> list[Change]:
    """Start the agent, or restart one that is out of date.

    `outdated` tells what the process cannot: of a release that check mode only predicts, and of a mended unit.
    """
    service, socket = systemctl.show(run, SERVICE, SOCKET)
    if not (systemctl.is_running() and (start or service.active)):
        return []
    # Under a damaged unit it may have reached a limit on starts, which would hold for the mended one too.
    failed = [name for name, unit in ((SERVICE, service), (SOCKET, socket)) if unit.failed]
    steps = [operations.command(run, "systemctl", "reset-failed", *failed)] if failed else []
    steps += holder_units.open_socket(run)
    if new_socket or not socket.active or missing_sockets():
        steps.append(_open_socket(run, stop_first=socket.active or service.active or service.starting))
    elif service.active and not outdated and _is_current(service.pid, texts):
        return steps
    # Callers queue on the socket meanwhile.
    return [*steps, operations.command(run, "systemctl", "restart", SERVICE, remedy=_SEE_JOURNAL)]


def remove(run: RunCommand, metrics_textfile: str | None) -> list[Change]:
    """Stop the agent, and take away its units and every metrics file, which node_exporter would go on serving."""
    named = [Path(metrics_textfile)] if metrics_textfile else []
    steps = systemctl.remove(run, _WANTED_BY) + holder_units.remove(run)
    earlier = filter(ownership.is_signed, ownership.unrecorded("*.prom"))
    for path in {each.resolve(): each for each in (*earlier, *named, *_recorded_metrics())}.values():
        steps += ownership.give_back(path)
    if steps and not engine.running_pid():  # the socket's unit has made these
        steps += map(operations.delete_if_empty, list(paths.DOCKER_PLUGIN_SOCKET.parents)[:2])
    return steps + operations.delete(ENVIRONMENT)


def drop_former_metrics(metrics_textfile: str | None) -> list[Change]:
    """Once the settings name another file or none. By then the agent's unit may no longer write in its folder."""
    kept = Path(metrics_textfile).resolve() if metrics_textfile else None
    steps, made = [], ownership.taken().folders
    for path in _recorded_metrics():
        if path.resolve() != kept:
            steps += ownership.give_back(path)
            unused = (folder for folder in path.parents if not (kept and kept.is_relative_to(folder.resolve())))
            steps += [operations.delete_if_empty(folder) for folder in unused if str(folder) in made]
    return steps


def record(texts: Texts) -> None:
    ownership.adopt(*(systemctl.UNIT_DIR / name for name in _WANTED_BY), written_by_agent=texts.metrics_file)
    holder_units.record()


def missing_sockets() -> list[Path]:
    """Of those that the installed unit names."""
    unit = operations.text_of(systemctl.UNIT_DIR / SOCKET) or ""
    return [path for path in (paths.SOCKET, paths.DOCKER_PLUGIN_SOCKET) if str(path) in unit and not path.is_socket()]


def installed_digest() -> str:
    found = re.search(rf"{_STAMP}=(\w+)", operations.text_of(systemctl.UNIT_DIR / SERVICE) or "")
    return found[1] if found else ""


def _recorded_metrics() -> list[Path]:
    return [Path(name) for name, digest in ownership.taken().files.items() if not digest]


def _open_socket(run: RunCommand, *, stop_first: bool) -> Change:
    """systemd does not open a socket whose service is running, and a busy agent takes seconds to stop."""
    opening = operations.command(run, "systemctl", "restart", SOCKET)
    if not stop_first:
        return opening

    def reopen() -> None:
        paths.RUN_DIR.mkdir(mode=0o700, exist_ok=True)
        paths.SOCKET_AWAY.touch()
        try:
            # The socket stops first, or a call would start the service again in between.
            for name in (SOCKET, SERVICE):
                operations.output(run, "systemctl", "stop", name)
            operations.apply([opening])
        finally:
            paths.SOCKET_AWAY.unlink(missing_ok=True)

    return Change(f"stop {SERVICE}, and open {SOCKET} anew", reopen)


def _is_current(pid: int, texts: Texts) -> bool:
    variables = (operations.text_of(Path(f"/proc/{pid}/environ")) or "").split("\0")
    return f"{_STAMP}={texts.digest}" in variables and releases.runs_current(pid)


def _as_text(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", str(name)):
        raise InvalidInput(f"vpcnet_agent_environment: {name!r} is not a variable's name; use letters, digits and _")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if not isinstance(value, (str, int, float)) or not text.isprintable():
        raise InvalidInput(f"vpcnet_agent_environment: the value of {name} must be one line of text")
    return text


def _assignment(name: str, text: str) -> str:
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
