"""One task of the module tuning."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...errors import InvalidInput
from ...interface_names import NAME_RULE, is_interface_name
from ...kernel.netns import NoNamespace, entered_by_path
from ..settings import Tuning
from . import allowlist_file, eni_guard, originals
from .eni_guard import NodePool
from .originals import Original, SavedOriginals
from .tune import Difference


def apply(tuning: Tuning, ifname: str, netns: str | None, pool: NodePool, *, check: bool) -> list[Difference]:
    _check_interface(tuning, ifname)
    if not tuning:
        raise InvalidInput("there is nothing to set: give sysctl, mac, mtu, promisc, allmulti or txqlen")
    allowlist_file.enforce(tuning.keys)
    with _inside(netns) as on_host:
        if on_host:
            eni_guard.guard({ifname: tuning}, pool)
        return SavedOriginals(originals.namespace_name(), check=check).apply({ifname: tuning})


def restore(tuning: Tuning, ifname: str, netns: str | None, *, check: bool) -> list[Difference]:
    """What `tuning` names; else all that was set with this interface; else all in the namespace."""
    _check_interface(tuning, ifname)
    named = originals.keys_of(tuning, ifname)

    def chosen(original: Original) -> bool:
        if named:
            return original.key in named
        return not ifname or original.interface == ifname

    try:
        with _inside(netns):
            return SavedOriginals(originals.namespace_name(), check=check).restore(chosen)
    except NoNamespace:
        return []  # Its settings went with it.


def _check_interface(tuning: Tuning, ifname: str) -> None:
    if ifname and not is_interface_name(ifname):
        raise InvalidInput(f"interface is {ifname!r}: {NAME_RULE}")
    if tuning.attributes and not ifname:
        raise InvalidInput(f"{', '.join(tuning.attributes)} belongs to a link: name it with interface")


@contextmanager
def _inside(netns: str | None) -> Iterator[bool]:
    """Yields whether it is the host's namespace."""
    if netns is None:
        yield True
        return
    # An empty variable must not send a container's settings to the host.
    is_path = netns.startswith("/")
    if not is_path and ("/" in netns or netns in ("", ".", "..")):
        raise InvalidInput(f"netns is {netns!r}: give a name from `ip netns` or an absolute path")
    path = netns if is_path else f"/run/netns/{netns}"
    with entered_by_path(path) as own:
        yield own
