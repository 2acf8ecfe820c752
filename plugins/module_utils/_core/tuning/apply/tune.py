"""Compare, apply and roll back one Tuning in the calling thread's namespace. All tuning goes through here."""

from __future__ import annotations

import errno
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from ...changes import Change
from ...errors import InvalidInput, KernelError, VpcnetError
from ...ip_addresses import IPV6_MINIMUM_MTU
from ...kernel import links, sysctl
from ...kernel.links import Link
from ...kernel.netlink import Netlink
from .. import settings, values
from ..settings import Sysctl, Tuning

_FORBIDDEN = (errno.EACCES, errno.EPERM, errno.EROFS)


@dataclass(frozen=True)
class Difference:
    """A value that is not as wanted. CHECK and the audit report it as it is, and a module as a Change."""

    subject: str  # such as "mtu of eth0" or "sysctl net/core/somaxconn"
    found: str
    wanted: str

    def __str__(self) -> str:
        return f"{self.subject} is {self.found or 'empty'}, not {self.wanted or 'empty'}"

    def as_change(self) -> Change:
        before, after = (f"{self.subject}: {value}\n" for value in (self.found, self.wanted))
        return Change(f"set {self.subject} from {self.found!r} to {self.wanted!r}", before=before, after=after)


def find_link(ifname: str) -> Link | None:
    with Netlink() as channel:
        return links.find(channel, ifname)


def check(tuning: Tuning, ifname: str) -> None:
    """Refuse what can be seen to fail without trying it."""
    link = _link(ifname) if tuning.attributes else None
    gains_ipv6 = link is not None and link.mtu < IPV6_MINIMUM_MTU <= (tuning.mtu or 0)
    for setting in tuning.sysctls:
        comes_with_the_mtu = gains_ipv6 and settings.is_ipv6_setting_of(setting.path, ifname)
        if not comes_with_the_mtu:
            _check_writable(setting)


def observe(tuning: Tuning, ifname: str) -> Tuning:
    """The present values of what `tuning` sets, less those that cannot be read."""
    link = find_link(ifname) if tuning.attributes else None
    attributes = {name: getattr(link, name) for name in tuning.attributes} if link else {}
    return Tuning(sysctls=_read(setting.path for setting in tuning.sysctls), **attributes)


def differences(tuning: Tuning, ifname: str) -> list[Difference]:
    present = observe(tuning, ifname)
    found = []
    for name, wanted in tuning.attributes.items():
        now = present.attributes.get(name)
        if now != wanted:
            found.append(Difference(f"{name} of {ifname}", shown(now), shown(wanted)))
    held = {setting.path: setting.value for setting in present.sysctls}
    for setting in tuning.sysctls:
        value = held.get(setting.path)
        if value is None and sysctl.mode(setting.path) and not sysctl.is_readable(setting.path):
            continue  # An order such as route/flush holds no value.
        if value is None or not values.satisfies(setting.path, setting.value, value):
            found.append(Difference(f"sysctl {setting.path}", shown(value), shown(setting.value)))
    return found


def differences_together(targets: Mapping[str, Tuning]) -> list[Difference]:
    found = []
    for ifname, tuning in targets.items():
        found += differences(tuning, ifname)
    return found


def apply(tuning: Tuning, ifname: str) -> None:
    """Set all of it, or leave all as it was."""
    apply_together({ifname: tuning})


def apply_together(targets: Mapping[str, Tuning]) -> None:
    with ExitStack() as rollbacks:
        for ifname, tuning in targets.items():
            check(tuning, ifname)
            rollbacks.enter_context(_undone_on_failure(tuning, ifname))
            _write(tuning, ifname)
        left = differences_together(targets)
        if left:
            raise KernelError(f"after it was set, {left[0]}: correct the value, or what else overrides it")


def write(tuning: Tuning, ifname: str) -> None:
    """Set it as upstream's plugin does, which neither reads the values back nor undoes a failure."""
    check(tuning, ifname)
    _write(tuning, ifname)


def restore(originals: Tuning, ifname: str) -> None:
    """Put back what differs and is still there. One failure does not keep the rest from being tried."""
    failures = []
    if originals.attributes and find_link(ifname):
        for name, value in originals.attributes.items():
            try:
                _set_attributes({name: value}, ifname)
            except KernelError as error:
                failures.append(error)
    failures += _set_sysctls(originals.sysctls, only_changed=True)
    if failures:
        raise KernelError("; ".join(map(str, failures)))


@contextmanager
def _undone_on_failure(tuning: Tuning, ifname: str) -> Iterator[None]:
    before = observe(tuning, ifname)
    sysctls = settings.in_writing_order({*before.sysctls, *_read(_side_effects(tuning, ifname))})
    try:
        yield
    except VpcnetError as error:
        try:
            restore(replace(before, sysctls=sysctls), ifname)
        except VpcnetError as second:
            raise KernelError(f"{error}; rolling back failed too: {second}") from error
        raise


def _write(tuning: Tuning, ifname: str) -> None:
    # Attributes go first, since a link's MTU overwrites its IPv6 one. But what turns IPv6 off takes addresses away
    # for good, so it waits until all else has worked.
    attributes = tuning.attributes
    small_mtu = {}
    if tuning.mtu and tuning.mtu < IPV6_MINIMUM_MTU:
        small_mtu["mtu"] = attributes.pop("mtu")
    switches = tuple(setting for setting in tuning.sysctls if setting.path.endswith("/disable_ipv6"))
    others = tuple(setting for setting in tuning.sysctls if setting not in switches)
    _set_attributes(attributes, ifname)
    _write_sysctls(others)
    _write_sysctls(switches)
    _set_attributes(small_mtu, ifname)


def _write_sysctls(sysctls: tuple[Sysctl, ...]) -> None:
    errors = _set_sysctls(sysctls, only_changed=False)
    if errors:
        error = errors[0]
        hint = "run as root, with /proc/sys writable" if error.errno in _FORBIDDEN else "give a value that it takes"
        raise KernelError(f"{error}: {hint}", error.errno)


def _set_attributes(attributes: dict[str, Any], ifname: str) -> None:
    if not attributes:
        return
    link = _link(ifname)
    with Netlink() as channel:
        for name, value in attributes.items():
            # Setting a MAC flushes the link's neighbours even when it is the same one.
            if getattr(link, name) != value:
                links.change(channel, link, **{name: value})


def _set_sysctls(sysctls: tuple[Sysctl, ...], *, only_changed: bool) -> list[KernelError]:
    """Some sysctls bound each other, as ipfrag's two thresholds do. So those refused get a second turn."""
    refused = [setting for setting in sysctls if _refusal(setting, only_changed=only_changed)]
    errors = []
    for setting in refused:
        if error := _refusal(setting, only_changed=only_changed):
            errors.append(error)
    return errors


def _refusal(setting: Sysctl, *, only_changed: bool) -> KernelError | None:
    try:
        if not only_changed or any(now.value != setting.value for now in _read([setting.path])):
            sysctl.write(setting.path, setting.value)
    except KernelError as error:
        return error
    return None


def _side_effects(tuning: Tuning, ifname: str) -> list[str]:
    """The sysctls that the kernel may change along with those of `tuning`."""
    found = []
    if tuning.mtu:
        found.append(f"net/ipv6/conf/{ifname}/mtu")
    for setting in tuning.sysctls:
        parts = setting.path.replace("ipv4/ip_forward", "ipv4/conf/all/forwarding").split("/")
        if len(parts) == 5 and parts[2] == "conf" and parts[3] in ("all", "default"):
            found += sysctl.of_every_interface(parts[1], parts[4])
            if parts[4] == "forwarding":
                found.append("net/ipv4/conf/all/accept_redirects")
    return found


def _read(paths: Iterable[str]) -> tuple[Sysctl, ...]:
    found = []
    for path in paths:
        try:
            found.append(Sysctl(path, path, sysctl.read(path)))
        except KernelError:
            continue  # Gone with its link, write-only, or (stable_secret) never set.
    return tuple(found)


def _link(ifname: str) -> Link:
    link = find_link(ifname)
    if link is None:
        raise InvalidInput(f"there is no interface {ifname!r} in this network namespace: correct the name")
    return link


def _check_writable(setting: Sysctl) -> None:
    mode = sysctl.mode(setting.path)
    if not mode:
        raise InvalidInput(
            f"the sysctl {setting.key!r} does not exist in this network namespace (no /proc/sys/{setting.path}): "
            "check its spelling, and write IFNAME for an interface whose name has a dot"
        )
    if stat.S_ISDIR(mode):
        raise InvalidInput(f"the sysctl {setting.key!r} is a directory: name one setting in it")
    if not mode & stat.S_IWUSR:
        raise InvalidInput(f"the sysctl {setting.key!r} is read-only in this network namespace: leave it out")


def shown(value: object) -> str:
    if value is None:
        return "missing"
    if isinstance(value, bool):
        return str(value).lower()
    return values.tidy(str(value))
