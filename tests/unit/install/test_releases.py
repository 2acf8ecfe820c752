"""Any damage to the installed code is noticed, and installing again mends it."""

import os
import shutil
import sys
import zipfile

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core import paths
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install import integrity, releases

WANTED = releases.Release("core", "libraries", sys.executable)
BYTE_CODE = f"__pycache__/a.{sys.implementation.cache_tag}.pyc"


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def flip(path):
    """The size and the time stay as they were."""
    before, content = path.stat(), path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def close(path):
    path.chmod(0o400)


def make_a_folder(path):
    path.unlink()
    path.mkdir()


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "HOME", tmp_path / "opt")
    monkeypatch.setattr(releases, "RELEASES", tmp_path / "opt/releases")
    monkeypatch.setattr(releases, "CURRENT", tmp_path / "opt/current")
    archive = tmp_path / "code.zip"
    with zipfile.ZipFile(archive, "w") as opened:
        opened.writestr("package/a.py", "answer = 42\n")
        opened.writestr("package/b.so", "compiled")

    def install_what_is_needed():
        needs = releases.needs(WANTED)
        if needs:
            releases.install(WANTED, archive, archive if "libraries" in needs else None)
            releases.prune()
        assert releases.needs(WANTED) == []
        assert len(list(releases.RELEASES.iterdir())) == 1
        return needs

    install_what_is_needed()
    return install_what_is_needed


@pytest.mark.parametrize("damage", [cut, flip, close, make_a_folder, os.unlink])
@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("vpcnet", ["core"]),
        ("core/package/a.py", ["core"]),
        (f"core/package/{BYTE_CODE}", ["core"]),
        ("lib/package/b.so", ["core", "libraries"]),
        (f"lib/package/{BYTE_CODE}", ["core", "libraries"]),
    ],
)
def test_a_damaged_file_is_installed_again(install, name, needs, damage):
    path = releases.CURRENT / name
    before = path.stat()
    damage(path)
    assert integrity.libraries_are_damaged(releases.CURRENT) == ("libraries" in needs)
    assert install() == needs
    assert (path.stat().st_size, path.stat().st_mode) == (before.st_size, before.st_mode)


@pytest.mark.parametrize("damage", [cut, make_a_folder, os.unlink])
def test_nothing_is_trusted_without_the_manifest(install, damage):
    damage(releases.CURRENT / integrity.MANIFEST)
    assert install() == ["core", "libraries"]


def test_a_stray_module_that_would_be_imported_goes(install):
    (releases.CURRENT / "core/json.py").touch()
    assert install() == ["core"]
    assert not (releases.CURRENT / "core/json.py").exists()


def test_a_copy_in_place_of_the_link_is_replaced(install):
    release = releases.CURRENT.resolve()
    releases.CURRENT.unlink()
    shutil.copytree(release, releases.CURRENT)
    assert install()
    assert releases.CURRENT.is_symlink()


def test_new_times_and_the_byte_code_of_another_python_are_no_damage(install):
    os.utime(releases.CURRENT / "core/package/a.py", (0, 0))
    (releases.CURRENT / "lib/package/__pycache__/a.cpython-38.pyc").touch()
    assert install() == []
