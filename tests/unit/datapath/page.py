"""One node on one page: its configuration, and all that a repair makes of it."""

import json

from unit.datapath import words
from unit.datapath.fake_kernel import repaired

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.model import LinkUp, Mtu, Sysctl
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ip_addresses import family_of


def page_of(node):
    settings = [fix for fix in node.fixes() if isinstance(fix.item, (LinkUp, Mtu, Sysctl))]
    result = repaired(node)
    addresses = sorted(result.kernel.addresses, key=lambda address: (address.link, address.local))
    page = [
        *words.section("given", [*_options(node), *_enis(node), *_leases(node), *_others(node)]),
        *words.section("host settings, in order", words.commands(settings)),
        *words.section("ip address", [words.address(address) for address in addresses]),
    ]
    for family, ip in (("ipv4", "ip"), ("ipv6", "ip -6")):
        page += words.section(f"{ip} route", _routes(result.kernel, family))
        page += words.section(f"{ip} rule", _rules(result.kernel, family))
    for family in sorted(result.nftables):
        page += words.ruleset(result.nftables[family])
    return page


def _options(node):
    return [f"{name}: {json.dumps(value)}" for name, value in node.options.items()]


def _enis(node):
    by_mac = {link.mac: link for link in node.kernel.links.values()}
    for eni in node.state.enis.values():
        link, subnet = by_mac[eni.mac], node.state.subnets[eni.subnet]
        pool = "" if eni.pool == "default" else f" of {eni.pool}"
        yield f"{eni.role} ENI {eni.address}{pool} in {subnet.cidr}: card {eni.card}, {link.name}, link {link.index}"
        for block in node.state.blocks_on(eni.id):
            yield f"  {block.state} {block.cidr}"


def _leases(node):
    for lease in node.state.leases.values():
        yield f"{lease.kind} lease {lease.in_words} on {lease.link or 'no link'}"


def _others(node):
    for family, table in node.kernel.others.tables:
        yield f"somebody else's {family} routes in table {table}"
    for rule in node.kernel.others.rules:
        yield f"somebody else's rule {words.rule(rule)}"


def _routes(kernel, family):
    routes = [route for route in kernel.routes if family_of(route.destination) == family]
    routes.sort(key=lambda route: (route.table != 254, route.table, route.metric, route.destination))
    return [words.route(route) for route in routes]


def _rules(kernel, family):
    rules = [rule for rule in kernel.rules if rule.family == family]
    rules.sort(key=lambda rule: (rule.priority, rule.mark, rule.source, rule.destination, rule.iif, rule.table))
    return [words.rule(rule) for rule in rules]
