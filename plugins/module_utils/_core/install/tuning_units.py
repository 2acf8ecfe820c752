"""The files that bring the host's tuning back after a reboot, and to links that are plugged in later."""

from __future__ import annotations

from pathlib import Path

from ..changes import Change
from ..tuning.apply import host_tuning, watch
from ..tuning.host import HostTuning
from . import agent_units, entry_points, operations, ownership, releases, systemctl
from .operations import RunCommand

SERVICE = "vpcnet-tune.service"

_TARGET = "multi-user.target"
_RULE_PATH = Path("/etc/udev/rules.d/99-vpcnet-tune.rules")

_UNIT = f"""\
# Ansible managed: vpcnet.cni.tuning
[Unit]
Description=vpcnet host tuning
Wants=network-online.target
After=network-online.target systemd-sysctl.service
StartLimitIntervalSec=0

[Service]
Type=notify
EnvironmentFile=-{agent_units.ENVIRONMENT}
ExecStart={entry_points.COMMAND} tune --watch
SyslogIdentifier=vpcnet-tune
Restart=on-failure
RestartSec=10

[Install]
WantedBy={_TARGET}
"""

_RULE = f"""\
# Ansible managed: vpcnet.cni.tuning
# Only a link with a device behind it matches DRIVERS, so containers' veths start nothing.
ACTION=="add", SUBSYSTEM=="net", DRIVERS=="?*", TAG+="systemd", ENV{{SYSTEMD_WANTS}}+="{SERVICE}"
"""


def plan(run: RunCommand, wanted: HostTuning) -> list[Change]:
    if not wanted.document():
        unit = systemctl.remove(run, {SERVICE: _TARGET})
        return [*ownership.give_back(_RULE_PATH), *unit, *operations.delete(host_tuning.STORED)]
    unit = systemctl.put(SERVICE, _UNIT)
    return [
        *operations.put(host_tuning.STORED, host_tuning.render(wanted)),
        *unit,
        *systemctl.enable(SERVICE, _TARGET),
        *(ownership.put(_RULE_PATH, _RULE) if wanted.enis or wanted.interfaces else ownership.give_back(_RULE_PATH)),
        *systemctl.reload(run, due=bool(unit)),
    ]


def restart(run: RunCommand, wanted: HostTuning, *, outdated: bool) -> list[Change]:
    """The role has just set all that exists, so the service need run only for links that are still to come."""
    if not (wanted.document() and systemctl.is_running()):
        return []
    (service,) = systemctl.show(run, SERVICE)
    due = outdated or not releases.runs_current(service.pid) if service.active else watch.follows_links(wanted)
    return [operations.command(run, "systemctl", "restart", SERVICE)] if due else []
