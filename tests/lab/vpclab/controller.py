"""What the controller is given: its environment and its inventory."""

import json
import os
import subprocess

from . import layout

INVENTORY = layout.RUN / "inventory" / "hosts.yml"
SSH_KEY = layout.RUN / "ssh-key"

ANSIBLE = {
    "ANSIBLE_CALLBACK_PLUGINS": layout.LAB / "ansible-plugins" / "callback",
    "ANSIBLE_COLLECTIONS_PATH": os.environ.get(layout.OTHER_COLLECTIONS, layout.BUILD),
    "ANSIBLE_CONNECTION_PLUGINS": layout.LAB / "ansible-plugins" / "connection",
    "ANSIBLE_HOME": layout.RUN / "ansible",
    "ANSIBLE_INVENTORY": INVENTORY,
    "ANSIBLE_PIPELINING": "true",
    "ANSIBLE_SSH_CONTROL_PATH_DIR": layout.RUN / "ssh",
}


def environment(directory):
    """The variables that the controller has on top of the caller's."""
    own = {
        **layout.DUMMY_AWS_SETTINGS,
        **layout.ENDPOINTS,
        **ANSIBLE,
        "LAB_DIR": directory,
        "PATH": f"{layout.LAB}:{layout.ANSIBLE_BIN}:{layout.VENV_BIN}:{os.environ['PATH']}",
        "PIP_FIND_LINKS": (layout.BUILD / "wheels").as_uri(),
        "PIP_NO_INDEX": "1",
        "PYTHONPATH": os.environ["PYTHONPATH"],
        # ansible-core 2.19 imports a part of cryptography that warns at every start.
        "PYTHONWARNINGS": "ignore:DSA is deprecated",
        "XDG_CACHE_HOME": layout.BUILD / "cache",
    }
    return {name: str(value) for name, value in own.items()}


def public_key():
    if not SSH_KEY.exists():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", SSH_KEY], check=True)
    return SSH_KEY.with_suffix(".pub").read_text()


def write_inventory(instances, over_ssh, machines):
    hosts = {one.name: _variables(one, one.name in over_ssh, machines[one.name].system) for one in instances}
    INVENTORY.parent.mkdir(exist_ok=True)
    draft = layout.RUN / "inventory.new"
    draft.write_text(json.dumps({"vpcnet": {"hosts": hosts}}, indent=2))
    draft.replace(INVENTORY)


def _variables(instance, ssh, system):
    """Named as the aws_ec2 inventory plugin names them."""
    variables = {
        "ansible_connection": "lab",
        "ansible_host": instance.address,
        "ansible_python_interpreter": "/usr/bin/python3",
        "instance_id": instance.instance_id,
        "instance_type": instance.instance_type,
        "placement": {"region": instance.region, "availability_zone": instance.availability_zone},
        "private_ip_address": instance.address,
        "subnet_id": instance.subnet_id,
    }
    if not ssh:
        return variables
    variables |= {
        "ansible_connection": "ssh",
        "ansible_user": "admin",
        "ansible_ssh_private_key_file": str(SSH_KEY),
        "ansible_ssh_common_args": ("-F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"),
    }
    if system not in layout.VM_SYSTEMS:
        return variables
    # Emulation is slow, and a power cut must find the shared connection to end it.
    return variables | {"ansible_ssh_timeout": 120, "ansible_control_path": str(layout.RUN / "ssh-%%r-%%h")}
