"""What settings were before we first changed them. It lies under /run: a reboot undoes the changes too."""

from __future__ import annotations

import fcntl
import os
import socket
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from typing import Any

from ... import files, paths, stored_files
from ...errors import VpcnetError
from .. import settings
from ..settings import Sysctl, Tuning
from . import tune
from .tune import Difference

FOLDER = paths.RUN_DIR / "tuning"
_STORED_FIELDS = ("interface", "index", "name", "value")  # what the file calls the fields of an Original
_SO_NETNS_COOKIE = 71
Key = tuple[str, str]  # an interface and its attribute, or no interface and a sysctl's path


@dataclass(frozen=True)
class Original:
    interface: str  # the one that was named when it was set, if any
    index: int  # of the link; 0 for a sysctl
    name: str  # an attribute, or a sysctl's path
    value: Any

    @property
    def key(self) -> Key:
        interface = self.interface if self.index else ""
        return interface, self.name


def keys_of(tuning: Tuning, ifname: str) -> set[Key]:
    return {(ifname, name) for name in tuning.attributes} | {("", setting.path) for setting in tuning.sysctls}


class SavedOriginals:
    """Makes changes in the calling thread's namespace, and can take them back. With `check` it only predicts."""

    def __init__(self, name: str, *, check: bool) -> None:
        self._path = FOLDER / f"{name}.json"
        self._check = check

    def apply(self, targets: dict[str, Tuning]) -> list[Difference]:
        """Tune several interfaces, all or none."""
        for ifname, tuning in targets.items():
            tune.check(tuning, ifname)
        found = tune.differences_together(targets)
        if self._check or not found:
            return found
        with _locked():
            earlier = self.load()
            present = []
            for ifname, tuning in targets.items():
                present += _observe(tuning, ifname)
            oldest = {original.key: original for original in present + earlier}
            self._save(list(oldest.values()))
            try:
                tune.apply_together(targets)
            except VpcnetError:
                self._save(earlier)
                raise
        return found

    def restore(self, chosen: Callable[[Original], bool]) -> list[Difference]:
        going = [original for original in self.load() if chosen(original)]
        # The sysctls are under '', so they come after the links.
        interfaces = sorted({original.key[0] for original in going}, reverse=True)
        targets = {name: _still_there(going, name) for name in interfaces}
        found = tune.differences_together(targets)
        if going and not self._check:
            with _locked():
                for ifname, tuning in targets.items():
                    tune.restore(tuning, ifname)
                self._save([original for original in self.load() if original not in going])
        return found

    def forget(self, keys: Collection[Key]) -> None:
        if keys and not self._check:
            with _locked():
                self._save([original for original in self.load() if original.key not in keys])

    def load(self) -> list[Original]:
        """Less those of a link that is gone, whose name another may have by now."""
        found = stored_files.read(self._path, _parse, "delete it, to forget the originals") or []
        return [original for original in found if original.index in (0, _index(original.interface))]

    def _save(self, originals: list[Original]) -> None:
        if originals:
            entries = [dict(zip(_STORED_FIELDS, astuple(original))) for original in originals]
            files.write_atomically(self._path, stored_files.render({"originals": entries}).encode(), 0o600)
        else:
            self._path.unlink(missing_ok=True)


def namespace_name() -> str:
    """A name for the calling thread's namespace. Inode numbers are used again; cookies (Linux 5.14) are not."""
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            return "netns-" + probe.getsockopt(socket.SOL_SOCKET, _SO_NETNS_COOKIE, 8).hex()
        except OSError:
            return f"inode-{os.stat('/proc/thread-self/ns/net').st_ino}"


def _parse(document: Any) -> list[Original]:
    found = []
    for entry in document["originals"]:
        values = [entry[name] for name in _STORED_FIELDS]
        found.append(Original(*values))
    return found


@contextmanager
def _locked() -> Iterator[None]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(FOLDER, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _index(ifname: str) -> int:
    if not ifname:
        return 0
    link = tune.find_link(ifname)
    return link.index if link else 0


def _observe(tuning: Tuning, ifname: str) -> list[Original]:
    present = tune.observe(tuning, ifname)
    attributes = [Original(ifname, _index(ifname), name, value) for name, value in present.attributes.items()]
    return attributes + [Original(ifname, 0, setting.path, setting.value) for setting in present.sysctls]


def _still_there(originals: list[Original], ifname: str) -> Tuning:
    own = {original.name: original.value for original in originals if original.key[0] == ifname}
    if ifname:
        return Tuning(**own)
    saved = tuple(Sysctl(path, path, value) for path, value in own.items())
    readable = {setting.path for setting in tune.observe(Tuning(sysctls=saved), "").sysctls}
    return Tuning(sysctls=settings.in_writing_order(setting for setting in saved if setting.path in readable))
