"""NAT64 from the VPC to the host outside it, by tayga in that host's network namespace."""

import functools
import subprocess
from ipaddress import IPv4Network, IPv6Address

from . import layout, outside
from .control import LabError

# RFC 6052 bars the well-known prefix from embedding a documentation address such as the outside host's, and tayga
# enforces that. It therefore gets a prefix of its own, and nftables rewrites the destination.
TAYGA_PREFIX = "2001:db8:ffff:64::"
# nftables does not read the spelling that ends in an IPv4 address.
TRANSLATED = IPv6Address(TAYGA_PREFIX + layout.OUTSIDE_ADDRESS)

CONFIGURATION = f"""
tun-device nat64
prefix {TAYGA_PREFIX}/96
ipv4-addr {IPv4Network(layout.NAT64_POOL)[1]}
dynamic-pool {layout.NAT64_POOL}
"""

RULES = f"""
table ip6 nat64 {{
    chain prerouting {{
        type nat hook prerouting priority dstnat;
        ip6 daddr {layout.OUTSIDE_NAT64_ADDRESS} dnat to {TRANSLATED}
    }}
}}
"""


@functools.cache
def start() -> None:
    """It runs until the lab ends."""
    if not layout.TAYGA.exists():
        raise LabError("NAT64 needs tayga: run `make setup`")
    path = layout.RUN / "tayga.conf"
    path.write_text(CONFIGURATION)
    beyond = ["ip", "netns", "exec", "outside"]
    script = f"""
        echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
        ip tuntap add nat64 mode tun
        ip link set nat64 up
        ip route add {layout.NAT64_POOL} dev nat64
        ip route add {TAYGA_PREFIX}/96 dev nat64
        nft -f -
    """
    for command, text in (
        ([*beyond, "sh", "-ec", script], RULES),
        ([*beyond, str(layout.TAYGA), "--config", str(path)], ""),
        (["ip", "route", "add", layout.NAT64_CIDR, "via", outside.LINK_LOCAL_ADDRESS, "dev", "outside"], ""),
    ):
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        if done.returncode:
            raise LabError(f"NAT64 did not start: {done.stdout}{done.stderr}")
