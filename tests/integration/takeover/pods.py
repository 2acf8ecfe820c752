"""What the tests of a takeover ask of a node and its pods."""

import re
import subprocess
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address, ip_network

from integration.nodes import no_packet_lost, running
from vpclab.testing.aws_node import NO_MANAGE, tags_of

TAKEOVER, HANDBACK = "vpcnet.cni.takeover", "vpcnet.cni.handback"
# All that an inventory has to state for an aws-node with its default settings.
_PORT = "7100"
_ECHO = f"""
import socketserver
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.wfile.write(line)
socketserver.ThreadingTCPServer.allow_reuse_address = True
server = socketserver.ThreadingTCPServer(("", {_PORT}), Echo)
print("listening", flush=True)
server.serve_forever()
"""
# It speaks all the time, so that a moment in which its packets take a wrong way ends the connection.
_CALLER = f"""
import select, socket, sys
connection = socket.create_connection((sys.argv[1], {_PORT}), 10)
print("connected", flush=True)
while not select.select([0], [], [], 0.05)[0]:
    connection.sendall(b"x\\n")
    assert connection.recv(2)
"""


def refusal(node, playbook=TAKEOVER, **variables):
    play = node.play(playbook, vars=variables, may_fail=True)
    assert play.changed == [] and play.failed, play.output
    return play.failed[0].result["msg"]


def echo_server(place, *enter):
    return running(place, [*enter, "python3", "-IS", "-c", _ECHO])


@contextmanager
def open_connection(place, address):
    with place.popen(["python3", "-IS", "-c", _CALLER, address], stdin=subprocess.PIPE) as caller:
        try:
            assert caller.stdout.readline(), f"{address} cannot be reached"
            yield
        finally:
            caller.stdin.close()
    assert caller.returncode == 0, f"the connection to {address} broke"


@contextmanager
def undisturbed(pods, targets):
    """Each pod pings each target, and keeps a connection to it open."""
    with ExitStack() as stack:
        for pod in pods:
            for target in targets:
                stack.enter_context(no_packet_lost(pod, target))
                stack.enter_context(open_connection(pod, target))
        yield


@contextmanager
def called(caller, pod):
    """The caller pings the pod, and keeps a connection to it open."""
    with echo_server(pod), no_packet_lost(caller, pod.address), open_connection(caller, pod.address):
        yield


def rules(node, *, ours):
    listed = node.json("ip -json -details -Numeric rule")
    return [rule for rule in listed if rule["protocol"] == ("86" if ours else "0")]


def firewall(node):
    """Every rule of both kinds, without counters and in no order."""
    listed = node.sh("iptables-save; nft --stateless list table ip aws-cni; nft list table ip vpcnet; true")
    return {line.strip() for line in listed.splitlines() if not re.match(r"[#:*]|COMMIT", line)}


def traces_of_aws_node(node):
    tables = [route for route in node.json("ip -json -4 -details route show table all") if route["protocol"] == "boot"]
    return [*rules(node, ours=False), *tables, *(line for line in firewall(node) if re.search("AWS|aws-cni ", line))]


def assert_handed_back(aws, pods):
    """Each thing that aws-node needs to adopt these pods."""
    node = aws.node
    entries, enis = aws.allocations(), node.enis()
    assert {address: entry["containerID"] for address, entry in entries.items()} == {
        pod.address: pod.name for pod in pods
    }
    assert {(entry["networkName"], entry["ifName"]) for entry in entries.values()} == {("aws-cni", "eth0")}
    assert not [key for eni in enis[1:] for key in tags_of(eni) if key == NO_MANAGE or key.startswith("vpcnet")]
    theirs = {(rule["priority"], rule.get("dst", rule["src"]), rule["table"]) for rule in rules(node, ours=False)}
    for pod in pods:
        way = node.json(f"ip -json route get {pod.address}")[0]["dev"]
        assert re.fullmatch("eni[0-9a-f]{11}", way)
        assert (512, pod.address, "254") in theirs
        device = device_of(enis, pod.address)
        assert bool(device) == ((1536, pod.address, str(device + 1)) in theirs)
    assert (rules(node, ours=True), node.sh("ip route show table all protocol 86")) == ([], "")
    assert "vpcnet" not in node.sh("nft list tables; ls /etc/cni/net.d /opt /opt/cni/bin /etc /var/lib")
    assert not node.sh("pgrep -f '[v]pcnet agent' || true")


def device_of(enis, address):
    for eni in enis:
        cidrs = [each["PrivateIpAddress"] for each in eni["PrivateIpAddresses"]]
        cidrs += [each["Ipv4Prefix"] for each in eni.get("Ipv4Prefixes", ())]
        if any(ip_address(address) in ip_network(cidr) for cidr in cidrs):
            return eni["Attachment"]["DeviceIndex"]
    raise AssertionError(f"EC2 does not list {address}")
