"""What kubelet needs of the CNI plugins beyond those that the conflist names, and how many pods it admits."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from .. import programs
from . import operations
from .operations import RunCommand

# containerd runs this plugin for every pod, to bring up its lo.
LOOPBACK = "loopback"
_USUAL_MAX_PODS = 110
# One pattern serves YAML and JSON, and a node may have a parser for only the last.
_MAX_PODS = re.compile(r"""\bmaxPods["']?\s*:\s*([0-9]+)""")
_CONTAINERD_SETTINGS = ("/etc/containerd/*.toml", "/etc/containerd/*/*.toml")


def is_on_containerd() -> bool:
    return programs.is_present("kubelet") and programs.is_present("containerd")


def overlooks(folder: Path) -> bool:
    """Whether pods cannot use a plugin in this folder, which is not ours. containerd looks only where it is told to."""
    texts = (operations.text_of(Path(name)) or "" for pattern in _CONTAINERD_SETTINGS for name in glob.glob(pattern))
    return is_on_containerd() and not any(str(folder) in text for text in texts)


def max_pods(run: RunCommand) -> tuple[int, str] | None:
    """kubelet's limit on pods, and where to change it. None without a kubelet whose settings can be found."""
    words = _command_line(run)
    if (given := _option(words, "max-pods")).isdigit():
        return int(given), "kubelet's option --max-pods"
    config, folder = _option(words, "config"), _option(words, "config-dir")
    files = sorted(Path(folder).rglob("*.conf"), reverse=True) if folder else []
    if config:
        files.append(Path(config))
    for path in files:
        if found := _MAX_PODS.findall(re.sub(r"(?m)(^|\s)#.*", "", operations.text_of(path) or "")):
            return int(found[-1]) or _USUAL_MAX_PODS, str(path)
    is_known = bool(programs.running("kubelet")) or (bool(config) and Path(config).exists())
    return (_USUAL_MAX_PODS, config or "kubelet's configuration") if is_known else None


def _command_line(run: RunCommand) -> list[str]:
    """Of the running kubelet, or else as far as its unit shows it."""
    if pid := programs.running("kubelet"):
        return (operations.text_of(Path(f"/proc/{pid}/cmdline")) or "").split("\0")
    if not programs.is_installed("kubelet"):
        return []
    shown = run(["systemctl", "show", "--property=ExecStart,Environment,EnvironmentFiles", "kubelet.service"])[1]
    files = (operations.text_of(Path(name)) or "" for name in re.findall(r"EnvironmentFiles=(\S+)", shown))
    return re.sub(r"""(?m)^\s*#.*|\b[A-Z_]+=|["']""", " ", "\n".join([shown, *files])).split()


def _option(words: Sequence[str], name: str) -> str:
    found = re.findall(rf"(?:^|\0)--{name}[=\0]([^\0]*)", "\0".join(words))
    return str(found[-1]) if found else ""
