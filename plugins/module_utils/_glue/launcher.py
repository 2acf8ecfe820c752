"""Run one of our modules from the release that is installed on this node, or from what the controller has sent.

This file and its imports are all that Ansible ships and compiles at every task, so they stay few.
"""

from __future__ import annotations

import atexit
import base64
import fcntl
import gc
import importlib
import io
import json
import os
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ansible.module_utils import basic

from .._core import paths
from .._core.install import integrity
from . import libraries, play_context

ORDER = "_vpcnet_order"  # the argument that says what to run


def launch() -> dict[str, Any]:
    """The module ends the process. If it cannot be run, this returns what the node lacks."""
    # Ansible offers no public way to hand a task on. Every AnsibleModule reads its arguments from this variable.
    arguments = json.loads(basic._ANSIBLE_ARGS or "{}").get("ANSIBLE_MODULE_ARGS", {})
    order = arguments.pop(ORDER, {})
    sys.dont_write_bytecode = True  # a release never changes
    # A task is mostly imports, which leave little garbage. Looking for it, also at the exit, takes a fifth of the time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    release = _held_release()
    has_code = bool(release and integrity.has_core(release, order.get("core")))
    lacks_code = not (has_code or "code_archive" in order)
    lacks_libraries = "libraries" in order and "libraries_archive" not in order
    if lacks_libraries and release:
        lacks_libraries = not integrity.has_libraries(release, order["libraries"])
    if "module" in order and not (lacks_code or lacks_libraries):
        _set_arguments({**arguments, "_ansible_module_name": f"vpcnet.cni.{order['module']}"})
        play_context.hand_on(order.get("context", {}))
        _run(order, release if has_code else None)
    # The module's own arguments may be secret, and only the module knows which are.
    ansibles_own = {name: value for name, value in arguments.items() if name.startswith("_ansible_")}
    _set_arguments({**ansibles_own, "_ansible_no_log": True})
    return {"code": lacks_code, "libraries": lacks_libraries, **integrity.platform()}


def _run(order: Mapping[str, str], release: Path | None) -> None:
    """Without `release`, the code is the order's."""
    archives = []
    if release is None:
        archives.append(order["code_archive"])
    if "libraries_archive" in order:
        archives.append(order["libraries_archive"])
    with ExitStack() as stack:
        if archives:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ansible_vpcnet_"))
            for archive in archives:
                with zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))) as opened:
                    opened.extractall(folder)
            libraries.lend(folder)
        if release:
            sys.path.append(f"{release}/core")
        importlib.import_module(f"vpcnet_modules.modules.{order['module']}").main()


def _held_release() -> Path | None:
    """The lock lasts as long as this process, and keeps an upgrade from deleting the release."""
    release = Path(os.path.realpath(paths.CURRENT))
    try:
        fcntl.flock(os.open(release, os.O_RDONLY | os.O_DIRECTORY), fcntl.LOCK_SH)
    except OSError:
        return None
    return release


def _set_arguments(arguments: Mapping[str, Any]) -> None:
    basic._ANSIBLE_ARGS = json.dumps({"ANSIBLE_MODULE_ARGS": arguments}).encode()
