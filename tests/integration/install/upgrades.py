"""What the tests of an upgrade from a release watch."""

import subprocess
from contextlib import contextmanager

from integration.nodes import repeating
from vpclab.testing.node import IMAGE

# It ends with a whole round after its input has closed. The long timeout is for a busy machine: a port that is not
# published refuses at once.
_CALLER = """
import select, socket, sys
def call_each():
    for target in sys.argv[1:]:
        host, _, port = target.rpartition(":")
        try:
            with socket.create_connection((host, port), timeout=30) as connection:
                connection.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
                if not connection.makefile().read().startswith("HTTP/1.0 200"):
                    print(target, "gave no page")
        except OSError as error:
            print(target, error)
print("calling", flush=True)
while not select.select([sys.stdin], [], [], 0.1)[0]:
    call_each()
call_each()
"""


def host_state(node):
    return node.sh(
        "find /etc /opt /usr/local /run /var/lib -iname '*vpcnet*' -not -path '/run/lab-cni/*';"
        "cat /etc/cni/tuning/allowlist.conf /etc/systemd/system/nm-cloud-setup.timer /sys/class/net/eth0/tx_queue_len;"
        "ip rule; ip route show table all proto 86; ip -4 -brief address; nft list tables | grep vpcnet;"
        "sysctl net.core.somaxconn net.ipv4.ip_forward"
    )


@contextmanager
def ports_keep_answering(source, addresses, ports):
    """New connections to each port at each address, up to ten a second while the body runs, and once after it."""
    targets = [f"{address}:{port}" for address in addresses for port in ports]
    with source.popen(["python3", "-IS", "-c", _CALLER, *targets], stdin=subprocess.PIPE) as caller:
        assert caller.stdout.readline() == "calling\n"
        try:
            yield
        finally:
            failures, _ = caller.communicate()
    assert (failures, caller.returncode) == ("", 0)


@contextmanager
def engines_keep_starting(node):
    """Docker and podman take turns to run a container, while the body runs and once after it."""

    def run_each():
        for engine in ("docker", "podman"):
            node.sh([engine, "run", "--rm", "--network", "vpcnet", IMAGE, "ping", "-c1", "-W30", "10.0.0.1"])

    with repeating(run_each, 0.5) as rounds:
        yield
    rounds.result()
    run_each()
