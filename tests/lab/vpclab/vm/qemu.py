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
    "root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet mitigations=off lsm=capability no_timer_check "
    # Emulation is too slow for systemd's usual patience.
    "systemd.default_timeout_start_sec=900 systemd.service_watchdogs=0"
)


class Qemu:
    """It starts paused, so that the ENIs that are attached can be there at boot.

    The monitor's protocol is spoken directly, since qemu's own library needs an event loop.
    """

    def __init__(self, folder, kernel):
        options = {
            "machine": "pc",
            "accel": "tcg",
            "m": "2048",
            "uuid": f"ec2{str(uuid.uuid5(uuid.NAMESPACE_URL, str(folder)))[3:]}",
            "kernel": kernel,
            "append": KERNEL_OPTIONS,
            "drive": "file=disk,format=raw,if=none,id=root",
            "device": "nvme,drive=root,serial=root,addr=4",
            "serial": "file:console",
            "display": "none",
            "qmp": "stdio",
        }
        words = [word for name, value in options.items() for word in (f"-{name}", value)]
        self.process = subprocess.Popen(
            ["qemu-system-x86_64", "-nodefaults", "-no-user-config", "-S", "-device", "virtio-rng-pci,addr=3", *words],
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
        while slot in (device["slot"] for device in self._ask("query-pci")[0]["devices"]):
            if time.monotonic() > deadline:
                raise LabError(f"the guest does not give up the NIC in slot {slot}")
            time.sleep(0.2)
        self._ask(
            "device_add", driver="virtio-net-pci", id=f"nic-{tap}", netdev=tap, mac=mac, addr=f"{slot:x}", romfile=""
        )

    def unplug(self, tap):
        self._ask("device_del", id=f"nic-{tap}")
        self._ask("netdev_del", id=tap)

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def _ask(self, command, /, **arguments):
        print(json.dumps({"execute": command, "arguments": arguments}), file=self.process.stdin, flush=True)
        for answer in map(json.loads, self.process.stdout):
            if "error" in answer:
                raise LabError(f"qemu refused {command}: {answer['error']['desc']}")
            if "return" in answer:
                return answer["return"]
        raise LabError(f"qemu ended before it answered {command}")
