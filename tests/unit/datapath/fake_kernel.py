"""Apply a plan to a node in memory. A fix that Linux would refuse, or that changes nothing, fails the test."""

from dataclasses import replace

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import firewall, host_settings, plan
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.model import LinkUp, Mtu, Sysctl
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Address, Route

# Writing one of these also sets forwarding on every link of the family.
_FORWARDING_OF_ALL = {"net/ipv4/ip_forward": "net/ipv4/conf/", "net/ipv6/conf/all/forwarding": "net/ipv6/conf/"}


def repaired(node):
    """After one repair, which records the claims and the host's settings before it changes anything."""
    fixes = node.fixes()
    originals = host_settings.originals(node.state, fixes, plan.primary_link(node.state, node.kernel.links))
    return applied(node.with_pool(originals=originals).with_kernel(claims=node.claims()), fixes)


def applied(node, fixes):
    for fix in fixes:
        node = _apply(node, fix)
    return node


def _apply(node, fix):
    item = fix.item
    if isinstance(item, firewall.Table):
        return _install(node, item)
    if isinstance(item, Sysctl):
        return _write(node, item)
    if isinstance(item, LinkUp):
        assert not node.kernel.links[item.link].up, fix
        return node.with_link(item.link, up=True)
    if isinstance(item, Mtu):
        assert node.kernel.links[item.link].mtu == item.found != item.mtu, fix
        return node.with_link(item.link, mtu=item.mtu)
    if isinstance(item, Address):
        return _change_address(node, fix)
    if isinstance(item, Route):
        return _change_route(node, fix)
    return node.with_kernel(rules=_changed(node.kernel.rules, fix))


def _install(node, table):
    tables = {family: each for family, each in node.nftables.items() if family != table.family}
    if table.rules:
        tables[table.family] = table
    assert tables != node.nftables, table
    return replace(node, nftables=tables)


def _write(node, sysctl):
    assert node.kernel.sysctls[sysctl.path] == sysctl.found != sysctl.value, sysctl
    values = {sysctl.path: sysctl.value}
    if sysctl.path in _FORWARDING_OF_ALL:
        for path in node.kernel.sysctls:
            if path.startswith(_FORWARDING_OF_ALL[sysctl.path]) and path.endswith("/forwarding"):
                values[path] = sysctl.value
    return node.with_sysctls(values)


def _change_address(node, fix):
    address = fix.item
    node = node.with_kernel(addresses=_changed(node.kernel.addresses, fix))
    if address.link == "lo" or ":" in address.local:
        node = node.with_kernel(labelled=_changed(node.kernel.labelled, fix))
    return node


def _change_route(node, fix):
    route = fix.item
    if not fix.remove:
        assert not route.link or node.kernel.links[route.link].up, f"{fix}: the link is down"
        assert route.place not in {each.place for each in node.kernel.routes}, f"{fix}: another is in its place"
    return node.with_kernel(routes=_changed(node.kernel.routes, fix))


def _changed(entries, fix):
    assert (fix.item in entries) == fix.remove, f"{fix}: it is so already"
    return entries ^ {fix.item}
