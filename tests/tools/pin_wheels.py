#!/usr/bin/env python3
"""Pin the newest wheels for every Python and CPU that a node may have. Needs uv on PATH (pip install uv).

pip cannot do this: it judges a dependency's markers by its own interpreter, not by --python-version.
"""

import json
import subprocess
from pathlib import Path

import tomllib
from packaging import markers, tags, utils

LIBRARIES = ["boto3", "google-re2", "jsonschema"]
MINORS = range(9, 16)
CPUS = ["x86_64", "aarch64"]
GLIBC_MINORS = range(28, 16, -1)
PINS = Path(__file__).resolve().parents[2] / "roles/runtime/files/wheels.json"


def resolve():
    command = ["uv", "pip", "compile", "-", "--quiet", "--universal", "--only-binary=:all:", "--format=pylock.toml"]
    command.append(f"--python-version=3.{MINORS[0]}")
    lock = subprocess.run(command, input="\n".join(LIBRARIES), stdout=subprocess.PIPE, text=True, check=True).stdout
    return tomllib.loads(lock)["packages"]


def pins(packages, minor, cpu):
    node = {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0", "sys_platform": "linux"}
    platforms = [f"manylinux_2_{glibc}_{cpu}" for glibc in GLIBC_MINORS]
    usable = {
        *tags.cpython_tags((3, minor), [f"cp3{minor}"], platforms),
        *tags.compatible_tags((3, minor), platforms=platforms),
    }
    chosen = {}
    for package in packages:
        if "marker" in package and not markers.Marker(package["marker"]).evaluate(node):
            continue
        wheels = {wheel["url"].rpartition("/")[2]: wheel["hashes"]["sha256"] for wheel in package["wheels"]}
        fitting = [name for name in wheels if utils.parse_wheel_filename(name)[3] & usable]
        if not fitting:
            raise SystemExit(f"{package['name']} {package['version']} has no wheel for Python 3.{minor} on {cpu}")
        chosen[max(fitting)] = wheels[max(fitting)]
    return chosen


if __name__ == "__main__":
    resolved = resolve()
    targets = {f"3.{minor}-{cpu}": pins(resolved, minor, cpu) for minor in MINORS for cpu in CPUS}
    PINS.write_text(json.dumps({"format": 1, "targets": targets}, indent=1) + "\n")
