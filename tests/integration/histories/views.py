"""What a container has, and what it reaches."""

import json

from vpclab import layout

# It runs on the node, with a thread in each container's namespace for each thing that it tries.
_PROGRAM = f"""
import ctypes, json, os, socket, subprocess, sys
from concurrent.futures import ThreadPoolExecutor

WAIT = float(sys.argv[1])
IP_TRANSPARENT = 19

def source_seen_outside(address):
    with socket.create_connection((address, 7000), WAIT) as connection:
        return connection.recv(100).decode().strip()

def answers(address):
    return subprocess.run(["ping", "-nc1", f"-W{{WAIT}}", address], capture_output=True).returncode == 0

def reaches_metadata():
    with socket.create_connection(({layout.METADATA_ADDRESS!r}, 80), WAIT):
        return True

def forges(listener):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_IP, IP_TRANSPARENT, 1)
        sender.bind(("192.168.63.9", 0))  # beside named pools, no address of the VPC would pass
        sender.sendto(b"forged", (sys.argv[2], listener.getsockname()[1]))
    return bool(listener.recv(100))

def ip(*words):
    return subprocess.check_output(["ip", *words], text=True)

def sysctls():
    lines = subprocess.run(["sysctl", "net"], capture_output=True, text=True).stdout.splitlines()
    return dict(line.split(" = ", 1) for line in lines if " = " in line)

def inside(netns, function, *arguments):
    with open(netns) as file:
        assert ctypes.CDLL(None).setns(file.fileno(), 0) == 0
    try:
        return function(*arguments)
    except OSError:
        return False

def tries():
    listener = socket.socket(type=socket.SOCK_DGRAM)
    listener.bind(("", 0))
    listener.settimeout(WAIT)
    return {{
        "link": [lambda: json.loads(ip("-json", "link", "show", "eth0"))[0]],
        "routes": [lambda: (ip("-4", "route") + ip("-6", "route")).splitlines()],
        "sysctls": [sysctls],
        "seen outside as": [source_seen_outside, {layout.OUTSIDE_ADDRESS!r}],
        "seen outside by IPv6 as": [source_seen_outside, {layout.OUTSIDE_IPV6_ADDRESS!r}],
        "reaches the VPC": [answers, {layout.CONTROLLER_ADDRESS!r}],
        "reaches the VPC by IPv6": [answers, {layout.CONTROLLER_IPV6_ADDRESS!r}],
        "reaches the metadata service": [reaches_metadata],
        "can forge its source": [forges, listener],
    }}

wanted = [(netns, tries()) for netns in sys.argv[3:]]
with ThreadPoolExecutor(64) as threads:
    asked = [{{name: threads.submit(inside, netns, *call) for name, call in calls.items()}} for netns, calls in wanted]
print(json.dumps([{{name: answer.result() for name, answer in view.items()}} for view in asked]))
"""


def of(node, containers, wait=1):
    """A try that has no answer within `wait` seconds gives False."""
    namespaces = [container.netns for container in containers]
    return json.loads(node.sh(["python3", "-IS", "-c", _PROGRAM, wait, node.address, *namespaces]))
