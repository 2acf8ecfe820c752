"""What each system of a virtual machine is made of."""

import shutil
from dataclasses import dataclass

from .. import layout
from ..control import LabError


@dataclass(frozen=True)
class System:
    image_name: str
    manager: str  # of the network, as prepare-vm knows it
    cpu: str = "x86_64"

    @property
    def image(self):
        return layout.BUILD / "lab" / self.image_name

    @property
    def emulator(self):
        return f"qemu-system-{self.cpu}"

    def refuse_if_missing(self):
        if not (self.image.is_dir() and shutil.which(self.emulator) and shutil.which("dnsmasq")):
            raise LabError("virtual machines are not set up: run `make setup-vm`")


SYSTEMS = {
    "vm-ec2-net-utils": System("vm", "ec2-net-utils"),
    "vm-cloud-init": System("vm", "cloud-init"),
    "vm-network-manager": System("vm", "network-manager"),
    "vm-amazon-like": System("vm-amazon-like", "ec2-net-utils"),
    "vm-arm64": System("vm-arm64", "ec2-net-utils", "aarch64"),
}
