"""The router's firewall towards what lies beyond the VPC: the internet gateway, EC2 and the metadata service.

An Elastic IP is translated packet by packet, before connection tracking on the way in and after it on the way out. So
security groups see the private address, and no tracked flow keeps an old translation.
"""

from collections.abc import Collection, Mapping

from . import layout, netconfig

SERVICES = {"ec2": (layout.EC2_ADDRESS,), "metadata": (layout.METADATA_ADDRESS, layout.METADATA_IPV6_ADDRESS)}

_TABLES = """
table ip vpc {
    set public { type ipv4_addr; }
    map inward { type ipv4_addr : ipv4_addr; }
    map outward { type ipv4_addr : ipv4_addr; }
    chain prerouting {
        type filter hook prerouting priority raw;
        iifname "outside" ip daddr set ip daddr map @inward meta mark set 1
    }
    chain forward {
        type filter hook forward priority 0;
        oifname "outside" ip saddr @outward accept
        iifname "outside" meta mark 1 accept
        oifname "outside" ip saddr != @public drop
        iifname "outside" ip daddr != @public drop
    }
    chain postrouting {
        type filter hook postrouting priority 300;
        oifname "outside" ip saddr set ip saddr map @outward
    }
}
table inet cuts {
    chain input { type filter hook input priority 0; }
}
"""


class Edge:
    def __init__(self) -> None:
        self._loaded = ""
        netconfig.nft(_TABLES)

    def sync(self, public: Collection[str], elastic: Mapping[str, str], cuts: Mapping[str, Collection[str]]) -> None:
        """`public` addresses pass untranslated, unless `elastic` maps them to an Elastic IP.

        `cuts` names the services that each port cannot reach.
        """
        lines = ["flush set ip vpc public", "flush map ip vpc inward", "flush map ip vpc outward"]
        lines += [f"add element ip vpc public {{ {address} }}" for address in sorted({*public} - {*elastic})]
        for private, address in sorted(elastic.items()):
            lines.append(f"add element ip vpc inward {{ {address} : {private} }}")
            lines.append(f"add element ip vpc outward {{ {private} : {address} }}")
        lines.append("flush chain inet cuts input")
        lines += [
            f'add rule inet cuts input iifname "{port}" {"ip6" if ":" in address else "ip"} daddr {address} drop'
            for port, services in cuts.items()
            for service in services
            for address in SERVICES[service]
        ]
        script = "\n".join([*lines, ""])
        if script != self._loaded:
            netconfig.nft(script)
            self._loaded = script
