"""Where things are: files in the checkout, and addresses in a lab."""

import os
from pathlib import Path

LAB = Path(__file__).resolve().parent.parent
CHECKOUT = LAB.parent.parent
BUILD = CHECKOUT / "build"
VENV_BIN = CHECKOUT / os.environ.get("LAB_TOOLS", ".venv") / "bin"
ANSIBLE_BIN = CHECKOUT / os.environ.get("LAB_ANSIBLE", VENV_BIN.parent) / "bin"
KUBERNETES = BUILD / "kubernetes" / "bin"
KUBELET = KUBERNETES / "kubelet"
NOMAD = BUILD / "nomad" / "bin" / "nomad"
TAYGA = BUILD / "tayga" / "usr" / "sbin" / "tayga"
REPOSITORY = BUILD / "lab" / "repository"
NODE_POLICY = CHECKOUT / "docs" / "iam" / "node.json"
ENTER = LAB / "libexec" / "enter"

# This variable may name a folder of collections that a lab uses in the checkout's place.
OTHER_COLLECTIONS = "LAB_COLLECTIONS"

# Exists only inside a lab.
RUN = Path("/run/lab")

# The systems that a node can have, with the folders of their own files. The first is the default.
CONTAINER_SYSTEMS = {
    "debian12": ("node-files-cni",),
    "debian13": ("node-files-netavark", "node-files-docker"),
    "debian11": ("node-files-cni", "node-files-docker"),
    "debian-testing": ("node-files-netavark", "node-files-docker", "node-files-newest"),
}
VM_SYSTEMS = {
    "vm-ec2-net-utils": ("vm-files",),
    "vm-cloud-init": ("vm-files",),
    "vm-network-manager": ("vm-files",),
    "vm-amazon-like": ("vm-files", "node-files-cni"),
    "vm-arm64": ("vm-files",),
}
SYSTEMS = (*CONTAINER_SYSTEMS, *VM_SYSTEMS)

REGION = "us-east-1"
ZONE = "us-east-1a"
VPC_CIDR = "10.0.0.0/16"
SUBNET_CIDR = "10.0.0.0/20"
CONTROLLER_ADDRESS = "10.0.0.1"

# From the ranges that RFC 5737 keeps for documentation, so they mean nothing outside a lab.
EC2_ADDRESS = "192.0.2.10"
METADATA_ADDRESS = "192.0.2.20"
OUTSIDE_ADDRESS = "198.51.100.10"
# The first and the last.
ELASTIC_IPS = ("198.51.100.32", "198.51.100.254")

# RFC 3849 keeps 2001:db8::/32 for documentation.
VPC_IPV6_CIDR = "2001:db8:1:a00::/56"
SUBNET_IPV6_CIDR = "2001:db8:1:a00::/64"
CONTROLLER_IPV6_ADDRESS = "2001:db8:1:a00::1"
OUTSIDE_IPV6_ADDRESS = "2001:db8:ffff::10"

# These are the same as on AWS. A lab has no link to the machine's network, so they lead only to its own router.
IPV6_GATEWAY = "fe80:ec2::1"
METADATA_IPV6_ADDRESS = "fd00:ec2::254"
NAT64_CIDR = "64:ff9b::/96"

OUTSIDE_NAT64_ADDRESS = "64:ff9b::c633:640a"
# The outside host sees a caller that came through NAT64 at an address of this range.
NAT64_POOL = "203.0.113.0/24"

ENDPOINTS = {
    "AWS_ENDPOINT_URL": f"http://{EC2_ADDRESS}",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{METADATA_ADDRESS}",
}

# The discard port, where nothing listens.
DEAD_ENDPOINT = "http://127.0.0.1:9"

DUMMY_AWS_SETTINGS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": REGION,
    "AWS_REGION": REGION,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
}


def leads_outside(variable):
    """Whether an environment variable could send a call to another account or through a proxy."""
    return variable.startswith(("AWS_", "EC2_", "MOTO_")) or variable.lower().endswith("_proxy")
