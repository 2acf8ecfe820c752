"""What the roles' private modules need of the host: root, a way to run its programs, and libraries."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Sequence

from ansible.module_utils.basic import AnsibleModule

from .._core import paths
from .._core.errors import VpcnetError
from .._core.install import integrity
from .._core.install.operations import RunCommand


def runner(module: AnsibleModule) -> RunCommand:
    def run(arguments: Sequence[str]) -> tuple[int, str, str]:
        program = module.get_bin_path(arguments[0])
        if program is None:
            return 127, "", f"{arguments[0]} is not installed."
        settings = {"LC_ALL": "C", "DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
        status, stdout, stderr = module.run_command(
            [program, *arguments[1:]], environ_update=settings, expand_user_and_vars=False
        )
        return status, stdout, stderr

    return run


def platform() -> dict[str, str]:
    """What the controller needs to know to build this node's archives."""
    python = "{}.{}".format(*sys.version_info)
    return {"cpu": os.uname().machine, "python": python, "magic": importlib.util.MAGIC_NUMBER.hex()}


def has_libraries() -> bool:
    return paths.LIBRARIES.is_dir() and not integrity.libraries_are_damaged(paths.LIBRARIES.resolve().parent)


def require_root() -> None:
    if os.geteuid():
        raise VpcnetError("this role needs root on the node: run it with become: true")
