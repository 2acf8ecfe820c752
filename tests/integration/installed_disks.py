"""A disk with everything installed, for each system. A run builds it once, and every lab of the run clones it."""

import fcntl

from vpclab.testing import Lab

_UPSTREAM_PLUGINS = [f"/usr/lib/cni/{name}" for name in ("portmap", "bandwidth", "loopback")]


def disk_of(system, folder):
    """`folder` is common to the run's processes. One of them builds, and the others wait."""
    disk = folder / f"installed-{system}"
    with (folder / f"{disk.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not disk.exists():
            with Lab.start(nodes=1, system=system) as lab:
                lab.node().sh(f"mkdir -p /opt/cni/bin && cp -s {' '.join(_UPSTREAM_PLUGINS)} /opt/cni/bin")
                lab.play("vpcnet.cni.image")
                lab.node().save_disk(disk)
    return disk
