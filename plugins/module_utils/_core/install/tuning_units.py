"""The files that bring the host's tuning back after a reboot, and to links that are plugged in later."""

from __future__ import annotations

from pathlib import Path

from ..changes import Change
from ..tuning.apply import host_tuning
from ..tuning.host import HostTuning
from . import agent_units, operations, systemctl

SERVICE = "vpcnet-tune.service"

_UNIT_PATH = systemctl.UNIT_DIR / SERVICE
_BOOT_LINK = systemctl.UNIT_DIR / "multi-user.target.wants" / SERVICE
_RULE_PATH = Path("/etc/udev/rules.d/99-vpcnet-tune.rules")

_UNIT = f"""\
# Ansible managed: vpcnet.cni.tuning
[Unit]
Description=vpcnet host tuning
Wants=network-online.target
After=network-online.target systemd-sysctl.service
StartLimitIntervalSec=0

[Service]
Type=oneshot
EnvironmentFile=-{agent_units.ENVIRONMENT}
ExecStart=/usr/local/bin/vpcnet tune

[Install]
WantedBy=multi-user.target
"""

_RULE = f"""\
# Ansible managed: vpcnet.cni.tuning
# Only a link with a device behind it matches DRIVERS, so containers' veths start nothing.
ACTION=="add", SUBSYSTEM=="net", DRIVERS=="?*", TAG+="systemd", ENV{{SYSTEMD_WANTS}}+="{SERVICE}"
"""


def plan(wanted: HostTuning) -> list[Change]:
    if not wanted.document():
        everything = (_RULE_PATH, _BOOT_LINK, _UNIT_PATH, host_tuning.STORED)
        return [change for path in everything for change in operations.delete(path)]
    return [
        *operations.put(host_tuning.STORED, host_tuning.render(wanted)),
        *operations.put(_UNIT_PATH, _UNIT),
        *operations.link(_BOOT_LINK, _UNIT_PATH),
        *(operations.put(_RULE_PATH, _RULE) if wanted.enis or wanted.interfaces else operations.delete(_RULE_PATH)),
    ]
