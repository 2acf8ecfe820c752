"""A node's disk and processes."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from . import layout
from .control import LabError

BOOT_SECONDS = 120
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_STORES = ("containers", "containerd", "docker")  # of the runtimes, which `boot` mounts beside the overlay


def prepare_layers(directory):
    """Put each system's image, and the files that its nodes have on top of it, in a lab's directory."""
    for system, overlays in layout.CONTAINER_SYSTEMS.items():
        (directory / system).mkdir()
        (directory / system / "image").symlink_to((layout.BUILD / "lab" / system).resolve())
        prepare_files(directory / system / "files", overlays)


def refuse_if_missing(system):
    """A lab reaches no mirror, so it cannot build an image itself."""
    if not (layout.BUILD / "lab" / system).is_dir():
        raise LabError(f"the image of {system} is not set up: run `make setup`, or `lab run --os {system}`")


def prepare_files(files, overlays):
    """`overlays` are the folders of the files that are particular to a system."""
    for folder in ("node-files", *overlays):
        shutil.copytree(layout.LAB / folder, files, dirs_exist_ok=True)
    endpoints = [f"{name}={value}" for name, value in layout.ENDPOINTS.items()]
    generated = {
        "etc/environment": "\n".join([*endpoints, f"PATH={PATH}", "LANG=C.UTF-8"]),
        "etc/ssh/sshd_config.d/lab.conf": f"SetEnv {' '.join(endpoints)}",
        "etc/systemd/system.conf.d/lab.conf": (f"[Manager]\nDefaultEnvironment={' '.join(endpoints)}"),
    }
    for name, text in generated.items():
        (files / name).parent.mkdir(parents=True, exist_ok=True)
        (files / name).write_text(text + "\n")
    # The checkout's modes depend on somebody's umask, and sudo is particular.
    for path in (files, *files.rglob("*")):
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


class Machine:
    def __init__(self, directory, name, system):
        self.name = name
        self.system = system
        self.pid = None
        self._disk = directory / "nodes" / name
        self._cgroup = Path((directory / "cgroup").read_text()) / name
        self._entry = layout.RUN / "nodes" / name
        self._process = None

    def create_disk(self, original=None):
        self._disk.mkdir(parents=True)
        if original:
            with original.frozen():
                saved = ["saved"] if (original._disk / "saved").exists() else []
                _copy_disk(original._disk, self._disk, ["upper", *saved, *_STORES])
        self._make_disk_its_own()

    def save_disk(self, folder):
        """The folder appears only once it is whole."""
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        with self.frozen():
            _copy_disk(self._disk, draft, ["upper", *_STORES])
        draft.rename(folder)

    def restore_disk(self, folder, files):
        """The saved files are a layer below the node's own, so nodes share them, also in memory."""
        self._disk.mkdir(parents=True)
        (self._disk / "saved").symlink_to(folder / "upper")
        _copy_disk(folder, self._disk, _STORES)
        for path, text in files.items():
            (self._disk / f"upper{path}").parent.mkdir(parents=True, exist_ok=True)
            (self._disk / f"upper{path}").write_text(text)
        self._make_disk_its_own()

    def _make_disk_its_own(self):
        for part in ("upper", "upper/etc", "work", "root"):
            (self._disk / part).mkdir(exist_ok=True)
            (self._disk / part).chmod(0o755)
        (self._disk / "upper/etc/machine-id").write_text(uuid.uuid4().hex + "\n")
        (self._disk / "upper/etc/machine-id").chmod(0o444)

    @contextlib.contextmanager
    def frozen(self):
        if self.pid is None:
            yield
            return
        (self._cgroup / "cgroup.freeze").write_text("1")
        try:
            _poll(lambda: "frozen 1" in (self._cgroup / "cgroup.events").read_text(), 10)
            yield
        finally:
            (self._cgroup / "cgroup.freeze").write_text("0")

    def power_on(self):
        """Return the PID that holds the new namespaces. The node then waits for `boot`."""
        with open(self._disk / "console", "w") as console:
            self._process = subprocess.Popen(
                [layout.LAB / "libexec" / "boot", self.name, self._cgroup, self.system],
                cwd=self._disk,
                env={"PATH": PATH},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=console,
                text=True,
                start_new_session=True,
            )
        with self._process.stdout as output:
            line = output.readline()
        if not line:
            raise self._failure()
        return int(line)

    def plug(self, port, link):
        """Make the router's port, whose other end is the ENI's link. The node may be gone already."""
        peer = f"name eth%d address {link.mac} mtu 1500 netns {link.pid}"
        subprocess.run(["ip", *f"link add {port} mtu 9001 up type veth peer {peer}".split()])

    def unplug(self, _port):
        """The link goes with the router's port."""

    def restart(self):
        raise LabError(f"{self.name} is no virtual machine, so it cannot shut down in good order")

    def boot(self, address, gateway, ipv6_address=None, advertise=None):
        """In a subnet with IPv6, `advertise` sends the node a router advertisement, and the boot waits for one."""
        with contextlib.suppress(BrokenPipeError), self._process.stdin as control:
            control.write(f"{address} {gateway} {'yes' if advertise else 'no'} {ipv6_address or ''}\n")

        def has_started() -> bool:
            # The answer to the node's first solicitation is lost if the port is not ready, and the next is 4 s later.
            if advertise:
                advertise()
            return self._systemd_listens()

        if not _poll(has_started, BOOT_SECONDS):
            raise self._failure()
        self._entry.write_text(f"{self.pid} {self._cgroup}\n")
        # Units that a test enabled may hold the boot up for good, so basic.target is enough.
        wait = ["timeout", "5", "systemctl", "is-system-running", "--wait"]
        self.run(*wait, check=False)
        self.run("timeout", str(BOOT_SECONDS), "systemctl", "start", "basic.target")

    def run(self, *command, data="", check=True):
        done = subprocess.run([layout.ENTER, self.name, *command], input=data, capture_output=True, text=True)
        if check and done.returncode:
            raise LabError(f"{' '.join(command)} failed on {self.name}: {done.stderr}")

    def power_off(self):
        pid, self.pid = self.pid, None
        if pid is None:
            return
        self._entry.unlink(missing_ok=True)
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._process.wait()
        remove = ["find", self._cgroup, "-depth", "-type", "d", "-delete"]
        _poll(lambda: subprocess.run(remove, capture_output=True).returncode == 0, 10)

    def _systemd_listens(self):
        if self._process.poll() is not None:
            raise self._failure()
        ready = f"/proc/{self.pid}/root/run/systemd/private"
        return (self._cgroup / "init.scope").exists() and os.path.exists(ready)

    def _failure(self):
        return LabError(f"{self.name} did not boot:\n{(self._disk / 'console').read_text()}")


def _copy_disk(source, target, parts):
    subprocess.run(["cp", "--archive", *(source / part for part in parts), target], check=True)


def _poll(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
