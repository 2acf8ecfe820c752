"""The modules of pyroute2 that we use, from our own pinned copy. No other file imports it.

pyroute2 is by Peter Saveliev and others, under GPL-2.0-or-later OR Apache-2.0. The collection carries its wheel beside
this file, as PyPI has it, with the licences inside. A node gets the files that we import in a folder of the same name.

The package's own __init__ is never run. It imports every part of pyroute2, which takes 100 ms, where the classes for
links take 13 ms. Each module is imported when it is first used, so a process that sends no message pays nothing.
"""

from __future__ import annotations

import importlib
import os
import sys
import threading
import zipimport
from types import ModuleType
from typing import TYPE_CHECKING, Any

WHEEL = os.path.join(os.path.dirname(__file__), "pyroute2-0.9.8-py3-none-any.whl")
SHA256 = "4da73bd27ac317f482571fb5a88efd7ce8d7b5a823b0c7d405147d8d3d347458"

_package = ModuleType("pyroute2")
_package.__path__ = [os.path.join(WHEEL, "pyroute2")]
_ours = {"pyroute2": _package}
_importing = threading.Lock()


class LazyModule:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(_import(self.__name__), attribute)
        setattr(self, attribute, value)
        return value


def _import(name: str) -> ModuleType:
    """Our copy is in sys.modules only meanwhile, so the process may have another pyroute2, before or afterwards."""
    with _importing:
        if name in _ours:
            return _ours[name]
        theirs = _take_from_sys_modules()
        sys.modules.update(_ours)
        # Ansible's own hook comes first on a controller, and cannot look into an archive.
        sys.path_hooks.insert(0, zipimport.zipimporter)
        try:
            return importlib.import_module(name)
        finally:
            sys.path_hooks.remove(zipimport.zipimporter)
            _ours.update(_take_from_sys_modules())
            sys.modules.update(theirs)


def _take_from_sys_modules() -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == "pyroute2"]
    return {name: sys.modules.pop(name) for name in names}


if TYPE_CHECKING:
    from pyroute2 import netlink as core
    from pyroute2.netlink import nfnetlink, rtnl
    from pyroute2.netlink.nfnetlink import nfctsocket, nftsocket
    from pyroute2.netlink.rtnl import fibmsg, ifaddrmsg, ifinfmsg, ndmsg, rtmsg
else:
    core = LazyModule("pyroute2.netlink")
    rtnl = LazyModule("pyroute2.netlink.rtnl")
    fibmsg = LazyModule("pyroute2.netlink.rtnl.fibmsg")
    ifaddrmsg = LazyModule("pyroute2.netlink.rtnl.ifaddrmsg")
    ifinfmsg = LazyModule("pyroute2.netlink.rtnl.ifinfmsg")
    ndmsg = LazyModule("pyroute2.netlink.rtnl.ndmsg")
    rtmsg = LazyModule("pyroute2.netlink.rtnl.rtmsg")
    nfnetlink = LazyModule("pyroute2.netlink.nfnetlink")
    nfctsocket = LazyModule("pyroute2.netlink.nfnetlink.nfctsocket")
    nftsocket = LazyModule("pyroute2.netlink.nfnetlink.nftsocket")

__all__ = ["core", "fibmsg", "ifaddrmsg", "ifinfmsg", "ndmsg", "nfctsocket", "nfnetlink", "nftsocket", "rtmsg", "rtnl"]
