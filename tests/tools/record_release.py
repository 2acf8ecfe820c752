"""Record tests/data/release-VERSION from lab nodes under the last of `release_node.RELEASES`.

Once for each release: cd tests && sudo PYTHONPATH=lab ../.venv/bin/python -m tools.record_release
A released version's fixtures never change afterwards.
"""

import json
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vpclab.testing import Lab, wait_until
from vpclab.testing.aws_node import AwsNode

from . import public_interface, reference
from .release_node import METRICS, RELEASES, furnish

STORED = "/etc/vpcnet /var/lib/vpcnet /run/vpcnet /run/cni/tuning /opt/vpcnet/plugin-dirs.json"
# The runtimes' files, which our records describe.
NETWORKS = "/etc/cni/net.d /etc/containers/networks"
SELFTEST_JOURNAL = "/var/lib/vpcnet-selftest.json"


def record_node_in_use(release, node):
    furnish(node)
    *running, ended = release.install(node)
    ended.stop()
    wait_until(lambda: f'vpcnet_adds_total{{result="ok"}} {len(running) + 1}' in node.read(METRICS))
    wait_until(lambda: node.status()["counts"]["ready"] == 5)
    record_audit(release, node)
    doctor = node.json("vpcnet doctor --json")
    record_pool(node, release.fixtures)
    who = [json.loads(node.run(["vpcnet", "who", "--json", each.address]).stdout) for each in (running[0], ended)]
    write_json(release.fixtures / "who.json", who)
    write_json(release.fixtures / "ip_rules.json", node.json("ip -json rule"))
    (release.fixtures / "history.csv").write_text(node.sh("vpcnet history --names") + "\n")
    facts = {
        *public_interface.of_collection(release.collection, reference.module_docs(release.folder)),
        *public_interface.of_commands(lambda *words: node.sh(["vpcnet", *words, "--help"])),
        *public_interface.of_metrics(node.read(METRICS)),
        *public_interface.of_document("status", node.status()),
        *public_interface.of_document("doctor", doctor),
        *(fact for answer in who for fact in public_interface.of_document("who", answer)),
    }
    write_lines(release.fixtures / "interface.txt", sorted(facts))


def record_audit(release, node):
    with tempfile.TemporaryDirectory(dir=node.lab.directory) as folder:
        variables = {**release.variables, "vpcnet_audit_dir": folder, "vpcnet_audit_publish": True}
        play = node.play("vpcnet.cni.audit", vars=variables, env=release.environment)
        shutil.copy(Path(folder, "audit.json"), release.fixtures)
    write_json(release.fixtures / "published.json", play.result("Write the reports")["ansible_stats"]["data"])
    shutil.copy(release.collection / "roles/audit/files/audit.schema.json", release.fixtures)
    manual = (release.collection / "docs/reference/audit-rules.md").read_text()
    write_lines(release.fixtures / "audit_rules.txt", public_interface.rule_names(manual))


def record_takeover(release, node):
    aws = AwsNode(node)
    for name in ("web", "db"):
        aws.add(name)
    aws.stop()
    node.play("vpcnet.cni.takeover", env=release.environment)
    record_pool(node, release.fixtures / "takeover")


def record_selftest(release, node):
    """The journal exists only during a run, so EC2 holds back an answer while it is read."""
    folder = release.fixtures / "selftest"
    variables = {"vpcnet_selftest_report": f"{node.lab.directory}/selftest.json"}
    node.fault("hang", action="AssignPrivateIpAddresses", skip=1, count=1, when="after")
    with ThreadPoolExecutor() as threads:
        play = threads.submit(node.play, "vpcnet.cni.selftest", vars=variables, env=release.environment)
        wait_until(lambda: any("hang" in call["faults"] for call in node.lab.call_log(node)), 300)
        copy_files(node, [SELFTEST_JOURNAL], folder)
        write_json(folder / "enis.json", node.enis())
        node.lab.clear_faults()
        play.result()


def record_pool(node, folder):
    node.sh("systemctl stop 'vpcnet-*.socket' vpcnet-agent.service")
    node.sh("vpcnet undrain")  # the last process to close the store moves the log into it
    wanted = r"-type f -not -name '*.lock' -not -name '*-shm' -not \( -name '*-wal' -empty \)"
    copy_files(node, node.run(f"find {STORED} {NETWORKS} {wanted}").stdout.split(), folder)
    write_json(folder / "status.json", node.status())


def copy_files(node, paths, folder):
    for path in paths:
        copy = folder / "node" / path[1:]
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(node.read_bytes(path))


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1, default=str) + "\n")


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))


def main():
    release = RELEASES[-1]
    release.fixtures.mkdir()
    with Lab.start(nodes=0, system=release.system) as lab:
        record_node_in_use(release, lab.launch())
        record_takeover(release, lab.launch(os="debian12"))
        record_selftest(release, lab.launch())


if __name__ == "__main__":
    main()
