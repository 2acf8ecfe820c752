"""Give a node the networks of its pools, as the role cni does, without the cost of a play."""

from integration.nodes import with_core

_ROLE = """
import subprocess
from _core.install import operations
from _core.install.cni import declared

def run(words):
    done = subprocess.run(words, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr

networks = declared.with_lingering(declared.from_variables({variables!r}))
operations.apply(declared.plan_all(run, networks, check=True).changes)
declared.record(networks)
print("null")
"""


def offer_pools(node, pools, **variables):
    """After `configure(node, pools=pools)`. `variables` are further ones of the role, without their prefix."""
    with_core(node, _ROLE.format(variables={"pools": pools, **variables}))


def eni_with(node, address):
    """As EC2 describes the node's ENI that has this single IPv4 address."""
    (eni,) = (eni for eni in node.enis() for each in eni["PrivateIpAddresses"] if each["PrivateIpAddress"] == address)
    return eni


def pool_by_ec2(node, address):
    return {tag["Key"]: tag["Value"] for tag in eni_with(node, address)["TagSet"]}.get("vpcnet:pool", "default")
