"""One run of qemu, with software emulation only, from power on to the cut."""

import json
import subprocess
import time
import uuid

from ..control import LabError

# On Nitro the primary ENI is ens5, and the next ens6.
FIRST_SLOT = 5
UNPLUG_SECONDS = 60
KERNEL_OPTIONS = (
    "root=/dev/nvme0n1 rw rootwait quiet mitigations=off lsm=capability no_timer_check "
    # Emulation is too slow for systemd's usual patience.
    "systemd.default_timeout_start_sec=900 systemd.service_watchdogs=0"
)
_BOARDS = {
    "x86_64": {"machine": "pc", "append": f"{KERNEL_OPTIONS} console=ttyS0"},
    # Graviton2 has this core.
    "aarch64": {"machine": "virt", "cpu": "neoverse-n1", "append": f"{KERNEL_OPTIONS} console=ttyAMA0"},
}
# An arm64 board takes a new device only in a port, and has these for ENIs.
_PORTS = range(FIRST_SLOT, FIRST_SLOT + 4)


class Qemu:
    """It starts paused, so that the ENIs that are attached can be there at boot.

    The monitor's protocol is spoken directly, since qemu's own library needs an event loop.
    """

    def __init__(self, folder, system):
        (kernel,) = system.image.glob("boot/vmlinuz-*")
        self._has_ports = system.cpu == "aarch64"
        options = {
            **_BOARDS[system.cpu],
            "accel": "tcg",
            "m": "2048",
            "uuid": f"ec2{str(uuid.uuid5(uuid.NAMESPACE_URL, str(folder)))[3:]}",
            "kernel": kernel,
            "drive": "file=disk,format=raw,if=none,id=root",
            "device": "nvme,drive=root,serial=root,addr=4",
            "serial": "file:console",
            "display": "none",
            "qmp": "stdio",
        }
        words = [word for name, value in options.items() for word in (f"-{name}", value)]
        for slot in _PORTS if self._has_ports else ():
            words += ["-device", f"pcie-root-port,id=port{slot},slot={slot},addr={slot:x}"]
        self.process = subprocess.Popen(
            [system.emulator, "-nodefaults", "-no-user-config", "-S", "-device", "virtio-rng-pci,addr=3", *words],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._ask("qmp_capabilities")

    def resume(self):
        self._ask("cont")

    def plug(self, tap, mac, position):
        self._ask("netdev_add", type="tap", id=tap, ifname=tap, script="no", downscript="no")
        slot = FIRST_SLOT + position
        deadline = time.monotonic() + UNPLUG_SECONDS
        # The guest may not yet have let go of the slot's last NIC.
        while self._is_taken(slot):
            if time.monotonic() > deadline:
                raise LabError(f"the guest does not give up the NIC in slot {slot}")
            time.sleep(0.2)
        place = {"bus": f"port{slot}"} if self._has_ports else {"addr": f"{slot:x}"}
        self._ask("device_add", driver="virtio-net-pci", id=f"nic-{tap}", netdev=tap, mac=mac, romfile="", **place)

    def unplug(self, tap):
        self._ask("device_del", id=f"nic-{tap}")
        self._ask("netdev_del", id=tap)

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def _is_taken(self, slot):
        found = [device for device in self._ask("query-pci")[0]["devices"] if device["slot"] == slot]
        return bool(found[0]["pci_bridge"].get("devices") if self._has_ports else found)

    def _ask(self, command, /, **arguments):
        print(json.dumps({"execute": command, "arguments": arguments}), file=self.process.stdin, flush=True)
        for answer in map(json.loads, self.process.stdout):
            if "error" in answer:
                raise LabError(f"qemu refused {command}: {answer['error']['desc']}")
            if "return" in answer:
                return answer["return"]
        raise LabError(f"qemu ended before it answered {command}")
