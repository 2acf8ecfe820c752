"""The kernel cuts a listing short when its subject changes, as it does with every container's start."""

import subprocess

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.linux import routing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Address

CHURN = "while ip addr add 192.0.2.1/32 dev lo && ip addr del 192.0.2.1/32 dev lo; do sleep 0.03; done"


def test_the_node_is_seen_whole_while_addresses_come_and_go(sealed):
    lasting = {Address("lo", f"10.1.{number >> 8}.{number & 255}") for number in range(1500)}
    batch = "".join(f"addr add {address.local}/32 dev lo\n" for address in lasting)
    subprocess.run(["ip", "-batch", "-"], input=batch, text=True, check=True)
    with subprocess.Popen(["sh", "-c", CHURN]) as churn:
        try:
            for _ in range(8):
                assert lasting <= routing.observe(routing.node_links(), []).addresses
            assert churn.poll() is None
        finally:
            churn.kill()
