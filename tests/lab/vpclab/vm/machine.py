"""A virtual machine as a node. It has the methods of the Machine that lives in namespaces."""

import os
import subprocess
import threading
import time
import uuid

from .. import layout, machine
from ..control import LabError
from . import dhcp
from .qemu import Qemu
from .systems import SYSTEMS

BOOT_SECONDS = 900


class VirtualMachine:
    def __init__(self, directory, name, system, public_key):
        self.name, self.system, self.pid = name, system, None
        self._parts = SYSTEMS[system]
        self._folder = directory / "nodes" / name
        self._entry = layout.RUN / "nodes" / name
        self._public_key = public_key
        self._qemu = self._address = None
        self._dhcp = {}
        self._monitor = threading.Lock()

    def create_disk(self, _original=None):
        files = self._folder / "files"
        machine.prepare_files(files, layout.VM_SYSTEMS[self.system])
        (files / "etc/ssh/lab.pub").write_text(self._public_key)
        (files / "etc/hostname").write_text(f"{self.name}\n")
        (files / "etc/machine-id").write_text(f"{uuid.uuid4().hex}\n")
        # An overlay's options cannot hold every path.
        (self._folder / "image").symlink_to(self._parts.image.resolve())
        command = [layout.LAB / "libexec" / "vm-disk", self._parts.manager, "files", "image"]
        if self._parts.cpu == "aarch64":
            command.append(layout.LAB / "libexec" / "emulate-arm64")
        done = subprocess.run(command, cwd=self._folder, env={"PATH": machine.PATH}, capture_output=True, text=True)
        if done.returncode:
            raise LabError(f"the disk of {self.name} could not be made:\n{done.stderr}")

    def power_on(self):
        self._qemu = Qemu(self._folder, self._parts)
        return self._qemu.process.pid

    def plug(self, port, link):
        subprocess.run(f"ip tuntap add {port} mode tap && ip link set {port} mtu 9001 up", shell=True, check=True)
        self._dhcp[port] = dhcp.serve(port, link)
        with self._monitor:
            self._qemu.plug(port, link.mac, link.position)

    def unplug(self, port):
        with self._monitor:
            if server := self._dhcp.pop(port, None):
                _end(server)
                self._qemu.unplug(port)

    def boot(self, address, _gateway):
        """The guest learns both by DHCP."""
        self._address = address.partition("/")[0]
        with self._monitor:
            self._qemu.resume()
        self._entry.write_text(f"vm {self._address}\n")
        self._wait_for_boot()

    def restart(self):
        """In good order, as the command reboot does."""
        boot_id = self._run("cat", "/proc/sys/kernel/random/boot_id").stdout
        self._run("systemd-run", "--on-active=1", "systemctl", "reboot")
        self._hang_up()
        self._wait_for_boot(other_than=boot_id)

    def power_off(self):
        """What the guest has not written to its disk is lost."""
        pid, self.pid = self.pid, None
        if pid is None:
            return
        self._entry.unlink(missing_ok=True)
        with self._monitor:
            self._qemu.kill()
            while self._dhcp:
                _end(self._dhcp.popitem()[1])
        self._hang_up()

    def _wait_for_boot(self, other_than=None):
        deadline = time.monotonic() + BOOT_SECONDS
        while self._run("cat", "/proc/sys/kernel/random/boot_id").stdout in ("", other_than):
            if time.monotonic() > deadline or self._qemu.process.poll() is not None:
                raise LabError(f"{self.name} did not boot:\n{(self._folder / 'console').read_text(errors='replace')}")
            self._hang_up()
            time.sleep(2)
        self._run("timeout", str(BOOT_SECONDS), "systemctl", "is-system-running", "--wait")

    def _hang_up(self):
        """End ssh's shared connections, which would wait for a machine that has forgotten them."""
        for path in layout.RUN.glob(f"ssh-*-{self._address}"):
            subprocess.run(["ssh", "-F", os.devnull, "-S", path, "-O", "exit", self._address], capture_output=True)

    def _run(self, *command):
        return subprocess.run([layout.ENTER, self.name, *command], input="", capture_output=True, text=True)


def _end(process):
    process.kill()
    process.wait()
