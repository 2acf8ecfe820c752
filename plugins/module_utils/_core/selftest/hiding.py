"""Keep the host's network managers from the test's ENI, also on a node that the role host has never seen."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from .. import programs
from ..datapath.linux import udev, unmanaged
from ..errors import KernelError
from ..files import write_atomically
from ..node.datapath import hide_from_network_managers
from ..pool.model import NodeState

_RULE = Path("/run/udev/rules.d/89-vpcnet-selftest.rules")


def hide(node: NodeState, *macs: str) -> None:
    """amazon-ec2-net-utils and cloud-init know an ENI by its driver. Both hang on one whose link goes away at once."""
    unmanaged.declare([*macs, *(eni.mac for eni in node.enis.values() if eni.role == "pool")])
    if udev.is_in_use():
        marks = 'ENV{ID_NET_DRIVER}="vpcnet", ENV{NM_UNMANAGED}="1"'
        rules = "".join(f'SUBSYSTEM=="net", ATTR{{address}}=="{mac}", {marks}\n' for mac in macs)
        write_atomically(_RULE, rules.encode())
        with suppress(KernelError):  # udev also notices by itself, a few seconds later
            programs.attempt("udevadm", "control", "--reload")


def let_udev_finish() -> None:
    """The rule cannot match a link that leaves the host while udev is still at work on it."""
    if udev.is_in_use():
        with suppress(KernelError):
            programs.attempt("udevadm", "settle", "--timeout=20")


def undo(node: NodeState) -> None:
    _RULE.unlink(missing_ok=True)
    hide_from_network_managers(node)
