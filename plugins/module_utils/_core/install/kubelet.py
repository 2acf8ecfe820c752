"""What kubelet on containerd needs of the CNI plugins, beyond those that the conflist names."""

from __future__ import annotations

import glob
import shutil
from contextlib import suppress
from pathlib import Path

from . import operations

# containerd runs this plugin for every pod, to bring up its lo.
LOOPBACK = "loopback"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin"
_CONTAINERD_SETTINGS = ("/etc/containerd/*.toml", "/etc/containerd/*/*.toml")


def is_on_containerd() -> bool:
    return _is_present("kubelet") and _is_present("containerd")


def overlooks(folder: Path) -> bool:
    """Whether pods cannot use a plugin in this folder, which is not ours. containerd looks only where it is told to."""
    texts = (operations.text_of(Path(name)) or "" for pattern in _CONTAINERD_SETTINGS for name in glob.glob(pattern))
    return is_on_containerd() and not any(str(folder) in text for text in texts)


def _is_present(program: str) -> bool:
    if shutil.which(program, path=_PATH):
        return True
    for name in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            # One in a container, as under kind, has plugins of its own.
            if name.read_text(errors="replace").strip() == program and (name.parent / "root").samefile("/"):
                return True
    return False
