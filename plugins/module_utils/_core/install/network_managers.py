"""The parts of an operating system that break a routed container network, and what keeps each from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..datapath.linux import unmanaged
from ..pool.model import LINK_PREFIX

_HEADER = "# Ansible managed: vpcnet.cni.host\n"
NETWORKD_CONF = Path("/etc/systemd/networkd.conf.d/90-vpcnet.conf")
NETWORKD_UNIT = "systemd-networkd.service"


@dataclass(frozen=True)
class Manager:
    name: str
    harm: str
    sign: str  # a file that comes with it, relative to /usr or /
    unit: str | None = None  # it does harm only while this is active or enabled
    files: Mapping[Path, str] = field(default_factory=dict)
    masks: tuple[str, ...] = ()
    listing: unmanaged.UnmanagedList | None = None

    def is_installed(self) -> bool:
        return any(Path(root, self.sign).exists() for root in ("/usr", "/"))


MANAGERS = (
    Manager(
        name="systemd-networkd",
        harm="deletes routes and rules that it did not make, and may run DHCP on the pool's ENIs",
        sign="lib/systemd/systemd-networkd",
        unit=NETWORKD_UNIT,
        files={
            NETWORKD_CONF: f"{_HEADER}[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n",
            unmanaged.NETWORKD.enabled_by: f"{_HEADER}[Match]\nName={LINK_PREFIX}*\n\n[Link]\nUnmanaged=yes\n",
        },
        listing=unmanaged.NETWORKD,
    ),
    Manager(
        name="udev",
        harm="may change the MAC of a container's link on the host, so the container's gateway entry goes stale",
        sign="lib/systemd/network/99-default.link",
        unit="systemd-udevd.service",
        files={
            Path("/etc/systemd/network/05-vpcnet-containers.link"): (
                f"{_HEADER}[Match]\nOriginalName={LINK_PREFIX}*\n\n[Link]\nMACAddressPolicy=none\n"
            )
        },
    ),
    Manager(
        name="NetworkManager",
        harm="runs DHCP on the pool's ENIs, and takes over containers' links",
        sign="lib/systemd/system/NetworkManager.service",
        unit="NetworkManager.service",
        files={
            unmanaged.NETWORK_MANAGER.enabled_by: (
                f"{_HEADER}[keyfile]\nunmanaged-devices+=interface-name:{LINK_PREFIX}*\n"
            )
        },
        listing=unmanaged.NETWORK_MANAGER,
    ),
    Manager(
        name="nm-cloud-setup",
        harm="gives the host its containers' addresses, and replaces their rules",
        sign="lib/systemd/system/nm-cloud-setup.service",
        unit="nm-cloud-setup.service",
        masks=("nm-cloud-setup.timer", "nm-cloud-setup.service"),
    ),
    # With these masked, the package's own 80-ec2.network still gives the primary ENI its address by DHCP.
    Manager(
        name="amazon-ec2-net-utils",
        harm="gives the host every secondary address, so the host takes its containers' traffic",
        sign="lib/systemd/network/80-ec2.network",
        masks=("refresh-policy-routes@.timer", "refresh-policy-routes@.service", "policy-routes@.service"),
    ),
    Manager(
        name="cloud-init",
        harm="may configure the pool's ENIs and addresses on the host when one is attached, or at boot",
        sign="bin/cloud-init",
        files={
            Path(
                "/etc/cloud/cloud.cfg.d/99-vpcnet.cfg"
            ): f"{_HEADER}updates:\n  network:\n    when: [boot-new-instance]\n"
        },
    ),
)
