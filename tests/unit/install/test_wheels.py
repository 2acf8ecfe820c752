"""The controller's side of the role runtime, with a small wheel of the test's own."""

import hashlib
import importlib.util
import json
import multiprocessing
import os
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import VpcnetError
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _bundles, _wheels

TARGET = _wheels.Target("3.9", "aarch64")
MAGIC = importlib.util.MAGIC_NUMBER.hex()


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    path = tmp_path / "folder/botocore-1.0-cp39-cp39-manylinux_2_28_aarch64.whl"
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("botocore-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: botocore\nVersion: 1.0\n")
        archive.writestr("botocore-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        for name in ("__init__.py", "data/endpoints.json", "data/ec2/1/service-2.json", "data/s3/1/service-2.json"):
            archive.writestr(f"botocore/{name}", "{}")
    pins = {"targets": {"3.9-aarch64": {path.name: hashlib.sha256(path.read_bytes()).hexdigest()}}}
    (tmp_path / "pins.json").write_text(json.dumps(pins))
    monkeypatch.setattr(_wheels, "PINS", tmp_path / "pins.json")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(path.parent))
    return path


@pytest.mark.parametrize("cpu", ["x86_64", "aarch64"])
@pytest.mark.parametrize("minor", range(9, 16))
def test_each_python_and_cpu_has_its_own_pins(minor, cpu):
    names = _wheels.pins(_wheels.Target(f"3.{minor}", cpu))
    assert {"boto3", "google_re2", "jsonschema"} <= {name.split("-")[0] for name in names}
    assert all(name.endswith("-none-any.whl") or (f"-cp3{minor}-" in name and cpu in name) for name in names)


def test_wheels_are_fetched_for_every_node_unless_some_are_chosen():
    assert len(_wheels.targets(None, None)) == 7 * 2
    assert _wheels.targets(["3.9"], ["arm64"]) == [TARGET]


def test_a_python_without_pins_is_told_which_have_them():
    with pytest.raises(VpcnetError, match=r"Python 3\.8 on x86_64.*ansible_python_interpreter must be one of 3\.9"):
        _wheels.pins(_wheels.Target("3.8", "x86_64"))


def test_pip_gets_another_machines_wheel_by_its_own_settings(wheel, tmp_path):
    (fetched,) = _wheels.fetch(TARGET, tmp_path / "out", _wheels.Source())
    assert fetched.read_bytes() == wheel.read_bytes()


@pytest.fixture
def index(wheel, tmp_path, monkeypatch):
    """A package index on loopback, and a pip that knows no other source."""
    folder = tmp_path / "index/botocore"
    folder.mkdir(parents=True)
    (folder / wheel.name).write_bytes(wheel.read_bytes())
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://operator:hunter2@127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_index_url_wins_over_pips_own_settings(wheel, index, tmp_path):
    (fetched,) = _wheels.fetch(TARGET, tmp_path / "out", _wheels.Source(index_url=index))
    assert fetched.read_bytes() == wheel.read_bytes()


def test_an_index_without_the_wheel_is_told_without_its_password(index, tmp_path):
    with pytest.raises(VpcnetError, match=r"vpcnet_wheel_dir.*botocore==1\.0") as raised:
        _wheels.fetch(TARGET, tmp_path / "out", _wheels.Source(index_url=f"{index}/empty"))
    assert "hunter2" not in str(raised.value)


def test_a_wheel_with_another_hash_is_refused(wheel, tmp_path):
    wheel.write_bytes(wheel.read_bytes() + b"\0")
    with pytest.raises(VpcnetError, match="pinned SHA-256"):
        _wheels.fetch(TARGET, tmp_path / "out", _wheels.Source(wheel.parent))
    assert not (tmp_path / "out").exists()


def test_a_folder_is_told_what_it_lacks(wheel, tmp_path):
    with pytest.raises(VpcnetError, match=wheel.name):
        _wheels.fetch(TARGET, tmp_path / "out", _wheels.Source(tmp_path))


def test_a_damaged_wheel_in_the_cache_is_fetched_again(wheel, tmp_path):
    (fetched,) = _wheels.fetch(TARGET, tmp_path / "out", _wheels.Source(wheel.parent))
    fetched.write_bytes(b"")
    _wheels.fetch(TARGET, tmp_path / "out", _wheels.Source(wheel.parent))
    assert fetched.read_bytes() == wheel.read_bytes()


def build(folder):
    archive = _bundles.libraries(TARGET, MAGIC, _wheels.Source(folder))
    return archive, archive.stat().st_ino


def test_many_forks_build_one_archive_without_other_services(wheel):
    with multiprocessing.get_context("fork").Pool(6) as forks:
        ((archive, _inode),) = set(forks.map(build, [wheel.parent] * 12, chunksize=1))
    names = zipfile.ZipFile(archive).namelist()
    assert {"botocore/data/endpoints.json", "botocore/data/ec2/1/service-2.json"} <= set(names)
    assert any(name.endswith(".pyc") for name in names)
    assert not any("/s3/" in name for name in names)


def test_byte_code_is_not_sent_to_another_python(wheel):
    archive = _bundles.libraries(TARGET, "00000000", _wheels.Source(wheel.parent))
    assert not any(name.endswith(".pyc") for name in zipfile.ZipFile(archive).namelist())
