"""Record tests/data/release-VERSION from a lab node that the release has installed.

Once for each release: cd tests && sudo PYTHONPATH=lab ../.venv/bin/python -m tools.record_release VERSION
A released version's fixtures never change afterwards.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from vpclab.testing import Lab, wait_until

from . import public_interface, reference
from .release_node import METRICS, RELEASES, furnish

STORED = "/etc/vpcnet /var/lib/vpcnet /run/vpcnet /run/cni/tuning /opt/vpcnet/plugin-dirs.json"


def record(release, node):
    furnish(node)
    containers = release.install(node)
    containers[-1].stop()
    wait_until(lambda: f'vpcnet_adds_total{{result="ok"}} {len(containers)}' in node.read(METRICS))
    wait_until(lambda: node.status()["counts"]["ready"] == 5)
    record_audit(release, node)
    record_files(release, node)
    record_names(release, node)


def record_audit(release, node):
    with tempfile.TemporaryDirectory(dir=node.lab.directory) as folder:
        variables = {**release.variables, "vpcnet_audit_dir": folder, "vpcnet_audit_publish": True}
        play = node.play("vpcnet.cni.audit", vars=variables, env=release.environment)
        shutil.copy(Path(folder, "audit.json"), release.fixtures)
    published = play.result("Write the reports")["ansible_stats"]["data"]
    (release.fixtures / "published.json").write_text(json.dumps(published) + "\n")
    shutil.copy(release.collection / "roles/audit/files/audit.schema.json", release.fixtures)
    rules = public_interface.rule_names((release.collection / "docs/audit.md").read_text())
    (release.fixtures / "audit_rules.txt").write_text("".join(f"{name}\n" for name in rules))


def record_files(release, node):
    node.sh("systemctl stop vpcnet-agent.socket vpcnet-agent.service")
    node.sh("vpcnet undrain")  # the last process to close the store moves the log into it
    (release.fixtures / "status.json").write_text(json.dumps(node.status(), indent=1) + "\n")
    for path in node.sh(f"find {STORED} -name '*.json' -o -name 'pool.db*' -size +0 -not -name '*-shm'").split():
        copy = release.fixtures / "node" / path[1:]
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(node.read_bytes(path))


def record_names(release, node):
    facts = {
        *public_interface.of_collection(release.collection, reference.module_docs(release.folder)),
        *public_interface.of_commands(lambda *words: node.sh(["vpcnet", *words, "--help"])),
        *public_interface.of_metrics(node.read(METRICS)),
        *public_interface.of_document("status", node.status()),
    }
    (release.fixtures / "interface.txt").write_text("".join(f"{fact}\n" for fact in sorted(facts)))


def main(version):
    (release,) = (each for each in RELEASES if each.version == version)
    release.fixtures.mkdir()
    with Lab.start(nodes=1, system=release.system) as lab:
        record(release, lab.nodes[0])


if __name__ == "__main__":
    main(sys.argv[1])
