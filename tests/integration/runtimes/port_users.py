"""Programs that bind, serve and call a port, on a node or in a container."""

from integration.nodes import running

_BIND = """
import socket, sys
protocol, address, port = sys.argv[1:]
kind = socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM
with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind) as server:
    if ":" in address:
        server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    try:
        server.bind((address, int(port)))
    except OSError as error:
        sys.exit(print(error.strerror))
    print("bound")
"""
_UDP_SERVER = """
import socket, sys
with socket.socket(type=socket.SOCK_DGRAM) as server:
    server.bind(("", int(sys.argv[1])))
    print("listening", flush=True)
    while True:
        server.sendto(sys.argv[2].encode(), server.recvfrom(99)[1])
"""
_UDP_CLIENT = """
import socket, sys
with socket.socket(type=socket.SOCK_DGRAM) as client:
    client.bind(("", 4000))
    client.settimeout(2)
    client.connect((sys.argv[1], int(sys.argv[2])))
    client.send(b"hello")
    try:
        print(client.recv(99).decode())
    except OSError as error:
        print(error.strerror or "silence")
"""


def is_held(node, port, protocol="tcp", address="0.0.0.0"):
    said = node.sh(["python3", "-IS", "-c", _BIND, protocol, address, str(port)])
    return {"Address already in use": True, "bound": False}[said]


def udp_server(place, port, answer):
    return running(place, ["python3", "-IS", "-c", _UDP_SERVER, str(port), answer])


def udp_answer(place, address, port):
    """Always from the same port, so all calls are one flow."""
    return place.sh(["python3", "-IS", "-c", _UDP_CLIENT, address, str(port)])


def host_ports(node):
    return sorted({each["host_port"] for each in node.status()["ports"]})
