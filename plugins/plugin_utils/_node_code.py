"""Which of our files run on a node, and the two packages that they form there.

    vpcnet_core       the core, which the node's own programs import
    vpcnet_modules    the modules and their glue, laid out as in the collection, so that their imports hold

The core takes along those files of pyroute2 that it imports, as they are in the wheel that the collection carries.

Ansible forks for every task and host. So the files are read once, when this is imported, and the forks inherit them.
"""

from __future__ import annotations

import hashlib
import io
import posixpath
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from ..module_utils._core.kernel import pyroute2
from . import _pyroute2_files

_PLUGINS = Path(__file__).parents[1]
_CORE = "module_utils/_core/"
_CNI_PLUGIN = f"{_CORE}bin/cni_plugin.py"
_PYROUTE2 = f"{_CORE}kernel/pyroute2.py"
LAUNCHER = "_launch"
_LINK_TO_CORE = b'__path__ = [__path__[0].removesuffix("vpcnet_modules/module_utils/_core") + "vpcnet_core"]\n'
# Parsing every file would add half a second to each play. A test holds this to what Python's parser finds.
_RELATIVE_IMPORT = re.compile(r"^ *from (\.+)([\w.]*) import (\([^)]*\)|[^#\n]*)", re.M)

_SOURCES = {str(path.relative_to(_PLUGINS)): path.read_bytes() for path in _PLUGINS.glob("module*/**/*.py")}


def imports_of(name: str) -> Iterator[str]:
    """The files that this one imports anywhere in it. Names are paths below `plugins`."""
    for base, members in _import_statements(name):
        if f"{base}.py" in _SOURCES:
            yield f"{base}.py"
        else:
            for member in members:
                yield f"{base}/{member}.py"


@cache
def _import_statements(name: str) -> list[tuple[str, list[str]]]:
    """For each, the path of the module or package without a suffix, and the names that are taken from it."""
    found = []
    for dots, package, listed in _RELATIVE_IMPORT.findall(_SOURCES[name].decode()):
        base = posixpath.normpath(posixpath.join(name, "../" * len(dots), package.replace(".", "/")))
        members = [member.split()[0] for member in listed.strip("(), \n").split(",")]
        found.append((base, members))
    return found


def _reached_from(names: Iterable[str]) -> set[str]:
    found: set[str] = set()
    due = list(names)
    while due:
        name = due.pop()
        if name not in found:
            found.add(name)
            due += imports_of(name)
    return found


def _pyroute2_modules(names: Iterable[str]) -> set[str]:
    """Those that these files take from kernel/pyroute2.py, by their full names."""
    found: set[str] = set()
    for name in names:
        for base, members in _import_statements(name):
            if f"{base}.py" == _PYROUTE2:
                found.update(getattr(pyroute2, member).__name__ for member in members)
    return found


def _laid_out(names: Collection[str]) -> dict[str, bytes]:
    files = {f"vpcnet_modules/{_CORE}__init__.py": _LINK_TO_CORE}
    for name in names:
        files[_place(name)] = _SOURCES[name]
    for place in list(files):
        folder = posixpath.dirname(place)
        while folder:
            files.setdefault(f"{folder}/__init__.py", b"")
            folder = posixpath.dirname(folder)
    unpacked_wheel = _place(f"{posixpath.dirname(_PYROUTE2)}/{Path(pyroute2.WHEEL).name}")
    for name, content in _pyroute2_files.needed_by(_pyroute2_modules(names)).items():
        files[f"{unpacked_wheel}/{name}"] = content
    return dict(sorted(files.items()))


def _place(name: str) -> str:
    if name.startswith(_CORE):
        return f"vpcnet_core/{name.removeprefix(_CORE)}"
    return f"vpcnet_modules/{name}"


def _entry_points() -> list[str]:
    """The modules and programs that a release runs. A module without main() only documents an action."""
    found = []
    for name, source in _SOURCES.items():
        if name.startswith(("modules/", f"{_CORE}bin/")) and b"\ndef main(" in source:
            found.append(name)
    # These two are sent by themselves.
    found.remove(f"modules/{LAUNCHER}.py")
    found.remove(_CNI_PLUGIN)
    return found


def _digest(files: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in files.items():
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()


# What the role runtime installs. A change to a file that only the controller runs leaves every agent running.
RELEASE = _laid_out(_reached_from(_entry_points()))
DIGEST = _digest(RELEASE)
# The CNI plugin is installed as one file that imports nothing of the core.
CNI_PLUGIN = re.sub(r"\A#!.*\n", "", _SOURCES[_CNI_PLUGIN].decode())


def archive_for(module: str) -> bytes:
    """A zip file of that one module and what it imports, for a node that lacks the release."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as opened:
        for name, content in _laid_out(_reached_from([f"modules/{module}.py"])).items():
            opened.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return archive.getvalue()
