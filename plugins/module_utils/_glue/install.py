"""What the roles' private modules need of the host: root, and a way to run its programs."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ansible.module_utils.basic import AnsibleModule

from .._core.errors import VpcnetError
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


def require_root() -> None:
    if os.geteuid():
        raise VpcnetError("this role needs root on the node: run it with become: true")
