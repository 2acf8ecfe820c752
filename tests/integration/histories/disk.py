"""Everything on a node's disk that differs from the disk it was launched with, whoever wrote it."""

import fnmatch
import hashlib
import json
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from vpclab.testing import wait_until

_NOT_OURS = (
    "/etc/machine-id",
    "/etc/hostname",
    "/etc/hosts",
    "/var/log",
    "/var/cache",
    "/var/lib/systemd",
    "/var/tmp/systemd-private-*",
    "/tmp/systemd-private-*",
    "/root/.ansible",
    "*/__pycache__",
    "/etc/containers/networks/netavark.lock",
    "/etc/cni/net.d/cni.lock",
)
_MEMORY = (
    "/var/lib/vpcnet/pool.db-*",  # SQLite has them while the store is open
    "/var/lib/vpcnet/docker-network-ids/*",  # Docker draws the ids
    "/var/lib/vpcnet/docker-has-networks",  # it tells `remove` to ask Docker, which may have been down since
)
# These must exist on both nodes. They hold leases, counters and times, and what they mean shows in EC2 and the kernel.
_ONLY_BY_NAME = ("/var/lib/vpcnet/*", "*.prom")
# `site` holds the installed code against its checksums, so a second one that changes nothing vouches for it.
_CODE = ("/opt/vpcnet/releases/*", "/opt/vpcnet/lib")
_DRAFTS = ("*/.*.tmp",)
_OF_POOL_ENIS = ("/etc/systemd/network/05-vpcnet-enis.network",)


def _matches(path, patterns):
    return any(fnmatch.fnmatchcase(path, pattern) for pattern in patterns)


def facts(node, with_pool_enis):
    """A line for each file, and one for each line of a text and each value of a JSON file."""
    lab = Path(node.lab.directory)
    disk = lab / "nodes" / node.name
    layers = [disk / "saved", lab / node.os / "files", lab / node.os / "image"]
    left_out = (*_NOT_OURS, *_MEMORY, *(() if with_pool_enis else _OF_POOL_ENIS))
    for path in _walk(disk / "upper", "", left_out):
        launched = next((layer / path[1:] for layer in layers if os.path.lexists(layer / path[1:])), None)
        file = disk / f"upper{path}"
        if _matches(path, _DRAFTS):
            _await_the_writer(file)
        try:
            lines = _described(file, path)
        except FileNotFoundError:
            continue  # it was a draft
        if not launched or lines != _described(launched, path):
            # A release's folder ends in random letters.
            yield from (re.sub(r"(releases/\w+)-\w+", r"\1", f"{path}: {line}") for line in lines)


def _await_the_writer(draft):
    """A busy disk keeps a draft for seconds. One that stays is a difference."""
    with suppress(AssertionError):
        wait_until(lambda: not draft.exists(), timeout=20)


def _walk(root, folder, left_out):
    for entry in list(os.scandir(f"{root}{folder}")):
        path = f"{folder}/{entry.name}"
        if _matches(path, left_out):
            continue
        if entry.is_dir(follow_symlinks=False) and not _matches(path, _CODE):
            yield from _walk(root, path, left_out)
        else:
            yield path


def _described(file, path):
    status = file.lstat()
    if stat.S_ISCHR(status.st_mode):
        return ["is deleted"]
    if stat.S_ISLNK(status.st_mode):
        return [f"leads to {file.readlink()}"]
    lines = [f"{stat.filemode(status.st_mode)} {status.st_uid}:{status.st_gid}"]
    if not stat.S_ISREG(status.st_mode) or _matches(path, _ONLY_BY_NAME):
        return lines
    content = file.read_bytes()
    try:
        return [*lines, *flattened(json.loads(content))]
    except UnicodeDecodeError:
        return [*lines, hashlib.sha256(content).hexdigest()]
    except ValueError:
        return [*lines, *content.decode().splitlines()]


def flattened(value, place=""):
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from flattened(each, f"{place}.{key}")
    elif isinstance(value, list) and value:
        for each in value:
            yield from flattened(each, f"{place}[]")
    else:
        yield f"{place} = {json.dumps(value)}"
