"""Which of our files run on a node, and the two packages that they form there.

    vpcnet_core       the core, which the node's own programs import
    vpcnet_modules    the modules and their glue, laid out as in the collection, so that their imports hold

Ansible forks for every task and host. So the files are read once, when this is imported, and the forks inherit them.
"""

from __future__ import annotations

import hashlib
import io
import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

_PLUGINS = Path(__file__).parents[1]
_CORE = "module_utils/_core/"
_PROGRAMS = [f"{_CORE}bin/{name}.py" for name in ("cli", "tuning_plugin", "loopback_plugin")]
LAUNCHER = "_launch"
_LINK_TO_CORE = b'__path__ = [__path__[0].removesuffix("vpcnet_modules/module_utils/_core") + "vpcnet_core"]\n'
# The vpcnet-tuning that release 0.1.0 installed imports this path from whichever release is current. It is replaced
# only just after the code.
_FORMER_ENTRY_POINTS = {"vpcnet_core/agent/tuning_plugin.py": b"from ..bin.tuning_plugin import main\n"}
# Parsing every file would add half a second to each play. A test holds this to what Python's parser finds.
_RELATIVE_IMPORT = re.compile(r"^ *from (\.+)([\w.]*) import (\([^)]*\)|[^#\n]*)", re.M)

_SOURCES = {str(path.relative_to(_PLUGINS)): path.read_bytes() for path in _PLUGINS.glob("module*/**/*.py")}


def imports_of(name: str) -> Iterator[str]:
    """The files that this one imports anywhere in it. Names are paths below `plugins`."""
    for dots, package, members in _RELATIVE_IMPORT.findall(_SOURCES[name].decode()):
        base = posixpath.normpath(posixpath.join(name, "../" * len(dots), package.replace(".", "/")))
        if f"{base}.py" in _SOURCES:
            yield f"{base}.py"
        else:
            yield from (f"{base}/{member.split()[0]}.py" for member in members.strip("(), \n").split(","))


def _reached_from(names: Iterable[str]) -> set[str]:
    found: set[str] = set()
    due = list(names)
    while due:
        name = due.pop()
        if name not in found:
            found.add(name)
            due += imports_of(name)
    return found


def _laid_out(names: Iterable[str]) -> dict[str, bytes]:
    files = {f"vpcnet_modules/{_CORE}__init__.py": _LINK_TO_CORE}
    for name in names:
        place = f"vpcnet_core/{name.removeprefix(_CORE)}" if name.startswith(_CORE) else f"vpcnet_modules/{name}"
        files[place] = _SOURCES[name]
    for folder in {folder for place in files for folder in PurePosixPath(place).parents if folder.name}:
        files.setdefault(f"{folder}/__init__.py", b"")
    return dict(sorted(files.items()))


def _release() -> dict[str, bytes]:
    """A module without main() only documents an action."""
    modules = [name for name, text in _SOURCES.items() if name.startswith("modules/") and b"\ndef main(" in text]
    modules.remove(f"modules/{LAUNCHER}.py")
    return {**_laid_out(_reached_from([*_PROGRAMS, *modules])), **_FORMER_ENTRY_POINTS}


def _digest(files: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in files.items():
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()


# What the role runtime installs. A change to a file that only the controller runs leaves every agent running.
RELEASE = _release()
DIGEST = _digest(RELEASE)
# The CNI plugin is installed as one file that imports nothing of the core.
CNI_PLUGIN = re.sub(r"\A#!.*\n", "", _SOURCES[f"{_CORE}bin/cni_plugin.py"].decode())


def archive_for(module: str) -> bytes:
    """A zip file of that one module and what it imports, for a node that lacks the release."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as opened:
        for name, content in _laid_out(_reached_from([f"modules/{module}.py"])).items():
            opened.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return archive.getvalue()
