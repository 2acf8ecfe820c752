"""What the tests of an upgrade from a release watch."""

from contextlib import contextmanager

from integration.nodes import repeating
from vpclab.testing.node import IMAGE


def host_state(node):
    return node.sh(
        "find /etc /opt /usr/local /run /var/lib -iname '*vpcnet*' -not -path '/run/lab-cni/*';"
        "cat /etc/cni/tuning/allowlist.conf /etc/systemd/system/nm-cloud-setup.timer /sys/class/net/eth0/tx_queue_len;"
        "ip rule; ip route show table all proto 86; ip -4 -brief address; nft list tables | grep vpcnet;"
        "sysctl net.core.somaxconn net.ipv4.ip_forward"
    )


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
