"""Where the kernel would send a packet, by our rules and routes and those of a plain host."""

from functools import cache, lru_cache

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ip_addresses import family_of, size, within
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import DEFAULTS, Route, Rule

MAIN = 254
TUNNEL = "tunnel"  # where other people's tables lead


def way(kernel, iif, source, destination, mark=0):
    """The link that it leaves by, or None."""
    family = family_of(destination)
    rules = _in_order(kernel.rules, kernel.others.rules, family)
    start = 0
    for rule in rules:
        if rule.priority < start or not _matches(rule, iif, source, destination, mark):
            continue
        if rule.prohibits:
            return None
        if rule.goto and any(each.priority == rule.goto for each in rules):
            start = rule.goto
        route = _best(kernel.routes, tuple(kernel.others.tables), rule.table, destination)
        if route and not route.link:
            return None
        if route and (rule.suppress is None or int(route.destination.partition("/")[2]) > rule.suppress):
            return route.link
    return None


@lru_cache(8)
def _in_order(ours, theirs, family):
    rules = [rule for rule in (*ours, *theirs) if rule.family == family]
    return [*sorted(rules, key=lambda rule: (rule.priority, str(rule))), Rule(MAIN, 32766)]


@cache
def _covers(cidr, address):
    return not cidr or within(address, (cidr,))


def _matches(rule, iif, source, destination, mark):
    is_its = rule.iif in ("", iif) and mark & rule.mask == rule.mark
    return (is_its and _covers(rule.source, source) and _covers(rule.destination, destination)) != rule.inverted


@lru_cache(1024)
def _best(ours, other_tables, table, destination):
    default = DEFAULTS[family_of(destination)]
    routes = [
        Route(MAIN, default, "eth0"),
        *(Route(number, default, TUNNEL) for _family, number in other_tables),
        *ours,
    ]
    found = [route for route in routes if route.table == table and _covers(route.destination, destination)]
    return min(found, key=lambda route: (size(route.destination), route.metric), default=None)
