"""What these tests do to a node, and ask of it."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from vpclab import layout
from vpclab.testing import wait_until

SETTINGS = "/etc/vpcnet/pool.json"
STATE = "/var/lib/vpcnet"
STORE = f"{STATE}/pool.db"
STOP = "systemctl stop vpcnet-agent.socket vpcnet-agent"
START = "systemctl start vpcnet-agent.socket vpcnet-agent"

_USUAL = {"warm_ip_target": 3, "cooldown": 0}
_PEER_ECHO = """
import socket, sys
with socket.create_server(("", int(sys.argv[1]))) as server:
    print("listening", flush=True)
    while True:
        connection, (peer, port) = server.accept()
        with connection, connection.makefile() as request:
            # Closing with the request unread would reset the connection.
            while request.readline().strip():
                pass
            connection.sendall(f"HTTP/1.0 200 OK\\r\\n\\r\\n{peer}".encode())
"""


def settings_file(**settings):
    return json.dumps({"version": 1, **_USUAL, **settings})


def configure(node, **settings):
    """Replace the settings, as warm_pool with `reconcile: false` does."""
    node.put(f"{SETTINGS}.new", settings_file(**settings))
    node.sh(f"mv {SETTINGS}.new {SETTINGS}")


def leases(node):
    return {lease["container_id"] or lease["owner"]: lease["address"] for lease in node.status()["leases"]}


def addresses(containers):
    return {container.name: container.address for container in containers}


def move_away(lab, *addresses):
    """Somebody gives these addresses to an ENI of their own. Returns that ENI's id."""
    eni_id = lab.ec2.create_network_interface(SubnetId=lab.subnet_id)["NetworkInterface"]["NetworkInterfaceId"]
    lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=eni_id, PrivateIpAddresses=addresses, AllowReassignment=True)
    lab.wait_until(lambda: all(lab.place_of(each).eni_id == eni_id for each in addresses), what="the move")
    return eni_id


def assigned(node):
    """The secondary addresses that EC2 has for the node."""
    listed = (each for eni in node.enis() for each in eni["PrivateIpAddresses"])
    return {each["PrivateIpAddress"] for each in listed if not each["Primary"]}


def agent_pid(node):
    return int(node.sh("systemctl show --property MainPID --value vpcnet-agent"))


def kill_agent(node):
    before = agent_pid(node)
    node.sh("systemctl kill --signal KILL --kill-who main vpcnet-agent")
    wait_until(lambda: agent_pid(node) not in (0, before) and node.succeeds("systemctl is-active vpcnet-agent"))


def shut_down(node, how):
    """It is watched from outside. In the end systemd stops every process, and nsenter then stops itself for good."""
    of_this_boot = node.file("/etc")
    with node.popen(["systemctl", "--no-block", how]) as asking:
        try:
            wait_until(lambda: not of_this_boot.exists(), 120, what="the node's end")
        finally:
            asking.kill()


def add_in_device_order(node, count):
    """Containers that fill one ENI before the next. A burst need not: it takes what EC2 answers first."""

    def ready_with_none_in_flight():
        counts = node.status()["counts"]
        return not counts["in_flight"] and counts["ready"]

    containers = []
    while left := count - len(containers):
        containers += node.add_many(min(left, wait_until(ready_with_none_in_flight)))
    return containers


def on_both_enis(node):
    """One container on the primary ENI and one on the next, which an m5.large needs for its tenth."""
    containers = add_in_device_order(node, 10)
    devices = node.devices()
    return [next(each for each in containers if devices[each.address] == device) for device in (0, 1)]


def link_of(node, eni):
    return next(link["ifname"] for link in node.json("ip -json link") if link.get("address") == eni["MacAddress"])


def said(node):
    """The agent's journal: the priority and text of each entry."""
    lines = node.sh("journalctl --sync; journalctl --identifier vpcnet-agent --output json").splitlines()
    return [(int(entry["PRIORITY"]), entry["MESSAGE"]) for entry in map(json.loads, lines)]


def fetch(place, target, seconds=5):
    return place.run(["curl", "--silent", "--globoff", "--max-time", str(seconds), f"http://{target}"]).stdout.strip()


@contextmanager
def repeating(action, pause):
    """Repeat the action while the body runs. Yields a future, which has the count or the error afterwards."""
    done = Event()

    def repeat():
        count = 0
        while not done.wait(pause):
            action()
            count += 1
        return count

    with ThreadPoolExecutor() as threads:
        try:
            yield threads.submit(repeat)
        finally:
            done.set()


@contextmanager
def containers_keep_starting(node, pause=0.2):
    with repeating(lambda: node.add().stop(), pause) as cycles:
        yield
    assert cycles.result() > 1


@contextmanager
def running(place, command):
    """A program that says one line when it is ready."""
    with place.popen(command) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


@contextmanager
def no_packet_lost(source, address):
    """Twenty pings a second, from before the body until after it. Only the last may still be under way at the end."""
    command = ["sh", "-c", f"echo $$; exec ping -n -i0.05 {address}"]
    lines = []

    def answers():
        return {int(number) for number in re.findall(r"bytes from .* icmp_seq=(\d+)", "".join(lines))}

    def wait_for_answers(count):
        wait_until(lambda: len(answers()) >= count, 30, 0.05, f"{count} answers from {address}")

    with source.popen(command) as ping, ThreadPoolExecutor() as threads:
        pid = ping.stdout.readline().strip()
        threads.submit(lines.extend, ping.stdout)
        try:
            wait_for_answers(1)
            yield
            wait_for_answers(max(21, len(answers()) + 2))
        finally:
            source.sh(["kill", f"-{signal.SIGINT.value}", pid])
    sent = int(re.search(r"(\d+) packets transmitted", "".join(lines))[1])
    lost = sorted(set(range(1, sent)) - answers())
    assert not lost, f"of {sent} pings to {address}, {len(lost)} were lost, from number {lost[0]} to {lost[-1]}"


def peer_echo(place, port):
    """A web server that answers with the caller's address."""
    return running(place, ["python3", "-IS", "-c", _PEER_ECHO, str(port)])


def with_core(node, script):
    """Run Python on the node with the checkout's core as `_core`. Returns the JSON that it prints."""
    folder = os.open(layout.CHECKOUT / "plugins/module_utils", os.O_RDONLY)
    try:
        path = {"PYTHONPATH": f"/proc/self/fd/{folder}"}
        return json.loads(node.sh(["python3", "-B", "-c", script], env=path, pass_fds=[folder]))
    finally:
        os.close(folder)


def audit(node, **settings):
    """What node_audit finds on a node that configure() gave these settings."""
    return node.call("node_audit", {**_USUAL, **settings}, may_fail=True)["findings"]
