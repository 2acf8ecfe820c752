"""A host's tuning: its own sysctls, settings for named interfaces, and settings for every ENI."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from ..errors import InvalidInput
from ..interface_names import NAME_RULE, is_interface_name
from . import options, settings
from .settings import PLACEHOLDER, Tuning

WHERE = "vpcnet_host_tuning"
MTU_OWNER = "the MTU of a pool ENI has one owner, vpcnet_mtu: set it there"
FIXED_MAC = "the VPC drops frames from any MAC but the one that EC2 gave the ENI: leave mac out"


@dataclass(frozen=True)
class HostTuning:
    """Each part is in the form of options.as_config, since IFNAME in `enis` stands for links still to come."""

    own: dict[str, Any]
    interfaces: dict[str, dict[str, Any]]
    enis: dict[str, Any]

    def document(self) -> dict[str, Any]:
        parts = {**self.own, "interfaces": self.interfaces, "enis": self.enis}
        return {name: part for name, part in parts.items() if part}

    def targets(self, enis: Collection[str]) -> dict[str, Tuning]:
        """By interface; the host's own sysctls come first, under ''."""
        found = {"": options.parse(self.own, "", WHERE)}
        found.update((name, self.of(name, is_eni=name in enis)) for name in sorted({*self.interfaces, *enis}))
        return {name: tuning for name, tuning in found.items() if tuning}

    def of(self, ifname: str, *, is_eni: bool) -> Tuning:
        """What names an interface wins over what is for every ENI."""
        named = options.parse(self.interfaces.get(ifname), ifname, f"{WHERE}.interfaces.{ifname}")
        if not is_eni:
            return named
        general = options.parse(self.enis, ifname, f"{WHERE}.enis")
        sysctls = {setting.path: setting for setting in (*general.sysctls, *named.sysctls)}
        return replace(general, sysctls=settings.in_writing_order(sysctls.values()), **named.attributes)


def parse(given: object) -> HostTuning:
    parts = options.mapping(given, WHERE)
    options.refuse_unknown(parts, ("sysctl", "interfaces", "enis"), WHERE)
    named = options.mapping(parts.get("interfaces"), f"{WHERE}.interfaces")
    for name in named:
        if not is_interface_name(name):
            raise InvalidInput(f"{WHERE}.interfaces has {name!r}: {NAME_RULE}")
    wanted = HostTuning(
        own=options.as_config({"sysctl": parts.get("sysctl")}, WHERE),
        interfaces={name: options.as_config(named[name], f"{WHERE}.interfaces.{name}") for name in sorted(named)},
        enis=options.as_config(parts.get("enis"), f"{WHERE}.enis"),
    )
    _check_enis(wanted.enis)
    _check_one_owner(wanted.targets([PLACEHOLDER]))
    return wanted


def _check_enis(config: dict[str, Any]) -> None:
    if "mac" in config:
        raise InvalidInput(f"{WHERE}.enis sets mac, but {FIXED_MAC}")
    if "mtu" in config:
        raise InvalidInput(f"{WHERE}.enis sets mtu, but {MTU_OWNER}")
    for key in config.get("sysctl", ()):
        if PLACEHOLDER not in key:
            raise InvalidInput(f"{WHERE}.enis has {key!r}, which lacks {PLACEHOLDER}: move it to {WHERE}.sysctl")


def _check_one_owner(targets: dict[str, Tuning]) -> None:
    seen: dict[str, str] = {}
    for tuning in targets.values():
        for setting in tuning.sysctls:
            if seen.setdefault(setting.path, setting.value) != setting.value:
                raise InvalidInput(f"{WHERE} gives the sysctl {setting.path} two values: keep one of them")
