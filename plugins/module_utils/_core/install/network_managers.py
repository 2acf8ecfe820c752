"""The parts of an operating system that break a routed container network, and what keeps each from it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..datapath.linux import ec2_net_utils, unmanaged
from ..files import read_text
from ..pool import link_names
from ..pool.model import LINK_PREFIX
from .metadata_filter import units as metadata_filter
from .metadata_filter.units import HEADER

NETWORKD_CONF = Path("/etc/systemd/networkd.conf.d/90-vpcnet.conf")
NETWORKD_UNIT = "systemd-networkd.service"
_CLOUD_INIT_CONF = Path("/etc/cloud/cloud.cfg.d/99-vpcnet.cfg")
_UDEV_RULES = Path("/etc/udev/rules.d")

_HIDE_DRIVER = """\
# cloud-init's rule, number 90, would reload the host's network for each of the pool's ENIs. It knows an ENI by its
# driver, so that has another name until number 91.
SUBSYSTEM!="net", GOTO="vpcnet_end"
TEST!="/etc/udev/rules.d/90-cloud-init-hook-hotplug.rules", GOTO="vpcnet_end"
ACTION=="add", ATTR{addr_assign_type}=="0", PROGRAM=="%s pool $attr{address}", ENV{VPCNET_ENI}="1"
ACTION!="add", IMPORT{db}="VPCNET_ENI"
ENV{VPCNET_ENI}=="1", ENV{VPCNET_DRIVER}="$env{ID_NET_DRIVER}", ENV{ID_NET_DRIVER}="vpcnet"
LABEL="vpcnet_end"
"""
_SHOW_DRIVER = 'ENV{VPCNET_ENI}=="1", ENV{ID_NET_DRIVER}="$env{VPCNET_DRIVER}"\n'


@dataclass(frozen=True)
class Manager:
    name: str
    harm: str
    sign: str  # a file that comes with it, relative to /usr or /
    unit: str | None = None  # it does harm only while this is active or enabled
    files: Mapping[Path, str] = field(default_factory=dict)
    masks: tuple[str, ...] = ()
    filtered: tuple[str, ...] = ()  # the units that `files` send through the metadata filter
    listing: unmanaged.UnmanagedList | None = None

    def is_installed(self) -> bool:
        return any(Path(root, self.sign).exists() for root in ("/usr", "/"))


# A pattern such as en* would otherwise take in the links that are named as aws-node names them.
_LINKS = (f"{LINK_PREFIX}*", *(prefix + "?" * link_names.HASH_DIGITS for prefix in link_names.POD_PREFIXES))
_FIXED = (
    Manager(
        name="systemd-networkd",
        harm="deletes routes and rules that it did not make, and may run DHCP on the pool's ENIs",
        sign="lib/systemd/systemd-networkd",
        unit=NETWORKD_UNIT,
        files={
            NETWORKD_CONF: f"{HEADER}[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n",
            # Blind to the routes that use its former next hops, a restarted networkd would delete those, and the node's
            # IPv6 default route with them. This matters only at a start, so unlike the file above it makes none due.
            NETWORKD_CONF.with_name("90-vpcnet-next-hops.conf"): f"{HEADER}[Network]\nManageForeignNextHops=no\n",
            unmanaged.NETWORKD.enabled_by: f"{HEADER}[Match]\nName={' '.join(_LINKS)}\n\n[Link]\nUnmanaged=yes\n",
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
                f"{HEADER}[Match]\nOriginalName={LINK_PREFIX}*\n\n[Link]\nMACAddressPolicy=none\n"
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
                f"{HEADER}[keyfile]\nunmanaged-devices+={';'.join(f'interface-name:{each}' for each in _LINKS)}\n"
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
)


def managers() -> tuple[Manager, ...]:
    return (*_FIXED, _ec2_net_utils(), _cloud_init())


def _ec2_net_utils() -> Manager:
    """It also gives each ENI its route metric, so the host cannot do without it."""
    units = ("policy-routes@.service", "refresh-policy-routes@.service")
    # For a link that is not there it would wait, and hold up its work on all others meanwhile.
    read_mac = "mac=$$(cat /sys/class/net/%i/address 2>/dev/null)"
    not_for_the_pool = f"""ExecCondition=/bin/sh -c '{read_mac} && {metadata_filter.command()} other "$$mac"'\n"""
    return Manager(
        name="amazon-ec2-net-utils",
        harm="gives the host every secondary address, so the host takes its containers' traffic",
        sign=ec2_net_utils.SIGN,
        files={path: text for unit in units for path, text in metadata_filter.drop_in(unit, not_for_the_pool).items()},
        filtered=units,
    )


def _cloud_init() -> Manager:
    """At boot it runs too early for the filter, so it keeps the settings that it wrote last."""
    unit = "cloud-init-hotplugd.service"
    events = "boot-new-instance, hotplug" if _cloud_init_follows_hotplug() else "boot-new-instance"
    return Manager(
        name="cloud-init",
        harm="may configure the pool's ENIs and addresses on the host when one is attached, or at boot",
        sign="bin/cloud-init",
        files={
            **metadata_filter.drop_in(unit),
            _UDEV_RULES / "91-vpcnet-enis.rules": HEADER + _SHOW_DRIVER,
            _UDEV_RULES / "89-vpcnet-enis.rules": HEADER + _HIDE_DRIVER % metadata_filter.command(),
            _CLOUD_INIT_CONF: f"{HEADER}updates:\n  network:\n    when: [{events}]\n",
        },
        filtered=(unit,),
    )


def _cloud_init_follows_hotplug() -> bool:
    """It has installed its udev rule, and no setting of the operator's has turned that off since."""
    others = {Path("/etc/cloud/cloud.cfg"), *_CLOUD_INIT_CONF.parent.glob("*.cfg")} - {_CLOUD_INIT_CONF}
    # A node has no YAML parser of ours, and only this one word is looked for.
    texts = (re.sub("#.*", "", read_text(path, "replace")) for path in others if path.is_file())
    sections = (re.search(r"^updates:.*(\n(?!\S).*)*", text, re.M) for text in texts)
    is_off = any(section and "hotplug" not in section[0] for section in sections)
    return any(_UDEV_RULES.glob("*-cloud-init-hook-hotplug.rules")) and not is_off
