"""Two nodes must differ in their ids and addresses. This puts the role that each plays in its place.

An id or address that plays no role on the node any more stays as it is, so whatever still names it is a difference.
"""

import ipaddress
import re

from integration.histories.steps import POOL, PRIMARY

_ADDRESS = re.compile(r"(?<![\w:.])(\d+(?:\.\d+){3}|[0-9a-f]{4}:[0-9a-f:]*:[0-9a-f]*)(/\d+)?")
_MARK_RULE = re.compile(r"fwmark (0x\w+)/(0x\w+) .*lookup (\w+)")
_ALL_BITS = 0xFFFFFFFF


class Aliases:
    def __init__(self, subject):
        node, enis = subject.node, subject.node.enis()
        links = {link.get("address"): link["ifname"] for link in node.json("ip -json link")}
        self._words = {node.instance_id: "<this instance>", node.name: "<this node>"}
        self._words |= {value: name for name, value in subject.names.items() if name.startswith(("<subnet", "<group"))}
        self._words |= {each.veth: f"<{each.veth[:3]} link of a container>" for each in subject.newcomers}
        self._blocks, pool_links = [], []
        for eni in enis:
            # How many pool ENIs a node has, and at which device, follows from its containers and its recent demand.
            kind = subject.kind_of(eni)
            self._words |= {eni["NetworkInterfaceId"]: f"<{kind}>", eni["MacAddress"]: f"<MAC of {kind}>"}
            own = [eni["PrivateIpAddress"], *(each["Ipv6Address"] for each in eni["Ipv6Addresses"])]
            self._words |= dict.fromkeys(own, f"<own address of {kind}>")
            self._blocks += [(block, f"<IPv{block.version} of {kind}>") for block in subject.blocks_of(eni)]
            if kind != PRIMARY and eni["MacAddress"] in links:
                pool_links.append(links[eni["MacAddress"]])
                self._words[pool_links[-1]] = f"<link of {kind}>"
        self._blocks += [(ipaddress.ip_network(each), f"<IPv4 of {PRIMARY}>") for each in subject.own_addresses]
        (small,) = subject.world.lab.ec2.describe_subnets(SubnetIds=[subject.names["<subnet small>"]])["Subnets"]
        cidrs = (small["CidrBlock"], small["Ipv6CidrBlockAssociationSet"][0]["Ipv6CidrBlock"])
        self._blocks += [(ipaddress.ip_network(cidr), "<of subnet small>") for cidr in cidrs]
        self._blocks.append((ipaddress.ip_network("fe80::/64"), "<link-local>"))
        words = "|".join(map(re.escape, sorted(self._words, key=len, reverse=True)))
        self._word = re.compile(rf"(?<!\w)(?:{words})(?![\w:]|\.\d)")
        self._learn_routing(node, pool_links)

    def _learn_routing(self, node, pool_links):
        """A pool ENI's table and mark follow from its device. The bits of the mark are meant to be remembered."""
        routes = node.json("ip -json -4 route show table all") + node.json("ip -json -6 route show table all")
        defaults = [route for route in routes if route["dst"] == "default" and route.get("dev") in pool_links]
        self._tables = {route.get("table") for route in defaults}
        rules = _MARK_RULE.findall(node.sh("ip -4 rule; ip -6 rule"))
        self._mask = max((int(mask, 16) for _mark, mask, _table in rules), default=0)
        self._marks = {int(mark, 16) for mark, _mask, table in rules if table in self._tables}

    def __call__(self, text):
        if ".exclude_addresses" in text:  # both nodes get the same ones
            return text
        text = self._word.sub(lambda found: self._words[found[0]], text)
        text = _ADDRESS.sub(self._address, text)
        text = re.sub(r"\b(table|lookup) (\d+)", self._table, text)
        # A connection's mark has bits of its own, and nft prints a mask for it that follows from the device.
        text = re.sub(r"ct mark & 0x\w+ (==|\|) 0x\w+", r"ct mark \1 <way>", text)
        if "mark" in text and self._mask:
            text = re.sub(r"\b0x[0-9a-f]+", self._mark, text)
        return re.sub(r"(<[^<>]+>)(?:[ ;,]+\1)+", r"\1", text)

    def _address(self, found):
        try:
            address = ipaddress.ip_address(found[1])
        except ValueError:
            return found[0]
        return next((alias for block, alias in self._blocks if address in block), found[0])

    def _table(self, found):
        return f"{found[1]} <of {POOL}>" if found[2] in self._tables else found[0]

    def _mark(self, found):
        number = int(found[0], 16)
        if number == self._mask:
            return "<mask>"
        if number | self._mask == _ALL_BITS:
            return "<other bits>"
        if number & ~self._mask:
            return found[0]
        return f"<mark of {POOL}>" if number in self._marks else f"<mark {number // (self._mask & -self._mask)}>"
