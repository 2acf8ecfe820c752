"""The VPC's DHCP service, for one ENI."""

import subprocess
from ipaddress import IPv4Network


def serve(port, link):
    """Returns the process. dnsmasq answers only on a link that has an address of the subnet."""
    netmask = IPv4Network(link.subnet).netmask
    subprocess.run(["ip", "address", "add", f"{link.gateway}/{netmask}", "dev", port, "noprefixroute"], check=True)
    options = [
        "--keep-in-foreground --conf-file=/dev/null --pid-file= --leasefile-ro --log-facility=/dev/null --port=0",
        f"--interface={port} --except-interface=lo --bind-interfaces --dhcp-authoritative --dhcp-broadcast --no-ping",
        f"--dhcp-range={link.address},static,{netmask},1h --dhcp-host={link.mac},{link.address}",
        f"--dhcp-option=option:router,{link.gateway} --dhcp-option=option:mtu,9001",
    ]
    return subprocess.Popen(["dnsmasq", *" ".join(options).split()], stdin=subprocess.DEVNULL)
