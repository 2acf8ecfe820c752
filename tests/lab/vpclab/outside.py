"""The one host beyond the VPC. It tells each caller the source address that it saw."""

import socketserver
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from . import layout, namespaces
from .ec2.wire import Reply
from .httpserver import Server, family_of

TCP_PORT = 7000
LINK_LOCAL_ADDRESS = "fe80::2"


def start():
    subprocess.run(
        f"""
        ip netns add outside
        ip link add outside up type veth peer name eth0 netns outside
        ip route add {layout.OUTSIDE_ADDRESS} dev outside
        ip -n outside link set lo up
        ip -n outside link set eth0 up
        ip -n outside address add {layout.OUTSIDE_ADDRESS} dev eth0
        ip -n outside route add default via {layout.CONTROLLER_ADDRESS} dev eth0 onlink
        ip address add fe80::1/64 dev outside nodad
        ip route add {layout.OUTSIDE_IPV6_ADDRESS} via {LINK_LOCAL_ADDRESS} dev outside
        ip -n outside address add {LINK_LOCAL_ADDRESS}/64 dev eth0 nodad
        ip -n outside address add {layout.OUTSIDE_IPV6_ADDRESS} dev eth0 nodad
        ip -n outside route add ::/0 via fe80::1 dev eth0
        """,
        shell=True,
        check=True,
    )
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_listen).result()


class _Tell(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(f"{self.client_address[0]}\n".encode())


class _PlainServer(socketserver.TCPServer):
    def __init__(self, address: str) -> None:
        self.address_family = family_of(address)
        super().__init__((address, TCP_PORT), _Tell)


def _listen():
    with open("/run/netns/outside") as namespace:
        namespaces.setns(namespace)
    for address in (layout.OUTSIDE_ADDRESS, layout.OUTSIDE_IPV6_ADDRESS):
        Server((address, 80), lambda source, *request: Reply(200, f"{source}\n".encode()))
        threading.Thread(target=_PlainServer(address).serve_forever, daemon=True).start()
