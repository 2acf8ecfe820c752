"""The sysctls and link attributes that a pool needs on the host, and the way back to what they were."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ..ip_addresses import IPV6
from ..kernel.links import Link
from ..pool import link_names
from ..pool.model import NodeState
from .isolation import tables
from .model import FORWARDING, IPV6_FORWARDING, LOOPBACK, MAIN, Fix, KernelState, LinkDown, LinkUp, Mtu, Sysctl

# The values of rp_filter.
_OFF, _STRICT, _LOOSE = "0", "1", "2"
# The values of accept_ra.
_NEVER, _UNLESS_FORWARDING, _ALWAYS = "0", "1", "2"


def sysctl_paths(node: NodeState, enis: Mapping[str, Link], links: Mapping[str, Link]) -> list[str]:
    """Those that wanted() looks at. `enis` has the link of each ENI."""
    names = [link.name for link in enis.values()]
    paths = [FORWARDING]
    for name in ("all", *names):
        paths += [_ipv4(name, "rp_filter"), _ipv4(name, "forwarding")]
    if IPV6 in node.families:
        paths.append(IPV6_FORWARDING)
        for name in _of_the_host(links):
            paths += [_ipv6(name, "accept_ra"), _ipv6(name, "accept_dad"), _ipv6(name, "forwarding")]
    else:
        paths += [_ipv6(name, "accept_ra") for name in names]
    return paths


def wanted(
    node: NodeState, kernel: KernelState, enis: Mapping[str, Link], mtu: int
) -> Iterator[LinkUp | LinkDown | Mtu | Sysctl]:
    """In the order to set them."""
    sysctls = kernel.sysctls
    if sysctls.get(FORWARDING) == "0":
        yield Sysctl(FORWARDING, "1", "0")
    own = [link.name for eni_id, link in enis.items() if node.enis[eni_id].role == "pool"]
    # The VPC's router advertises itself on every ENI, but only the primary one passes the node's own traffic.
    yield from _differing(sysctls, own, "accept_ra", _NEVER)
    if IPV6 in node.families:
        # Or a new ENI could not ask for the router during its first seconds.
        yield from _differing(sysctls, own, "accept_dad", "0")
        yield from _ipv6_forwarding(node, kernel, enis, own)
    for eni_id, link in enis.items():
        if link.mtu != mtu:
            yield Mtu(link.name, mtu, link.mtu)
        if not link.up:
            yield LinkUp(link.name)
        forwarding = _ipv4(link.name, "forwarding")
        if sysctls.get(FORWARDING) != "0" and sysctls.get(forwarding) == "0":
            yield Sysctl(forwarding, "1", "0")
        # Translated traffic arrives on another ENI than its container's, which the strict check would drop.
        rp_filter = _ipv4(link.name, "rp_filter")
        in_force = max(sysctls.get(rp_filter, _LOOSE), sysctls.get(_ipv4("all", "rp_filter"), "0"))
        # A named pool's ENI needs some check, which is what keeps its address from leading to the node's services.
        if in_force == _STRICT or (in_force == _OFF and tables.of_eni(node.enis[eni_id]) != MAIN):
            yield Sysctl(rp_filter, _LOOSE, sysctls[rp_filter])
    for lease in node.leases.values():
        veth = kernel.links.get(lease.link)
        if lease.is_container and veth and veth.alias and veth.up == node.is_cut_off(lease):
            yield LinkDown(veth.name) if veth.up else LinkUp(veth.name)


def restorations(node: NodeState, kernel: KernelState, primary: Link | None) -> Iterator[tuple[Sysctl | Mtu, bool]]:
    """What puts each of the host's settings back, and whether the setting still has the value that we gave it."""
    # Forwarding goes off before a link stops hearing advertisements in spite of it.
    for path in sorted(node.originals, key=lambda path: path != IPV6_FORWARDING):
        original = node.originals[path]
        found = kernel.sysctls.get(path, original)
        if found != original:
            given = "1" if path.endswith(("_forward", "/forwarding")) else "2"  # or it is rp_filter or accept_ra
            yield Sysctl(path, original, found), found == given
    if primary:
        original_mtu = int(node.originals.get("mtu", primary.mtu))
        if original_mtu != primary.mtu:
            yield Mtu(primary.name, original_mtu, primary.mtu), primary.mtu == node.mtu


def originals(node: NodeState, planned: Iterable[Fix], primary: Link | None) -> Mapping[str, str]:
    """The pool's record of the host's settings, with those that `planned` is the first to change."""
    found = {}
    for fix in planned:
        item = fix.item
        if isinstance(item, Sysctl) and item.value != "0":  # only the pool's own links get that value
            found[item.path] = item.found
        elif isinstance(item, Mtu) and primary and item.link == primary.name:
            found["mtu"] = str(item.found)
    return {**found, **node.originals}


def _ipv6_forwarding(
    node: NodeState, kernel: KernelState, enis: Mapping[str, Link], own: list[str]
) -> Iterator[Sysctl]:
    """Turning it on drops the default routes that the kernel learnt from a router, except where accept_ra is 2.

    A network manager that listens to routers itself has set accept_ra to 0, and that stays.
    """
    sysctls = kernel.sysctls
    is_off = sysctls.get(IPV6_FORWARDING) == "0"
    listening = []
    if is_off:
        others = [name for name in _of_the_host(kernel.links) if name not in own]
        listening = [name for name in others if sysctls.get(_ipv6(name, "forwarding")) == "0"]
    elif IPV6_FORWARDING in node.originals:  # somebody may have set the primary ENI's again since
        listening = [link.name for link in enis.values() if link.name not in own]
    for name in listening:
        path = _ipv6(name, "accept_ra")
        if sysctls.get(path) == _UNLESS_FORWARDING:
            yield Sysctl(path, _ALWAYS, _UNLESS_FORWARDING)
    if is_off:
        yield Sysctl(IPV6_FORWARDING, "1", "0")


def _of_the_host(links: Mapping[str, Link]) -> list[str]:
    return [name for name in sorted(links) if name != LOOPBACK and not link_names.prefix_of(name)]


def _differing(sysctls: Mapping[str, str], links: Iterable[str], key: str, value: str) -> Iterator[Sysctl]:
    """What gives an IPv6 sysctl this value, on each of the links that has another."""
    for link in links:
        path = _ipv6(link, key)
        if sysctls.get(path, value) != value:
            yield Sysctl(path, value, sysctls[path])


def _ipv4(link: str, key: str) -> str:
    return f"net/ipv4/conf/{link}/{key}"


def _ipv6(link: str, key: str) -> str:
    return f"net/ipv6/conf/{link}/{key}"
