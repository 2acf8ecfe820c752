"""A container's namespace inside the sealed one, and the real vpcnet-tuning to run on it."""

import contextlib
import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import netns

BUILD = Path(__file__).resolve().parents[3] / "build"
LAUNCHER = f"""
import sys
sys.path += [{str(BUILD)!r}, {sysconfig.get_path("platlib")!r}]
from ansible_collections.vpcnet.cni.plugins.module_utils._core.bin.tuning_plugin import main
sys.exit(main())
"""


def sh(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


class Box:
    """The start state of the case file: a veth and its peer, both up."""

    allowlist = Path("/etc/cni/tuning/allowlist.conf")
    backups = Path("/run/cni/tuning")

    def __init__(self, ifname="eth0", name="box"):
        self.ifname, self.name, self.netns = ifname, name, f"/run/netns/{name}"
        sh("ip", "netns", "add", name)
        self.make_link()

    def make_link(self):
        self.ip("link", "add", "name", self.ifname, "address", "02:00:00:00:00:01", "type", "veth", "peer", "peer0")
        self.ip("link", "set", "dev", self.ifname, "up")
        self.ip("link", "set", "peer0", "up")

    def ip(self, *words):
        return sh("ip", "-n", self.name, *words)

    def inside(self):
        return netns.entered_by_path(self.netns)

    def write(self, path, value):
        with self.inside():
            Path("/proc/sys", path).write_text(value)

    def link(self):
        (link,) = json.loads(self.ip("-j", "link", "show", "dev", self.ifname))
        flags = {name: name.upper() in link["flags"] for name in ("promisc", "allmulti")}
        return {"mac": link["address"], "mtu": link["mtu"], "txqlen": link.get("txqlen", 0), **flags}

    def state(self):
        sysctls = {}
        with self.inside():
            for folder, _folders, names in os.walk("/proc/sys/net"):
                for name in names:
                    with contextlib.suppress(OSError), open(f"{folder}/{name}") as stream:
                        sysctls[f"{folder}/{name}".removeprefix("/proc/sys/")] = stream.read().rstrip("\n")
        return {**self.link(), "sysctl": sysctls}

    def changes_since(self, before):
        after = self.state()
        after["sysctl"] = {key: value for key, value in after["sysctl"].items() if before["sysctl"].get(key) != value}
        return {key: value for key, value in after.items() if value not in (before[key], {})}

    def allow(self, text):
        self.allowlist.write_bytes(text.encode())

    def previous_result(self, version="1.0.0"):
        interface = {"name": self.ifname, "mac": "02:00:00:00:00:01", "sandbox": self.netns}
        return {"cniVersion": version, "interfaces": [interface], "ips": [{"address": "10.0.0.2/24", "interface": 0}]}

    def call(self, verb, settings=None, *, text=None, prefix=(), **variables):
        """Returns the exit status and the answer."""
        version = (settings or {}).get("cniVersion", "1.0.0")
        config = {"cniVersion": version, "name": "t", "type": "any", "prevResult": self.previous_result(version)}
        environment = {"CNI_COMMAND": verb, "CNI_CONTAINERID": "c1", "CNI_NETNS": self.netns, "CNI_IFNAME": self.ifname}
        done = subprocess.run(
            [*prefix, sys.executable, "-IS", "-c", LAUNCHER],
            input=json.dumps({**config, **(settings or {})}) if text is None else text,
            env={"PATH": os.environ["PATH"], **environment, **variables},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.stderr == ""
        return done.returncode, json.loads(done.stdout) if done.stdout else None

    def must(self, verb, settings=None, **options):
        status, answer = self.call(verb, settings, **options)
        assert status == 0, answer
        return answer

    def refused(self, verb, settings=None, **options):
        """The message of a call that fails and changes nothing."""
        before = self.state()
        status, answer = self.call(verb, settings, **options)
        assert status == 1, answer
        assert self.changes_since(before) == {}
        return answer["msg"]


@pytest.fixture
def make_box(sealed):
    """What is written under /etc stays in the sealed mount namespace."""
    for name in ("upper", "work"):
        os.makedirs(f"/run/etc/{name}")
    sh("mount", "-t", "overlay", "-o", "lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work", "etc", "/etc")
    for folder in ("/etc/cni", "/etc/vpcnet"):
        os.makedirs(folder, exist_ok=True)
        sh("mount", "-t", "tmpfs", "tmpfs", folder)
    Box.allowlist.parent.mkdir()
    return Box


@pytest.fixture
def box(make_box):
    return make_box()
