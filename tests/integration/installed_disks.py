"""A disk with everything installed, for each system. A run builds it once, and every lab of the run clones it."""

import fcntl

from vpclab import layout
from vpclab.testing import Lab

_UPSTREAM_PLUGINS = [f"/usr/lib/cni/{name}" for name in ("portmap", "bandwidth", "loopback")]


def disk_of(system, folder, release=None):
    """It has the checkout, or else that release."""

    def install(lab):
        lab.node().sh(f"mkdir -p /opt/cni/bin && cp -s {' '.join(_UPSTREAM_PLUGINS)} /opt/cni/bin")
        lab.play("vpcnet.cni.image", env=release and release.environment)

    return _built(folder / f"{release.version if release else 'installed'}-{system}", system, install)


def plain_disk_of(system, folder):
    """It has nothing of ours, and its runtimes have the image."""
    load = "podman images" + " && docker images" * ("node-files-docker" in layout.CONTAINER_SYSTEMS[system])
    return _built(folder / f"plain-{system}", system, lambda lab: lab.node().sh(load))


def _built(disk, system, prepare):
    """The disk's folder is common to the run's processes. One of them builds, and the others wait."""
    with disk.with_name(f"{disk.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not disk.exists():
            with Lab.start(nodes=1, system=system) as lab:
                prepare(lab)
                lab.node().save_disk(disk)
    return disk
