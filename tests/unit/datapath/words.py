"""The datapath in the words of ip, sysctl and nft. Every route and rule also has protocol 86, which is left out."""

import ipaddress
import re
import textwrap

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.model import LinkUp, Mtu, Sysctl
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Address, Route, Rule

_MAIN = 254


def lines(text):
    """Of an expected text, without its common indentation, its empty lines and its comments."""
    return [line for line in textwrap.dedent(text).splitlines() if line.strip() and not line.lstrip().startswith("#")]


def section(title, entries):
    if not entries:
        return []
    return [title, *(f"  {entry}" for entry in entries)]


def address(item):
    peer = f" peer {item.peer}" if item.peer else ""
    return f"{item.local}{peer} dev {item.link}"


def route(item):
    words = ["default" if item.destination.endswith("/0") else _short(item.destination)]
    if not item.link:
        words.insert(0, "unreachable")
    if item.gateway:
        words.append(f"via {item.gateway}")
    if item.link:
        words.append(f"dev {item.link}")
    if item.table != _MAIN:
        words.append(f"table {item.table}")
    if item.metric:
        words.append(f"metric {item.metric}")
    return " ".join(words)


def rule(item):
    words = [f"{item.priority}:", *(["not"] if item.inverted else [])]
    words.append(f"from {_short(item.source) if item.source else 'all'}")
    if item.destination:
        words.append(f"to {_short(item.destination)}")
    if item.mask:
        words.append(f"fwmark {item.mark:#x}/{item.mask:#x}")
    if item.iif:
        words.append(f"iif {item.iif}")
    if item.table:
        words.append(f"lookup {'main' if item.table == _MAIN else item.table}")
    elif item.prohibits:
        words.append("prohibit")
    else:
        words.append(f"goto {item.goto}" if item.goto else "nop")
    if item.suppress is not None:
        words.append(f"suppress_prefixlength {item.suppress}")
    return " ".join(words)


def ruleset(table):
    """What the table's script leaves in nftables, without the digest that each rule has as its comment."""
    script = table.script()
    name = re.escape(table.full_name)
    chains = []
    for chain, hook in re.findall(rf"^add chain {name} (\w+)(?: {{ (.*); }})?$", script, re.MULTILINE):
        rules = re.findall(rf'^add rule {name} {chain} (.*) comment "\w+"$', script, re.MULTILINE)
        chains += section(f"chain {chain}: {hook}" if hook else f"chain {chain}", rules)
    return section(f"table {table.full_name}", chains)


def commands(fixes):
    """A plan, in its order."""
    return [_command(fix) for fix in fixes]


def _command(fix):
    item = fix.item
    verb = "del" if fix.remove else "add"
    ip = "ip -6" if fix.family == "ipv6" else "ip"
    if isinstance(item, Address):
        return f"{ip} address {verb} {address(item)}"
    if isinstance(item, Route):
        return f"{ip} route {verb} {route(item)}"
    if isinstance(item, Rule):
        return f"{ip} rule {verb} {rule(item)}"
    if isinstance(item, LinkUp):
        return f"ip link set {item.link} up"
    if isinstance(item, Mtu):
        return f"ip link set {item.link} mtu {item.mtu}"
    if isinstance(item, Sysctl):
        return f"sysctl {item.path.replace('/', '.')}={item.value}"
    return f"nft {'delete' if fix.remove else 'replace'} table {item.full_name}"


def _short(cidr):
    network = ipaddress.ip_network(cidr)
    return str(network.network_address) if network.num_addresses == 1 else cidr
