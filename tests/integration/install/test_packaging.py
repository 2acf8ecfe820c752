"""The collection as people install it."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import pyroute2

ROOT = Path(__file__).resolve().parents[3]
BIN = Path(sys.executable).parent
IMPORTER = ROOT / "build/galaxy-importer/bin/python"
SHIPPED = {"CHANGELOG.rst", "CONTRIBUTING.md", "COPYING", "FILES.json", "MANIFEST.json", "README.md"}
SHIPPED |= {"changelogs", "docs", "examples", "meta", "playbooks", "plugins", "roles"}


def run(*command, cwd, **variables):
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", **variables}
    done = subprocess.run(command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    run("ansible-galaxy", "collection", "build", f"--output-path={folder}", cwd=ROOT)
    (built,) = folder.glob("vpcnet-cni-*.tar.gz")
    return built


@pytest.fixture
def repository(tmp_path):
    """The working tree as a commit, so that the test sees edits and needs no history."""
    folder = tmp_path / "repository"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", ".venv", "build", ".*_cache", ".ansible"))
    run("git", "init", "--initial-branch=main", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "--message=All", cwd=folder)
    return f"git+file://{folder},main"


def install(source, folder):
    folder.mkdir(exist_ok=True)
    run("ansible-galaxy", "collection", "install", "--offline", source, cwd=folder, ANSIBLE_COLLECTIONS_PATH=folder)
    return folder / "ansible_collections/vpcnet/cni"


def test_the_tarball_holds_the_product_and_nothing_else(tarball):
    with tarfile.open(tarball) as archive:
        names = archive.getnames()
    assert {name.split("/")[0] for name in names} <= SHIPPED
    assert [name for name in names if "__pycache__" in name or "/." in name] == []
    assert "roles/runtime/files/wheels.json" in names
    assert str(Path(pyroute2.WHEEL).resolve().relative_to(ROOT)) in names
    assert tarball.stat().st_size < 2 << 20


@pytest.mark.extended
def test_galaxy_would_import_it(tarball, tmp_path):
    assert IMPORTER.exists(), "run `make setup`"
    # ansible-lint has its own run, with a stricter profile.
    (tmp_path / "importer.cfg").write_text("[galaxy-importer]\nRUN_ANSIBLE_LINT = False\n")
    log = run(IMPORTER, "-m", "galaxy_importer.main", tarball, cwd=tmp_path, GALAXY_IMPORTER_CONFIG="importer.cfg")
    assert "Importer processing completed successfully" in log
    assert [line for line in log.splitlines() if line.startswith(("WARNING", "ERROR"))] == []


@pytest.mark.extended
def test_the_documentation_passes_antsibulls_lint(tarball, tmp_path):
    installed = install(tarball, tmp_path)
    lint = ["antsibull-docs", "lint-collection-docs", "--plugin-docs", "--skip-rstcheck", installed]
    assert run(*lint, cwd=tmp_path, ANSIBLE_COLLECTIONS_PATH=tmp_path).strip() == ""


@pytest.mark.parametrize("source", ["tarball", "repository"])
@pytest.mark.extended
def test_installed_elsewhere_it_sets_up_and_audits_a_node(lab, node, request, source):
    folder = Path(lab.directory, source)
    install(request.getfixturevalue(source), folder)
    environment = {"ANSIBLE_COLLECTIONS_PATH": folder}
    assert str(folder) in node.play("vpcnet.cni.site", env=environment, args=["-vv"]).output
    node.play("vpcnet.cni.audit", env=environment, vars={"vpcnet_audit_dir": folder / "report"})
    assert (folder / "report/audit.json").exists()
    assert node.add().ping("10.0.0.1")
